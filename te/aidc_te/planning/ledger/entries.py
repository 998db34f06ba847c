"""Each job's flows as columns, with an index by arc. Nothing here is changed in place."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter
from typing import Any, NamedTuple, Self

import numpy as np

from aidc.plan import PlannedFlow
from aidc_te.arrays import NONE, distinct, numbered, stretches
from aidc_te.flows import Floats, Ints, Traffic
from aidc_te.graph import Bools, Graph
from aidc_te.load import demands
from aidc_te.planning.demand import Flows
from aidc_te.planning.draft import Draft
from aidc_te.planning.paths.splitting import possible_parts
from aidc_te.planning.previous import path_matrix
from aidc_te.planning.rates import Grant
from aidc_te.planning.reuse import Columns

_INDEXED_FROM = 512
"""Fewer rows are quicker to search one by one."""


class Rows(NamedTuple):
    """As in `Flows` and `Draft`. Paths hold the arcs between switches."""

    phase: Ints
    src: Ints
    dst: Ints
    part: Ints
    possible_parts: Ints
    bytes: Ints
    demand: Floats
    paths: Ints
    whole: Ints
    """For a queue pair, the path of its NIC pair. Otherwise NONE."""
    rate: Floats
    ceiling: Floats
    pinned: Bools
    source_port: Ints

    @classmethod
    def unplanned(
        cls, graph: Graph, phase: Ints, src: Ints, dst: Ints, size: Ints, width: int
    ) -> Self:
        demand = demands(phase, src, dst, size, graph.nic_capacity)
        none, no_path = np.full(len(src), NONE), np.full((len(src), width), NONE)
        flow = phase, src, dst, none, np.ones_like(src), size, demand
        return cls(*flow, no_path, no_path, demand, demand * 0, np.ones(len(src), bool), none)

    @classmethod
    def of_columns(cls, columns: Columns) -> Self:
        draft, flows = columns.draft, columns.draft.flows
        phase = flows.slot - np.searchsorted(flows.slot_job, flows.job)
        whole = np.where((flows.part != NONE)[:, None], draft.whole, NONE)
        flow = phase, flows.src, flows.dst, flows.part, flows.part, flows.bytes, flows.demand
        return cls(*flow, draft.paths, whole, *columns.granted[:2], *columns[2:4])

    @classmethod
    def of_flows(
        cls, graph: Graph, traffic: Traffic, flows: Sequence[PlannedFlow], width: int
    ) -> Self:
        def column(name: str, kind: type = np.int64, missing: float = NONE) -> Any:
            return np.array(
                [missing if v is None else v for v in map(attrgetter(name), flows)], kind
            )

        def numbers(name: str, number: Mapping[str, int]) -> Ints:
            return np.fromiter(map(number.__getitem__, map(attrgetter(name), flows)), np.int64)

        nic, phases = graph.topology.nic_index, {name: n for n, name in enumerate(traffic.phases)}
        ends = numbers("phase", phases), numbers("src", nic), numbers("dst", nic)
        return cls.unplanned(graph, *ends, column("bytes"), width)._replace(
            part=column("queue_pair"),
            paths=path_matrix(graph, [flow.path[1:-1] for flow in flows], width)[0],
            whole=path_matrix(graph, [(flow.whole_path or ())[1:-1] for flow in flows], width)[0],
            rate=column("rate_bps", float),
            ceiling=column("ceiling_bps", float, 0),
            pinned=column("pinned", bool),
            source_port=column("source_port"),
        )

    def take(self, rows: Ints | Bools | slice) -> "Rows":
        return Rows._make(np.asarray(column)[rows] for column in self)

    def arcs(self, graph: Graph) -> Ints:
        """For each row, all that its packets may cross, padded with NONE anywhere."""
        inner = [self.paths, self.whole] if (self.part != NONE).any() else [self.paths]
        return np.column_stack([graph.nic_arc[self.src], *inner, graph.nic_arc[self.dst] ^ 1])


class _Index(NamedTuple):
    arc: Ints
    """In order, each beside a `row` that crossed it when the index was made."""
    row: Ints
    moved: Ints
    """The rows whose paths have changed since."""


@dataclass(frozen=True, eq=False)
class Entry:
    """One job."""

    traffic: Traffic
    rows: Rows
    presence: float = 1.0
    index: _Index | None = None

    @classmethod
    def of(cls, graph: Graph, traffic: Traffic, rows: Rows) -> "Entry":
        parts = possible_parts(Table.of([cls(traffic, rows)]).flows(graph))
        rows = rows._replace(possible_parts=np.where(rows.part == NONE, parts, 1))
        return cls(traffic, rows).indexed(graph)

    def __len__(self) -> int:
        return len(self.rows.src)

    def indexed(self, graph: Graph) -> "Entry":
        if len(self) < _INDEXED_FROM:
            return self
        arcs = self.rows.arcs(graph)
        keys = np.sort((arcs * len(self) + np.arange(len(self))[:, None])[arcs != NONE])
        return replace(self, index=_Index(*np.divmod(keys, len(self)), keys[:0]))

    def crossing(self, graph: Graph, arcs: Ints, is_chosen: Bools) -> Ints:
        """The rows that cross any of some arcs, which are given both as a list and as a mask."""
        if not self.index:
            return np.flatnonzero(is_chosen[self.rows.arcs(graph)].any(axis=1))
        first, last = (np.searchsorted(self.index.arc, arcs, side) for side in ("left", "right"))
        rows, moved = distinct(self.index.row[stretches(first, last)]), self.index.moved
        crosses = is_chosen[self.rows.take(moved).arcs(graph)].any(axis=1)
        return distinct(np.setdiff1d(rows, moved, True), moved[crosses]) if len(moved) else rows

    def updated(self, graph: Graph, rows: Ints, values: Mapping[str, Any]) -> "Entry":
        """With new values in some columns of some rows."""
        columns = {name: getattr(self.rows, name).copy() for name in values}
        for name, column in columns.items():
            column[rows] = values[name]
        entry = replace(self, rows=self.rows._replace(**columns))
        if not (self.index and "paths" in values):
            return entry
        if len(moved := np.union1d(self.index.moved, rows)) > _INDEXED_FROM + len(self) // 64:
            return entry.indexed(graph)
        return replace(entry, index=self.index._replace(moved=moved))


@dataclass(frozen=True, eq=False)
class Table:
    """Some rows of some jobs, in the order of the plan."""

    entries: Sequence[Entry]
    job: Ints
    """Each row's place in `entries`."""
    number: Ints
    """Each row's place in its entry."""
    rows: Rows

    @classmethod
    def of(cls, entries: Sequence[Entry], chosen: Sequence[Ints] | None = None) -> "Table":
        """There is at least one entry. By default all rows are chosen."""
        numbers = [np.arange(len(entry)) for entry in entries] if chosen is None else chosen
        if chosen is not None and (
            kept := [n for n, rows in enumerate(chosen) if len(rows)] or [0]
        ):
            entries, numbers = [entries[n] for n in kept], [chosen[n] for n in kept]
        parts = [
            e.rows if chosen is None else e.rows.take(n)
            for e, n in zip(entries, numbers, strict=True)
        ]
        job = np.repeat(np.arange(len(entries)), [len(rows) for rows in numbers])
        rows = Rows(*map(np.concatenate, zip(*parts, strict=True))) if parts[1:] else parts[0]
        return cls(entries, job, np.concatenate(numbers), rows)

    def __len__(self) -> int:
        return len(self.job)

    @cached_property
    def presence(self) -> Floats:
        return np.array([entry.presence for entry in self.entries])

    def pinned(self) -> "Table":
        rows = np.flatnonzero(self.rows.pinned)
        return Table(self.entries, self.job[rows], self.number[rows], self.rows.take(rows))

    def flows(self, graph: Graph) -> Flows:
        rows, traffic = self.rows, [entry.traffic for entry in self.entries]
        phases = np.array([len(each.phases) for each in traffic], np.int64)
        pairs, pair = numbered(rows.src * len(graph.nic_arc) + rows.dst)
        return Flows(
            graph=graph,
            jobs=tuple(each.job for each in traffic),
            slot_job=np.repeat(np.arange(len(traffic)), phases),
            slot_name=tuple(name for each in traffic for name in each.phases),
            pairs=len(pairs),
            slot=(np.cumsum(phases) - phases)[self.job] + rows.phase,
            src=rows.src,
            dst=rows.dst,
            pair=pair,
            part=rows.part,
            bytes=rows.bytes,
            demand=rows.demand,
        )

    def draft(self, graph: Graph) -> Draft:
        paths, no_row = self.rows.paths, np.zeros(len(self), bool)
        return Draft(self.flows(graph), paths, no_row, self.rows.whole, paths, ~no_row)

    def columns(self, graph: Graph) -> Columns:
        rows = self.rows
        granted = Grant(rows.rate, rows.ceiling, ())
        return Columns(self.draft(graph), granted, rows.pinned, rows.source_port, None)

    def until_bound(self) -> Ints:
        """The paths that packets take while some queue pairs have no known source port."""
        waiting = (self.rows.part != NONE) & (self.rows.source_port == NONE)
        return np.where(waiting[:, None], self.rows.whole, self.rows.paths)

    def has(self, rows: Mapping[str, Ints]) -> Bools:
        """Which of its rows are among these, which are given by job."""
        found = np.zeros(len(self), bool)
        for job, entry in enumerate(self.entries):
            if (name := entry.traffic.job.name) in rows:
                found |= (self.job == job) & np.isin(self.number, rows[name])
        return found

    def by_job(self, chosen: Bools) -> Iterator[tuple[str, Ints]]:
        """Each job that has any of the chosen rows, with their places in this table."""
        for job in np.unique(self.job[chosen]).tolist():
            yield self.entries[job].traffic.job.name, np.flatnonzero(chosen & (self.job == job))
