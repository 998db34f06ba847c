"""The flows of all jobs in one table, each with its demand."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from aidc.job import Job
from aidc.plan import Unrouted
from aidc_te.arrays import NONE, numbered, ranks, sums
from aidc_te.flows import Floats, Ints, Traffic
from aidc_te.graph import Bools, Graph
from aidc_te.load import Usage, demands
from aidc_te.routing import NO_ROUTE, Routes
from aidc_te.steering import Steering


@dataclass(frozen=True, eq=False)
class Flows:
    """One row for each flow that has a route, or for each queue pair of one that is split."""

    graph: Graph
    jobs: tuple[Job, ...]
    slot_job: Ints
    slot_name: tuple[str, ...]
    pairs: int

    slot: Ints
    src: Ints
    dst: Ints
    pair: Ints
    """The NIC pair's number, below `pairs`."""
    part: Ints
    """The queue pair, or NONE for a whole flow."""
    bytes: Ints
    demand: Floats

    steering: Steering | None = None
    """The limits of the switches, if any has one."""

    def __len__(self) -> int:
        return len(self.src)

    @property
    def job(self) -> Ints:
        return self.slot_job[self.slot]

    @property
    def src_switch(self) -> Ints:
        return self.graph.head[self.graph.nic_arc[self.src]]

    @property
    def dst_switch(self) -> Ints:
        return self.graph.head[self.graph.nic_arc[self.dst]]

    def matches(self) -> tuple[Ints, Ints]:
        """A *match* is what a switch can tell apart: a NIC pair, or a queue pair of a split one.

        Returns a row of each match, and each row's match.
        """
        return grouped(self.pair * (self.part.max(initial=0) + 2) + self.part + 1)

    def inseparable(self) -> Ints:
        """A number for each row. Rows have the same one if they must go the same way.

        Those are the rows of a NIC pair, or where no switch on the way can tell senders apart, all
        that go from one switch to one NIC.
        """
        if not (steering := self.steering):
            return self.pair
        by_destination = self.pairs + self.src_switch * len(self.graph.nic_arc) + self.dst
        return np.where(steering.tells_senders_apart(self.src, self.dst), self.pair, by_destination)

    def take(self, rows: Ints | Bools) -> "Flows":
        columns = ("slot", "src", "dst", "pair", "part", "bytes", "demand")
        return replace(self, **{name: getattr(self, name)[rows] for name in columns})

    def split(self, parts: Ints) -> tuple["Flows", Ints]:
        """Cut each row into that many equal parts. Also returns the row that each came from."""
        origin = np.repeat(np.arange(len(self)), parts)
        whole, count, index = self.take(origin), parts[origin], ranks(origin)
        size = whole.bytes // count + (index < whole.bytes % count)
        part = np.where(count > 1, index, whole.part)
        demand = whole.demand * (size / whole.bytes)
        return replace(whole, part=part, bytes=size, demand=demand), origin

    def end_to_end(self, paths: Ints) -> Ints:
        """Paths between switches, with the two NICs' arcs added as first and last column."""
        nic_arc = self.graph.nic_arc
        return np.column_stack([nic_arc[self.src], paths, nic_arc[self.dst] ^ 1])

    def usage(self, paths: Ints) -> Usage:
        return Usage(paths, self.slot, self.slot_job, len(self.graph.ports))

    def loads(self, paths: Ints) -> Floats:
        return self.usage(paths).total(self.demand) / self.graph.capacity

    def heaviest(self, rows: Ints, weight: Floats) -> Ints:
        """Of these rows, each job's in the phase where they weigh most."""
        total = sums(self.slot[rows], weight[rows], len(self.slot_job))
        order = np.argsort(-total, kind="stable")
        return rows[np.isin(self.slot[rows], order[grouped(self.slot_job[order])[0]])]

    def shares_pair(self) -> Bools:
        """The rows whose NIC pair another job uses too."""
        job, some_job = self.job, np.zeros(self.pairs, np.int64)
        some_job[self.pair] = job
        shared = np.zeros(self.pairs, bool)
        shared[self.pair[job != some_job[self.pair]]] = True
        return shared[self.pair]


def grouped(keys: Ints) -> tuple[Ints, Ints]:
    """The first row with each distinct key, and each row's group."""
    distinct, group = numbered(keys)
    first = np.full(len(distinct), len(keys))
    np.minimum.at(first, group, np.arange(len(keys)))
    return first, group


def gather(routes: Routes, traffic: Sequence[Traffic]) -> tuple[Flows, tuple[Unrouted, ...]]:
    graph = routes.graph
    counts = np.array([len(one.phases) for one in traffic], np.int64)
    slot_job = np.repeat(np.arange(len(traffic)), counts)
    offsets = np.cumsum(counts) - counts
    slot = _joined([one.phase + offset for one, offset in zip(traffic, offsets, strict=True)])
    src, dst = _joined([one.src for one in traffic]), _joined([one.dst for one in traffic])
    size = _joined([one.bytes for one in traffic])

    lost = routes.distance(src, dst) == NO_ROUTE
    ends = (graph.nic_arc[nics[lost]].tolist() for nics in (src, dst))
    unrouted = dict.fromkeys(
        Unrouted(traffic[job].job.name, graph.ports[a], graph.ports[b])
        for job, a, b in zip(slot_job[slot[lost]].tolist(), *ends, strict=True)
    )
    slot, src, dst, size = slot[~lost], src[~lost], dst[~lost], size[~lost]

    pairs, pair = numbered(src * len(graph.nic_arc) + dst)
    flows = Flows(
        graph=graph,
        jobs=tuple(one.job for one in traffic),
        slot_job=slot_job,
        slot_name=tuple(name for one in traffic for name in one.phases),
        pairs=len(pairs),
        slot=slot,
        src=src,
        dst=dst,
        pair=pair,
        part=np.full(len(src), NONE),
        bytes=size,
        demand=demands(slot, src, dst, size, graph.capacity[graph.nic_arc]),
    )
    return flows, tuple(unrouted)


def _joined(columns: Sequence[Ints]) -> Ints:
    return np.concatenate([np.empty(0, np.int64), *columns])
