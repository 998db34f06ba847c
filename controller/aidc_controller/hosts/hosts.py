"""The hosts that are attached. Each is given its paths, and its connections are passed on."""

import asyncio
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NoReturn

from aidc.status import JobState
from aidc.topology import Role, Topology
from aidc.v1 import host_pb2 as api
from aidc_controller.hosts.assignments import NO_PATHS, Assignments, JobPaths
from aidc_controller.hosts.session import Session
from aidc_controller.planning.sightings import Sightings
from aidc_controller.southbound.reconciler import Reconciler
from aidc_controller.state.revision import Revision, Revisions
from aidc_controller.state.stored import JobRecord
from aidc_controller.waiting import Notifier
from aidc_flowctl.accounting.health import Finding

PAUSE_SECONDS = 0.1
"""The jobs' states follow the hosts' reports at most this often."""


class Hosts:
    def __init__(
        self,
        revisions: Revisions,
        reconciler: Reconciler,
        sightings: Sightings,
        progress: Notifier,
        *,
        observe_only: bool = False,
    ) -> None:
        """`progress` is notified when a job's state may have changed."""
        self.sessions: dict[str, Session] = {}
        """Each host's newest session. A daemon that has reconnected may still have an old one."""
        self._revisions, self._reconciler, self._sightings = revisions, reconciler, sightings
        self._progress, self._observe_only = progress, observe_only
        self._maker: Assignments | None = None
        self._followed: Revision | None = None
        self._assigned: Mapping[str, api.Assignment] = {}
        self._jobs: Mapping[str, JobPaths] = {}
        self._states: Mapping[str, tuple[JobState, str]] = {}
        """For the jobs that hosts hold up."""
        self._has_work = asyncio.Event()
        revisions.subscribe(lambda _: self._has_work.set())

    @property
    def assigned(self) -> Mapping[str, api.Assignment] | None:
        """The paths of each host that has any. None unless they are of the current revision."""
        return self._assigned if self._followed is self._revisions.current else None

    @contextmanager
    def attached(self, host: str) -> Iterator[Session]:
        session = self.sessions[host] = Session(host)
        self._assign(session)
        self._has_work.set()
        try:
            yield session
        finally:
            if self.sessions.get(host) is session:
                del self.sessions[host]
                self._sightings.reported(host, frozenset())
                self._has_work.set()

    def hear(self, session: Session, report: api.AttachHostRequest) -> None:
        has_changed = report.connections != session.report.connections
        session.hear(report, time.monotonic())
        if has_changed and self._maker and self.sessions.get(session.host) is session:
            self._sightings.reported(session.host, session.samples(self._maker.topology))
        self._has_work.set()

    def status(self, session: Session, *, in_detail: bool) -> api.HostStatus:
        is_current = self._followed is self._revisions.current
        return session.status(is_current=is_current, in_detail=in_detail)

    def job_state(self, name: str, record: JobRecord) -> tuple[JobState, str] | None:
        """Why the job is not installed as far as hosts are concerned, or None if it is."""
        if record.switches.isdisjoint(self._reconciler.steered_by_hosts):
            return None
        if self._observe_only:
            return JobState.ACCEPTED, "the controller only observes, and gives hosts no paths"
        if not self._followed or self._followed.state.revision < record.revision:
            return JobState.ACCEPTED, "its hosts are being given their paths"
        return self._states.get(name)

    def findings(self) -> tuple[Finding, ...]:
        now, found = time.monotonic(), list[Finding]()
        needed = {host for paths in self._jobs.values() for host in paths.probing_hosts}
        if absent := sorted(needed - self.sessions.keys()):
            said = f"{len(absent):,} host(s) do not run `aidc host run`, so ECMP places their flows"
            found.append(Finding("host_not_attached", absent[0], said))
        for host in sorted(self.sessions):
            found += self.sessions[host].findings(now)
        return tuple(found)

    async def run(self) -> NoReturn:
        while True:
            await self._has_work.wait()
            self._has_work.clear()
            # Where no host has a part to play, the plan need not even be decoded.
            if not (self.sessions or self._reconciler.steered_by_hosts or self._jobs):
                continue
            revision = self._revisions.current
            is_new = bool(revision.state.topology) and revision is not self._followed
            if is_new:
                await self._follow(revision)
            states = {n: state for n, paths in self._jobs.items() if (state := self._state(paths))}
            if is_new or states != self._states:
                self._states = states
                self._progress.notify()
            await asyncio.sleep(PAUSE_SECONDS)

    async def _follow(self, revision: Revision) -> None:
        topology, maker = await revision.read_topology(), self._maker
        if maker is None or maker.topology is not topology:
            maker = await asyncio.to_thread(_prepared, topology)
        if not self._observe_only:
            self._assigned, self._jobs = await asyncio.to_thread(maker.of, revision)
        is_new, self._maker, self._followed = maker is not self._maker, maker, revision
        for session in self.sessions.values():
            self._assign(session)
            if is_new:
                self._sightings.reported(session.host, session.samples(topology))

    def _assign(self, session: Session) -> None:
        node = self._maker.topology.node.get(session.host) if self._maker else None
        is_host = node is not None and node.role is Role.HOST
        wanted = self._assigned.get(session.host, NO_PATHS) if is_host else None
        if wanted is not session.assignment:
            session.assignment = wanted
            session.has_news.set()

    def _state(self, paths: JobPaths) -> tuple[JobState, str] | None:
        if paths.problem:
            return JobState.DEGRADED, paths.problem
        sessions = list(filter(None, map(self.sessions.get, paths.probing_hosts)))
        for session in (each for each in sessions if each.problems and each.is_settled):
            for path in paths.by_host[session.host]:
                if problem := session.problems.get((path.src, path.dst)):
                    return JobState.DEGRADED, f"{session.host}: {problem}"
        if absent := [host for host in paths.probing_hosts if host not in self.sessions]:
            return JobState.ACCEPTED, f"waiting for `aidc host run` on {_some(absent)}"
        if searching := [session.host for session in sessions if not session.is_settled]:
            return JobState.ACCEPTED, f"waiting for {_some(searching)} to find source ports"
        return None


def _prepared(topology: Topology) -> Assignments:
    """A topology's look-ups are slow the first time, and the event loop will need this one."""
    len(topology.nic_at)
    return Assignments(topology)


def _some(hosts: list[str]) -> str:
    return hosts[0] + (f" and {len(hosts) - 1:,} more" if hosts[1:] else "")
