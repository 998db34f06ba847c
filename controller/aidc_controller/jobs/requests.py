"""The requests that change jobs, each with the checks that it must pass at the writer."""

from collections.abc import Collection
from dataclasses import dataclass

from aidc.status import ControllerError, Reason
from aidc.v1 import job_pb2
from aidc_controller.jobs.leases import Leases
from aidc_controller.planning.edits import Edit
from aidc_controller.planning.requests import JobRequest, Request, check_etag
from aidc_controller.state.stored import State


@dataclass(frozen=True)
class PutJob(JobRequest):
    """Submit a job or update it. Putting the same job again only restarts its lease."""

    spec: bytes
    """The Job message."""
    leases: Leases
    may_create: bool = True
    may_replace: bool = False
    """Without this, only a later attempt may replace a job."""
    etag: str = ""
    tenant: str | None = None
    """If this is set, the request acts as if no other tenant had jobs."""

    def edit(self, state: State) -> Edit:
        name = self.name
        state.require_topology()
        known = state.jobs.get(name) if self.may_create else state.seen_by(self.tenant).job(name)
        if known and self.tenant not in (None, known.tenant):
            raise ControllerError(Reason.JOB_EXISTS, f"the name {name!r} is taken")
        if known and known.spec == self.spec:
            # Not later, or an expiry that waits behind this request would still delete the job.
            if not self.validate_only:
                self.leases.restart(name)
            return Edit()
        if known:
            attempt, current = _attempt(self.spec), _attempt(known.spec)
            _check_attempt(name, attempt, current)
            if attempt == current and not self.may_replace:
                message = f"a different job named {name!r} exists: update or delete that one"
                raise ControllerError(Reason.JOB_EXISTS, message)
        check_etag(self.etag, known.etag if known else "", f"job {name!r}")
        return Edit(jobs={name: self.spec})


@dataclass(frozen=True)
class DeleteJob(JobRequest):
    etag: str = ""
    allow_missing: bool = False
    attempt: int | None = None
    """If this is set, a later attempt of the job is not deleted."""
    tenant: str | None = None

    def edit(self, state: State) -> Edit:
        name, state = self.name, state.seen_by(self.tenant)
        if self.allow_missing and name not in state.jobs:
            return Edit()
        known = state.job(name)
        check_etag(self.etag, known.etag, f"job {name!r}")
        if self.attempt is not None:
            current = _attempt(known.spec)
            if self.allow_missing and self.attempt < current:
                return Edit()
            _check_attempt(name, self.attempt, current)
        return Edit(jobs={name: None})


@dataclass(frozen=True)
class DeleteUnlisted(Request):
    """Delete the jobs of a tenant that its scheduler no longer lists as live."""

    leases: Leases
    tenant: str
    live: Collection[str]
    put_before: float
    """A job that was put after this monotonic time is too new for the list to know it."""

    def edit(self, state: State) -> Edit:
        unlisted = self.leases.unlisted(self.tenant, self.live, self.put_before)
        return Edit(jobs=dict.fromkeys(unlisted))


@dataclass(frozen=True)
class DeleteExpired(Request):
    """Delete the jobs whose leases have run out."""

    leases: Leases

    def edit(self, state: State) -> Edit:
        return Edit(jobs=dict.fromkeys(self.leases.expired()))


def _attempt(spec: bytes) -> int:
    return job_pb2.Job.FromString(spec).attempt


def _check_attempt(name: str, attempt: int, current: int) -> None:
    if attempt < current:
        message = f"attempt {attempt} of job {name!r} is over: attempt {current} replaced it"
        raise ControllerError(Reason.STALE_ATTEMPT, message)
