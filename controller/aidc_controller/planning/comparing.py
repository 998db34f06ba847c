"""Comparing a new plan with the one in force, to decide whether it may replace it."""

from collections.abc import Collection
from dataclasses import replace

from aidc.plan import Plan, PlannedFlow, Summary
from aidc.status import ControllerError, Reason
from aidc_controller.state.pages import no_route

_LOAD_DIGITS = 6


def admit(names: Collection[str], before: Plan, after: Plan) -> None:
    """Refuse the named jobs if they lack a route, or if they leave any guarantee newly unmet."""
    if unrouted := [pair for pair in after.unrouted if pair.job in names]:
        raise ControllerError(Reason.NO_ROUTE, f"job {unrouted[0].job}: {no_route(unrouted)}")
    already_short = {shortfall.job for shortfall in before.shortfalls}.difference(names)
    for shortfall in after.shortfalls:
        if names and shortfall.job not in already_short:
            raise ControllerError(Reason.NOT_ADMITTED, str(shortfall))


def is_better(new: Plan, old: Plan) -> bool:
    """Fewer unmet guarantees count first, then fewer flows without a rule, then lower loads."""
    return _cost(new) < _cost(old)


def relieves(new: Plan, old: Plan) -> bool:
    """Whether the new plan is worth moving flows for, when nobody has asked for it.

    It must break no guarantee that is met. A tier that is not overloaded has nothing to gain.
    """
    is_harmless = {s.job for s in new.shortfalls} <= {s.job for s in old.shortfalls}
    return is_harmless and _cost(new, enough=1) < _cost(old, enough=1)


def may_improve(summary: Summary) -> bool:
    """Whether max_load, or the overload of any tier, is not proven to be unavoidable."""
    excess = [tier.max_load - max(tier.lower_bound, 1) for tier in summary.tiers]
    return round(max([summary.max_load - summary.lower_bound, *excess]), _LOAD_DIGITS) > 0


def moved_flows(before: Plan, after: Plan) -> list[PlannedFlow]:
    def routed(flow: PlannedFlow) -> object:
        return flow.job, flow.phase, flow.queue_pair, flow.path

    known = set(map(routed, before.flows))
    return [flow for flow in after.flows if routed(flow) not in known]


def with_moves(plan: Plan, moves: Plan) -> Plan:
    """Give the NIC pairs that `moves` has its paths. The result is only a start for the planner."""
    pairs = {(flow.src, flow.dst) for flow in moves.flows}
    kept = (flow for flow in plan.flows if (flow.src, flow.dst) not in pairs)
    return replace(plan, flows=(*kept, *moves.flows))


def _cost(plan: Plan, enough: float = 0) -> tuple[int, int, list[float]]:
    # Every tier is listed, so that a full long link does not hide what the other tiers gain.
    summary = plan.summary
    tiers = sorted((max(tier.max_load, enough) for tier in summary.tiers), reverse=True)
    rounded = [round(load, _LOAD_DIGITS) for load in (summary.max_load, *tiers)]
    return len(plan.shortfalls), summary.unpinned_flows, rounded
