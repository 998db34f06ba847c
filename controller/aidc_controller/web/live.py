"""Snapshots of a running controller, and views of them. The work is done in threads."""

import asyncio
import json
import time
from collections import deque
from collections.abc import Mapping
from functools import cached_property, partial
from typing import NoReturn

from aidc.topology import Topology
from aidc_controller.agents.sessions import Agents
from aidc_controller.events import EventLog
from aidc_controller.planning.asking import QuestionQueue
from aidc_controller.planning.fabric import LiveFabric
from aidc_controller.planning.sightings import Sightings
from aidc_controller.state.revision import Revision, Revisions
from aidc_controller.state.stored import State, oldest_first
from aidc_controller.status.monitor import Monitor
from aidc_controller.telemetry.telemetry import Telemetry
from aidc_controller.threads import SerialThread
from aidc_controller.web.export import page
from aidc_controller.web.step_times import StepTimes
from aidc_controller.web.view.details import detail
from aidc_controller.web.view.drawing import drawing
from aidc_controller.web.view.indexed import IndexedTopology
from aidc_controller.web.view.measured import Arcs, Measured
from aidc_controller.web.view.names import names
from aidc_controller.web.view.overview import overview
from aidc_controller.web.view.parts import Ref
from aidc_controller.web.view.planned import JobPlan
from aidc_controller.web.view.snapshot import AgentCounts, Connections, Snapshot
from aidc_controller.web.view.throttling import COUNTERS
from aidc_te.routing import Routes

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
        sightings: Sightings,
        questions: QuestionQueue,
    ) -> None:
        self.is_running = False
        self._revisions, self._events = revisions, events
        self.metrics = telemetry.metrics
        self._telemetry, self._monitor, self._agents = telemetry, monitor, agents
        self._agent_counts: deque[AgentCounts] = deque(maxlen=AGENT_SAMPLES)
        self._sightings, self._job_is_viewed = sightings, asyncio.Event()
        self._step_times = StepTimes(revisions, questions)
        self._indexes: _Indexes | None = None
        # However many are watching, they take one thread from the controller.
        self._thread = SerialThread("console")
        # A large file takes seconds to write, and no view should wait for that.
        self._saver = SerialThread("console-save")

    async def run(self) -> NoReturn:
        self.is_running = True
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._step_times.run())
            tasks.create_task(self._count_throttling())
            while True:
                await self._job_is_viewed.wait()
                self._job_is_viewed.clear()
                await self._sightings.refresh()

    async def _count_throttling(self) -> NoReturn:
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
        """The JSON of each part of the page. A search gets the names to look through."""
        if not self._revisions.state.topology:
            return {"overview": "null"}
        if "job" in ref:
            self._step_times.want(ref["job"])
            self._job_is_viewed.set()
        snapshot, indexes = await self._snapshot(seconds)

        def parts() -> dict[str, str]:
            scene = snapshot.indexed.scene(opened)
            found = {
                "overview": json.dumps(overview(snapshot)),
                "map": json.dumps(drawing(snapshot, scene)),
            }
            if "find" in ref:
                return found | {"names": indexes.names, "jobs": json.dumps([*snapshot.plans])}
            return found | {"detail": json.dumps(detail(snapshot, scene, ref))}

        return await self._thread.run(parts)

    async def page(self, seconds: float, view: Mapping[str, str]) -> str:
        self._revisions.state.require_topology()
        snapshot, _ = await self._snapshot(seconds)
        return await self._saver.run(page, snapshot, view)

    async def _snapshot(self, seconds: float) -> tuple[Snapshot, "_Indexes"]:
        moment, status = await self._monitor.look()
        revision, state, now = moment.revision, moment.state, status.time
        entries = self._telemetry.history.between(now - seconds, now)
        events, step_times = self._events.after(0), self._step_times.known()
        agent_counts = [each for each in self._agent_counts if each[0] > now - seconds]
        journeys = self._telemetry.journeys(await revision.read_topology(), now - seconds, now)
        seen = {name: self._sightings.seen_so_far(name) for name in revision.jobs}

        def in_thread() -> tuple[Snapshot, _Indexes]:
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
                partial(indexes.routes, state),
                {job.name: job.state for job in moment.jobs},
                state.down_ports,
                state.operations,
                events,
                agent_counts,
                {switch.name: switch for switch in moment.switches},
                journeys,
                {n: Connections(seen[n], job.corrections) for n, job in revision.jobs.items()},
                step_times,
            )
            return snapshot, indexes

        return await self._thread.run(in_thread)


class _Indexes:
    """The console's indexes of one topology, and of the plans on it."""

    def __init__(self, topology: Topology) -> None:
        self.indexed = IndexedTopology(topology)
        self.arcs = Arcs(self.indexed)
        self._plans: dict[tuple[bytes, ...], JobPlan] = {}
        self._fabric: LiveFabric | None = None

    @cached_property
    def names(self) -> str:
        return json.dumps(names(self.indexed), separators=(",", ":"))

    def routes(self, state: State) -> Routes:
        """They are found again only once a link has gone out of use, or has come back."""
        fabric = self._fabric = self._fabric.as_in(state) if self._fabric else LiveFabric.of(state)
        return fabric.routes

    def plans(self, revision: Revision) -> dict[str, JobPlan]:
        """Only a job whose stored plan has changed is indexed again."""
        self._plans = {
            job.record.pages: self._plans.get(job.record.pages)
            or JobPlan(self.indexed, [*job.share.flows], is_live=True)
            for job in revision.jobs.values()
        }
        jobs = revision.state.jobs
        return {name: self._plans[jobs[name].pages] for name in oldest_first(jobs)}
