"""Jobs as the planner holds them: decoded, and expanded into the traffic that they send."""

from collections.abc import Mapping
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
from aidc_controller.state.stored import JobRecord, State, oldest_first, unpack
from aidc_te.flows import Traffic
from aidc_te.traffic import expand


class ExpandedJob(NamedTuple):
    """A job with its traffic. The first four fields are those of its `JobRecord`."""

    spec: bytes
    created: int
    etag: str
    observed: tuple[Connection, ...]
    traffic: Traffic
    fenced: str
    """Says which of its flows the isolation of tenants drops. It is empty if none is dropped."""


Jobs = Mapping[str, ExpandedJob]


def expand_job(
    fabric: LiveFabric,
    spec: bytes,
    created: int,
    etag: str = "",
    observed: tuple[Connection, ...] = (),
) -> ExpandedJob:
    job = unpack(spec, job_pb2.Job, Job)
    traffic = expand(fabric.declared, with_ports(job, observed) if observed else job)
    fenced = fabric.compiler.fences.fault(fabric.declared.nics, traffic)
    return ExpandedJob(spec, created, etag, observed, traffic, fenced)


def stored_jobs(
    state: State, fabric: LiveFabric, known: Jobs | None = None
) -> dict[str, ExpandedJob]:
    """Expand the jobs of a state. Those that are `known` and unchanged are not expanded again."""
    jobs = {}
    for name, record in state.jobs.items():
        stored = record.spec, record.created, record.etag, record.observed
        job = known.get(name) if known else None
        jobs[name] = job if job and job[: len(stored)] == stored else expand_job(fabric, *stored)
    return jobs


def edited_jobs(jobs: Jobs, plan: Plan, fabric: LiveFabric, edit: Edit, revision: int) -> Jobs:
    """Apply the edit that makes `revision`. If it touches no job, `jobs` itself is returned."""
    changed: dict[str, ExpandedJob | None] = {}
    if edit.topology:
        changed |= {name: _on_new_topology(fabric, name, job) for name, job in jobs.items()}
    if edit.samples:
        for name, seen in bind(fabric.declared, plan, edit.samples).items():
            job = jobs[name]
            traffic = replace(job.traffic, job=with_ports(job.traffic.job, seen))
            changed[name] = job._replace(observed=(*job.observed, *seen), traffic=traffic)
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


def _on_new_topology(fabric: LiveFabric, name: str, job: ExpandedJob) -> ExpandedJob:
    nics = fabric.declared.nic_index
    observed = tuple(seen for seen in job.observed if seen.src in nics and seen.dst in nics)
    try:
        return expand_job(fabric, job.spec, job.created, job.etag, observed)
    except InputError as error:
        message = (
            f"job {name!r} does not fit this topology ({error.problems[0]}): "
            "update or delete the job first"
        )
        raise ControllerError(Reason.TOPOLOGY_IN_USE, message) from None
