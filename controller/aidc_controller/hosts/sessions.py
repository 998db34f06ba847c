"""The hosts that are attached: what each was last sent, and what it last reported.

Reports stay protobuf messages, because thousands may arrive at once. They are held in memory only:
a daemon sends its whole report again whenever it connects.
"""

import asyncio
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import NoReturn

from aidc.topology import Role, Topology
from aidc.v1 import host_pb2 as api
from aidc_controller.hosts.assignments import NO_PATHS, Assignments
from aidc_controller.state.revision import Revision, Revisions

_MOST_PROBLEMS = 8
_MOST_CHARACTERS = 300


@dataclass(frozen=True, eq=False)
class Heard:
    """One report, with the counts that are drawn from it."""

    report: api.AttachHostRequest = field(default_factory=api.AttachHostRequest)

    @cached_property
    def off_plan(self) -> list[api.HostConnection]:
        return [c for c in self.report.connections if c.HasField("on_plan") and not c.on_plan]

    @cached_property
    def problems(self) -> tuple[str, ...]:
        found = {choice.problem[:_MOST_CHARACTERS] for choice in self.report.choices}
        return tuple(text for text in sorted(found) if text and text.isprintable())[:_MOST_PROBLEMS]

    @cached_property
    def steered_paths(self) -> int:
        return sum(bool(choice.source_port) for choice in self.report.choices)

    @cached_property
    def is_searching(self) -> bool:
        return any(not (choice.source_port or choice.problem) for choice in self.report.choices)


@dataclass(eq=False)
class Session:
    """One call of one host's daemon."""

    host: str
    heard: Heard = field(default_factory=Heard)
    assignment: api.Assignment | None = None
    """None while the topology has no such host."""
    has_news: asyncio.Event = field(default_factory=asyncio.Event)


class Hosts:
    def __init__(self, revisions: Revisions, *, observe_only: bool = False) -> None:
        self.sessions: dict[str, Session] = {}
        """Each host's newest session. A daemon that has reconnected may still have an old one."""
        self.assigned: Mapping[str, api.Assignment] = {}
        """For the hosts that have paths, whether or not they are attached."""
        self._revisions, self._observe_only = revisions, observe_only
        self._topology: Topology | None = None
        self._followed: Revision | None = None

    @contextmanager
    def attached(self, host: str) -> Iterator[Session]:
        session = self.sessions[host] = Session(host)
        self._assign(session)
        try:
            yield session
        finally:
            if self.sessions.get(host) is session:
                del self.sessions[host]

    async def assignments(self, session: Session) -> AsyncIterator[api.Assignment]:
        """The host's assignment, now and whenever it changes."""
        while await session.has_news.wait():
            session.has_news.clear()
            yield session.assignment or NO_PATHS

    def status(self, session: Session, *, in_detail: bool = False) -> api.HostStatus:
        heard, report, wanted = session.heard, session.heard.report, session.assignment
        is_current = self._followed is self._revisions.current and wanted is not None
        is_confirmed = wanted is not None and report.serial == wanted.serial
        return api.HostStatus(
            host=session.host,
            settled=is_current and is_confirmed and not heard.is_searching,
            path_count=len(wanted.paths) if wanted else 0,
            steered_path_count=heard.steered_paths,
            connection_count=len(report.connections),
            off_plan_count=len(heard.off_plan),
            problems=heard.problems,
            counters=report.counters if in_detail else (c for c in report.counters if c.value),
            connections=report.connections if in_detail else (),
            choices=report.choices if in_detail else (),
        )

    async def run(self) -> NoReturn:
        """Work out the assignments of each revision, and hand over those that have changed."""
        maker, revision = None, self._revisions.current
        while True:
            if revision.state.topology:
                topology = await revision.read_topology()
                if maker is None or maker.topology is not topology:
                    maker = await asyncio.to_thread(Assignments, topology)
                if not self._observe_only:
                    self.assigned = await asyncio.to_thread(maker.of, revision)
                self._topology, self._followed = topology, revision
                for session in self.sessions.values():
                    self._assign(session)
            revision = await self._revisions.after(revision)

    def _assign(self, session: Session) -> None:
        node = self._topology.node.get(session.host) if self._topology else None
        is_host = node is not None and node.role is Role.HOST
        wanted = self.assigned.get(session.host, NO_PATHS) if is_host else None
        if wanted is not session.assignment:
            session.assignment = wanted
            session.has_news.set()
