"""ControllerService: from messages to the controller's calls, and back."""

import asyncio
import base64
import heapq
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from dataclasses import replace
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

import grpc
from google.protobuf.message import Message

from aidc.errors import InputError
from aidc.job import Job
from aidc.prediction import Conditions
from aidc.topology import Topology
from aidc.v1 import advice_pb2, controller_pb2_grpc, job_pb2, plan_pb2, prediction_pb2, topology_pb2
from aidc.v1 import controller_pb2 as api
from aidc.wire import from_message, to_message
from aidc_controller.access.limits import hold, in_turn
from aidc_controller.access.tenancy import caller, naming_only, own_job, own_part, own_tenant
from aidc_controller.api.errors import refusals
from aidc_controller.controller import Controller
from aidc_controller.jobs.feed import JobView
from aidc_controller.planning import questions
from aidc_controller.state.backup import backup_of
from aidc_controller.state.stored import State, pack

P = ParamSpec("P")
Q = TypeVar("Q")
A = TypeVar("A")

DEFAULT_PAGE_SIZE = 100
MAX_PAGE_SIZE = 1000
MAX_PAGE_BYTES = 3_000_000
"""A page of large jobs ends early, to fit gRPC's default limit on a message."""
MAX_WAIT_SECONDS = 3600
DEFAULT_GRACE_SECONDS = 60.0


def unary(
    method: Callable[[Any, Q], Awaitable[A]],
) -> Callable[[Any, Q, Any], Coroutine[Any, Any, A]]:
    """Make a handler of a method that takes a request, and refuses by raising AidcError."""

    @wraps(method)
    async def handler(self: Any, request: Q, context: Any) -> A:
        async with refusals(context):
            return await method(self, request)

    return handler


class ControllerService:
    name = api.DESCRIPTOR.services_by_name["ControllerService"].full_name

    def __init__(self, controller: Controller) -> None:
        self._controller = controller

    def add_to(self, server: grpc.aio.Server) -> None:
        servicer: Any = self
        controller_pb2_grpc.add_ControllerServiceServicer_to_server(servicer, server)

    @unary
    async def ApplyTopology(self, request: api.ApplyTopologyRequest) -> api.ApplyTopologyResponse:
        topology = await _checked(request.topology, Topology)
        state = await self._controller.apply_topology(topology, request.etag, request.validate_only)
        return api.ApplyTopologyResponse(revision=state.revision, etag=state.topology_etag)

    @unary
    async def GetTopology(self, request: api.GetTopologyRequest) -> api.GetTopologyResponse:
        state = self._controller.state
        topology = topology_pb2.Topology.FromString(state.require_topology())
        return api.GetTopologyResponse(topology=topology, etag=state.topology_etag)

    @unary
    async def SubmitJob(self, request: api.SubmitJobRequest) -> api.SubmitJobResponse:
        job = await self._put(request, may_create=True, may_replace=False)
        return api.SubmitJobResponse(status=_status(job))

    @unary
    async def GetJob(self, request: api.GetJobRequest) -> api.GetJobResponse:
        job = self._controller.job(request.name, caller().tenant)
        return api.GetJobResponse(status=_status(job))

    @unary
    async def ListJobs(self, request: api.ListJobsRequest) -> api.ListJobsResponse:
        if request.page_size < 0:
            raise InputError.at("page_size", cause="must not be negative")
        size = min(request.page_size or DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE)
        jobs, after = self._controller.feed.jobs, _name_in(request.page_token)
        page, room = api.ListJobsResponse(), MAX_PAGE_BYTES
        sees = caller().sees
        names = (name for name, job in jobs.items() if name > after and sees(job.tenant))
        for name in heapq.nsmallest(size + 1, names):
            room -= len(jobs[name].spec)
            if len(page.jobs) == size or (page.jobs and room < 0):
                page.next_page_token = base64.b64encode(page.jobs[-1].name.encode()).decode()
                break
            page.jobs.append(_status(jobs[name]))
        return page

    @unary
    async def UpdateJob(self, request: api.UpdateJobRequest) -> api.UpdateJobResponse:
        job = await self._put(
            request, may_create=request.allow_missing, may_replace=True, etag=request.etag
        )
        return api.UpdateJobResponse(status=_status(job))

    @unary
    async def DeleteJob(self, request: api.DeleteJobRequest) -> api.DeleteJobResponse:
        state = await self._controller.delete_job(
            request.name,
            request.etag,
            request.allow_missing,
            request.validate_only,
            request.attempt if request.HasField("attempt") else None,
            caller().tenant,
        )
        return api.DeleteJobResponse(revision=state.revision)

    @unary
    async def RenewJobs(self, request: api.RenewJobsRequest) -> api.RenewJobsResponse:
        missing = self._controller.leases.renew(request.names, caller().tenant)
        return api.RenewJobsResponse(missing=missing)

    @unary
    async def SyncJobs(self, request: api.SyncJobsRequest) -> api.SyncJobsResponse:
        grace = (
            request.grace_seconds if request.HasField("grace_seconds") else DEFAULT_GRACE_SECONDS
        )
        if not grace >= 0:
            raise InputError.at("grace_seconds", cause="must be 0 or more")
        if not request.live and not request.allow_empty:
            raise InputError.at("live", cause="empty: set allow_empty to delete all of the jobs")
        synced = await self._controller.sync_jobs(
            own_tenant(request.tenant), set(request.live), grace, request.validate_only
        )
        return to_message(synced, api.SyncJobsResponse)

    @unary
    async def GetBackup(self, request: api.GetBackupRequest) -> api.GetBackupResponse:
        state = self._controller.state
        state.require_topology()
        archive = await asyncio.to_thread(backup_of, state)
        return api.GetBackupResponse(archive=archive, revision=state.revision, jobs=len(state.jobs))

    async def WatchJobs(
        self, request: api.WatchJobsRequest, context: Any
    ) -> AsyncIterator[api.WatchJobsResponse]:
        async with refusals(context):
            async for kind, job, token in self._controller.feed.watch(request.resume_token):
                if job is None or (request.name in ("", job.name) and caller().sees(job.tenant)):
                    yield api.WatchJobsResponse(
                        kind=api.EventKind.Value(f"EVENT_KIND_{kind.name}"),
                        status=_status(job) if job else None,
                        resume_token=token,
                    )

    @unary
    async def PlanJobs(self, request: api.PlanJobsRequest) -> api.PlanJobsResponse:
        topology = await topology_of(request)
        specs = [await _spec(job, is_live=not topology) for job in request.jobs]
        made = await ask(self._controller, topology, questions.try_jobs, specs)
        plan = plan_pb2.Plan.FromString(made)
        if not topology:
            own = self._controller.state.seen_by(caller().tenant).jobs
            plan = own_part(plan, {*own, *map(_name_of, specs)})
        return api.PlanJobsResponse(plan=plan)

    @unary
    async def GetPlan(self, request: api.GetPlanRequest) -> api.GetPlanResponse:
        state = self._controller.state.seen_by(caller().tenant)
        state.require_topology()
        plan = own_part(state.plan(request.job), state.jobs)
        return api.GetPlanResponse(plan=plan, revision=state.revision)

    @unary
    async def Rebalance(self, request: api.RebalanceRequest) -> api.RebalanceResponse:
        before, after, moved_flows = await self._controller.rebalance(request.validate_only)
        return api.RebalanceResponse(
            revision=before.revision if request.validate_only else after.revision,
            moved_flows=moved_flows,
            before=_summary(before),
            after=_summary(after),
        )

    @unary
    async def Advise(self, request: api.AdviseRequest) -> api.AdviseResponse:
        spec = await _spec(request.job, is_live=not request.HasField("topology"))
        search = from_message(request.search, Conditions) if request.HasField("search") else None
        advice = await ask(
            self._controller, await topology_of(request), questions.advise, spec, search
        )
        return api.AdviseResponse(advice=advice_pb2.Advice.FromString(advice))

    @unary
    async def Predict(self, request: api.PredictRequest) -> api.PredictResponse:
        spec = await _spec(request.job, is_live=not request.HasField("topology"))
        conditions = from_message(request.conditions, Conditions)
        found = await ask(
            self._controller, await topology_of(request), questions.predict, spec, conditions
        )
        return api.PredictResponse(prediction=prediction_pb2.Prediction.FromString(found))

    @unary
    async def GetFabric(self, request: api.GetFabricRequest) -> api.GetFabricResponse:
        wait = wait_of(request)
        self._controller.state.require_topology()
        fabric = await self._controller.fabric(wait)
        if caller().tenant:
            fabric = replace(fabric, switches=(), down_ports=())
        return to_message(fabric, api.GetFabricResponse)

    @unary
    async def GetLeader(self, request: api.GetLeaderRequest) -> api.GetLeaderResponse:
        return api.GetLeaderResponse()

    async def _put(
        self, request: api.SubmitJobRequest | api.UpdateJobRequest, **how: Any
    ) -> JobView:
        name = _name_of(spec := await _spec(request.job, is_live=True))
        with naming_only(name):
            return await self._controller.put_job(
                name, spec, validate_only=request.validate_only, tenant=caller().tenant, **how
            )


async def _checked(message: Message, kind: type) -> bytes:
    """The message with its defaults written out, so that equal values are equal bytes."""
    return await _packed(lambda: pack(from_message(message, kind), type(message)))


async def _spec(job: job_pb2.Job, *, is_live: bool) -> bytes:
    """A job for the live fabric must be the caller's own. One for its own topology need not."""
    if not is_live:
        return await _checked(job, Job)
    return await _packed(lambda: pack(own_job(from_message(job, Job)), job_pb2.Job))


async def _packed(work: Callable[[], bytes]) -> bytes:
    """A few bytes of a request may stand for a million hosts."""
    hold(len(packed := await in_turn(work)))
    return packed


def _name_of(spec: bytes) -> str:
    return job_pb2.Job.FromString(spec).name


async def topology_of(request: Any) -> bytes | None:
    """Never empty if one is given, so that no caller can pass the live fabric off as its own."""
    if not request.HasField("topology"):
        return None
    if not (topology := await _checked(request.topology, Topology)):
        raise InputError.at("topology", cause="is empty")
    return topology


async def ask(
    controller: Controller,
    topology: bytes | None,
    question: Callable[Concatenate[State, P], A],
    *args: P.args,
    **kwargs: P.kwargs,
) -> A:
    """Ask about the caller's own topology if it gave one, and otherwise about the live fabric."""
    state = State(topology=topology) if topology else controller.state
    state.require_topology()
    return await controller.questions.ask(caller().name, question, state, *args, **kwargs)


def wait_of(request: Any) -> float:
    if not 0 <= request.wait_seconds <= MAX_WAIT_SECONDS:
        raise InputError.at("wait_seconds", cause=f"must be from 0 to {MAX_WAIT_SECONDS}")
    return float(request.wait_seconds)


def _name_in(page_token: str) -> str:
    try:
        return base64.b64decode(page_token, validate=True).decode()
    except ValueError:
        raise InputError.at("page_token", cause="not a token that ListJobs gave") from None


def _summary(state: State) -> plan_pb2.Summary:
    return plan_pb2.Plan.FromString(state.overview).summary


def _status(job: JobView) -> api.JobStatus:
    return api.JobStatus(
        name=job.name,
        job=job_pb2.Job.FromString(job.spec),
        state=api.JobState.Value(f"JOB_STATE_{job.state.name}"),
        reason=job.reason,
        etag=job.etag,
        revision=job.revision,
        flows=job.flows,
    )
