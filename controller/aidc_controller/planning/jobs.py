"""Jobs as the planner holds them: decoded, and expanded into the traffic that they send."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

from aidc.errors import InputError
from aidc.job import Connection, Job
from aidc.plan import Plan
from aidc.status import ControllerError, Reason
from aidc.v1 import job_pb2
from aidc_controller.forwarding.fences import FENCED
from aidc_controller.planning.binding import bind, with_ports
from aidc_controller.planning.edits import Edit
from aidc_controller.planning.fabric import LiveFabric
from aidc_controller.planning.learning import with_seen, without
from aidc_controller.state.stored import JobRecord, State, oldest_first, unpack, unpack_corrections
from aidc_te.flows import Traffic
from aidc_te.traffic import expand
from aidc_te.traffic.corrections import NO_CORRECTIONS, Corrections, applicable, corrected


class ExpandedJob(NamedTuple):
    """A job with its traffic. The first five fields are as in its `JobRecord`."""

    spec: bytes
    created: int
    etag: str
    observed: tuple[Connection, ...]
    corrections: Corrections
    modelled: Traffic
    traffic: Traffic
    """What is planned: the modelled traffic, with the corrections."""
    fenced: str
    """Says which of its flows the isolation of tenants drops. It is empty if none is dropped."""


Jobs = Mapping[str, ExpandedJob]


def expand_job(
    fabric: LiveFabric,
    spec: bytes,
    created: int,
    etag: str = "",
    observed: tuple[Connection, ...] = (),
    corrections: Corrections = NO_CORRECTIONS,
) -> ExpandedJob:
    job, topology = unpack(spec, job_pb2.Job, Job), fabric.declared
    modelled = expand(topology, with_ports(job, observed) if observed else job)
    fenced = fabric.compiler.fences.fault(topology.nics, modelled)
    corrections = applicable(topology, modelled, corrections)
    traffic = corrected(topology, modelled, corrections)
    return ExpandedJob(spec, created, etag, observed, corrections, modelled, traffic, fenced)


def stored_job(fabric: LiveFabric, record: JobRecord, known: ExpandedJob | None) -> ExpandedJob:
    """A job that is `known` and unchanged is not expanded again."""
    corrections = unpack_corrections(record.corrections)
    stored = record.spec, record.created, record.etag, record.observed, corrections
    return known if known and known[: len(stored)] == stored else expand_job(fabric, *stored)


def stored_jobs(
    state: State, fabric: LiveFabric, known: Jobs | None = None
) -> dict[str, ExpandedJob]:
    earlier = (known or {}).get
    return {name: stored_job(fabric, record, earlier(name)) for name, record in state.jobs.items()}


def edited_jobs(
    jobs: Jobs, plan: Callable[[], Plan], fabric: LiveFabric, edit: Edit, revision: int
) -> Jobs:
    """Apply the edit that makes `revision`. If it touches no job, `jobs` itself is returned."""
    changed: dict[str, ExpandedJob | None] = {}
    if edit.topology:
        changed |= {name: _on_new_topology(fabric, name, job) for name, job in jobs.items()}
    if jobs and (edit.samples or edit.silent):
        changed |= _as_seen(jobs, plan(), fabric, edit)
    for name, spec in edit.jobs.items():
        created = jobs[name].created if name in jobs else revision
        changed[name] = put = expand_job(fabric, spec, created, str(revision)) if spec else None
        if put and put.fenced:
            raise ControllerError(Reason.NO_ROUTE, f"job {name}: {put.fenced}")
    return {name: job for name, job in {**jobs, **changed}.items() if job} if changed else jobs


def traffic_of(jobs: Jobs) -> list[Traffic]:
    """List the jobs' traffic oldest first, which is the order in which guarantees are met."""
    return [jobs[name].traffic for name in oldest_first(jobs)]


def refenced(state: State, jobs: Jobs) -> dict[str, JobRecord]:
    """Find the records whose fault has changed because tenants are now isolated differently."""
    found = {}
    for name, record in state.jobs.items():
        fault = ("" if record.fault.startswith(FENCED) else record.fault) or jobs[name].fenced
        if fault != record.fault:
            found[name] = replace(record, fault=fault)
    return found


def _as_seen(jobs: Jobs, plan: Plan, fabric: LiveFabric, edit: Edit) -> dict[str, ExpandedJob]:
    """The jobs that gain or lose NIC pairs, or whose queue pairs are bound to source ports."""
    topology, found = fabric.declared, {}
    corrections = with_seen(topology, fabric.compiler.fences, jobs, edit.samples)
    corrections |= {n: without(jobs[n].corrections, pairs) for n, pairs in edit.silent.items()}
    bound = bind(topology, plan, {n: job.traffic.job for n, job in jobs.items()}, edit.samples)
    for name in corrections.keys() | bound.keys():
        job, ports = jobs[name], bound.get(name, ())
        modelled = replace(job.modelled, job=with_ports(job.modelled.job, ports))
        now = corrections.get(name, job.corrections)
        found[name] = job._replace(
            observed=(*job.observed, *ports),
            corrections=now,
            modelled=modelled,
            traffic=corrected(topology, modelled, now),
        )
    return found


def _on_new_topology(fabric: LiveFabric, name: str, job: ExpandedJob) -> ExpandedJob:
    nics = fabric.declared.nic_index
    observed = tuple(seen for seen in job.observed if seen.src in nics and seen.dst in nics)
    try:
        return expand_job(fabric, job.spec, job.created, job.etag, observed, job.corrections)
    except InputError as error:
        message = (
            f"job {name!r} does not fit this topology ({error.problems[0]}): "
            "update or delete the job first"
        )
        raise ControllerError(Reason.TOPOLOGY_IN_USE, message) from None
