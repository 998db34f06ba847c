"""The ledger itself: what it holds, and how it is opened from a whole plan."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from aidc.plan import Plan, PlannedFlow, Shortfall, Unrouted
from aidc_te.arrays import distinct
from aidc_te.flows import Ints, Traffic
from aidc_te.graph import Bools, Graph
from aidc_te.planning import report
from aidc_te.planning.bounds.bound import Proof
from aidc_te.planning.draft import least_width
from aidc_te.planning.ledger.borders import Border, proof
from aidc_te.planning.ledger.entries import Entry, Rows, Table
from aidc_te.planning.ledger.loads import Loads
from aidc_te.planning.occasional import presence
from aidc_te.planning.reuse import Columns
from aidc_te.routing import Routes


class Earlier(NamedTuple):
    """What the full planner proved. It holds while these jobs stay, and no other link comes up."""

    proof: Proof
    traffic: frozenset[Traffic]
    live: Bools


@dataclass(frozen=True, eq=False)
class Ledger:
    routes: Routes
    entries: Mapping[str, Entry]
    """By job, in the order of the plan."""
    width: int
    """The most arcs between switches that a path may have."""
    loads: Loads
    borders: tuple[Border, ...]
    earlier: Earlier
    unrouted: tuple[Unrouted, ...] = ()
    shortfalls: tuple[Shortfall, ...] = ()
    changed: Mapping[str, Ints] = field(default_factory=dict)
    """By job, the rows that differ from those of the ledger before."""

    @classmethod
    def of(
        cls, routes: Routes, traffic: Sequence[Traffic], plan: Plan, columns: Columns | None = None
    ) -> "Ledger":
        """`columns` are those behind the plan, if they are at hand. There is at least one job."""
        graph = routes.graph
        if columns:
            whole, width = Rows.of_columns(columns), columns.draft.paths.shape[1]
            first = np.searchsorted(columns.draft.flows.job, np.arange(len(traffic) + 1)).tolist()
            rows = [whole.take(slice(*first[n : n + 2])) for n in range(len(traffic))]
        else:
            longest = max(
                (
                    len(flow.steered_ports) if flow.whole_path else len(flow.path) - 2
                    for flow in plan.flows
                ),
                default=0,
            )
            width = max(least_width(graph), longest)
            flows = {job: list(own) for job, own in groupby(plan.flows, attrgetter("job"))}
            rows = [Rows.of_flows(graph, t, flows.get(t.job.name, ()), width) for t in traffic]
        entries = [Entry.of(graph, *each) for each in zip(traffic, rows, strict=True)]
        shares = presence(Table.of(entries).draft(graph)).tolist()
        entries = [replace(e, presence=share) for e, share in zip(entries, shares, strict=True)]
        table, summary = Table.of(entries), plan.summary
        by_tier = {tier.tier: tier.lower_bound for tier in summary.tiers}
        tiers = np.array([by_tier.get(name, 0.0) for name in graph.link_tiers[0]])
        return cls(
            routes,
            {entry.traffic.job.name: entry for entry in entries},
            width,
            Loads.of(table, graph),
            Border.all_of(table.flows(graph), table.rows.possible_parts),
            Earlier(Proof(summary.lower_bound, summary.cut, tiers), frozenset(traffic), graph.live),
            plan.unrouted,
            plan.shortfalls,
        )

    @property
    def graph(self) -> Graph:
        return self.routes.graph

    @cached_property
    def unpinned(self) -> int:
        return sum(len(e) - int(np.count_nonzero(e.rows.pinned)) for e in self.entries.values())

    def crossing(self, arcs: Ints, also: Mapping[str, Ints] | None = None) -> Table:
        """The rows that cross any of these arcs, and `also` some rows of some jobs."""
        is_chosen = np.zeros(len(self.graph.ports) + 1, bool)
        is_chosen[arcs] = True
        rows = {name: e.crossing(self.graph, arcs, is_chosen) for name, e in self.entries.items()}
        rows |= {name: distinct(rows[name], more) for name, more in (also or {}).items()}
        return Table.of(list(self.entries.values()), list(rows.values()))

    def pinned_flows_on(self, arcs: Ints) -> tuple[PlannedFlow, ...]:
        return report.planned_flows(*self.crossing(arcs).pinned().columns(self.graph))

    def flows_of(self, job: str, rows: Ints) -> tuple[PlannedFlow, ...]:
        return report.planned_flows(*Table.of([self.entries[job]], [rows]).columns(self.graph))

    def columns(self) -> Columns:
        """Of all flows, for the full planner to start from."""
        return Table.of(list(self.entries.values())).columns(self.graph)

    def overview(self) -> Plan:
        """The plan without its flows."""
        graph, loads = self.graph, self.loads
        has_occasional = any(entry.presence < 1 for entry in self.entries.values())
        standing = float(loads.standing.max()) if has_occasional else None
        figures = float(loads.until_bound.max()), standing, self.unpinned
        summary = report.summarised(graph, loads.planned, self._proof(), *figures)
        return Plan(summary, (), self.unrouted, self.shortfalls)

    def _proof(self) -> Proof:
        found, (earlier, traffic, live) = (
            proof(self.borders, self.graph, self.loads.planned),
            self.earlier,
        )
        has_all = traffic <= {entry.traffic for entry in self.entries.values()}
        if not has_all or (live is not self.graph.live and (self.graph.live > live).any()):
            return found
        best = earlier if earlier.value > found.value * (1 + 1e-9) else found
        return best._replace(by_tier=np.maximum(earlier.by_tier, found.by_tier))
