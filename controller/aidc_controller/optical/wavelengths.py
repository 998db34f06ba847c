"""Lighting spare links when jobs need them, and giving them back.

    DARK ──► LIGHTING ──► LIT ◄──► DRAINING ──► RELEASING ──► DARK
                 └───────── failed ───────────────▲

Invariants:
- A stage is stored before its work starts, and the work may be done twice. So after a restart, or
  on another replica, each wavelength carries on, and none is left lit without a record.
- Plans use a wavelength only while it is LIT or DRAINING, and the driver releases it only after the
  switches have confirmed a plan without it.
- It is given up only on a decision that was made for the jobs and links as they are now. An
  older one is enough to light it, or jobs that change faster than decisions would never get one.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from dataclasses import replace
from typing import NoReturn

from aidc.errors import AidcError
from aidc.fields import Port
from aidc.operations import HEALING, OPTICAL, DrainStage, Wavelength
from aidc.operations import WavelengthStage as Stage
from aidc.status import ControllerError, Reason
from aidc_controller.events import EventLog
from aidc_controller.operations.drains import Drains
from aidc_controller.optical import records
from aidc_controller.optical.driver import OpticalDriver, OpticalError
from aidc_controller.planning import questions
from aidc_controller.planning.edits import Edit
from aidc_controller.planning.rollout import Rollout
from aidc_controller.planning.worker import Worker
from aidc_controller.planning.writer import Writer
from aidc_controller.waiting import Notifier

log = logging.getLogger(__name__)

HOLD_SECONDS = 60.0
CARRIER_SECONDS = 60.0
"""How long the switches may take to see a wavelength that the driver has lit."""
EMPTYING_SECONDS = 1.0
"""For what is queued at a wavelength, or in its fibre, when the last rule has left it."""
RETRY_SECONDS = 60.0
"""After the driver has failed."""
_PAUSE_SECONDS = 2.0
"""After the store or the planner has."""
_EVENTS = {
    (Stage.LIGHTING, Stage.LIT): "wavelength_lit",
    (Stage.RELEASING, Stage.DARK): "wavelength_released",
}


class Wavelengths:
    def __init__(
        self,
        writer: Writer,
        drains: Drains,
        rollout: Rollout,
        events: EventLog,
        driver: OpticalDriver | None,
        hold_seconds: float = HOLD_SECONDS,
    ) -> None:
        """Without a driver, no wavelength is lit or released.

        A wavelength stays lit for `hold_seconds` after the last job that needed it.
        """
        self._writer, self._drains, self._rollout, self._events = writer, drains, rollout, events
        self._driver, self._hold_seconds = driver, hold_seconds
        # A decision takes several plans, which must delay neither a repair nor a question.
        self._worker = Worker("wavelengths", events)
        self._needed: frozenset[Port] = frozenset()
        self._decided_for: object = None
        self._idle_since: dict[Port, float] = {}
        self._links = records.Links("", {}, frozenset())
        self._tending: set[Port] = set()
        self._changed = Notifier()
        """Notified of each revision and each decision."""
        writer.revisions.subscribe(lambda _: self._changed.notify())

    async def close(self) -> None:
        await self._worker.stop()

    async def run(self) -> NoReturn:
        async with asyncio.TaskGroup() as tasks:
            while True:
                seen = self._writer.revisions.current
                try:
                    await self._list()
                    for port in self._all.keys() - self._tending if self._driver else ():
                        self._tending.add(port)
                        tasks.create_task(self._tend(port))
                    await self._decide()
                except AidcError as error:
                    log.error("cannot decide which wavelengths to light: %s", error)
                    await asyncio.sleep(_PAUSE_SECONDS)
                else:
                    await self._writer.revisions.after(seen)

    @property
    def _all(self) -> dict[Port, Wavelength]:
        return {each.port: each for each in self._writer.state.operations.wavelengths}

    async def _list(self) -> None:
        """Keep a record for each spare link of the topology."""
        revision = self._writer.revisions.current
        if not (self._driver or self._all):
            return
        if self._links.etag != (etag := revision.state.topology_etag):
            self._links = await asyncio.to_thread(lambda: records.Links.of(etag, revision.topology))
        request = records.ListWavelengths(self._links, has_driver=self._driver is not None)
        if request.edit(revision.state) != Edit():
            await self._writer.submit(request)

    async def _decide(self) -> None:
        if not (self._driver and self._all):
            self._needed, self._decided_for = frozenset(), None
            return
        state = self._writer.state
        if self._decided_for == (grounds := records.grounds(state)):
            return
        self._needed = await self._worker.call(questions.needed_wavelengths, state)
        self._decided_for = grounds
        idle = self._all.keys() - self._needed
        self._idle_since = {port: self._idle_since.get(port, time.monotonic()) for port in idle}
        self._changed.notify()

    def _is_idle(self, port: Port) -> bool:
        """One in quarantine is not: it has to carry its probes."""
        if any(drain.is_of(port, HEALING) for drain in self._drains.all):
            return False
        return port not in self._needed and self._decided_for == records.grounds(self._writer.state)

    async def _tend(self, port: Port) -> None:
        steps = {
            Stage.DARK: self._await_need,
            Stage.LIGHTING: self._light,
            Stage.LIT: self._await_idleness,
            Stage.DRAINING: self._drain,
            Stage.RELEASING: self._release,
        }
        while wavelength := self._all.get(port):
            try:
                await steps[wavelength.stage](wavelength)
            except AidcError as error:
                log.error("%s: its wavelength is stuck %s: %s", port, wavelength.stage, error)
                await asyncio.sleep(_PAUSE_SECONDS)
        self._tending.remove(port)

    async def _await_need(self, dark: Wavelength) -> None:
        if dark.fault:
            await self._while_at(dark, lambda: False, RETRY_SECONDS)
            await self._move(dark, Stage.DARK)
        elif await self._while_at(dark, lambda: dark.port in self._needed):
            await self._move(dark, Stage.LIGHTING)

    async def _light(self, wavelength: Wavelength) -> None:
        assert self._driver
        ends = wavelength.port, wavelength.peer
        try:
            await self._driver.light(wavelength)
            if not await self._changed.until(
                lambda: self._writer.state.down_ports.isdisjoint(ends), CARRIER_SECONDS
            ):
                raise OpticalError(f"its ports were still down after {CARRIER_SECONDS:g} s")
        except OpticalError as error:
            await self._move(wavelength, Stage.RELEASING, f"cannot light it: {error}")
        else:
            await self._move(wavelength, Stage.LIT)

    async def _await_idleness(self, lit: Wavelength) -> None:
        port = lit.port
        await self._drains.undrain(port, OPTICAL, allow_missing=True)
        if not await self._while_at(lit, lambda: self._is_idle(port)):
            return
        left = self._idle_since.get(port, 0.0) + self._hold_seconds - time.monotonic()
        if left > 0:
            await self._while_at(lit, lambda: port in self._needed, left)
        else:
            await self._move(lit, Stage.DRAINING)

    async def _drain(self, wavelength: Wavelength) -> None:
        port = wavelength.port

        def is_empty() -> bool:
            own = (drain for drain in self._drains.all if drain.is_of(port, OPTICAL))
            return all(drain.stage is DrainStage.DRAINED for drain in own)

        try:
            await self._drains.drain(port, "no job needs this wavelength", OPTICAL)
        except ControllerError as error:
            # Sites that only spare links join are parted again once no job spans them.
            if error.reason is not Reason.LAST_PATH:
                raise
        await self._while_at(
            wavelength, lambda: port in self._needed or (self._is_idle(port) and is_empty())
        )
        if port in self._needed:
            await self._move(wavelength, Stage.LIT)
        else:
            await self._move(wavelength, Stage.RELEASING, only_if=lambda: self._is_idle(port))

    async def _release(self, wavelength: Wavelength) -> None:
        assert self._driver
        await self._rollout.installed()
        await asyncio.sleep(EMPTYING_SECONDS)
        try:
            await self._driver.release(wavelength)
        except OpticalError as error:
            await self._move(wavelength, Stage.RELEASING, f"cannot release it: {error}")
            await asyncio.sleep(RETRY_SECONDS)
        else:
            await self._move(wavelength, Stage.DARK, wavelength.fault)

    async def _move(
        self,
        old: Wavelength,
        stage: Stage,
        fault: str = "",
        only_if: Callable[[], bool] = lambda: True,
    ) -> None:
        """Store a wavelength's next stage, and log the event."""
        new = replace(old, stage=stage, fault=fault)
        result = await self._writer.submit(records.ReplaceWavelength(old, new, only_if))
        if result.after is result.before:
            return
        if fault and fault != old.fault:
            self._events.add("wavelength_failed", old.port, fault)
        elif kind := _EVENTS.get((old.stage, stage)):
            self._events.add(kind, old.port, f"the wavelength to {old.peer} is {stage.lower()}")

    async def _while_at(
        self, wavelength: Wavelength, condition: Callable[[], bool], timeout: float | None = None
    ) -> bool:
        """Wait for the condition. False if time is up first, or the record has changed."""

        def has_changed() -> bool:
            return wavelength not in self._writer.state.operations.wavelengths

        met = await self._changed.until(lambda: has_changed() or condition(), timeout)
        return met and not has_changed()
