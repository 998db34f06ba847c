"""Removes the collisions that have become avoidable, without being asked.

An edit moves as few flows as it must, so collisions stay behind when a link returns, a drain ends
or a job leaves. After each change that leaves a load above its proven bound, better paths are
sought in a worker of their own, where the search delays no repair. The writer then takes them only
if they still lower the load.

Loading a state is no change, so a restart moves nothing.
"""

import asyncio
import logging
import time
from collections import Counter
from dataclasses import dataclass
from typing import NoReturn

from aidc.errors import AidcError
from aidc.fields import Port
from aidc_controller.events import EventLog
from aidc_controller.planning import questions
from aidc_controller.planning.comparing import may_improve
from aidc_controller.planning.edits import Edit
from aidc_controller.planning.requests import Request
from aidc_controller.planning.worker import Worker
from aidc_controller.planning.writer import Writer
from aidc_controller.state.revision import Revisions, Update
from aidc_controller.state.stored import State
from aidc_flowctl.accounting.damping import FLAPS

log = logging.getLogger(__name__)

PAUSE_SECONDS = 1.0
"""Changes are looked for this often, and those that follow within this time share one search."""
FLAP_SECONDS = 30.0
"""A port is flapping while it has gone down `FLAPS` times within this time."""


class Flaps:
    """Counts each port's recent failures, so that no flow is moved onto a link that flaps."""

    def __init__(self, revisions: Revisions) -> None:
        self._failures: list[tuple[Port, float]] = []
        revisions.subscribe(self._note)

    def flapping(self) -> frozenset[Port]:
        since = time.monotonic() - FLAP_SECONDS
        self._failures = [(port, at) for port, at in self._failures if at > since]
        counts = Counter(port for port, _ in self._failures)
        return frozenset(port for port, count in counts.items() if count >= FLAPS)

    def _note(self, update: Update) -> None:
        failed = update.ports & update.after.state.down_ports
        self._failures.extend((port, time.monotonic()) for port in failed)


@dataclass(frozen=True)
class MoveFlows(Request):
    moves: bytes

    def edit(self, state: State) -> Edit:
        return Edit() if state.operations.healing_off else Edit(moves=self.moves)


class Rebalancer:
    def __init__(self, writer: Writer, flaps: Flaps, events: EventLog) -> None:
        self._writer, self._flaps, self._events = writer, flaps, events
        self._worker = Worker("searches for better paths", events)

    async def run(self) -> NoReturn:
        searched = self._inputs()
        while True:
            await asyncio.sleep(PAUSE_SECONDS)
            if self._inputs() != searched:
                await asyncio.sleep(PAUSE_SECONDS)
                searched = self._inputs()
                try:
                    await self._improve()
                except AidcError as error:
                    log.error("cannot rebalance: %s", error)

    async def close(self) -> None:
        await self._worker.stop()

    def _inputs(self) -> object:
        """Gather what the best paths depend on. Moving flows changes none of it."""
        state = self._writer.state
        links = state.topology_etag, state.down_ports, self._flaps.flapping()
        return links, state.operations, {name: job.etag for name, job in state.jobs.items()}

    async def _improve(self) -> None:
        current = self._writer.revisions.current
        if current.state.operations.healing_off or not may_improve(current.summary):
            return
        inputs = current.state, self._writer.settings, self._flaps.flapping()
        if moves := await self._worker.call(questions.better_paths, *inputs):
            result = await self._writer.submit(MoveFlows(moves))
            if result.after is not result.before:
                load = self._writer.revisions.current.summary.max_load
                said = f"max_load is now {load:.3g}; flows moved: {result.moved_flows:,}"
                self._events.add("rebalanced", "plan", said)
