"""The controller's API for Python, in the model's own values.

Bad input raises InputError, and any other failure ControllerError with its `reason`.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Self, TypeVar, cast

import grpc

from aidc.advice import Advice
from aidc.credentials import Credentials
from aidc.endpoints import DEFAULT_TRANSFER_BYTES, Endpoint
from aidc.failures import explained, refusal
from aidc.fields import listed
from aidc.interleaving import Interleaving
from aidc.job import Job
from aidc.operations import OPERATOR, Drain, DrainStage, Operations, Verification
from aidc.placement import Constraints, Placed
from aidc.plan import Plan
from aidc.prediction import Conditions, Prediction
from aidc.replicas import LeaderChannel, Options
from aidc.status import (
    MAX_MESSAGE_BYTES,
    Backup,
    ControllerError,
    FabricStatus,
    JobEvent,
    JobState,
    JobStatus,
    Reason,
    Rebalanced,
    SwitchState,
    Synced,
)
from aidc.topology import Topology
from aidc.troubles import Status
from aidc.v1 import controller_pb2 as api
from aidc.v1 import (
    controller_pb2_grpc,
    intent_pb2,
    job_pb2,
    operations_pb2,
    operations_pb2_grpc,
    placement_pb2,
    placement_pb2_grpc,
    prediction_pb2,
    scheduling_pb2,
    scheduling_pb2_grpc,
    status_pb2,
    status_pb2_grpc,
    topology_pb2,
)
from aidc.wire import from_message, to_message

R = TypeVar("R")

_LONGEST_CALL_SECONDS = 1e9
"""About 30 years. A much later deadline overflows in gRPC, which then takes it as passed."""

_OPTIONS = (
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    # A controller that restarts is back in seconds; gRPC would wait up to two minutes.
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.enable_http_proxy", 0),
)


class Client:
    """A connection to the controller at ``HOST:PORT`` or ``unix:PATH``. Threads may share it.

    Give the addresses of replicas with commas between them, and calls go to the one that leads.
    """

    def __init__(
        self, address: str, timeout: float = 600, *, credentials: Credentials | None = None
    ) -> None:
        self.address, self._credentials = address, credentials or Credentials()
        self._replicas = LeaderChannel(address, self._connect, refusal)
        self.channel = cast(grpc.Channel, self._replicas)
        self._stub = controller_pb2_grpc.ControllerServiceStub(self.channel)
        self._operations = operations_pb2_grpc.OperationsServiceStub(self.channel)
        self._placement = placement_pb2_grpc.PlacementServiceStub(self.channel)
        self._scheduling = scheduling_pb2_grpc.SchedulingServiceStub(self.channel)
        self._status = status_pb2_grpc.StatusServiceStub(self.channel)
        self._timeout = timeout

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.channel.close()

    def leader(self) -> str:
        """The address of the replica that answers."""
        self.call(self._stub.GetLeader, api.GetLeaderRequest())
        return self._replicas.address

    def backup(self) -> Backup:
        response = self.call(self._stub.GetBackup, api.GetBackupRequest())
        return Backup(response.archive, response.revision, response.jobs)

    def apply_topology(
        self, topology: Topology, *, etag: str = "", validate_only: bool = False
    ) -> int:
        """Replace the topology, and return the controller's revision."""
        request = api.ApplyTopologyRequest(
            topology=to_message(topology, topology_pb2.Topology),
            etag=etag,
            validate_only=validate_only,
        )
        return self.call(self._stub.ApplyTopology, request).revision

    def get_topology(self) -> Topology:
        response = self.call(self._stub.GetTopology, api.GetTopologyRequest())
        return from_message(response.topology, Topology)

    def submit_job(self, job: Job, *, validate_only: bool = False) -> JobStatus:
        """Plan and store a job. This waits for no switch: see `wait_job`."""
        request = api.SubmitJobRequest(
            job=to_message(job, job_pb2.Job), validate_only=validate_only
        )
        return from_message(self.call(self._stub.SubmitJob, request).status, JobStatus)

    def get_job(self, name: str) -> JobStatus:
        response = self.call(self._stub.GetJob, api.GetJobRequest(name=name))
        return from_message(response.status, JobStatus)

    def list_jobs(self) -> list[JobStatus]:
        jobs: list[JobStatus] = []
        request = api.ListJobsRequest()
        while True:
            page = self.call(self._stub.ListJobs, request)
            jobs.extend(from_message(status, JobStatus) for status in page.jobs)
            if not page.next_page_token:
                return jobs
            request.page_token = page.next_page_token

    def update_job(
        self, job: Job, *, etag: str = "", allow_missing: bool = False, validate_only: bool = False
    ) -> JobStatus:
        request = api.UpdateJobRequest(
            job=to_message(job, job_pb2.Job),
            etag=etag,
            allow_missing=allow_missing,
            validate_only=validate_only,
        )
        return from_message(self.call(self._stub.UpdateJob, request).status, JobStatus)

    def delete_job(
        self,
        name: str,
        *,
        etag: str = "",
        attempt: int | None = None,
        allow_missing: bool = False,
        validate_only: bool = False,
    ) -> int:
        """Delete a job, and return the controller's revision."""
        request = api.DeleteJobRequest(
            name=name,
            etag=etag,
            attempt=attempt,
            allow_missing=allow_missing,
            validate_only=validate_only,
        )
        return self.call(self._stub.DeleteJob, request).revision

    def renew_jobs(self, names: Iterable[str]) -> list[str]:
        """Give jobs their whole ttl again, and return the names of those that are gone."""
        request = api.RenewJobsRequest(names=listed(names))
        return list(self.call(self._stub.RenewJobs, request).missing)

    def sync_jobs(
        self,
        live: Iterable[str],
        *,
        tenant: str = "",
        grace_seconds: float | None = None,
        allow_empty: bool = False,
        validate_only: bool = False,
    ) -> Synced:
        """Renew a tenant's live jobs, and delete its others unless they were just submitted."""
        if isinstance(live, str):
            # Taken for one name, a scheduler's unsplit output would delete every job.
            raise TypeError(f"live is a list of names, not a string: write [{live!r:.60}]")
        request = api.SyncJobsRequest(
            live=live,
            tenant=tenant,
            grace_seconds=grace_seconds,
            allow_empty=allow_empty,
            validate_only=validate_only,
        )
        return from_message(self.call(self._stub.SyncJobs, request), Synced)

    def watch_jobs(
        self, name: str = "", *, resume_token: str = "", timeout: float | None = None
    ) -> Iterator[JobEvent]:
        """Every job (or the one named), then a SYNCED event, then each change."""
        request = api.WatchJobsRequest(name=name, resume_token=resume_token)
        for event in self.stream(self._stub.WatchJobs, request, timeout):
            yield from_message(event, JobEvent)

    def wait_job(self, name: str, timeout: float = 60) -> JobStatus:
        """Wait until the switches on a job's paths have confirmed its rules."""
        deadline = time.monotonic() + timeout
        while (left := deadline - time.monotonic()) > 0:
            try:
                for _ in self.watch_jobs(name, timeout=left):
                    if (status := self.get_job(name)).state is JobState.INSTALLED:
                        return status
            except ControllerError as error:
                if error.reason is not Reason.TIMED_OUT:
                    # A watch ends with its leader's term. This raises unless there is a new one.
                    self.get_job(name)
                    if error.reason not in (Reason.UNREACHABLE, Reason.NOT_LEADER):
                        raise
        if (status := self.get_job(name)).state is JobState.INSTALLED:
            return status
        message = f"job {name!r} is still {status.state} after {timeout:g} s: {status.reason}"
        raise ControllerError(Reason.TIMED_OUT, message)

    def plan(self, jobs: Iterable[Job], topology: Topology | None = None) -> Plan:
        """The plan that the jobs would get: beside the live ones, or alone on `topology`."""
        request = api.PlanJobsRequest(
            jobs=[to_message(job, job_pb2.Job) for job in jobs],
            topology=to_message(topology, topology_pb2.Topology) if topology else None,
        )
        return from_message(self.call(self._stub.PlanJobs, request).plan, Plan)

    def get_plan(self, job: str | None = None) -> Plan:
        """The live plan, with all flows or one job's."""
        response = self.call(self._stub.GetPlan, api.GetPlanRequest(job=job or ""))
        return from_message(response.plan, Plan)

    def rebalance(self, *, validate_only: bool = False) -> Rebalanced:
        """Plan all jobs afresh, and take the result if it is better."""
        request = api.RebalanceRequest(validate_only=validate_only)
        return from_message(self.call(self._stub.Rebalance, request), Rebalanced)

    def advise(
        self,
        job: Job,
        topology: Topology | None = None,
        search: Conditions | None = None,
        *,
        megatron_arguments: Sequence[str] = (),
    ) -> Advice:
        """How the job could send less between sites: on the live fabric, or on `topology`."""
        request = api.AdviseRequest(
            job=to_message(job, job_pb2.Job),
            topology=to_message(topology, topology_pb2.Topology) if topology else None,
            search=to_message(search, prediction_pb2.Conditions) if search else None,
            megatron_arguments=megatron_arguments,
        )
        return from_message(self.call(self._stub.Advise, request).advice, Advice)

    def predict(
        self,
        job: Job,
        topology: Topology | None = None,
        conditions: Conditions | None = None,
        beside: Sequence[Job] = (),
    ) -> Prediction:
        """The job's modelled iteration on the live fabric or on `topology`, beside only those."""
        request = api.PredictRequest(
            job=to_message(job, job_pb2.Job),
            topology=to_message(topology, topology_pb2.Topology) if topology else None,
            conditions=to_message(conditions or Conditions(), prediction_pb2.Conditions),
            beside=[to_message(other, job_pb2.Job) for other in beside],
        )
        return from_message(self.call(self._stub.Predict, request).prediction, Prediction)

    def place(
        self, job: Job, constraints: Constraints | None = None, topology: Topology | None = None
    ) -> Placed:
        """Pick and order the job's hosts, beside the live jobs or on `topology`."""
        request = placement_pb2.PlaceRequest(
            job=to_message(job, job_pb2.Job),
            constraints=to_message(constraints or Constraints(), placement_pb2.Constraints),
            topology=to_message(topology, topology_pb2.Topology) if topology else None,
        )
        if constraints and constraints.free is not None and not constraints.free:
            # An empty list is not sent, and so would mean all hosts. An empty host list is sent.
            request.constraints.free.append("")
        return from_message(self.call(self._placement.Place, request).placed, Placed)

    def interleave(self) -> Interleaving:
        """Start offsets at which the live jobs' bursts take turns on long links."""
        request = scheduling_pb2.InterleaveJobsRequest()
        return from_message(self.call(self._scheduling.InterleaveJobs, request), Interleaving)

    def rank_endpoints(
        self,
        source: str,
        candidates: Iterable[str],
        size: int = DEFAULT_TRANSFER_BYTES,
        *,
        inbound: bool = False,
    ) -> list[Endpoint]:
        """The candidates, by how soon `size` bytes would reach each or, if `inbound`, come back."""
        request = scheduling_pb2.RankEndpointsRequest(
            source=source, candidates=listed(candidates), bytes=size, inbound=inbound
        )
        ranked = self.call(self._scheduling.RankEndpoints, request).endpoints
        return [from_message(each, Endpoint) for each in ranked]

    def get_fabric(self, wait_seconds: float = 0) -> FabricStatus:
        request = api.GetFabricRequest(wait_seconds=wait_seconds)
        return from_message(self.call(self._stub.GetFabric, request, wait_seconds), FabricStatus)

    def wait_installed(self, timeout: float = 60) -> FabricStatus:
        """Wait until every switch of the topology has confirmed the current revision."""
        if (fabric := self.get_fabric(timeout)).installed:
            return fabric
        behind = [
            f"{switch.name} ({switch.reason or switch.state.lower()})"
            for switch in fabric.switches
            if switch.state is not SwitchState.INSTALLED
        ]
        message = (
            f"revision {fabric.revision} is not installed after {timeout:g} s: "
            f"{len(behind)} switches are behind, such as {', '.join(behind[:5])}"
            if behind
            else f"the controller is still replanning after {timeout:g} s"
        )
        raise ControllerError(Reason.TIMED_OUT, message)

    def drain(
        self,
        target: str,
        reason: str = "",
        *,
        owner: str = OPERATOR,
        validate_only: bool = False,
        force: bool = False,
    ) -> Drain:
        """Start to move all traffic off a switch, or the link at a port: see `wait_drains`.

        With `force`, the drain does not wait for switches that are disconnected or degraded.
        """
        request = operations_pb2.DrainRequest(
            target=target, reason=reason, owner=owner, validate_only=validate_only, force=force
        )
        return from_message(self.call(self._operations.Drain, request).drain, Drain)

    def undrain(
        self,
        target: str,
        *,
        owner: str = OPERATOR,
        allow_missing: bool = False,
        force: bool = False,
    ) -> None:
        request = operations_pb2.UndrainRequest(
            target=target, owner=owner, allow_missing=allow_missing, force=force
        )
        self.call(self._operations.Undrain, request)

    def get_status(self) -> Status:
        """What is wrong, since when, and who is hurt."""
        response = self.call(self._status.GetStatus, status_pb2.GetStatusRequest())
        return from_message(response, Status)

    def get_operations(self, wait_seconds: float = 0) -> Operations:
        request = operations_pb2.GetOperationsRequest(wait_seconds=wait_seconds)
        response = self.call(self._operations.GetOperations, request, wait_seconds)
        return from_message(response, Operations)

    def wait_drains(self, timeout: float = 60) -> tuple[Drain, ...]:
        """Wait until the switches have confirmed every drain and undrain."""
        drains = self.get_operations(timeout).drains
        if late := next((d for d in drains if d.stage is not DrainStage.DRAINED), None):
            waits = (t for t in self.get_status().troubles if t.kind == "drain_waiting")
            why = next((t.message for t in waits if t.subject == late.target), None)
            why = why or "`aidc status` shows which switches are behind"
            message = f"{late.target} is still {late.stage} after {timeout:g} s: {why}"
            raise ControllerError(Reason.TIMED_OUT, message)
        return drains

    def set_bypass(self, bypass: bool) -> int:
        """Leave all traffic to ECMP, or stop doing so. Returns the controller's revision."""
        request = operations_pb2.SetBypassRequest(bypass=bypass)
        return self.call(self._operations.SetBypass, request).revision

    def get_intent(self, switch: str) -> intent_pb2.Intent:
        """What one switch should do now: its routes, pins, fences and watches."""
        request = operations_pb2.GetIntentRequest(switch=switch)
        return self.call(self._operations.GetIntent, request).intent

    def verify(self, *, repair: bool = False) -> Verification:
        """Read every switch's tables, and compare them with the wanted ones."""
        request = operations_pb2.VerifyRequest(repair=repair)
        return from_message(self.call(self._operations.Verify, request), Verification)

    def call(self, method: Callable[..., R], request: object, patience: float = 0) -> R:
        """Call a method of any stub on `channel`, with this client's timeout and errors."""
        try:
            return method(request, timeout=min(self._timeout + patience, _LONGEST_CALL_SECONDS))
        except grpc.RpcError as error:
            raise explained(error, self.address, self._credentials) from None

    def stream(
        self, method: Callable[..., Any], request: object, timeout: float | None = None
    ) -> Iterator[Any]:
        """Like `call`, for a method that answers with a stream."""
        answers = method(request, timeout=timeout and min(timeout, _LONGEST_CALL_SECONDS))
        try:
            yield from answers
        except grpc.RpcError as error:
            raise explained(error, self.address, self._credentials) from None
        finally:
            answers.cancel()

    def _connect(self, address: str, options: Options) -> grpc.Channel:
        return self._credentials.channel(address, (*_OPTIONS, *options))
