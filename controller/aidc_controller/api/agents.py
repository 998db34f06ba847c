"""AgentService: each attached agent gets its switch's policy whenever that changes."""

import asyncio
import secrets
import threading
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import grpc

from aidc.job import Job
from aidc.topology import Role, Topology
from aidc.v1 import agent_pb2 as api
from aidc.v1 import agent_pb2_grpc, job_pb2
from aidc.wire import to_message
from aidc_controller.agents.policies import JobPart, Policies
from aidc_controller.controller import Controller
from aidc_controller.state.pages import Share, stored_share
from aidc_controller.state.stored import JobRecord, State, topology_in, unpack
from aidc_flowctl.agent.policy import Policy

MAX_COUNTERS = 64


@dataclass
class _Session:
    switch: str
    checked: int = -1
    """The latest revision whose policy has been sent, or was found to be the same."""
    sent: int = -1
    confirmed: int = 0
    """Both are serials."""
    counters: Mapping[str, int] = field(default_factory=dict)
    has_news: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def has_policy(self) -> bool:
        """Never, for an agent whose switch is not in the topology."""
        return self.sent > 0

    def holds(self, revision: int) -> bool:
        return self.checked >= revision and self.confirmed == self.sent


class AgentService:
    name = api.DESCRIPTOR.services_by_name["AgentService"].full_name

    def __init__(self, controller: Controller) -> None:
        self._controller = controller
        self._sessions: dict[int, _Session] = {}
        self._cache = _Cache()
        self._progressed = asyncio.Event()
        controller.on_revision.append(self._wake)
        controller.drains.rates_in_force.append(self.confirmed)

    def add_to(self, server: grpc.aio.Server) -> None:
        servicer: Any = self
        agent_pb2_grpc.add_AgentServiceServicer_to_server(servicer, server)

    def counters(self) -> dict[str, Mapping[str, int]]:
        """By switch, as its agent last reported them."""
        return {session.switch: session.counters for session in self._sessions.values()}

    async def confirmed(self, revision: int) -> None:
        """Wait until every attached agent enforces that revision, or a later one."""
        while any(s.has_policy and not s.holds(revision) for s in self._sessions.values()):
            self._progressed.clear()
            await self._progressed.wait()

    async def Attach(
        self, reports: AsyncIterator[api.AttachRequest], context: Any
    ) -> AsyncIterator[api.AttachResponse]:
        reports = aiter(reports)
        if (first := await anext(reports, None)) is None:
            return
        session = _Session(first.switch)
        self._note(session, first)
        self._sessions[id(session)] = session
        listener = asyncio.create_task(self._listen(session, reports))
        try:
            async for answer in self._answers(session):
                yield answer
        finally:
            listener.cancel()
            del self._sessions[id(session)]
            self._progressed.set()

    async def ListAgents(self, _: api.ListAgentsRequest, context: Any) -> api.ListAgentsResponse:
        revision = self._controller.state.revision
        # An agent that has reconnected may still have its old call; the newer one counts.
        latest = {session.switch: session for session in self._sessions.values()}
        return api.ListAgentsResponse(
            agents=(
                api.AgentStatus(
                    switch=switch,
                    current=session.holds(revision),
                    counters=session.counters,
                )
                for switch, session in sorted(latest.items())
            )
        )

    async def _answers(self, session: _Session) -> AsyncIterator[api.AttachResponse]:
        last = None
        while True:
            session.has_news.clear()
            state = self._controller.state
            if policy := await asyncio.to_thread(self._cache.policy, state, session.switch):
                if policy != last:
                    last, session.sent = policy, 1 + secrets.randbits(63)
                    yield api.AttachResponse(
                        policy=to_message(policy, api.Policy),
                        serial=session.sent,
                        notification_key=state.notification_key,
                    )
                session.checked = state.revision
                self._progressed.set()
            await session.has_news.wait()

    async def _listen(self, session: _Session, reports: AsyncIterator[api.AttachRequest]) -> None:
        with suppress(grpc.aio.BaseError):
            async for report in reports:
                self._note(session, report)

    def _note(self, session: _Session, report: api.AttachRequest) -> None:
        session.confirmed = report.serial
        session.counters = dict(sorted(report.counters.items())[:MAX_COUNTERS])
        self._progressed.set()

    def _wake(self) -> None:
        for session in self._sessions.values():
            session.has_news.set()


class _Cache:
    """Reads each topology and each page of a plan once, however many agents ask."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._etag = ""
        self._policies: Policies | None = None
        self._jobs: dict[str, tuple[JobRecord, Share, JobPart]] = {}

    def policy(self, state: State, switch: str) -> Policy | None:
        """None if the state has no such switch."""
        if not state.topology:
            return None
        with self._lock:
            if self._policies is None or state.topology_etag != self._etag:
                topology = topology_in(state.topology)
                self._etag, self._policies, self._jobs = state.topology_etag, Policies(topology), {}
            topology = self._policies.topology
            if switch not in topology.node or topology.node[switch].role is Role.HOST:
                return None
            self._jobs = {name: kept for name, kept in self._jobs.items() if name in state.jobs}
            names = sorted(name for name, job in state.jobs.items() if switch in job.switches)
            return self._policies.of(switch, [self._part(topology, state, name) for name in names])

    def _part(self, topology: Topology, state: State, name: str) -> JobPart:
        record, kept = state.jobs[name], self._jobs.get(name)
        if kept is None or kept[0] is not record:
            share = stored_share(record.pages, kept[1] if kept else Share())
            part = JobPart(topology, unpack(record.spec, job_pb2.Job, Job), share.flows)
            kept = self._jobs[name] = record, share, part
        return kept[2]
