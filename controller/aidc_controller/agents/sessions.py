"""The agents that are attached: which policy each was sent, and which one it has confirmed."""

import asyncio
import secrets
import threading
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from aidc.topology import Role
from aidc_controller.agents.policies import JobPart, Policies
from aidc_controller.state.revision import DecodedJob, Revision, Revisions
from aidc_controller.waiting import Notifier
from aidc_flowctl.agent.policy import Policy

MAX_COUNTERS = 64


@dataclass(eq=False)
class Session:
    """One call of one agent."""

    switch: str
    checked: int = -1
    """The latest revision whose policy has been sent, or was found to be the same."""
    sent: int = -1
    """The serial number of the last policy. An agent of an unknown switch is never sent one."""
    confirmed: int = 0
    """The serial number of the policy that the agent says it enforces."""
    counters: Mapping[str, int] = field(default_factory=dict)

    def holds(self, revision: int) -> bool:
        return self.checked >= revision and self.confirmed == self.sent


class Agents:
    def __init__(self, revisions: Revisions) -> None:
        self._revisions = revisions
        self._sessions: list[Session] = []
        self._maker = PolicyMaker()
        self._progress = Notifier()

    def latest(self) -> dict[str, Session]:
        """Each switch's newest session. An agent that has reconnected may still have an old one."""
        return {session.switch: session for session in self._sessions}

    def counters(self) -> dict[str, Mapping[str, int]]:
        """The counters of each switch, as its agent last reported them."""
        return {switch: session.counters for switch, session in self.latest().items()}

    async def confirmed(self, revision: int, timeout: float) -> None:
        """Wait until every agent that has a policy enforces that revision, or time is up."""
        await self._progress.until(
            lambda: all(s.holds(revision) for s in self._sessions if s.sent > 0), timeout
        )

    @contextmanager
    def attached(self, switch: str) -> Iterator[Session]:
        self._sessions.append(session := Session(switch))
        try:
            yield session
        finally:
            self._sessions.remove(session)
            self._progress.notify()

    def hear(self, session: Session, serial: int, counters: Mapping[str, int]) -> None:
        """Take an agent's report."""
        session.confirmed = serial
        session.counters = dict(sorted(counters.items())[:MAX_COUNTERS])
        self._progress.notify()

    def offered(self, session: Session, serial: int, revision: int) -> None:
        """Note the policy that a site process has been given for its agent."""
        session.sent, session.checked = serial, revision
        self._progress.notify()

    async def policies(self, session: Session) -> AsyncIterator[Policy]:
        """The switch's policy, now and whenever it changes. `session.sent` is its serial number."""
        last, revision = None, self._revisions.current
        while True:
            if policy := await asyncio.to_thread(self._maker.policy, revision, session.switch):
                if policy != last:
                    last, session.sent = policy, 1 + secrets.randbits(63)
                    yield policy
                session.checked = revision.state.revision
                self._progress.notify()
            revision = await self._revisions.after(revision)


class PolicyMaker:
    """Prepares each topology and each job once, however many agents ask."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._policies: Policies | None = None
        self._parts: dict[DecodedJob, JobPart] = {}

    def policy(self, revision: Revision, switch: str) -> Policy | None:
        """Returns None if the revision has no such switch."""
        if not revision.state.topology:
            return None
        topology, jobs = revision.topology, revision.jobs
        if switch not in topology.node or topology.node[switch].role is Role.HOST:
            return None
        own = [jobs[name] for name in sorted(jobs) if switch in jobs[name].record.switches]
        with self._lock:
            if self._policies is None or self._policies.topology is not topology:
                self._policies, self._parts = Policies(topology), {}
            self._parts = {job: self._parts[job] for job in jobs.values() if job in self._parts}
            for job in own:
                if job not in self._parts:
                    self._parts[job] = JobPart(topology, job.job, job.share.flows)
            return self._policies.of(switch, [self._parts[job] for job in own])
