"""Comparing a new plan with the one in force, to decide whether it may replace it."""

from collections.abc import Collection

from aidc.plan import Plan, PlannedFlow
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


def count_moved_flows(before: Plan, after: Plan) -> int:
    def routed(flow: PlannedFlow) -> object:
        return flow.job, flow.phase, flow.queue_pair, flow.path

    known = set(map(routed, before.flows))
    return sum(routed(flow) not in known for flow in after.flows)


def _cost(plan: Plan) -> tuple[int, int, list[float]]:
    # Every tier is listed, so that a full long link does not hide what the other tiers gain.
    summary = plan.summary
    loads = sorted((summary.max_load, *(tier.max_load for tier in summary.tiers)), reverse=True)
    rounded = [round(load, _LOAD_DIGITS) for load in loads]
    return len(plan.shortfalls), summary.unpinned_flows, rounded
