"""How full running jobs keep the ways that jobs share, and how much one more job would slow them.

A way is one direction of: a leaf's uplinks, a pod's, a site's long links, or the hop between two
sites. Paths are taken to be balanced inside each. Loads are as `aidc_te.load` defines them.
A job slows by the load of its fullest way, where that is above 1.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from aidc.domains import Level
from aidc.topology import Role, node_of
from aidc_te.arrays import NONE
from aidc_te.flows import Floats, Ints, Traffic
from aidc_te.load import Usage, demands
from aidc_te.traffic.timing import Stopwatch


class Crowding:
    def __init__(
        self, stopwatch: Stopwatch, levels: Sequence[Level], running: Sequence[Traffic]
    ) -> None:
        self._stopwatch, self._levels = stopwatch, levels
        self._running = [self._loads(traffic) for traffic in running if len(traffic)]

    @property
    def is_empty(self) -> bool:
        return not self._running

    def harm(self, traffic: Traffic) -> float:
        before, after = self._total, self._total + self._loads(traffic)
        return sum(
            float(after[loads > 0].max(initial=1) / before[loads > 0].max(initial=1)) - 1
            for loads in self._running
        )

    @cached_property
    def around(self) -> dict[str, float]:
        """By host, the load of the fullest way above it inside its site."""
        nics = self._stopwatch.long_haul.topology.nics
        fullest, start = np.zeros(len(nics)), 0
        for group, capacity in self._groups[:-1] if self._running else ():
            both = self._total[start : start + 2 * len(capacity)].reshape(2, -1)
            fullest = np.maximum(fullest, both.max(axis=0)[group])
            start += both.size
        found: dict[str, float] = defaultdict(float)
        for host, load in zip(map(node_of, nics), fullest.round(6).tolist(), strict=True):
            found[host] = max(found[host], load)
        return found

    @cached_property
    def _total(self) -> Floats:
        return np.asarray(np.sum(self._running, axis=0))

    def _loads(self, traffic: Traffic) -> Floats:
        """The load that one job puts on every way."""
        src, dst, nics = traffic.src, traffic.dst, self._stopwatch.nics
        crossed, start = [], 0
        for group, capacity in self._groups:
            for end in (src, dst):
                crossed.append(np.where(group[src] != group[dst], start + group[end], NONE))
                start += len(capacity)
        hops = self._hops[nics.site[src], nics.site[dst]]
        ways = np.column_stack([*crossed, np.where(hops == NONE, NONE, start + hops)])
        one_job = np.zeros(len(traffic.phases), np.int64)
        demand = demands(traffic.phase, src, dst, traffic.bytes, nics.capacity)
        usage = Usage(ways, traffic.phase, one_job, len(self._capacity))
        return usage.total(demand) / self._capacity

    @cached_property
    def _capacity(self) -> Floats:
        """Of every way: out of and into each of `_groups`, and then the hops between sites."""
        hops = [capacity for capacity, _ in self._stopwatch.long_haul.hops.values()]
        return np.concatenate([*(np.tile(capacity, 2) for _, capacity in self._groups), hops])

    @cached_property
    def _hops(self) -> Ints:
        """For every two sites, the numbers of the hops between them, padded with NONE."""
        long_haul = self._stopwatch.long_haul
        number = {hop: index for index, hop in enumerate(long_haul.hops)}
        sites, most = len(long_haul.exits) or 1, max(map(len, long_haul.routes.values()), default=0)
        found = np.full((sites, sites, most), NONE)
        for pair, route in long_haul.routes.items():
            found[pair][: len(route)] = [number[hop] for hop in route]
        return found

    @cached_property
    def _groups(self) -> list[tuple[Ints, Floats]]:
        """For leaves, pods and sites: each NIC's group, and the capacity out of each group."""
        nics, long_haul = self._stopwatch.nics, self._stopwatch.long_haul
        uplinks = np.empty(nics.leaf.max() + 1)
        uplinks[nics.leaf] = nics.uplinks
        pods = [self._pods(level) for level in self._levels if level.role is Role.SPINE]
        exits = long_haul.exits if len(long_haul.exits) else np.zeros(1)
        # What has no way out carries nothing.
        return [
            (group, np.where(capacity > 0, capacity, np.inf))
            for group, capacity in [(nics.leaf, uplinks), *pods, (nics.site, exits)]
        ]

    def _pods(self, level: Level) -> tuple[Ints, Floats]:
        topology = self._stopwatch.long_haul.topology
        number = {name: index for index, name in enumerate(dict.fromkeys(level.domain.values()))}
        capacity = np.zeros(len(number))
        for link, *ends in zip(topology.links, *topology.link_ends, strict=True):
            if link.up and (a := level.domain.get(ends[0])) != (b := level.domain.get(ends[1])):
                capacity[[number[name] for name in (a, b) if name]] += link.capacity
        return np.array([number[level.domain[node_of(nic)]] for nic in topology.nics]), capacity
