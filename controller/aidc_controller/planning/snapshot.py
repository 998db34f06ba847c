"""One revision as the planner holds it, and what differs between two of them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain

import numpy as np

from aidc.operations import Operations
from aidc.plan import Plan, PlannedFlow, Summary
from aidc_controller.forwarding.compilation import Intents, Stale, changes, recompiled, repinned
from aidc_controller.forwarding.intent import IntentChange
from aidc_controller.forwarding.rings import lossy_ports
from aidc_controller.planning.edits import JobChange
from aidc_controller.planning.fabric import LiveFabric
from aidc_controller.planning.jobs import ExpandedJob, Jobs, stored_jobs, traffic_of
from aidc_controller.splice import Splice
from aidc_controller.state.pages import (
    Share,
    checked_share,
    patched_shares,
    rerouted,
    shares,
    stored_overview,
    switches_of,
)
from aidc_controller.state.stored import JobRecord, State, oldest_first, pack_corrections
from aidc_te.flows import Ints
from aidc_te.planning.ledger import MOST_FLOWS, Ledger
from aidc_te.planning.reuse import Columns

LEDGER_FROM = 4000
"""Links and flows together. A smaller plan is made in full about as quickly."""


@dataclass(frozen=True)
class Snapshot:
    """A decoded `State`, with each job's share of the plan and the Intents that follow from it."""

    revision: int = 0
    fabric: LiveFabric | None = None
    jobs: Jobs = field(default_factory=dict)
    outline: Plan = field(default_factory=lambda: Plan(Summary()))
    """The plan, though it may lack its flows: see `plan`."""
    operations: Operations = field(default_factory=Operations)
    shares: Mapping[str, Share] = field(default_factory=dict)
    intents: Intents = field(default_factory=dict)
    ledger: Ledger | None = None

    @cached_property
    def plan(self) -> Plan:
        """After an edit of the ledger, its flows are put together only if they are asked for."""
        if self.outline.flows or not self.ledger:
            return self.outline
        return replace(self.outline, flows=_flows(self.shares[n] for n in self.ledger.entries))


def decoded(state: State, fabric: LiveFabric, old: Snapshot) -> Snapshot:
    """Decode a state, reusing the jobs, pages of flows and Intents that `old` has in common."""
    parts = {
        name: checked_share(name, state.jobs[name], fabric.declared, old.shares.get(name, Share()))
        for name in oldest_first(state.jobs)
    }
    whole = replace(
        stored_overview(state.overview),
        flows=_flows(parts.values()),
        unrouted=tuple(pair for part in parts.values() for pair in part.unrouted),
    )
    jobs = stored_jobs(state, fabric, old.jobs)
    return completed(Snapshot(state.revision, fabric, jobs, whole, state.operations, parts), old)


def completed(new: Snapshot, old: Snapshot, columns: Columns | None = None) -> Snapshot:
    """Add the shares, the ledger and the Intents. `columns` are the planner's, if it has them.

    Only what may differ from `old`'s is made again.
    """
    assert new.fabric
    spares = new.operations.spare_nics
    if new.ledger:
        new = replace(new, shares=patched_shares(new.outline, new.ledger, spares, old.shares))
    else:
        parts = shares(new.outline, new.jobs, spares, new.shares or old.shares)
        new = replace(new, shares=parts, ledger=_opened_ledger(new, columns))
    return replace(new, intents=_intents(new, old))


def _flows(parts: Iterable[Share]) -> tuple[PlannedFlow, ...]:
    return tuple(chain.from_iterable(part.flows for part in parts))


def _opened_ledger(new: Snapshot, columns: Columns | None) -> Ledger | None:
    """Switches that run their own routing spread flows, which only the full planner can weigh."""
    assert new.fabric
    size = len(new.fabric.declared.links) + len(new.outline.flows)
    if not new.jobs or size < LEDGER_FROM or not new.fabric.compiler.steers_everywhere:
        return None
    return Ledger.of(new.fabric.routes, traffic_of(new.jobs), new.outline, columns)


def _intents(new: Snapshot, old: Snapshot) -> Intents:
    assert new.fabric
    compiler, routes = new.fabric.compiler, new.fabric.routes
    graph = routes.graph

    def crossing(arcs: Ints) -> Sequence[PlannedFlow]:
        """At least the pinned flows on these arcs. Where they are many, the plan serves as well."""
        if new.operations.bypass:
            return ()
        is_few = len(arcs) < len(graph.ports) / 4
        return new.ledger.pinned_flows_on(arcs) if new.ledger and is_few else new.plan.flows

    intents: Intents
    if not old.fabric or old.fabric.compiler is not compiler:
        intents, stale = {}, Stale.everywhere(routes)
    else:
        intents = old.intents
        stale = Stale.between(
            old.fabric.routes, routes, lambda nics: crossing(graph.nic_arc[nics] ^ 1)
        )
        if old.operations.bypass == new.operations.bypass:
            moved = rerouted(old.shares, new.shares)
            disturbed = switches_of(moved) - stale.pins
            patched = _with_new_pins(old.intents, new, moved, disturbed)
            intents = {**intents, **patched}
            stale.pins.update(disturbed - patched.keys())
        else:
            stale = stale._replace(pins=Stale.everywhere(routes).pins)
    switches = np.array([graph.number[name] for name in stale.pins], np.int64)
    return recompiled(intents, compiler, routes, crossing(graph.arcs_of(switches)), stale)


def _with_new_pins(
    old: Intents, new: Snapshot, moved: Sequence[PlannedFlow], switches: set[str]
) -> Intents:
    """For those of the switches where only the moved flows' own pins can have changed."""
    if not (new.fabric and new.ledger) or new.operations.bypass or len(moved) > MOST_FLOWS:
        return {}
    pairs, arc = {(flow.src, flow.dst) for flow in moved}, new.ledger.graph.arc
    sent = new.ledger.pinned_flows_on(np.array([arc[src] for src, _ in pairs], np.int64))
    flows = [flow for flow in sent if (flow.src, flow.dst) in pairs]
    return repinned(old, new.fabric.compiler, new.fabric.routes, pairs, flows, switches)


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


def changed_records(old: Snapshot, new: Snapshot) -> dict[str, JobChange | None]:
    """For each job that changed, or whose flows did. A deleted job gets None."""
    records: dict[str, JobChange | None] = dict.fromkeys(old.jobs.keys() - new.jobs.keys())
    for name, job in new.jobs.items():
        before, share = old.shares.get(name, Share()), new.shares[name]
        if job is not old.jobs.get(name) or share != before:
            pages = Splice.between(before.messages, share.messages)
            records[name] = JobChange(_record(job, share, new.revision), pages)
    return records


def _record(job: ExpandedJob, share: Share, revision: int) -> JobRecord:
    return JobRecord(
        spec=job.spec,
        pages=(),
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
