"""The state of each job, and the recent changes to it that watchers read."""

import secrets
from collections import deque
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from aidc.status import ControllerError, EventKind, JobState, Reason, SwitchState, SwitchStatus
from aidc_controller.state.stored import JobRecord
from aidc_controller.waiting import Notifier

HISTORY = 2000
"""How many events a watcher may fall behind."""


@dataclass(frozen=True, slots=True)
class JobView:
    name: str
    spec: bytes
    etag: str
    revision: int
    flows: int
    state: JobState
    reason: str
    tenant: str


class Event(NamedTuple):
    kind: EventKind
    job: JobView | None
    resume_token: str = ""


def view(
    name: str,
    record: JobRecord,
    behind: Mapping[str, int],
    status: Callable[[str], SwitchStatus],
    by_hosts: tuple[JobState, str] | None = None,
) -> JobView:
    """A job's state. `behind` gives the oldest revision that each lagging switch lacks.

    `by_hosts` is the state and the reason, if hosts that steer by source port hold the job up.
    """
    late = sorted(s for s in record.switches.intersection(behind) if behind[s] <= record.revision)
    statuses = list(map(status, late))
    faulty = next((s for s in statuses if s.state is SwitchState.DEGRADED), None)
    if record.fault:
        state, reason = JobState.DEGRADED, record.fault
    elif faulty:
        state, reason = JobState.DEGRADED, f"{faulty.name}: {faulty.reason}"
    elif away := next((s for s in statuses if s.out_of_touch), None):
        state, reason = JobState.ACCEPTED, f"waiting for {away.name}: {away.reason}"
    elif absent := [s.name for s in statuses if s.state is SwitchState.DISCONNECTED]:
        others = f" and {len(absent) - 1} more" if absent[1:] else ""
        state, reason = JobState.ACCEPTED, f"waiting for {absent[0]}{others} to connect"
    elif late:
        state, reason = JobState.ACCEPTED, "its rules are being installed"
    else:
        state, reason = by_hosts or (JobState.INSTALLED, "")
    return JobView(
        name, record.spec, record.etag, record.revision, record.flows, state, reason, record.tenant
    )


class JobFeed:
    """One log that all watchers share, so that a slow one costs no memory."""

    def __init__(self) -> None:
        self.jobs: Mapping[str, JobView] = {}
        self._run = secrets.token_hex(4)
        self._events: deque[Event] = deque(maxlen=HISTORY)
        self._count = 0
        self._grown = Notifier()

    def publish(self, jobs: Mapping[str, JobView]) -> None:
        for name in sorted(self.jobs.keys() - jobs.keys()):
            self._append(EventKind.DELETED, self.jobs[name])
        for name, job in jobs.items():
            if job != self.jobs.get(name):
                self._append(EventKind.CHANGED, job)
        self.jobs = jobs

    async def watch(self, resume_token: str = "") -> AsyncIterator[Event]:
        seen = self._count
        if resume_token:
            backlog = self._since(self._position(resume_token))
        else:
            backlog = [Event(EventKind.CHANGED, self.jobs[name]) for name in sorted(self.jobs)]
        backlog.append(Event(EventKind.SYNCED, None, self._token()))
        while True:
            for event in backlog:
                yield event
            if seen == self._count:
                await self._grown.wait()
            backlog, seen = self._since(seen), self._count

    def _append(self, kind: EventKind, job: JobView) -> None:
        self._count += 1
        self._events.append(Event(kind, job, self._token()))
        self._grown.notify()

    def _token(self) -> str:
        return f"{self._run}-{self._count}"

    def _position(self, token: str) -> int:
        run, _, count = token.partition("-")
        if run != self._run or not count.isdecimal() or len(count) > 20:
            raise _expired()
        return int(count)

    def _since(self, position: int) -> list[Event]:
        if not 0 <= self._count - position <= len(self._events):
            raise _expired()
        return [*islice(reversed(self._events), self._count - position)][::-1]


def _expired() -> ControllerError:
    message = "the events since that point are gone: watch again without a resume token"
    return ControllerError(Reason.WATCH_EXPIRED, message)
