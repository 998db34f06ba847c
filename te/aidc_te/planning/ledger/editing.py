"""From one ledger to the next: the jobs that came and went, and the links that went down or up."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from aidc_te.arrays import NONE, distinct
from aidc_te.flows import Ints, Traffic
from aidc_te.graph import Bools
from aidc_te.load import SLACK
from aidc_te.planning.bounds.packing import Pieces
from aidc_te.planning.effort import Effort
from aidc_te.planning.ledger.borders import relinked
from aidc_te.planning.ledger.entries import Entry, Rows, Table
from aidc_te.planning.ledger.ledger import Ledger
from aidc_te.planning.ledger.loads import Region
from aidc_te.planning.ledger.placing import NeedsFullPlanError, placed, reachable, without_room
from aidc_te.planning.occasional import may_be_occasional, presence
from aidc_te.planning.rates import grant
from aidc_te.routing import NO_ROUTE, Routes

FEW_FLOWS, MOST_FLOWS = 256, 4096
"""An edit may place the first number of flows, or up to the second if that is a quarter of all.
Beyond that, the full planner's decomposition is both better and quicker."""


def edited(
    ledger: Ledger,
    routes: Routes,
    traffic: Sequence[Traffic],
    effort: Effort,
    *,
    uses_returning_links: bool = True,
) -> Ledger | None:
    """The ledger for these jobs, on the same cabling. None if that takes the full planner."""
    try:
        return _Edit(ledger, routes, traffic, effort).result(uses_returning_links)
    except NeedsFullPlanError:
        return None


class _Edit:
    """`new` moves on with each step. Until the last, its loads and rates are out of date."""

    def __init__(
        self, old: Ledger, routes: Routes, traffic: Sequence[Traffic], effort: Effort
    ) -> None:
        self._old, self._effort, self._graph = old, effort, routes.graph
        self._changed: dict[str, Ints] = {}
        self._loose: dict[str, Ints] = {}
        """By job, the rows that need a path."""
        self._touched: list[Ints] = []
        """The arcs that a flow has left or taken."""
        self._new = replace(old, routes=routes)
        stays = {each.job.name for each in traffic if self._is_known(each)}
        self._gone = [entry for name, entry in old.entries.items() if name not in stays]
        came = [each for each in traffic if each.job.name not in stays]
        self._check_size(sum(map(len, came)))
        if not traffic or (old.unpinned and sum(map(len, self._gone)) > old.unpinned / 100):
            raise NeedsFullPlanError(
                "no job is left, or many rules are free for flows that lack them"
            )
        self._came = {each.job.name: self._entry(each) for each in came}
        known = {**old.entries, **self._came}
        entries = {each.job.name: known[each.job.name] for each in traffic}
        unrouted = tuple(pair for pair in old.unrouted if pair.job in stays)
        self._new = replace(self._new, entries=entries, unrouted=unrouted)

    def result(self, uses_returning_links: bool) -> Ledger:
        graph, old = self._graph, self._old
        flipped = np.flatnonzero(graph.live != old.graph.live)
        if len(flipped):
            self._follow_links(flipped)
        jobs = [entry.rows for entry in (*self._gone, *self._came.values())]
        self._touched += [rows.arcs(graph).ravel() for rows in jobs]
        inner = flipped[graph.inner[flipped]]
        tails = np.concatenate([graph.tail[inner], *(self._switches(r.src) for r in jobs)])
        heads = np.concatenate([graph.head[inner], *(self._switches(r.dst) for r in jobs)])
        cuts = [border.between(tails, heads) for border in self._new.borders]
        around = np.concatenate(
            [b.arcs_in(own) for b, own in zip(self._new.borders, cuts, strict=True)]
        )
        has_room = uses_returning_links and graph.live[inner].any()
        unsettled = self._overloading(around) if has_room else {}
        arcs = self._reach(np.append(around, flipped), unsettled)

        table = self._new.crossing(arcs, self._loose)
        region = Region.around(graph, arcs, table)
        flows = table.flows(region.graph)
        pieces = Pieces.of(flows, table.rows.possible_parts)
        borders = (
            b.recounted(flows, pieces, own) for b, own in zip(self._new.borders, cuts, strict=True)
        )
        self._new = replace(self._new, borders=tuple(borders))
        if self._loose or unsettled:
            self._place(table, region, unsettled)
        self._recount(arcs, has_other_routes=bool(len(flipped)))
        self._grant_rates()
        return replace(self._new, changed=self._changed)

    def _is_known(self, traffic: Traffic) -> bool:
        entry = self._old.entries.get(traffic.job.name)
        return entry is not None and entry.traffic is traffic

    def _check_size(self, flows: int) -> None:
        if flows > max(FEW_FLOWS, min(MOST_FLOWS, sum(map(len, self._old.entries.values())) // 4)):
            raise NeedsFullPlanError("too many flows need a path")

    def _switches(self, nics: Ints) -> Ints:
        return self._graph.head[self._graph.nic_arc[nics]]

    def _check_routes(self, rows: Rows) -> None:
        if self._new.routes.distance(rows.src, rows.dst).max(initial=0) > self._new.width:
            raise NeedsFullPlanError("a flow has no route, or only a longer one than any so far")

    def _entry(self, traffic: Traffic) -> Entry:
        """A job that replaces one of its name keeps the paths of the NIC pairs that both have."""
        graph, name = self._graph, traffic.job.name
        flows = traffic.phase, traffic.src, traffic.dst, traffic.bytes
        self._check_routes(rows := Rows.unplanned(graph, *flows, self._old.width))
        loose = self._switches(rows.src) != self._switches(rows.dst)
        if (before := self._old.entries.get(name)) is not None and len(before):
            if (before.rows.part != NONE).any() or not before.rows.pinned.all():
                raise NeedsFullPlanError("the job had split flows, or flows without rules")
            had, has = (each.src * len(graph.nic_arc) + each.dst for each in (before.rows, rows))
            order = np.argsort(had)
            same = order[np.searchsorted(had, has, sorter=order).clip(max=len(had) - 1)]
            loose &= (is_new := had[same] != has)
            rows = rows._replace(paths=np.where(is_new[:, None], NONE, before.rows.paths[same]))
        self._changed[name], self._loose[name] = np.arange(len(loose)), np.flatnonzero(loose)
        return Entry.of(graph, traffic, rows)

    def _follow_links(self, flipped: Ints) -> None:
        graph, new = self._graph, self._new
        nic = graph.topology.nic_index
        ends = np.array([(nic[pair.src], nic[pair.dst]) for pair in new.unrouted], np.int64)
        if (new.routes.distance(*ends.reshape(-1, 2).T) < NO_ROUTE).any():
            raise NeedsFullPlanError("a flow has a route again")
        borders = relinked(new.borders, graph)
        if borders is None or (graph.slopes[0] != self._old.graph.slopes[0]).any():
            raise NeedsFullPlanError("the fabric has another shape")
        self._new = replace(new, borders=borders)
        table = new.crossing(flipped[~graph.live[flipped]])
        self._check_size(len(table))
        self._check_routes(table.rows)
        if (table.rows.part != NONE).any():
            raise NeedsFullPlanError("a split flow has lost its path")
        for name, places in table.by_job(np.ones(len(table), bool)):
            self._loose[name] = np.union1d(self._loose.get(name, places[:0]), table.number[places])
        self._touched.append(table.rows.arcs(graph).ravel())
        self._effort.is_urgent = bool(len(table))

    def _overloading(self, arcs: Ints) -> dict[str, Ints]:
        """The rows on the overloaded ones of these arcs, if they are few enough to look at."""
        table = self._new.crossing(arcs[self._old.loads.planned[arcs] > 1 + SLACK])
        chosen = np.full(len(table), len(table) <= MOST_FLOWS)
        return {name: table.number[places] for name, places in table.by_job(chosen)}

    def _reach(self, arcs: Ints, unsettled: Mapping[str, Ints]) -> Ints:
        """Both arcs of each link that the edit may change the load of, or needs to know it of."""
        graph, found = self._graph, [arcs, *self._touched]
        moving = [
            self._new.entries[n].rows.take(r) for n, r in (*self._loose.items(), *unsettled.items())
        ]
        if moving:
            rows = Rows(*map(np.concatenate, zip(*moving, strict=True)))
            found += (
                reachable(graph, *map(self._switches, (rows.src, rows.dst))),
                rows.arcs(graph).ravel(),
            )
        links = distinct(np.concatenate(found) // 2)
        return np.asarray(np.add.outer(2 * links[links != NONE], [0, 1])).ravel()

    def _place(self, table: Table, region: Region, unsettled: Mapping[str, Ints]) -> None:
        loose, rows = table.has(self._loose), table.rows
        is_new = table.has(unsettled) | table.has(
            {name: self._changed[name] for name in self._came}
        )
        paths = placed(self._new, table, region, loose, is_new, self._effort)
        pair = table.flows(region.graph).pair
        pinned = rows.pinned & ~np.isin(pair, pair[~rows.pinned])
        self._update(
            table,
            (paths != rows.paths).any(axis=1) | (pinned != rows.pinned),
            paths=paths,
            pinned=pinned,
        )

    def _update(self, table: Table, chosen: Bools, **columns: Any) -> None:
        entries = dict(self._new.entries)
        for name, places in table.by_job(chosen):
            rows, values = table.number[places], {k: v[places] for k, v in columns.items()}
            entries[name] = entries[name].updated(self._graph, rows, values)
            self._changed[name] = np.union1d(self._changed.get(name, rows), rows)
        if "paths" in columns:
            self._touched += (
                table.rows.take(chosen).arcs(self._graph).ravel(),
                columns["paths"][chosen].ravel(),
            )
        self._new = replace(self._new, entries=entries)

    def _recount(self, arcs: Ints, has_other_routes: bool) -> None:
        """Bring the loads up to date. Flows that find no room for their rules are left to ECMP."""
        graph = self._graph
        self._weigh_occasional_jobs()
        arcs = self._with_touched(arcs)
        loads = self._old.loads.recounted(arcs, self._new.crossing(arcs), graph)
        switches = np.arange(graph.switches)
        if not has_other_routes:
            taken = np.concatenate([e.paths.ravel() for e in self._changed_rows()] or [arcs[:0]])
            switches = np.unique(graph.tail[taken[taken != NONE]])
        own = graph.arcs_of(switches)
        own = own[graph.inner[own]]
        crowded = (
            np.bincount(graph.tail[own], loads.pinned[own], graph.switches) > graph.rule_budget
        )
        if crowded.any():
            table, lacking = without_room(self._new, np.flatnonzero(crowded), self._changed)
            if lacking.any():
                rows, pair = table.rows, table.flows(graph).pair
                _, first, same = np.unique(pair[lacking], return_index=True, return_inverse=True)
                ends, paths = rows.take(lacking).take(first), rows.paths.copy()
                paths[lacking] = self._new.routes.ecmp_arcs(ends.src, ends.dst, 0, self._new.width)[
                    same
                ]
                self._update(table, lacking, paths=paths, pinned=~lacking)
                self._weigh_occasional_jobs()
                arcs = self._with_touched(arcs)
                loads = loads.recounted(arcs, self._new.crossing(arcs), graph)
        self._new = replace(self._new, loads=loads)

    def _with_touched(self, arcs: Ints) -> Ints:
        return distinct(arcs, *(some[some != NONE] for some in self._touched))

    def _changed_rows(self) -> list[Rows]:
        return [self._new.entries[name].rows.take(rows) for name, rows in self._changed.items()]

    def _weigh_occasional_jobs(self) -> None:
        entries = dict(self._new.entries)
        for name in self._changed:
            if may_be_occasional(entries[name].traffic.job):
                (share,) = presence(Table.of([entries[name]]).draft(self._graph)).tolist()
                if name not in self._came and (share == 1) != (entries[name].presence == 1):
                    raise NeedsFullPlanError(
                        "a job begins or ceases to count as one that seldom sends"
                    )
                entries[name] = replace(entries[name], presence=share)
        self._new = replace(self._new, entries=entries)

    def _grant_rates(self) -> None:
        """Share out again all that flows compete for, unless the edit has touched none of it."""
        graph, new, both = self._graph, self._new, (self._old.loads, self._new.loads)
        touched = self._with_touched(np.empty(0, np.int64))
        jobs = [*self._gone, *(new.entries[name] for name in self._changed)]
        is_special = any(entry.traffic.job.min_rate or entry.presence < 1 for entry in jobs)
        if not (is_special or any(loads.matter_to_rates(touched).any() for loads in both)):
            return
        guaranteed = {
            n: np.arange(len(e)) for n, e in new.entries.items() if e.traffic.job.min_rate
        }
        arcs = np.flatnonzero(both[0].matter_to_rates() | both[1].matter_to_rates())
        table = new.crossing(arcs, {**self._changed, **guaranteed})
        if not len(table):
            self._new = replace(new, shortfalls=())
            return
        region = Region.of(graph, table.rows.arcs(graph))
        flows, current = table.flows(region.graph), table.until_bound()
        paths = flows.end_to_end(region.number[table.rows.paths])
        waiting = (
            None
            if (current == table.rows.paths).all()
            else flows.end_to_end(region.number[current])
        )
        load = new.loads.planned[region.arcs]
        rate, ceiling, shortfalls = grant(flows, paths, load, table.presence, current=waiting)
        # Rounding alone is no reason to store a flow again.
        differs = ~np.isclose(rate, table.rows.rate, rtol=1e-12)
        differs |= ~np.isclose(ceiling, table.rows.ceiling, rtol=1e-12)
        self._update(table, differs, rate=rate, ceiling=ceiling)
        self._new = replace(self._new, shortfalls=shortfalls)
