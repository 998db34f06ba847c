"""Taking links and switches out of use, and back, without loss.

Each stage of a drain is a stored revision, so a restart carries on where it stopped, and a job
that arrives meanwhile is planned under the same limits. A stage ends once it is in force.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import NoReturn

from aidc.errors import AidcError, InputError
from aidc.operations import OPERATOR, Drain, DrainStage
from aidc.status import ControllerError, Reason
from aidc_controller.planning.edits import Edit
from aidc_controller.planning.writer import Request, Writer
from aidc_controller.state.stored import State

log = logging.getLogger(__name__)

MAX_TEXT = 500
RATES_SECONDS = 2.0
"""An agent that is slower than this to lower its rates does not hold up the move."""
RETRY_SECONDS = 2.0

_NEXT = {
    DrainStage.SLOWING: DrainStage.MOVING,
    DrainStage.MOVING: DrainStage.DRAINED,
    DrainStage.RETURNING: None,
}


class Drains:
    def __init__(self, writer: Writer, installed: Callable[[], Awaitable[None]]) -> None:
        self.rates_in_force: list[Callable[[int], Awaitable[None]]] = []
        """Each is awaited, with a revision, before paths move: for whoever enforces rates."""
        self._writer, self._installed = writer, installed
        self._has_work, self._advanced = asyncio.Event(), asyncio.Event()
        self._seen = self.all

    @property
    def all(self) -> tuple[Drain, ...]:
        return self._writer.state.operations.drains

    def wake(self) -> None:
        """Call this when the state has changed. Whoever changed it may have hung up since."""
        if self._seen != self.all:
            self._seen = self.all
            self._has_work.set()

    async def drain(
        self, target: str, reason: str = "", owner: str = OPERATOR, *, validate_only: bool = False
    ) -> Drain:
        """Store a drain, and start it. Refuses with LAST_PATH if it would part two NICs."""
        for key, text in (("target", target), ("reason", reason), ("owner", owner)):
            if len(text) > MAX_TEXT or not text.isprintable():
                raise InputError.at(key, cause=f"must be one line of at most {MAX_TEXT} characters")

        def edit(state: State) -> Edit:
            state.require_topology()
            drains = state.operations.drains
            known = next((drain for drain in drains if drain.is_of(target, owner)), None)
            if known and known.stage is not DrainStage.RETURNING:
                renamed = replace(known, reason=reason or known.reason)
                return _with(state, (renamed if drain is known else drain for drain in drains))
            others = (drain for drain in drains if drain is not known)
            return _with(state, (*others, Drain(target, reason, owner)))

        result = await self._writer.submit(Request(edit, validate_only), urgent=True)
        return next(d for d in result.after.operations.drains if d.is_of(target, owner))

    async def undrain(
        self, target: str, owner: str = OPERATOR, *, allow_missing: bool = False
    ) -> None:
        def edit(state: State) -> Edit:
            drains = state.operations.drains
            if not allow_missing and not any(drain.is_of(target, owner) for drain in drains):
                raise ControllerError(Reason.DRAIN_NOT_FOUND, _not_found(target, owner, drains))
            back = DrainStage.RETURNING
            return _with(
                state, (replace(d, stage=back) if d.is_of(target, owner) else d for d in drains)
            )

        await self._writer.submit(Request(edit))

    async def settled(self, wait_seconds: float | None = None) -> tuple[Drain, ...]:
        """The drains, once none is between stages or time is up."""
        with suppress(TimeoutError):
            async with asyncio.timeout(wait_seconds):
                while self._under_way():
                    await self._advanced.wait()
        return self.all

    async def run(self) -> NoReturn:
        while True:
            while under_way := self._under_way():
                await self._advance(under_way)
            self._advanced.set()
            self._advanced = asyncio.Event()
            await self._has_work.wait()
            self._has_work.clear()

    def _under_way(self) -> set[Drain]:
        return {drain for drain in self.all if drain.stage in _NEXT}

    async def _advance(self, under_way: set[Drain]) -> None:
        if slowing := {drain for drain in under_way if drain.stage is DrainStage.SLOWING}:
            revision = self._writer.state.revision
            with suppress(TimeoutError):
                async with asyncio.timeout(RATES_SECONDS):
                    await asyncio.gather(*(wait(revision) for wait in self.rates_in_force))
        elif not await self._is_installed_first():
            return

        def edit(state: State) -> Edit:
            done = slowing or under_way
            stages = (
                (d, _NEXT[d.stage] if d in done else d.stage) for d in state.operations.drains
            )
            return _with(state, (replace(d, stage=stage) for d, stage in stages if stage))

        try:
            await self._writer.submit(Request(edit), urgent=True)
        except AidcError as error:
            log.error("cannot go on with a drain: %s", error)
            await asyncio.sleep(RETRY_SECONDS)

    async def _is_installed_first(self) -> bool:
        """False if the drains change first: a stuck one must not keep another from starting."""
        self._has_work.clear()
        installed = asyncio.ensure_future(self._installed())
        asked = asyncio.ensure_future(self._has_work.wait())
        try:
            await asyncio.wait((installed, asked), return_when=asyncio.FIRST_COMPLETED)
            return installed.done()
        finally:
            installed.cancel()
            asked.cancel()


def _with(state: State, drains: Iterable[Drain]) -> Edit:
    operations = replace(state.operations, drains=tuple(drains))
    return Edit() if operations == state.operations else Edit(operations=operations)


def _not_found(target: str, owner: str, drains: Iterable[Drain]) -> str:
    if others := [drain.owner for drain in drains if drain.is_of(target, drain.owner)]:
        return f"{target} is drained by {others[0]!r}, not by {owner!r:.80}: name that owner"
    return f"{target!r:.260} is not drained"
