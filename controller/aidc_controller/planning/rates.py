"""Keeping ceilings safe where the planner does not: while paths move, and in stored plans."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

from aidc.plan import Plan, PlannedFlow
from aidc.topology import Topology
from aidc_flowctl.grants import granted_rate
from aidc_te.planning.rates import CeilingError, check_plan


def ceilings_hold(plan: Plan, topology: Topology) -> bool:
    """Whether the plan's ceilings fit its links. Those that release 0.1.0 stored may not."""
    try:
        check_plan(topology, plan)
    except CeilingError:
        return False
    return True


def no_faster_than(limit: Plan, plan: Plan, topology: Topology) -> Plan:
    """The plan, with no granted rate or ceiling above that of the same flow in `limit`."""
    rates = _lowered(limit, plan, lambda f: (f.job, f.phase, f.src, f.dst), lambda f: f.rate_bps)
    # All jobs on a NIC pair are under one ceiling, even a job that `limit` does not know.
    ceilings = _lowered(limit, plan, lambda f: (f.src, f.dst), lambda f: f.ceiling_bps or 0.0)
    flows = [
        flow
        if (rate, ceiling or None) == (flow.rate_bps, flow.ceiling_bps)
        else replace(flow, rate_bps=rate, ceiling_bps=ceiling or None)
        for flow, rate, ceiling in zip(plan.flows, rates, ceilings, strict=True)
    ]
    capped = replace(plan, flows=_within_ceilings(flows))
    check_plan(topology, capped)
    return capped


def _lowered(
    limit: Plan,
    plan: Plan,
    key: Callable[[PlannedFlow], Hashable],
    value: Callable[[PlannedFlow], float],
) -> list[float]:
    """Each flow's value, or that in `limit` if it is lower. Zero stands for no value.

    Where only one plan splits a NIC pair, the pair's queue pairs are taken to send equal parts.
    """

    def by_queue_pair(flows: Sequence[PlannedFlow]) -> dict[Hashable, dict[int | None, float]]:
        found: dict[Hashable, dict[int | None, float]] = defaultdict(dict)
        for flow in filter(value, flows):
            found[key(flow)][flow.queue_pair] = value(flow)
        return found

    limits, own = by_queue_pair(limit.flows), by_queue_pair(plan.flows)

    def lowered(flow: PlannedFlow) -> float:
        if not value(flow) or not (known := limits.get(key(flow))):
            return value(flow)
        if len(known) == (parts := len(own[key(flow)])) and flow.queue_pair in known:
            return min(value(flow), known[flow.queue_pair])
        return min(value(flow), min(known.values()) * len(known) / parts)

    return list(map(lowered, plan.flows))


def _within_ceilings(flows: Sequence[PlannedFlow]) -> tuple[PlannedFlow, ...]:
    """Scale down the granted rates of jobs that together have more than their ceiling."""
    alike = defaultdict(list)
    for flow in flows:
        if flow.ceiling_bps:
            alike[flow.src, flow.dst, flow.queue_pair].append(flow)
    granted = {key: granted_rate(some) for key, some in alike.items()}

    def scaled(flow: PlannedFlow) -> PlannedFlow:
        total = granted.get((flow.src, flow.dst, flow.queue_pair), 0.0)
        if not flow.ceiling_bps or total <= flow.ceiling_bps:
            return flow
        return replace(flow, rate_bps=flow.ceiling_bps * (flow.rate_bps / total))

    return tuple(map(scaled, flows))
