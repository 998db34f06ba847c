"""Snapshots of a running controller, and views of them. The work is done in one thread."""

import asyncio
import json
import time
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import NoReturn, TypeVar

from aidc.plan import PlannedFlow
from aidc.v1 import plan_pb2
from aidc.wire import from_message
from aidc_controller.agents.sessions import Agents
from aidc_controller.state.stored import State, topology_in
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
    def __init__(self, telemetry: Telemetry, monitor: Monitor, agents: Agents) -> None:
        self.metrics = telemetry.metrics
        self._telemetry, self._monitor, self._agents = telemetry, monitor, agents
        self._agent_counts: deque[AgentCounts] = deque(maxlen=AGENT_SAMPLES)
        self._reading: _Reading | None = None
        # However many are watching, they take one thread from the controller.
        self._thread = ThreadPoolExecutor(max_workers=1, thread_name_prefix="console")

    async def run(self) -> NoReturn:
        """Agents report running totals, so their history is kept here."""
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

        is_empty = not self._telemetry.controller.state.topology
        return {"overview": "null"} if is_empty else await self._of_snapshot(seconds, parts)

    async def page(self, seconds: float) -> str:
        self._telemetry.controller.state.require_topology()
        return await self._of_snapshot(seconds, page)

    async def _of_snapshot(self, seconds: float, work: Callable[[Snapshot], T]) -> T:
        moment, status = await self._monitor.look()
        state, now, log = moment.state, status.time, self._telemetry.controller.events
        entries = self._telemetry.history.between(now - seconds, now)
        events = log.after(log.last - ROWS)
        agent_counts = [each for each in self._agent_counts if each[0] > now - seconds]

        def in_thread() -> T:
            if self._reading is None or self._reading.etag != state.topology_etag:
                self._reading = _Reading(state)
            reading = self._reading
            reading.arcs.keep_only(self._telemetry.history.entries)
            snapshot = Snapshot(
                reading.indexed,
                reading.plans(state),
                moment.summary,
                status,
                Measured(reading.arcs, entries, now),
                {job.name: job.state for job in moment.jobs},
                state.down_ports,
                state.operations,
                events,
                agent_counts,
            )
            return work(snapshot)

        return await asyncio.get_running_loop().run_in_executor(self._thread, in_thread)


class _Reading:
    """One topology and the plans on it. Of those, only the pages that change are read again."""

    def __init__(self, state: State) -> None:
        self.etag = state.topology_etag
        self.indexed = IndexedTopology(topology_in(state.topology))
        self.arcs = Arcs(self.indexed)
        self._flows: dict[bytes, list[PlannedFlow]] = {}
        self._plans: dict[tuple[bytes, ...], JobPlan] = {}

    def plans(self, state: State) -> dict[str, JobPlan]:
        wanted = {job.pages for job in state.jobs.values()}
        if wanted != self._plans.keys():
            pages = (each for pages in wanted for each in pages)
            self._flows = {each: self._flows.get(each) or _flows_in(each) for each in pages}
            self._plans = {pages: self._plans.get(pages) or self._plan(pages) for pages in wanted}
        return {name: self._plans[job.pages] for name, job in state.jobs.items()}

    def _plan(self, pages: tuple[bytes, ...]) -> JobPlan:
        flows = [flow for each in pages for flow in self._flows[each]]
        return JobPlan(self.indexed, flows, is_live=True)


def _flows_in(data: bytes) -> list[PlannedFlow]:
    return [from_message(flow, PlannedFlow) for flow in plan_pb2.Plan.FromString(data).flows]
