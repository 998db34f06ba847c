"""What a site's agents, hosts and switches have said, on its way to the planner.

Only the latest report of each daemon is held, and only so many samples. So a planner that is slow
or out of reach costs no memory.
"""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from aidc.v1 import telemetry_pb2
from aidc.v1.agent_pb2 import AttachRequest
from aidc.v1.host_pb2 import AttachHostRequest
from aidc.wire import to_message
from aidc_controller.events import EventLog
from aidc_controller.sites import site_pb2 as api
from aidc_controller.southbound.device import Sample

R = TypeVar("R")

PAUSE_SECONDS = 0.05
MAX_SAMPLES = 10_000
MAX_STAMP_REPORTS = 1000
_DAEMONS_PER_MESSAGE = 32


class Attached(Generic[R]):
    """The latest report of each daemon of one kind."""

    def __init__(self) -> None:
        self.reports: dict[str, R] = {}
        self.unsent: list[set[str]] = []
        """For each planner that follows, the daemons that it has yet to be told about."""
        self._newest: dict[str, object] = {}

    @contextmanager
    def session(self, name: str) -> Iterator[Callable[[R], None]]:
        """Gives the function that takes a report. Only a daemon's newest session counts."""

        def hear(report: R) -> None:
            if self._newest.get(name) is hear:
                self.reports[name] = report
                self._note(name)

        self._newest[name] = hear
        try:
            yield hear
        finally:
            if self._newest.get(name) is hear:
                del self._newest[name]
                self.reports.pop(name, None)
                self._note(name)

    def take(self, unsent: set[str]) -> tuple[list[R], list[str]]:
        """Some of those daemons: the reports of the ones that are attached, and the others."""
        names = [unsent.pop() for _ in range(min(len(unsent), _DAEMONS_PER_MESSAGE))]
        gone = [name for name in names if name not in self.reports]
        return [self.reports[name] for name in names if name in self.reports], gone

    def _note(self, name: str) -> None:
        for unsent in self.unsent:
            unsent.add(name)


@dataclass(eq=False)
class _Queues:
    samples: deque[Sample] = field(default_factory=lambda: deque(maxlen=MAX_SAMPLES))
    stamps: deque[telemetry_pb2.ReportStampsRequest] = field(
        default_factory=lambda: deque(maxlen=MAX_STAMP_REPORTS)
    )


class Relay:
    def __init__(self, events: EventLog) -> None:
        self.agents, self.hosts = Attached[AttachRequest](), Attached[AttachHostRequest]()
        self._events, self._events_sent = events, 0.0
        self._queues: list[_Queues] = []

    def sampled(self, sample: Sample) -> None:
        for queues in self._queues:
            queues.samples.append(sample)

    def stamped(self, report: telemetry_pb2.ReportStampsRequest) -> None:
        for queues in self._queues:
            queues.stamps.append(report)

    async def news(
        self, request: api.FollowRequest, version: Callable[[], object]
    ) -> AsyncIterator[api.News]:
        """Every daemon is told of at first, and again whenever the topology's `version` changes."""
        agents, hosts, queues = set(request.agents), set(request.hosts), _Queues()
        after = request.events_after if request.HasField("events_after") else self._events_sent
        told, logged = object(), -1
        with (
            _among(self.agents.unsent, agents),
            _among(self.hosts.unsent, hosts),
            _among(self._queues, queues),
        ):
            yield api.News()
            while True:
                if told is not (told := version()):
                    agents.update(self.agents.reports)
                    hosts.update(self.hosts.reports)
                news = self._take(agents, hosts, queues)
                if logged != (logged := self._events.last):
                    for event in (each for each in self._events.after(0) if each.time > after):
                        news.events.append(to_message(event, telemetry_pb2.Event))
                        self._events_sent = after = event.time
                if news.ListFields():
                    yield news
                await asyncio.sleep(0 if agents or hosts else PAUSE_SECONDS)

    def _take(self, agents: set[str], hosts: set[str], queues: _Queues) -> api.News:
        (of_agents, gone_agents), (of_hosts, gone_hosts) = (
            self.agents.take(agents),
            self.hosts.take(hosts),
        )
        news = api.News(
            agents=of_agents,
            gone_agents=gone_agents,
            hosts=of_hosts,
            gone_hosts=gone_hosts,
            samples=(api.News.Sample(**each._asdict()) for each in queues.samples),
            stamps=queues.stamps,
        )
        queues.samples.clear()
        queues.stamps.clear()
        return news


@contextmanager
def _among(items: list[R], item: R) -> Iterator[None]:
    items.append(item)
    try:
        yield
    finally:
        items[:] = (each for each in items if each is not item)
