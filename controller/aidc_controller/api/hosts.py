"""HostService: each attached host gets its paths whenever they change, and reports in return."""

import asyncio
from collections.abc import AsyncIterator, Set
from typing import Any

import grpc

from aidc.errors import InputError
from aidc.status import ControllerError, Reason
from aidc.v1 import host_pb2 as api
from aidc.v1 import host_pb2_grpc
from aidc_controller.access.tenancy import caller
from aidc_controller.api.calls import sending, unary
from aidc_controller.hosts.assignments import NO_PATHS
from aidc_controller.hosts.hosts import Hosts
from aidc_controller.hosts.session import Session
from aidc_controller.planning.sightings import Sightings
from aidc_controller.state.revision import DecodedJob, Revisions
from aidc_te.traffic.corrections import Pair

MAX_REPORT_BYTES = 2**22
"""The controller keeps each host's latest report in memory."""
_HOSTS_PER_TURN = 32


class HostService:
    name = api.DESCRIPTOR.services_by_name["HostService"].full_name

    def __init__(self, hosts: Hosts, sightings: Sightings, revisions: Revisions) -> None:
        self._hosts, self._sightings, self._revisions = hosts, sightings, revisions
        self._turn = asyncio.Lock()

    def add_to(self, server: grpc.aio.Server) -> None:
        servicer: Any = self
        host_pb2_grpc.add_HostServiceServicer_to_server(servicer, server)

    async def AttachHost(self, reports: AsyncIterator[api.AttachHostRequest], context: Any) -> None:
        """The call lasts for as long as the daemon reports, so a report that is refused ends it."""
        reports = aiter(reports)
        if (first := await anext(reports, None)) is None:
            return
        check_host(first.host)
        with self._hosts.attached(first.host) as session:
            await self._hear(session, first)
            async with sending(context, lambda: self._send(session, context)):
                async for report in reports:
                    await self._hear(session, report)

    @unary
    async def ListHosts(self, request: api.ListHostsRequest) -> api.ListHostsResponse:
        answer, sessions = api.ListHostsResponse(), dict(self._hosts.sessions)
        names = sessions.keys() & {request.host} if request.host else sessions.keys()
        for count, name in enumerate(sorted(names), start=1):
            answer.hosts.append(self._hosts.status(sessions[name], in_detail=bool(request.host)))
            if count % _HOSTS_PER_TURN == 0:
                await asyncio.sleep(0)
        return answer

    @unary
    async def GetSeenPairs(self, request: api.GetSeenPairsRequest) -> api.GetSeenPairsResponse:
        self._revisions.state.seen_by(caller().tenant).job(request.job)
        job = self._revisions.current.jobs[request.job]
        return await asyncio.to_thread(_seen_pairs, job, await self._sightings.seen(request.job))

    async def _hear(self, session: Session, report: api.AttachHostRequest) -> None:
        check_size(report)
        # Reports are read one at a time, so that other calls are answered in between.
        async with self._turn:
            self._hosts.hear(session, report)
            await asyncio.sleep(0)

    async def _send(self, session: Session, context: Any) -> None:
        while await session.has_news.wait():
            session.has_news.clear()
            await context.write(api.AttachHostResponse(assignment=session.assignment or NO_PATHS))


def check_host(host: str) -> None:
    if not (user := caller()).speaks_for(host):
        message = f"{user.name} may not speak for host {host!r:.260}"
        raise ControllerError(Reason.PERMISSION_DENIED, message)


def check_size(report: api.AttachHostRequest) -> None:
    if (size := report.ByteSize()) > MAX_REPORT_BYTES:
        raise InputError.at(cause=f"the report has {size:,} bytes, over {MAX_REPORT_BYTES:,}")


def _seen_pairs(job: DecodedJob, seen: Set[Pair]) -> api.GetSeenPairsResponse:
    pairs = (api.SeenPair(src=src, dst=dst) for src, dst in sorted(job.corrections.added | seen))
    corrections = api.Corrections.FromString(job.record.corrections)
    return api.GetSeenPairsResponse(pairs=pairs, corrections=corrections)
