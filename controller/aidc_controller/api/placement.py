"""PlacementService."""

import sys
from typing import Any

import grpc

from aidc.job import Job
from aidc.placement import UNPLACED, Constraints
from aidc.v1 import job_pb2, placement_pb2_grpc
from aidc.v1 import placement_pb2 as api
from aidc.wire import from_message
from aidc_controller.access.limits import hold, in_turn
from aidc_controller.access.tenancy import caller, check_hosts, own_hosts, own_job, own_tenant
from aidc_controller.api.calls import subject, topology_of, unary
from aidc_controller.planning import questions
from aidc_controller.planning.asking import QuestionQueue
from aidc_controller.state.revision import Revisions
from aidc_controller.state.stored import pack


class PlacementService:
    name = api.DESCRIPTOR.services_by_name["PlacementService"].full_name

    def __init__(self, revisions: Revisions, queue: QuestionQueue) -> None:
        self._revisions, self._queue = revisions, queue

    def add_to(self, server: grpc.aio.Server) -> None:
        servicer: Any = self
        placement_pb2_grpc.add_PlacementServiceServicer_to_server(servicer, server)

    @unary
    async def Place(self, request: api.PlaceRequest) -> api.PlaceResponse:
        topology = await topology_of(request)
        spec, constraints, within = await in_turn(lambda: _question(request, is_live=not topology))
        named = (*(constraints.free or ()), *constraints.without)
        hold(len(spec) + sum(map(sys.getsizeof, named)))
        state = subject(topology, self._revisions.state)
        placed = await self._queue.ask(
            caller().name, questions.place, state, spec, constraints, within
        )
        return api.PlaceResponse(placed=api.Placed.FromString(placed))


def _question(
    request: api.PlaceRequest, *, is_live: bool
) -> tuple[bytes, Constraints, frozenset[str] | None]:
    """On the live fabric, a tenant names and is given only its own hosts."""
    if not request.job.hosts:
        request.job.hosts.extend(UNPLACED)
    job, constraints = (
        from_message(request.job, Job),
        from_message(request.constraints, Constraints),
    )
    if is_live:
        check_hosts(constraints.free or ())
        own_tenant(job.tenant)
        job = job if job.hosts == UNPLACED else own_job(job)
    return pack(job, job_pb2.Job), constraints, own_hosts() if is_live else None
