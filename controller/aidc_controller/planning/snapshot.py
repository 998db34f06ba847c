"""One revision as the planner holds it, and what differs between two of them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from aidc.operations import Operations
from aidc.plan import Plan, Summary
from aidc_controller.forwarding.compilation import Intents, Stale, changes, recompiled
from aidc_controller.forwarding.intent import IntentChange
from aidc_controller.forwarding.rings import lossy_ports
from aidc_controller.planning.fabric import LiveFabric
from aidc_controller.planning.jobs import ExpandedJob, Jobs, stored_jobs
from aidc_controller.state.pages import (
    Share,
    checked_share,
    disturbed_switches,
    shares,
    stored_overview,
)
from aidc_controller.state.stored import JobRecord, State, oldest_first, pack_corrections


@dataclass(frozen=True)
class Snapshot:
    """A decoded `State`, with each job's share of the plan and the Intents that follow from it."""

    revision: int = 0
    fabric: LiveFabric | None = None
    jobs: Jobs = field(default_factory=dict)
    plan: Plan = field(default_factory=lambda: Plan(Summary()))
    operations: Operations = field(default_factory=Operations)
    shares: Mapping[str, Share] = field(default_factory=dict)
    intents: Intents = field(default_factory=dict)


def decoded(state: State, fabric: LiveFabric, old: Snapshot) -> Snapshot:
    """Decode a state, reusing the jobs, pages of flows and Intents that `old` has in common."""
    parts = {
        name: checked_share(name, state.jobs[name], fabric.declared, old.shares.get(name, Share()))
        for name in oldest_first(state.jobs)
    }
    whole = replace(
        stored_overview(state.overview),
        flows=tuple(flow for part in parts.values() for flow in part.flows),
        unrouted=tuple(pair for part in parts.values() for pair in part.unrouted),
    )
    jobs = stored_jobs(state, fabric, old.jobs)
    return completed(Snapshot(state.revision, fabric, jobs, whole, state.operations, parts), old)


def completed(new: Snapshot, old: Snapshot) -> Snapshot:
    """Add the shares and the Intents. Only those that may differ from `old`'s are made again."""
    assert new.fabric
    compiler, routes = new.fabric.compiler, new.fabric.routes
    parts = shares(new.plan, new.jobs, new.operations.spare_nics, new.shares or old.shares)
    flows = () if new.operations.bypass else new.plan.flows
    intents: Intents
    if not old.fabric or old.fabric.compiler is not compiler:
        intents, stale = {}, Stale.everywhere(routes)
    else:
        intents, stale = old.intents, Stale.between(old.fabric.routes, routes, flows)
        if old.operations.bypass == new.operations.bypass:
            stale.pins.update(disturbed_switches(old.shares, parts))
        else:
            stale = stale._replace(pins=Stale.everywhere(routes).pins)
    return replace(new, shares=parts, intents=recompiled(intents, compiler, routes, flows, stale))


def changed_intents(old: Snapshot, new: Snapshot) -> dict[str, IntentChange]:
    """What to tell the switches. Those of a new topology are given their whole Intents first."""
    if not (old.fabric and new.fabric):
        return {}
    compiler = new.fabric.compiler
    changed = changes(old.intents, new.intents) if compiler is old.fabric.compiler else {}
    for name, ports in lossy_ports(old.fabric.routes.graph, new.fabric.routes.graph).items():
        if compiler.abilities[name].routes:
            changed[name] = changed.get(name, IntentChange())._replace(lossy_ports=ports)
    return changed


def changed_records(old: Snapshot, new: Snapshot) -> dict[str, JobRecord | None]:
    """Make a record for each job that changed or whose flows did. A deleted job gets None."""
    records: dict[str, JobRecord | None] = dict.fromkeys(old.jobs.keys() - new.jobs.keys())
    for name, job in new.jobs.items():
        if job is not old.jobs.get(name) or new.shares[name] != old.shares[name]:
            records[name] = _record(job, new.shares[name], new.revision)
    return records


def _record(job: ExpandedJob, share: Share, revision: int) -> JobRecord:
    return JobRecord(
        spec=job.spec,
        pages=share.messages,
        created=job.created,
        etag=job.etag,
        revision=revision,
        flows=sum(len(page.flows) for page in share.pages),
        switches=frozenset().union(*(page.switches for page in share.pages)),
        fault=share.fault or job.fenced,
        observed=job.observed,
        tenant=job.traffic.job.tenant,
        corrections=pack_corrections(job.corrections),
    )
