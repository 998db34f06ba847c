"""Modelled time: steps in lockstep, over the real bandwidth and delay.

A transfer ends when the busiest thing that it passes has sent all of the step's bytes, plus its
own delay; the next step starts when the last transfer ends. What a transfer passes is its two
NICs, their leaves' uplinks, their sites' ways out and in, and the hops between those sites. Paths
are taken to be perfectly balanced, and transfers inside a host to take no time. Where hosts have
a window, a NIC pair sends one window in each round trip.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from aidc.errors import InputError
from aidc.job import Op
from aidc.topology import Role, node_of
from aidc_te.arrays import highest
from aidc_te.flows import Floats, Ints
from aidc_te.traffic.exchange import DIRECT_OPS, Exchange, Scheduler
from aidc_te.traffic.longhaul import LongHaul


class Timing(NamedTuple):
    seconds: float
    long_haul_bytes: float
    long_haul_steps: int
    """The steps in which anything crosses sites."""

    @classmethod
    def total(cls, parts: Iterable["Timing"]) -> "Timing":
        seconds, size, steps = zip(cls(0.0, 0.0, 0), *parts, strict=True)
        return cls(sum(seconds), sum(size), sum(steps))


class Nics(NamedTuple):
    """One row for each of the topology's `nics`."""

    capacity: Floats
    delay: Floats
    site: Ints
    leaf: Ints
    uplinks: Floats
    """The capacity from its leaf to other switches."""


class _Steps(NamedTuple):
    """One stage of a collective, timed as far as it can be without the long haul."""

    repeat: Ints
    """By step, how often it runs in one call."""
    inside: Floats
    """By step, the seconds of the transfers that stay in their site."""
    step: Ints
    """With the rest, one entry for each transfer that crosses sites."""
    src: Ints
    dst: Ints
    size: Floats
    busy: Floats


class _Call(NamedTuple):
    stages: list[_Steps]
    long_haul_bytes: float
    """Of all calls in an iteration."""
    calls: float


@dataclass(frozen=True, eq=False)
class Stopwatch:
    long_haul: LongHaul
    window: int | None = None
    """The most bytes that a NIC pair has in flight; by default, as many as fill its path."""
    acknowledged: bool = False
    """Whether a transfer ends only when its acknowledgement is back."""
    ideal: bool = False
    """Whether all NICs count as cabled to one switch."""
    send_window: int | None = None
    """In place of `window`, for send-receive and all-to-all."""

    def over(self, long_haul: LongHaul) -> "Stopwatch":
        """The same sites, joined by another long haul. What is known of them is kept."""
        other = replace(self, long_haul=long_haul)
        vars(other).update(nics=self.nics, _calls=self._calls)
        return other

    def with_windows(self, window: int | None, send_window: int | None) -> "Stopwatch":
        other = replace(self, window=window, send_window=send_window)
        vars(other).update(nics=self.nics)
        return other

    def exchange(self, scheduler: Scheduler, exchange: Exchange) -> Timing:
        """Of all its calls in an iteration. Its groups start together and share the fabric."""
        seconds, steps = self.call(scheduler, exchange)
        _, size, calls = self._calls[exchange]
        return Timing(seconds * calls, size, round(steps * calls))

    def call(self, scheduler: Scheduler, exchange: Exchange) -> tuple[float, int]:
        """The seconds of one call, and its steps in which anything crosses sites."""
        if exchange not in self._calls:
            self._calls[exchange] = self._inside_sites(scheduler, exchange)
        seconds, steps = 0.0, 0
        for repeat, inside, step, src, dst, size, busy in self._calls[exchange].stages:
            ends = np.add(*self._to_the_end(step, src, dst, size, busy, exchange.op))
            seconds += float(np.maximum(inside, highest(step, ends, len(repeat))) @ repeat)
            steps += int(repeat[np.unique(step)].sum())
        return seconds, steps

    def at_once(self, src: Ints, dst: Ints, size: Floats) -> Timing:
        """Of flows that all start together."""
        crosses = self.crosses(src, dst)
        seconds = np.add(*self.transfers(np.zeros_like(src), src, dst, size)).max(initial=0)
        return Timing(float(seconds), float(size[crosses].sum()), int(crosses.any()))

    def crosses(self, src: Ints, dst: Ints) -> NDArray[np.bool_]:
        return np.not_equal(self.nics.site[src], self.nics.site[dst])

    def transfers(
        self, step: Ints, src: Ints, dst: Ints, size: Floats, op: Op | None = None
    ) -> tuple[Floats, Floats]:
        """For each transfer, how long it takes to leave, and then to end."""
        return self._to_the_end(step, src, dst, size, self._busy(step, src, dst, size), op)

    def _inside_sites(self, scheduler: Scheduler, exchange: Exchange) -> _Call:
        stages: dict[int, list[tuple[Ints, Ints, Ints, Floats]]] = defaultdict(list)
        repeats: dict[int, list[Ints]] = defaultdict(list)
        calls = crossing = 0.0
        for batch in scheduler.batches(exchange):
            calls = max(calls, float(batch.calls.max()))
            for index, stage in enumerate(batch.schedule.stages):
                runs = stage.runs(batch.group.host)
                _, row, src, dst, size = scheduler.nic_pairs(batch, runs.src, runs.dst, runs.bytes)
                stages[index].append((runs.run[row], src, dst, size))
                repeats[index].append(runs.steps)
                group, _, src, dst, size = scheduler.nic_pairs(batch, *stage.totals())
                crossing += float(np.sum(size * batch.calls[group], where=self.crosses(src, dst)))
        found = []
        for index, parts in stages.items():
            step, src, dst, size = map(np.concatenate, zip(*parts, strict=True))
            repeat = np.zeros(max(map(len, repeats[index])), dtype=np.int64)
            for counts in repeats[index]:
                repeat[: len(counts)] = np.maximum(repeat[: len(counts)], counts)
            busy, far = self._busy(step, src, dst, size), self.crosses(src, dst)
            near = step[~far], src[~far], dst[~far], size[~far], busy[~far]
            inside = highest(near[0], np.add(*self._to_the_end(*near, exchange.op)), len(repeat))
            found.append(
                _Steps(repeat, inside, step[far], src[far], dst[far], size[far], busy[far])
            )
        return _Call(found, crossing, calls)

    def _busy(self, step: Ints, src: Ints, dst: Ints, size: Floats) -> Floats:
        """For each transfer, how long the busiest of its NICs and their leaves' uplinks is busy."""
        nics, busy = self.nics, self.at_nics(step, src, dst, size)
        if not self.ideal:
            climbs = size * (nics.leaf[src] != nics.leaf[dst])
            for end in (src, dst):
                busy = np.maximum(busy, _bits(step, nics.leaf[end], climbs) / nics.uplinks[end])
        return busy

    def _to_the_end(
        self, step: Ints, src: Ints, dst: Ints, size: Floats, busy: Floats, op: Op | None
    ) -> tuple[Floats, Floats]:
        """As `transfers`, from `_busy`: adds the long haul, the window and the delay."""
        nics, busy = self.nics, busy.copy()
        delay = nics.delay[src] + nics.delay[dst]
        if not self.ideal and len(far := np.flatnonzero(self.crosses(src, dst))):
            ends = nics.site[src[far]], nics.site[dst[far]]
            long_busy, long_delay = self._across(step[far], *ends, size[far])
            busy[far] = np.maximum(busy[far], long_busy)
            delay[far] += long_delay
        if window := (op in DIRECT_OPS and self.send_window) or self.window:
            pair = np.unique(src << 32 | dst, return_inverse=True)[1]
            windows = _bits(step, pair, size) / 8 / window
            busy = np.maximum(busy, (windows - 1) * 2 * delay)
        return busy, delay * (2 if self.acknowledged else 1)

    @cached_property
    def _calls(self) -> WeakKeyDictionary[Exchange, _Call]:
        return WeakKeyDictionary()

    def at_nics(self, step: Ints, src: Ints, dst: Ints, size: Floats) -> Floats:
        """For each transfer, how long the busier of its NICs is busy in its step."""
        sending, receiving = (
            _bits(step, end, size) / self.nics.capacity[end] for end in (src, dst)
        )
        return np.maximum(sending, receiving)

    def _across(self, step: Ints, near: Ints, far: Ints, size: Floats) -> tuple[Floats, Floats]:
        """For transfers between sites, how long the long haul is busy, and its delay."""
        long_haul, sites = self.long_haul, self.long_haul.topology.sites
        pair = near * len(sites) + far
        riders: dict[tuple[int, int], list[Ints]] = defaultdict(list)
        for number in np.unique(pair).tolist():
            a, b = divmod(number, len(sites))
            if (a, b) not in long_haul.routes:
                raise InputError.at("hosts", cause=f"no route from site {sites[a]} to {sites[b]}")
            for hop in long_haul.routes[a, b]:
                riders[hop].append(np.flatnonzero(pair == number))
        busy = np.maximum(*(_bits(step, end, size) / long_haul.exits[end] for end in (near, far)))
        delay = np.zeros(len(step))
        for hop, parts in riders.items():
            rows, (capacity, seconds) = np.concatenate(parts), long_haul.hops[hop]
            busy[rows] = np.maximum(busy[rows], _bits(step[rows], 0 * rows, size[rows]) / capacity)
            delay[rows] += seconds
        return busy, delay

    @cached_property
    def nics(self) -> Nics:
        topology = self.long_haul.topology
        uplinks: dict[str, float] = defaultdict(float)
        for link in topology.links:
            ends = topology.node[node_of(link.a)], topology.node[node_of(link.b)]
            if link.up and Role.HOST not in (ends[0].role, ends[1].role):
                for end in ends:
                    uplinks[end.name] += link.capacity
        links = [topology.link[nic] for nic in topology.nics]
        leaves = [node_of(topology.peer(nic)) for nic in topology.nics]
        return Nics(
            np.array([link.capacity for link in links]),
            np.array([link.delay_seconds for link in links]),
            np.array([self.long_haul.site_of(node_of(nic)) for nic in topology.nics], dtype=int),
            np.unique(leaves, return_inverse=True)[1],
            np.array([uplinks.get(leaf, np.inf) for leaf in leaves]),
        )


def _bits(step: Ints, place: Ints, size: Floats) -> Floats:
    """For each transfer, the bits of all that share its step and its place."""
    _, shared = np.unique(step << 32 | place, return_inverse=True)
    return 8 * np.bincount(shared, size).astype(np.float64)[shared]
