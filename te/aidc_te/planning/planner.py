"""The planner's steps in order: demand, bound, paths, splits, rules, rates."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from aidc.abilities import Abilities
from aidc.plan import Plan, PlannedFlow, Summary, Unrouted
from aidc.progress import Progress
from aidc.topology import Topology
from aidc_te.arrays import NONE
from aidc_te.flows import Floats, Ints, Traffic
from aidc_te.graph import Bools, Graph
from aidc_te.load import SLACK
from aidc_te.planning import report
from aidc_te.planning.bounds import Bound
from aidc_te.planning.budgets import within_rule_budgets
from aidc_te.planning.demand import Flows, gather
from aidc_te.planning.draft import Draft, path_width
from aidc_te.planning.effort import Effort
from aidc_te.planning.occasional import presence
from aidc_te.planning.paths.choose import Depth, choose_paths
from aidc_te.planning.paths.splitting import possible_parts, split_where_it_helps
from aidc_te.planning.previous import carried_over, resumed, worst_before
from aidc_te.planning.rates import Grant, grant
from aidc_te.planning.report import Routed
from aidc_te.planning.reuse import Columns, patched_flows
from aidc_te.planning.steered.choose import Start, choose_pins, needs_start
from aidc_te.routing import Routes
from aidc_te.steering import Steering


def plan(
    topology: Topology,
    traffic: Sequence[Traffic],
    *,
    abilities: Mapping[str, Abilities] | None = None,
    undrained: Topology | None = None,
    previous: Plan | None = None,
    time_limit: float | None = None,
    progress: Progress | None = None,
) -> Plan:
    """Paths, rates and a lower bound for the jobs. The same input gives the same plan.

    The plan asks of each switch only what its driver can do, or what `abilities` says by its name.
    During a drain, `undrained` is the topology with the drained links still up, which is how the
    switches that run their own routing see it.

    With `previous`, as few of its flows move as possible. After `time_limit` seconds the search
    stops, and the best plan so far is completed. Minimum rates are admitted in the jobs' order.
    """
    return Planner().plan(
        topology,
        traffic,
        abilities=abilities,
        undrained=undrained,
        previous=previous,
        time_limit=time_limit,
        progress=progress,
    )


class _Made(NamedTuple):
    """A plan with the arrays behind it."""

    plan: Plan
    traffic: tuple[Traffic, ...]
    columns: Columns


class Planner:
    """For planning again and again on one fabric, whose arrays it keeps."""

    def __init__(self) -> None:
        self._routes: Routes | None = None
        self._steering: Steering | None = None
        self._made: list[_Made] = []
        """The last plan and the one that it came from: either may be the next `previous`."""

    def plan(
        self,
        topology: Topology,
        traffic: Sequence[Traffic],
        *,
        abilities: Mapping[str, Abilities] | None = None,
        undrained: Topology | None = None,
        previous: Plan | None = None,
        time_limit: float | None = None,
        progress: Progress | None = None,
    ) -> Plan:
        """As `plan`."""
        effort = Effort(time_limit, progress)
        effort.report("Finding routes")
        routes = self._routes_of(topology, undrained)
        flows, unrouted = gather(routes, traffic)
        if not len(flows):
            return Plan(Summary(conflict_free=True, optimal=True), unrouted=unrouted)
        flows = replace(flows, steering=self._steering_of(routes, abilities))

        self._made = [made for made in self._made if made.plan is previous]
        if flows.steering:
            routed = _route_within_abilities(flows, flows.steering, previous, effort)
        else:
            is_same = any(_same_work(made, traffic, flows, routes, unrouted) for made in self._made)
            kept = self._made[0].columns.draft if self._made else None
            kept = None if kept and kept.flows.steering else kept
            draft, bound = _choose(flows, routes, previous, kept, is_same, effort)
            draft, pinned = within_rule_budgets(draft, routes)
            load = draft.flows.loads(draft.flows.end_to_end(draft.paths))
            routed = Routed(draft, bound, pinned, load)
        effort.report("Granting rates")
        draft, pinned_ports = routed.draft, routed.spread.pinned_ports if routed.spread else None
        source_port = report.bound_ports(draft)
        present = presence(draft)
        granted = _granted(routed, source_port, present)
        columns = Columns(draft, granted, routed.pinned, source_port, pinned_ports)
        made = Plan(
            report.summary(routed, source_port, present),
            self._planned_flows(columns),
            unrouted,
            granted.shortfalls,
            report.expected_links(routed),
        )
        self._made.append(_Made(made, tuple(traffic), columns))
        return made

    def use(self, routes: Routes) -> None:
        """Take routes that are computed already, for plans on their topology."""
        self._routes = routes

    def columns_of(self, plan: Plan) -> Columns | None:
        """The arrays behind a plan, if it is one of the last two."""
        return next((made.columns for made in self._made if made.plan is plan), None)

    def adopt(self, plan: Plan, traffic: Sequence[Traffic], columns: Columns) -> None:
        """Take the arrays behind a plan that was made elsewhere, and will be `previous`."""
        self._made = [_Made(plan, tuple(traffic), columns)]

    def _planned_flows(self, columns: Columns) -> tuple[PlannedFlow, ...]:
        if not self._made:
            return report.planned_flows(*columns)
        return patched_flows(columns, self._made[0].columns, self._made[0].plan.flows)

    def _steering_of(
        self, routes: Routes, abilities: Mapping[str, Abilities] | None
    ) -> Steering | None:
        known, now = self._steering, Steering.of(routes, abilities)
        if not (known and now and known.routes is routes and known.abilities == now.abilities):
            self._steering = now
        return self._steering

    def _routes_of(self, topology: Topology, undrained: Topology | None) -> Routes:
        known = self._routes
        graph = known.graph.updated(topology) if known else Graph(topology)
        if known is None or graph is not known.graph or undrained is not known.undrained:
            known = self._routes = Routes(graph, undrained)
        return known


def _route_within_abilities(
    flows: Flows, steering: Steering, previous: Plan | None, effort: Effort
) -> Routed:
    routes = steering.routes
    if needs_start(flows, steering, previous):
        start = Start(*_choose(flows, routes, previous, None, False, effort))
    else:
        start = Start(Draft.blank(flows, path_width(flows, routes)))
    return choose_pins(flows, steering, start, previous, effort)


def _granted(routed: Routed, source_port: Ints, present: Floats) -> Grant:
    flows, spread = routed.draft.flows, routed.spread
    paths = flows.end_to_end(routed.draft.paths)
    current = report.paths_until_bound(routed.draft, source_port)
    if spread is None:
        return grant(flows, paths, routed.load, present, current=current)

    def certain(paths: Ints) -> Ints:
        return np.where(spread.expected[paths], NONE, paths)

    uncertain = (certain(paths) != paths).any(axis=1) if spread.expected.any() else None
    current = None if current is None else certain(current)
    return grant(flows, certain(paths), routed.load, present, uncertain, current, spread.overloaded)


def _same_work(
    made: _Made,
    traffic: Sequence[Traffic],
    flows: Flows,
    routes: Routes,
    unrouted: tuple[Unrouted, ...],
) -> bool:
    """Whether nothing has changed since that plan but which links are up."""
    return (
        made.traffic == tuple(traffic)
        and made.columns.draft.flows.graph.ports is flows.graph.ports
        and made.plan.unrouted == unrouted
        and not made.plan.summary.unpinned_flows
        and made.columns.draft.paths.shape[1] == path_width(flows, routes)
    )


def _choose(
    flows: Flows,
    routes: Routes,
    previous: Plan | None,
    kept: Draft | None,
    is_same_work: bool,
    effort: Effort,
) -> tuple[Draft, Bound]:
    parts = possible_parts(flows)
    bound = whole_bound = Bound(flows, parts)
    if (parts > 1).any():
        whole_bound = Bound(flows, np.ones_like(parts))
        parts = np.where(flows.shares_pair(), 1, parts)

    draft = Draft.blank(flows, path_width(flows, routes))
    if previous is not None and previous.flows:
        if kept and is_same_work:
            draft = carried_over(kept, flows.graph)
        else:
            draft = resumed(draft, previous, parts, kept)
        few_are_loose = 0 < int(draft.loose.sum()) <= len(draft.loose) / 1000
        effort.is_urgent = few_are_loose and (is_same_work or _lost_links(flows.graph, previous))
        if _capacity_came_back(draft, previous, bound):
            draft = replace(draft, settled=np.zeros_like(draft.settled))
        elif not effort.is_urgent:
            draft = replace(draft, settled=draft.settled & ~_squeezed(draft, previous))
    draft = choose_paths(draft, routes, whole_bound, effort, Depth.SEARCH)

    if (parts > 1).any():
        by_pair = np.ones(flows.pairs, np.int64)
        by_pair[flows.pair] = parts
        draft = split_where_it_helps(_with_whole_paths(draft), by_pair, routes, bound, effort)
    load = draft.loads()
    if (worst := load.max()) > max(bound.value, 1) + SLACK and not effort.is_urgent:
        bound.tighten(effort)
        on_worst = ((load > worst - SLACK)[draft.paths] & (draft.paths != NONE)).any(axis=1)
        bound.explain(worst, draft.flows.pair[on_worst], effort)
    return draft, bound


def _lost_links(graph: Graph, previous: Plan) -> bool:
    down = {graph.ports[arc] for arc in np.flatnonzero(~graph.live)}
    return bool(down) and any(not down.isdisjoint(flow.path) for flow in previous.flows)


def _capacity_came_back(draft: Draft, previous: Plan, bound: Bound) -> bool:
    """The same flows need less load than before, so the old collisions deserve another look."""
    same_flows = draft.settled.all() and len(draft.flows) == len(previous.flows)
    return bool(same_flows) and bound.value < previous.summary.lower_bound - SLACK


def _squeezed(draft: Draft, previous: Plan) -> Bools:
    """The rows on links that lost capacity, and so are now worse than any of their tier was."""
    is_worse = draft.tolerated() > worst_before(draft.flows.graph, previous) + SLACK
    return np.asarray((is_worse[draft.home] & (draft.home != NONE)).any(axis=1))


def _with_whole_paths(draft: Draft) -> Draft:
    """Give a split pair that lost its whole path the path of its first queue pair."""
    lacking = (draft.flows.part != NONE) & (draft.whole[:, 0] == NONE)
    first_part = np.arange(len(lacking)) - np.maximum(draft.flows.part, 0)
    return replace(draft, whole=np.where(lacking[:, None], draft.paths[first_part], draft.whole))
