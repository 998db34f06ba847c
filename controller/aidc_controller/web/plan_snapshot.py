"""The snapshot of a plan that no controller runs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial

from aidc.plan import Plan, PlannedFlow
from aidc.topology import Role, Topology
from aidc.troubles import Severity, Status, Trouble
from aidc_controller.status.troubles import plan_troubles
from aidc_controller.web.view.indexed import IndexedTopology
from aidc_controller.web.view.measured import Arcs, Measured
from aidc_controller.web.view.planned import JobPlan
from aidc_controller.web.view.snapshot import Snapshot
from aidc_te.routing import Routes


def plan_snapshot(
    topology: Topology, plan: Plan, failed: Sequence[str] = (), before: Plan | None = None
) -> Snapshot:
    """`failed` are the ports and nodes that were taken down for it, after the plan `before`."""
    indexed = IndexedTopology(topology)
    flows: dict[str, list[PlannedFlow]] = defaultdict(list)
    for flow in plan.flows:
        flows[flow.job].append(flow)
    faults = {lack.job: str(lack) for lack in plan.shortfalls}
    faults |= {p.job: f"no route from {p.src} to {p.dst}" for p in reversed(plan.unrouted)}
    plans = {job: JobPlan(indexed, flows[job], is_live=False) for job in [*flows, *faults]}
    troubles = (
        *(_with_jobs(topology, each, before or plan) for each in _failures(topology, failed)),
        *(Trouble(Severity.FAULT, "job_degraded", j, why, jobs=(j,)) for j, why in faults.items()),
        *(_with_jobs(topology, each, plan) for each in plan_troubles(plan.summary)),
    )
    measured, routes = Measured(Arcs(indexed)), cache(partial(Routes, indexed.graph))
    return Snapshot(indexed, plans, plan.summary, Status(troubles=troubles), measured, routes)


def _failures(topology: Topology, failed: Sequence[str]) -> Iterator[Trouble]:
    for name in dict.fromkeys(failed):
        if name in topology.node and topology.node[name].role is not Role.HOST:
            yield Trouble(Severity.FAULT, "switch_down", name, "this plan assumes that it is down")
            continue
        for port in topology.ports.get(name, [name]):
            said = f"this plan assumes that the link to {topology.peer(port)} is down"
            yield Trouble(Severity.FAULT, "link_down", port, said)


def _with_jobs(topology: Topology, trouble: Trouble, plan: Plan) -> Trouble:
    """The trouble, with the jobs whose paths in that plan pass its subject."""
    subject = trouble.subject
    ports = [subject] if subject in topology.link else topology.ports.get(subject, ())
    ends = {*ports, *map(topology.peer, ports)}
    jobs = {flow.job for flow in plan.flows if not ends.isdisjoint(flow.path)}
    return replace(trouble, jobs=tuple(sorted(jobs)))
