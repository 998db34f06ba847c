"""From one revision to the next: the planner's side of every change. It does no I/O.

Invariants:
- A `_World` is never altered, so a refusal, a dry run or a failed commit needs no undoing.
- A proposal becomes the current world only when a later call builds on its revision.
- The plan is taken from the state, never remade, when a state is loaded: a restart moves nothing.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from aidc.errors import InputError
from aidc.fields import Port
from aidc.interleaving import Interleaving
from aidc.job import Connection, Job
from aidc.operations import DrainStage, Operations, WavelengthStage
from aidc.placement import Constraints
from aidc.plan import Plan, PlannedFlow, Summary
from aidc.prediction import Conditions
from aidc.status import ControllerError, Reason
from aidc.v1 import advice_pb2, job_pb2, placement_pb2, plan_pb2, prediction_pb2
from aidc.wire import from_message
from aidc_controller.forwarding.fences import FENCED, NOBODY, Tenants
from aidc_controller.planning.binding import bind, with_ports
from aidc_controller.planning.edits import Edit, NotLoadedError, Outcome
from aidc_controller.planning.fabric import Fabric
from aidc_controller.planning.rates import no_faster_than
from aidc_controller.rules.wanted import Stale, Wanted
from aidc_controller.southbound.wiring import wiring
from aidc_controller.state.pages import (
    Share,
    disturbed_switches,
    no_route,
    shares,
    stored_share,
)
from aidc_controller.state.stored import JobRecord, State, oldest_first, pack, unpack
from aidc_te.advice import advise
from aidc_te.flows import Traffic
from aidc_te.interleaving import interleave
from aidc_te.placement import place
from aidc_te.planning import Planner, plan
from aidc_te.planning.warming import warm_up
from aidc_te.prediction import predict
from aidc_te.traffic import expand
from aidc_te.wavelengths import needed_wavelengths, spread

TIME_LIMIT_SECONDS = 30.0
"""Every other change waits behind a plan, so a hard case gets the best that is found by then."""

WARM_NICS = 256
"""From this size, repairs are worth the second that the compiled kernel takes to load."""

_LOAD_DIGITS = 6


class _Job(NamedTuple):
    spec: bytes
    created: int
    etag: str
    observed: tuple[Connection, ...]
    traffic: Traffic
    fenced: str
    """Which of its flows the isolation of tenants drops, if any."""


@dataclass(frozen=True)
class _World:
    """A `State` in the model's values, with what follows from it."""

    revision: int = 0
    fabric: Fabric | None = None
    jobs: Mapping[str, _Job] = field(default_factory=dict)
    plan: Plan = field(default_factory=lambda: Plan(Summary()))
    operations: Operations = field(default_factory=Operations)
    shares: Mapping[str, Share] = field(default_factory=dict)
    wanted: Wanted = field(default_factory=Wanted)


class Engine:
    """Its public methods are what a `Worker` can be asked."""

    def __init__(self) -> None:
        self._planner, self._isolated = Planner(), NOBODY
        self._current = self._proposed = _World()

    def follow(self, state: State, isolated: Tenants) -> None:
        """Take up a state. That costs little if it is much like the last, as for a standby."""
        old, self._current, self._proposed = self._current, _World(), _World()
        if not (old.fabric and old.fabric.source == state.topology and isolated == self._isolated):
            old = _World()
        self._isolated = isolated
        if state.topology:
            fabric = old.fabric.as_in(state) if old.fabric else Fabric.of(state, isolated)
            _warm_up_for(fabric)
            self._current = self._proposed = _completed(_stored(state, fabric, old), old)

    def load(self, state: State, isolated: Tenants = NOBODY) -> Outcome | None:
        """Start from a state. The outcome holds all its rules, and jobs that fences alter."""
        self.follow(state, isolated)
        if not (world := self._current).fabric:
            return None
        return Outcome(
            state.revision,
            state.overview,
            state.down_ports,
            state.operations,
            _refenced(state, world.jobs),
            Wanted().changes_to(world.wanted),
            wiring(world.fabric.declared),
        )

    def propose(self, revision: int, edit: Edit) -> Outcome | None:
        """What an edit makes of that revision. None if it changes nothing."""
        if self._proposed.revision == revision:
            self._current = self._proposed
        if (old := self._current).revision != revision:
            raise NotLoadedError
        fabric, operations = _edited_fabric(old, edit, self._isolated)
        _warm_up_for(fabric)
        jobs = _edited_jobs(old, fabric, edit)
        is_same = fabric is old.fabric and jobs is old.jobs and operations == old.operations
        if is_same and not edit.rebalance:
            return None

        if operations.lit_ports - old.operations.lit_ports:
            made = spread(fabric.live, old.plan, partial(self._plan, fabric, jobs))
        else:
            made = self._plan(fabric, jobs, None if edit.rebalance else old.plan)
        stages = {drain.stage for drain in operations.drains}
        if DrainStage.SLOWING in stages:
            ahead = fabric.with_drains(operations.drains, also_slowing=True)
            made = no_faster_than(self._plan(ahead, jobs, made), made)
        if stages & {DrainStage.MOVING, DrainStage.RETURNING}:
            made = no_faster_than(old.plan, made)
        if edit.rebalance and _badness(made) >= _badness(old.plan):
            return None
        put = [name for name, spec in edit.jobs.items() if spec]
        if put and operations.wavelengths and (made.unrouted or made.shortfalls):
            # A job is taken if lighting wavelengths will make room for it.
            _admit(put, old.plan, self._plan(fabric.with_all_lit(operations), jobs, None))
        else:
            _admit(put, old.plan, made)

        new = self._proposed = _completed(_World(revision + 1, fabric, jobs, made, operations), old)
        return Outcome(
            new.revision,
            pack(replace(made, flows=(), unrouted=()), plan_pb2.Plan),
            fabric.down_ports,
            operations,
            _changed_records(old, new),
            old.wanted.changes_to(new.wanted),
            wiring(fabric.declared) if edit.topology else None,
            _moved_flows(old.plan, made) if edit.rebalance else 0,
        )

    def try_jobs(self, state: State, specs: Sequence[bytes]) -> bytes:
        """The Plan message that the state would have with these jobs too."""
        fabric = Fabric.of(state)
        tried: dict[str, _Job] = {}
        for index, spec in enumerate(specs):
            try:
                job = _job(fabric, spec, state.revision + 1 + index)
                if tried.setdefault(name := job.traffic.job.name, job) is not job:
                    raise InputError.at("name", cause=f"two jobs are named {name!r}")
            except InputError as error:
                under = (replace(p, path=("jobs", index, *p.path)) for p in error.problems)
                raise InputError(*under) from None
        traffic = _traffic(_stored_jobs(state, fabric) | tried)
        previous = from_message(state.plan(), Plan) if state.jobs else None
        made = plan(fabric.live, traffic, previous=previous, time_limit=TIME_LIMIT_SECONDS)
        return pack(made, plan_pb2.Plan)

    def advise(self, state: State, spec: bytes, search: Conditions | None) -> bytes:
        """The Advice message for a job."""
        fabric = Fabric.of(state)
        return pack(advise(fabric.live, unpack(spec, job_pb2.Job, Job), search), advice_pb2.Advice)

    def predict(self, state: State, spec: bytes, conditions: Conditions) -> bytes:
        """The Prediction message for a job."""
        found = predict(Fabric.of(state).live, unpack(spec, job_pb2.Job, Job), conditions)
        return pack(found, prediction_pb2.Prediction)

    def place(
        self, state: State, spec: bytes, constraints: Constraints, within: frozenset[str] | None
    ) -> bytes:
        """The Placed message for a job, beside the state's jobs."""
        fabric, job = Fabric.of(state), unpack(spec, job_pb2.Job, Job)
        running = _traffic(_stored_jobs(state, fabric))
        return pack(place(fabric.live, job, constraints, running, within), placement_pb2.Placed)

    def interleave(self, state: State) -> Interleaving:
        jobs = [unpack(state.jobs[n].spec, job_pb2.Job, Job) for n in oldest_first(state.jobs)]
        return interleave(Fabric.of(state).live, jobs, from_message(state.plan(), Plan))

    def needed_wavelengths(self, state: State) -> frozenset[Port]:
        """The spare links that the state's jobs should have."""
        fabric, wavelengths = Fabric.of(state), state.operations.wavelengths
        most = fabric.with_all_lit(state.operations)
        unusable = [k.a for k in fabric.declared.spare_links if not most.live.link[k.a].up]
        idle = (WavelengthStage.DARK, WavelengthStage.RELEASING)
        lit = [each.port for each in wavelengths if each.stage not in idle]
        traffic = _traffic(_stored_jobs(state, fabric))
        return needed_wavelengths(most.with_lit(frozenset()).live, traffic, lit, unusable)

    def _plan(self, fabric: Fabric, jobs: Mapping[str, _Job], previous: Plan | None) -> Plan:
        return self._planner.plan(
            fabric.live, _traffic(jobs), previous=previous, time_limit=TIME_LIMIT_SECONDS
        )


def _warm_up_for(fabric: Fabric) -> None:
    if len(fabric.declared.nics) >= WARM_NICS:
        warm_up()


def _stored(state: State, fabric: Fabric, old: _World) -> _World:
    parts = {
        name: stored_share(state.jobs[name].pages, old.shares.get(name, Share()))
        for name in oldest_first(state.jobs)
    }
    whole = replace(
        unpack(state.overview, plan_pb2.Plan, Plan),
        flows=tuple(flow for part in parts.values() for flow in part.flows),
        unrouted=tuple(pair for part in parts.values() for pair in part.unrouted),
    )
    jobs = _stored_jobs(state, fabric, old.jobs)
    return _World(state.revision, fabric, jobs, whole, state.operations, parts)


def _edited_fabric(old: _World, edit: Edit, isolated: Tenants) -> tuple[Fabric, Operations]:
    """`old.fabric` itself, if no link is touched."""
    fabric = Fabric.declared_by(edit.topology, isolated) if edit.topology else old.fabric
    assert fabric
    if edit.down_ports is not None:
        fabric = fabric.with_down(edit.down_ports)
    elif old.fabric:
        fabric = fabric.with_down(old.fabric.down_ports)
    operations = edit.operations or old.operations
    fabric = fabric.with_lit(operations.lit_ports)
    if fabric is old.fabric and operations.drains == old.operations.drains:
        return fabric, operations
    drains = fabric.reviewed(operations.drains, old.operations.drains)
    fabric = fabric.with_drains(drains)
    return fabric, replace(operations, drains=drains, spare_nics=fabric.spare_nics)


def _job(
    fabric: Fabric,
    spec: bytes,
    created: int,
    etag: str = "",
    observed: tuple[Connection, ...] = (),
) -> _Job:
    job = unpack(spec, job_pb2.Job, Job)
    traffic = expand(fabric.declared, with_ports(job, observed) if observed else job)
    fenced = fabric.forwarding.pipeline.fences.fault(fabric.declared.nics, traffic)
    return _Job(spec, created, etag, observed, traffic, fenced)


def _stored_jobs(
    state: State, fabric: Fabric, known: Mapping[str, _Job] | None = None
) -> dict[str, _Job]:
    jobs = {}
    for name, record in state.jobs.items():
        stored = record.spec, record.created, record.etag, record.observed
        job = known.get(name) if known else None
        jobs[name] = job if job and job[: len(stored)] == stored else _job(fabric, *stored)
    return jobs


def _refenced(state: State, jobs: Mapping[str, _Job]) -> dict[str, JobRecord]:
    """Fences come from the configuration, which may have changed since a job was stored."""
    found = {}
    for name, record in state.jobs.items():
        fault = ("" if record.fault.startswith(FENCED) else record.fault) or jobs[name].fenced
        if fault != record.fault:
            found[name] = replace(record, fault=fault)
    return found


def _edited_jobs(old: _World, fabric: Fabric, edit: Edit) -> Mapping[str, _Job]:
    """`old.jobs` itself, if no job is touched."""
    changed: dict[str, _Job | None] = {}
    revision = old.revision + 1
    if edit.topology:
        changed |= {name: _moved_to(fabric, name, job) for name, job in old.jobs.items()}
    if edit.samples:
        for name, seen in bind(fabric.declared, old.plan, edit.samples).items():
            job = old.jobs[name]
            traffic = replace(job.traffic, job=with_ports(job.traffic.job, seen))
            changed[name] = job._replace(observed=(*job.observed, *seen), traffic=traffic)
    for name, spec in edit.jobs.items():
        created = old.jobs[name].created if name in old.jobs else revision
        changed[name] = put = _job(fabric, spec, created, str(revision)) if spec else None
        if put and put.fenced:
            raise ControllerError(Reason.NO_ROUTE, f"job {name}: {put.fenced}")
    return {n: job for n, job in {**old.jobs, **changed}.items() if job} if changed else old.jobs


def _moved_to(fabric: Fabric, name: str, job: _Job) -> _Job:
    nics = fabric.declared.nic_index
    observed = tuple(seen for seen in job.observed if seen.src in nics and seen.dst in nics)
    try:
        return _job(fabric, job.spec, job.created, job.etag, observed)
    except InputError as error:
        message = (
            f"job {name!r} does not fit this topology ({error.problems[0]}): "
            "update or delete the job first"
        )
        raise ControllerError(Reason.TOPOLOGY_IN_USE, message) from None


def _traffic(jobs: Mapping[str, _Job]) -> list[Traffic]:
    return [jobs[name].traffic for name in oldest_first(jobs)]


def _admit(names: Collection[str], before: Plan, after: Plan) -> None:
    """Refuse jobs that are put, if they lack a route or leave any guarantee newly unmet."""
    if unrouted := [pair for pair in after.unrouted if pair.job in names]:
        raise ControllerError(Reason.NO_ROUTE, f"job {unrouted[0].job}: {no_route(unrouted)}")
    already_short = {shortfall.job for shortfall in before.shortfalls}.difference(names)
    for shortfall in after.shortfalls:
        if names and shortfall.job not in already_short:
            raise ControllerError(Reason.NOT_ADMITTED, str(shortfall))


def _badness(judged: Plan) -> tuple[int, int, list[float]]:
    """The worst link comes first, but a full long link must not hide what the other tiers gain."""
    summary = judged.summary
    loads = sorted((summary.max_load, *(tier.max_load for tier in summary.tiers)), reverse=True)
    rounded = [round(load, _LOAD_DIGITS) for load in loads]
    return len(judged.shortfalls), summary.unpinned_flows, rounded


def _moved_flows(before: Plan, after: Plan) -> int:
    def routed(flow: PlannedFlow) -> object:
        return flow.job, flow.phase, flow.queue_pair, flow.path

    known = set(map(routed, before.flows))
    return sum(routed(flow) not in known for flow in after.flows)


def _completed(new: _World, old: _World) -> _World:
    """With its shares and rules, of which only those that may differ from `old`'s are made."""
    assert new.fabric
    forwarding, routes = new.fabric.forwarding, new.fabric.routes
    parts = shares(new.plan, new.jobs, new.operations.spare_nics, new.shares or old.shares)
    flows = () if new.operations.bypass else new.plan.flows
    if not old.fabric or old.fabric.forwarding is not forwarding:
        wanted, stale = Wanted(), Stale.everywhere(routes)
    else:
        wanted, stale = old.wanted, Stale.between(old.fabric.routes, routes, flows)
        if old.operations.bypass == new.operations.bypass:
            stale.planned.update(disturbed_switches(old.shares, parts))
        else:
            stale = stale._replace(planned=Stale.everywhere(routes).planned)
    return replace(new, shares=parts, wanted=wanted.updated(forwarding, routes, flows, stale))


def _changed_records(old: _World, new: _World) -> dict[str, JobRecord | None]:
    records: dict[str, JobRecord | None] = dict.fromkeys(old.jobs.keys() - new.jobs.keys())
    for name, job in new.jobs.items():
        if job is not old.jobs.get(name) or new.shares[name] != old.shares[name]:
            records[name] = _record(job, new.shares[name], new.revision)
    return records


def _record(job: _Job, share: Share, revision: int) -> JobRecord:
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
    )
