"""Snapshots of a running controller, and views of them. The work is done in one thread."""

import asyncio
import json
import time
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import NoReturn, TypeVar

from aidc.topology import Topology
from aidc_controller.agents.sessions import Agents
from aidc_controller.events import EventLog
from aidc_controller.state.revision import Revision, Revisions
from aidc_controller.status.monitor import Monitor
from aidc_controller.telemetry.telemetry import Telemetry
from aidc_controller.web.export import page
from aidc_controller.web.view.details import detail
from aidc_controller.web.view.drawing import drawing
from aidc_controller.web.view.indexed import IndexedTopology
from aidc_controller.web.view.measured import Arcs, Measured
from aidc_controller.web.view.overview import overview
from aidc_controller.web.view.parts import ROWS, Ref
from aidc_controller.web.view.planned import JobPlan
from aidc_controller.web.view.snapshot import AgentCounts, Snapshot
from aidc_controller.web.view.throttling import COUNTERS

T = TypeVar("T")

AGENT_SECONDS = 2.0
AGENT_SAMPLES = 300


class Live:
    def __init__(
        self,
        revisions: Revisions,
        events: EventLog,
        telemetry: Telemetry,
        monitor: Monitor,
        agents: Agents,
    ) -> None:
        self.is_running = False
        self._revisions, self._events = revisions, events
        self.metrics = telemetry.metrics
        self._telemetry, self._monitor, self._agents = telemetry, monitor, agents
        self._agent_counts: deque[AgentCounts] = deque(maxlen=AGENT_SAMPLES)
        self._indexes: _Indexes | None = None
        # However many are watching, they take one thread from the controller.
        self._thread = ThreadPoolExecutor(max_workers=1, thread_name_prefix="console")

    async def run(self) -> NoReturn:
        """Agents report running totals, so their history is kept here."""
        self.is_running = True
        last: Mapping[str, Mapping[str, int]] = {}
        while True:
            counts = {
                switch: {name: counters.get(name, 0) for name in COUNTERS}
                for switch, counters in self._agents.counters().items()
            }
            # Most do not change, and then samples share them.
            last = {s: last[s] if last.get(s) == new else new for s, new in counts.items()}
            self._agent_counts.append((time.time(), last))
            await asyncio.sleep(AGENT_SECONDS)

    async def view(self, seconds: float, opened: str, ref: Ref) -> dict[str, str]:
        """The JSON of each part of the page."""

        def parts(snapshot: Snapshot) -> dict[str, str]:
            scene = snapshot.indexed.scene(opened)
            return {
                "overview": json.dumps(overview(snapshot)),
                "map": json.dumps(drawing(snapshot, scene)),
                "detail": json.dumps(detail(snapshot, scene, ref)),
            }

        is_empty = not self._revisions.state.topology
        return {"overview": "null"} if is_empty else await self._of_snapshot(seconds, parts)

    async def page(self, seconds: float) -> str:
        self._revisions.state.require_topology()
        return await self._of_snapshot(seconds, page)

    async def _of_snapshot(self, seconds: float, work: Callable[[Snapshot], T]) -> T:
        moment, status = await self._monitor.look()
        revision, state, now = moment.revision, moment.state, status.time
        entries = self._telemetry.history.between(now - seconds, now)
        events = self._events.after(0)[-ROWS:]
        agent_counts = [each for each in self._agent_counts if each[0] > now - seconds]

        def in_thread() -> T:
            if self._indexes is None or self._indexes.indexed.topology is not revision.topology:
                self._indexes = _Indexes(revision.topology)
            indexes = self._indexes
            indexes.arcs.keep_only(self._telemetry.history.entries)
            snapshot = Snapshot(
                indexes.indexed,
                indexes.plans(revision),
                revision.summary,
                status,
                Measured(indexes.arcs, entries, now),
                {job.name: job.state for job in moment.jobs},
                state.down_ports,
                state.operations,
                events,
                agent_counts,
            )
            return work(snapshot)

        return await asyncio.get_running_loop().run_in_executor(self._thread, in_thread)


class _Indexes:
    """The console's indexes of one topology, and of the plans on it."""

    def __init__(self, topology: Topology) -> None:
        self.indexed = IndexedTopology(topology)
        self.arcs = Arcs(self.indexed)
        self._plans: dict[tuple[bytes, ...], JobPlan] = {}

    def plans(self, revision: Revision) -> dict[str, JobPlan]:
        """Only a job whose stored plan has changed is indexed again."""
        self._plans = {
            job.record.pages: self._plans.get(job.record.pages)
            or JobPlan(self.indexed, [*job.share.flows], is_live=True)
            for job in revision.jobs.values()
        }
        return {name: self._plans[job.record.pages] for name, job in revision.jobs.items()}
