"""AgentService: each attached agent gets its switch's policy whenever that changes."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

import grpc

from aidc.v1 import agent_pb2 as api
from aidc.v1 import agent_pb2_grpc
from aidc.wire import to_message
from aidc_controller.agents.sessions import Agents, Session
from aidc_controller.state.revision import Revisions


class AgentService:
    name = api.DESCRIPTOR.services_by_name["AgentService"].full_name

    def __init__(self, agents: Agents, revisions: Revisions) -> None:
        self._agents, self._revisions = agents, revisions

    def add_to(self, server: grpc.aio.Server) -> None:
        servicer: Any = self
        agent_pb2_grpc.add_AgentServiceServicer_to_server(servicer, server)

    async def Attach(
        self, reports: AsyncIterator[api.AttachRequest], context: Any
    ) -> AsyncIterator[api.AttachResponse]:
        reports = aiter(reports)
        if (first := await anext(reports, None)) is None:
            return
        with self._agents.attached(first.switch) as session:
            self._agents.hear(session, first.serial, first.counters)
            listener = asyncio.create_task(self._listen(session, reports))
            try:
                async for policy in self._agents.policies(session):
                    yield api.AttachResponse(
                        policy=to_message(policy, api.Policy),
                        serial=session.sent,
                        notification_key=self._revisions.state.notification_key,
                    )
            finally:
                listener.cancel()

    async def ListAgents(self, _: api.ListAgentsRequest, context: Any) -> api.ListAgentsResponse:
        revision = self._revisions.state.revision
        return api.ListAgentsResponse(
            agents=(
                api.AgentStatus(switch=switch, current=each.holds(revision), counters=each.counters)
                for switch, each in sorted(self._agents.latest().items())
            )
        )

    async def _listen(self, session: Session, reports: AsyncIterator[api.AttachRequest]) -> None:
        with suppress(grpc.aio.BaseError):
            async for report in reports:
                self._agents.hear(session, report.serial, report.counters)
