"""ControllerService: the topology, jobs and plans, and questions about them."""

import asyncio
import base64
import heapq
from collections.abc import AsyncIterator
from dataclasses import replace
from typing import Any

import grpc

from aidc.errors import InputError
from aidc.job import Job
from aidc.prediction import Conditions, check_neighbours
from aidc.topology import Topology
from aidc.v1 import advice_pb2, controller_pb2_grpc, job_pb2, plan_pb2, prediction_pb2, topology_pb2
from aidc.v1 import controller_pb2 as api
from aidc.wire import from_message, to_message
from aidc_controller.access.tenancy import caller, naming_only, own_job, own_part, own_tenant
from aidc_controller.api.calls import checked, packed, subject, topology_of, unary, wait_of
from aidc_controller.api.errors import refusals
from aidc_controller.jobs.commands import Jobs
from aidc_controller.jobs.feed import JobView
from aidc_controller.jobs.requests import DeleteJob, PutJob
from aidc_controller.operations.requests import ApplyTopology, Rebalance
from aidc_controller.planning import questions
from aidc_controller.planning.asking import QuestionQueue
from aidc_controller.planning.rollout import Rollout
from aidc_controller.planning.writer import Writer
from aidc_controller.state.backup import backup_of
from aidc_controller.state.stored import State, pack

DEFAULT_PAGE_SIZE = 100
MAX_PAGE_SIZE = 1000
MAX_PAGE_BYTES = 3_000_000
"""A page of large jobs ends early, to fit gRPC's default limit on a message."""
DEFAULT_GRACE_SECONDS = 60.0


class ControllerService:
    name = api.DESCRIPTOR.services_by_name["ControllerService"].full_name

    def __init__(self, writer: Writer, jobs: Jobs, rollout: Rollout, queue: QuestionQueue) -> None:
        self._writer, self._jobs, self._rollout, self._queue = writer, jobs, rollout, queue

    def add_to(self, server: grpc.aio.Server) -> None:
        servicer: Any = self
        controller_pb2_grpc.add_ControllerServiceServicer_to_server(servicer, server)

    @unary
    async def ApplyTopology(self, request: api.ApplyTopologyRequest) -> api.ApplyTopologyResponse:
        topology = await checked(request.topology, Topology)
        before, after, _ = await self._writer.submit(
            ApplyTopology(topology, request.etag, validate_only=request.validate_only)
        )
        state = before if request.validate_only else after
        return api.ApplyTopologyResponse(revision=state.revision, etag=state.topology_etag)

    @unary
    async def GetTopology(self, request: api.GetTopologyRequest) -> api.GetTopologyResponse:
        state = self._writer.state
        topology = topology_pb2.Topology.FromString(state.require_topology())
        return api.GetTopologyResponse(topology=topology, etag=state.topology_etag)

    @unary
    async def SubmitJob(self, request: api.SubmitJobRequest) -> api.SubmitJobResponse:
        job = await self._put(request, may_create=True, may_replace=False)
        return api.SubmitJobResponse(status=_status(job))

    @unary
    async def GetJob(self, request: api.GetJobRequest) -> api.GetJobResponse:
        job = self._jobs.get(request.name, caller().tenant)
        return api.GetJobResponse(status=_status(job))

    @unary
    async def ListJobs(self, request: api.ListJobsRequest) -> api.ListJobsResponse:
        if request.page_size < 0:
            raise InputError.at("page_size", cause="must not be negative")
        size = min(request.page_size or DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE)
        jobs, after = self._jobs.feed.jobs, _name_in(request.page_token)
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
        deletion = DeleteJob(
            request.name,
            request.etag,
            request.allow_missing,
            request.attempt if request.HasField("attempt") else None,
            caller().tenant,
            validate_only=request.validate_only,
        )
        return api.DeleteJobResponse(revision=await self._jobs.delete(deletion))

    @unary
    async def RenewJobs(self, request: api.RenewJobsRequest) -> api.RenewJobsResponse:
        missing = self._jobs.leases.renew(request.names, caller().tenant)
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
        synced = await self._jobs.sync(
            own_tenant(request.tenant),
            set(request.live),
            grace,
            validate_only=request.validate_only,
        )
        return to_message(synced, api.SyncJobsResponse)

    @unary
    async def GetBackup(self, request: api.GetBackupRequest) -> api.GetBackupResponse:
        state = self._writer.state
        state.require_topology()
        archive = await asyncio.to_thread(backup_of, state)
        return api.GetBackupResponse(archive=archive, revision=state.revision, jobs=len(state.jobs))

    async def WatchJobs(
        self, request: api.WatchJobsRequest, context: Any
    ) -> AsyncIterator[api.WatchJobsResponse]:
        async with refusals(context):
            async for kind, job, token in self._jobs.feed.watch(request.resume_token):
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
        state = subject(topology, self._writer.state)
        made = await self._queue.ask(caller().name, questions.try_jobs, state, specs)
        plan = plan_pb2.Plan.FromString(made)
        if not topology:
            own = self._writer.state.seen_by(caller().tenant).jobs
            plan = own_part(plan, {*own, *map(_name_of, specs)})
        return api.PlanJobsResponse(plan=plan)

    @unary
    async def GetPlan(self, request: api.GetPlanRequest) -> api.GetPlanResponse:
        state = self._writer.state.seen_by(caller().tenant)
        state.require_topology()
        plan = own_part(state.plan(request.job), state.jobs)
        return api.GetPlanResponse(plan=plan, revision=state.revision)

    @unary
    async def Rebalance(self, request: api.RebalanceRequest) -> api.RebalanceResponse:
        before, after, moved_flows = await self._writer.submit(
            Rebalance(validate_only=request.validate_only)
        )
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
        state = subject(await topology_of(request), self._writer.state)
        words = tuple(request.megatron_arguments)
        advice = await self._queue.ask(caller().name, questions.advise, state, spec, search, words)
        return api.AdviseResponse(advice=advice_pb2.Advice.FromString(advice))

    @unary
    async def Predict(self, request: api.PredictRequest) -> api.PredictResponse:
        spec = await _spec(request.job, is_live=not request.HasField("topology"))
        conditions = from_message(request.conditions, Conditions)
        check_neighbours(len(request.beside))
        beside = []
        for index, job in enumerate(request.beside):
            try:
                beside.append(await _spec(job, is_live=not request.HasField("topology")))
            except InputError as error:
                raise error.under("beside", index) from None
        state = subject(await topology_of(request), self._writer.state)
        found = await self._queue.ask(
            caller().name, questions.predict, state, spec, conditions, beside
        )
        return api.PredictResponse(prediction=prediction_pb2.Prediction.FromString(found))

    @unary
    async def GetFabric(self, request: api.GetFabricRequest) -> api.GetFabricResponse:
        wait = wait_of(request)
        self._writer.state.require_topology()
        fabric = await self._rollout.status(wait)
        if caller().tenant:
            fabric = replace(fabric, switches=(), down_ports=())
        return to_message(fabric, api.GetFabricResponse)

    @unary
    async def GetLeader(self, request: api.GetLeaderRequest) -> api.GetLeaderResponse:
        return api.GetLeaderResponse()

    async def _put(
        self,
        request: api.SubmitJobRequest | api.UpdateJobRequest,
        may_create: bool,
        may_replace: bool,
        etag: str = "",
    ) -> JobView:
        name = _name_of(spec := await _spec(request.job, is_live=True))
        put = PutJob(
            name,
            spec,
            self._jobs.leases,
            may_create,
            may_replace,
            etag,
            caller().tenant,
            validate_only=request.validate_only,
        )
        with naming_only(name):
            return await self._jobs.put(put)


async def _spec(job: job_pb2.Job, *, is_live: bool) -> bytes:
    """A job for the live fabric must be the caller's own. One for its own topology need not."""
    if not is_live:
        return await checked(job, Job)
    return await packed(lambda: pack(own_job(from_message(job, Job)), job_pb2.Job))


def _name_of(spec: bytes) -> str:
    return job_pb2.Job.FromString(spec).name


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
