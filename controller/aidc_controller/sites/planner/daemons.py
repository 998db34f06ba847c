"""The agents and hosts that are attached to site processes, as if they were attached here.

Their policies and paths go through etcd, so that a site has them while it is cut off. Their reports
come by gRPC, together with the site's samples and events.
"""

import asyncio
import hashlib
import logging
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, ExitStack, suppress
from typing import Generic, TypeVar

from aidc.errors import InputError
from aidc.status import ControllerError
from aidc.topology import node_of
from aidc.v1 import agent_pb2, host_pb2
from aidc.wire import to_message
from aidc_controller.agents.sessions import Agents, PolicyMaker
from aidc_controller.events import KINDS, EventLog
from aidc_controller.hosts.hosts import Hosts
from aidc_controller.planning.reports import SwitchReports
from aidc_controller.sites import rows
from aidc_controller.sites import site_pb2 as api
from aidc_controller.sites.planner.calls import Connection
from aidc_controller.sites.planner.process import SiteProcess
from aidc_controller.sites.planner.processes import Processes
from aidc_controller.sites.planner.switches import RemoteDevice, printable
from aidc_controller.southbound.device import Sample
from aidc_controller.state.revision import Revision, Revisions
from aidc_controller.telemetry.telemetry import Telemetry
from aidc_controller.waiting import Notifier

log = logging.getLogger(__name__)

S = TypeVar("S")

RETRY_SECONDS = 2.0


class _Sessions(Generic[S]):
    """The sessions of one kind of daemon. They last while a site is out of touch."""

    def __init__(self, attached: Callable[[str], AbstractContextManager[S]]) -> None:
        self.by_name: dict[str, S] = {}
        self._attached = attached
        self._ends: dict[str, ExitStack] = {}

    def of(self, name: str) -> S:
        if name not in self.by_name:
            self._ends[name] = ExitStack()
            self.by_name[name] = self._ends[name].enter_context(self._attached(name))
        return self.by_name[name]

    def end(self, name: str) -> None:
        if self.by_name.pop(name, None):
            self._ends.pop(name).close()


class Daemons:
    def __init__(
        self,
        processes: Processes,
        revisions: Revisions,
        agents: Agents,
        hosts: Hosts,
        reports: SwitchReports,
        telemetry: Telemetry,
        events: EventLog,
        progress: Notifier,
    ) -> None:
        self._processes, self._revisions, self._progress = processes, revisions, progress
        self._agents, self._hosts, self._reports = agents, hosts, reports
        self._telemetry, self._events = telemetry, events
        self._agent_sessions = _Sessions(agents.attached)
        self._host_sessions = _Sessions(hosts.attached)
        self._attachments = 0
        self._events_after: dict[SiteProcess, float] = {}
        self._maker = PolicyMaker()

    async def listen(self, connection: Connection, answered: Callable[[], None]) -> None:
        await self._progress.until(lambda: self._processes.topology)
        process, owner_of = connection.process, self._processes.owner_of
        request = api.FollowRequest(
            planner=connection.planner,
            agents=(n for n in self._agent_sessions.by_name if owner_of.get(n) == process.name),
            hosts=(n for n in self._host_sessions.by_name if owner_of.get(n) == process.name),
            events_after=self._events_after.get(process),
        )
        is_first = True
        async for news in connection.stub.Follow(request):
            if is_first:
                answered()
                self._progress.notify()
            is_first = False
            self._hear_daemons(process, news)
            self._hear_switches(process, news)
            await asyncio.sleep(0)

    async def run(self) -> None:
        """Publish the policies and paths whenever they may have changed."""

        def inputs() -> object:
            topology, assigned = self._processes.topology, self._hosts.assigned
            return self._revisions.current, id(topology), self._attachments, assigned is None

        async for _ in self._progress.values(inputs):
            while not await self._publish():
                await asyncio.sleep(RETRY_SECONDS)

    async def _publish(self) -> bool:
        revision, divided = self._revisions.current, self._processes.topology
        try:
            if divided and await revision.read_topology() is divided:
                await self._publish_policies(revision)
                await self._publish_paths()
        except ControllerError as error:
            log.error("cannot publish the agents' policies and the hosts' paths: %s", error)
            return False
        return True

    def _hear_daemons(self, process: SiteProcess, news: api.News) -> None:
        def is_own(node: str) -> bool:
            return self._processes.owning(node) is process

        for name in filter(is_own, news.gone_agents):
            self._agent_sessions.end(name)
        for name in filter(is_own, news.gone_hosts):
            self._host_sessions.end(name)
        for agent in (each for each in news.agents if each.switch in process.switches):
            if agent.switch not in self._agent_sessions.by_name:
                self._attachments += 1
                self._progress.notify()
            self._agents.hear(self._agent_sessions.of(agent.switch), agent.serial, agent.counters)
        for host in (each for each in news.hosts if is_own(each.host)):
            self._hosts.hear(self._host_sessions.of(host.host), host)

    def _hear_switches(self, process: SiteProcess, news: api.News) -> None:
        def is_own(address: str) -> bool:
            topology = self._processes.topology
            if not topology or not (nic := topology.nic_at.get(address)):
                return False
            return self._processes.owning(node_of(topology.peer(nic))) is process

        for each in news.samples:
            if each.source_port < 2**16 and (is_own(each.src) or is_own(each.dst)):
                sample = Sample(each.src, each.dst, each.source_port, each.is_data)
                self._reports.sampled(RemoteDevice(process.name), sample)
        for stamps in (each for each in news.stamps if each.switch in process.switches):
            with suppress(InputError):
                self._telemetry.hear_stamps(stamps)
        for event in news.events:
            self._events_after[process] = event.time
            if event.kind in KINDS and event.subject in process.switches:
                self._events.add(event.kind, event.subject, printable(event.message))

    async def _publish_policies(self, revision: Revision) -> None:
        """A policy stays when its agent goes, in case that returns while the site is cut off."""
        sessions = self._agent_sessions
        for name in [n for n in sessions.by_name if not self._processes.owning(n)]:
            sessions.end(name)
        for process in self._processes:
            known = rows.names_in(process.rows, rows.POLICY)
            if not (names := process.switches & {*known, *sessions.by_name}) and not known:
                continue
            found = await asyncio.to_thread(self._policies, revision, names)
            policies = {rows.POLICY + name: row for name, (_, row) in found.items()}
            await process.put_rows(rows.POLICY, policies)
            for name in found.keys() & sessions.by_name.keys():
                self._agents.offered(sessions.of(name), found[name][0], revision.state.revision)

    def _policies(
        self, revision: Revision, switches: frozenset[str]
    ) -> Mapping[str, tuple[int, bytes]]:
        """Each has a serial that follows from its content, so every planner gives it the same."""
        found, key = {}, revision.state.notification_key
        for switch in switches:
            if policy := self._maker.policy(revision, switch):
                message = to_message(policy, agent_pb2.Policy)
                answer = agent_pb2.AttachResponse(policy=message, notification_key=key)
                digest = hashlib.blake2b(message.SerializeToString(), digest_size=7).digest()
                answer.serial = 1 + int.from_bytes(digest)
                found[switch] = answer.serial, answer.SerializeToString()
        return found

    async def _publish_paths(self) -> None:
        if (assigned := self._hosts.assigned) is None:
            return
        for name in [n for n in self._host_sessions.by_name if not self._processes.owning(n)]:
            self._host_sessions.end(name)
        paths: dict[str | None, dict[str, bytes]] = {}
        for host, assignment in assigned.items():
            own = paths.setdefault(self._processes.owner_of.get(host), {})
            answer = host_pb2.AttachHostResponse(assignment=assignment)
            own[rows.PATHS + host] = answer.SerializeToString(deterministic=True)
        for process in self._processes:
            if process.switches:
                await process.put_rows(rows.PATHS, {rows.PATHS: b"", **paths.get(process.name, {})})
