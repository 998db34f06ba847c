"""HostService: each attached host gets its paths whenever they change, and reports in return."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

import grpc

from aidc.errors import InputError
from aidc.status import ControllerError, Reason
from aidc.v1 import host_pb2 as api
from aidc.v1 import host_pb2_grpc
from aidc_controller.access.tenancy import caller
from aidc_controller.hosts.connections import ReportedConnections
from aidc_controller.hosts.sessions import Hosts, Session

MAX_REPORT_BYTES = 2**22
"""The controller keeps each host's latest report in memory."""
MAX_COUNTERS = 1024
_HOSTS_PER_TURN = 32


class HostService:
    name = api.DESCRIPTOR.services_by_name["HostService"].full_name

    def __init__(self, hosts: Hosts, connections: ReportedConnections) -> None:
        self._hosts, self._connections = hosts, connections

    def add_to(self, server: grpc.aio.Server) -> None:
        servicer: Any = self
        host_pb2_grpc.add_HostServiceServicer_to_server(servicer, server)

    async def AttachHost(self, reports: AsyncIterator[api.AttachHostRequest], context: Any) -> None:
        """The call lasts for as long as the daemon reports, so a report that is refused ends it."""
        reports = aiter(reports)
        if (first := await anext(reports, None)) is None:
            return
        if not (user := caller()).speaks_for(first.host):
            message = f"{user.name} may not speak for host {first.host!r:.260}"
            raise ControllerError(Reason.PERMISSION_DENIED, message)
        with self._hosts.attached(first.host) as session:
            self._hear(session, first)
            sender = asyncio.create_task(self._send(session, context))
            try:
                async for report in reports:
                    self._hear(session, report)
            finally:
                sender.cancel()
                await asyncio.gather(sender, return_exceptions=True)

    async def ListHosts(self, request: api.ListHostsRequest, context: Any) -> api.ListHostsResponse:
        answer, sessions = api.ListHostsResponse(), dict(self._hosts.sessions)
        names = sessions.keys() & {request.host} if request.host else sessions.keys()
        for count, name in enumerate(sorted(names), start=1):
            answer.hosts.append(self._hosts.status(sessions[name], in_detail=bool(request.host)))
            if count % _HOSTS_PER_TURN == 0:
                await asyncio.sleep(0)
        return answer

    def _hear(self, session: Session, report: api.AttachHostRequest) -> None:
        if (size := report.ByteSize()) > MAX_REPORT_BYTES:
            raise InputError.at(cause=f"the report has {size:,} bytes, over {MAX_REPORT_BYTES:,}")
        if len(report.counters) > MAX_COUNTERS:
            raise InputError.at("counters", cause=f"there may be at most {MAX_COUNTERS:,}")
        self._connections.hear(session, report)

    async def _send(self, session: Session, context: Any) -> None:
        async for assignment in self._hosts.assignments(session):
            await context.write(api.AttachHostResponse(assignment=assignment))
