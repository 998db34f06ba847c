"""Taking links and switches out of use, and back, without loss.

Each stage of a drain is a stored revision, so a restart carries on where it stopped, and a job
that arrives meanwhile is planned under the same limits. A stage ends once it is in force.
"""

from collections.abc import Iterable, Set
from dataclasses import dataclass, replace
from typing import NoReturn

from aidc.errors import InputError
from aidc.operations import OPERATOR, Drain, DrainStage
from aidc.status import ControllerError, Reason
from aidc_controller.agents.sessions import Agents
from aidc_controller.planning.edits import Edit
from aidc_controller.planning.requests import Request
from aidc_controller.planning.rollout import Rollout
from aidc_controller.planning.writer import Writer
from aidc_controller.state.revision import Update
from aidc_controller.state.stored import State
from aidc_controller.waiting import Notifier

MAX_TEXT = 500
RATES_SECONDS = 2.0
"""An agent that is slower than this to lower its rates does not hold up the move."""

_NEXT = {
    DrainStage.SLOWING: DrainStage.MOVING,
    DrainStage.MOVING: DrainStage.DRAINED,
    DrainStage.RETURNING: None,
}


@dataclass(frozen=True)
class StartDrain(Request):
    """Store a new drain. For one that exists already, only `reason` and `forced` are updated."""

    is_urgent = True
    drain: Drain

    def edit(self, state: State) -> Edit:
        state.require_topology()
        new, drains = self.drain, state.operations.drains
        known = next((drain for drain in drains if drain.is_of(new.target, new.owner)), None)
        if known and known.stage is not DrainStage.RETURNING:
            forced = known.forced or new.forced
            updated = replace(known, reason=new.reason or known.reason, forced=forced)
            return _with(state, (updated if drain is known else drain for drain in drains))
        return _with(state, (*(drain for drain in drains if drain is not known), new))


@dataclass(frozen=True)
class EndDrain(Request):
    target: str
    owner: str
    allow_missing: bool
    force: bool = False

    def edit(self, state: State) -> Edit:
        drains, back = state.operations.drains, DrainStage.RETURNING
        own = [drain for drain in drains if drain.is_of(self.target, self.owner)]
        if not own and not self.allow_missing:
            message = _not_found(self.target, self.owner, drains)
            raise ControllerError(Reason.DRAIN_NOT_FOUND, message)
        ended = {d: replace(d, stage=back, forced=d.forced or self.force) for d in own}
        return _with(state, (ended.get(drain, drain) for drain in drains))


@dataclass(frozen=True)
class AdvanceDrains(Request):
    """Take drains to their next stages, except for any that has changed meanwhile."""

    is_urgent = True
    done: Set[Drain]

    def edit(self, state: State) -> Edit:
        drains = state.operations.drains
        stages = ((d, _NEXT[d.stage] if d in self.done else d.stage) for d in drains)
        return _with(state, (replace(d, stage=stage) for d, stage in stages if stage))


class Drains:
    """Starts and ends drains, and takes each through its stages."""

    def __init__(self, writer: Writer, rollout: Rollout, agents: Agents) -> None:
        self._writer, self._rollout, self._agents = writer, rollout, agents
        self._changed = Notifier()
        writer.revisions.subscribe(self._follow)

    @property
    def all(self) -> tuple[Drain, ...]:
        return self._writer.state.operations.drains

    async def drain(
        self,
        target: str,
        reason: str = "",
        owner: str = OPERATOR,
        *,
        validate_only: bool = False,
        force: bool = False,
    ) -> Drain:
        """Store a drain, and start it. Refuses with LAST_PATH if it would part two NICs."""
        for key, text in (("target", target), ("reason", reason), ("owner", owner)):
            if len(text) > MAX_TEXT or not text.isprintable():
                raise InputError.at(key, cause=f"must be one line of at most {MAX_TEXT} characters")
        request = StartDrain(
            Drain(target, reason, owner, forced=force), validate_only=validate_only
        )
        result = await self._writer.submit(request)
        return next(d for d in result.after.operations.drains if d.is_of(target, owner))

    async def undrain(
        self,
        target: str,
        owner: str = OPERATOR,
        *,
        allow_missing: bool = False,
        force: bool = False,
    ) -> None:
        await self._writer.submit(EndDrain(target, owner, allow_missing, force))

    async def settled(self, wait_seconds: float | None = None) -> tuple[Drain, ...]:
        """The drains, once none is between stages or time is up."""
        await self._changed.until(lambda: not self._under_way(), wait_seconds)
        return self.all

    async def run(self) -> NoReturn:
        while True:
            await self._changed.until(self._under_way)
            if done := await self._finish_stage():
                await self._writer.attempt(AdvanceDrains(done))

    def _follow(self, update: Update) -> None:
        if update.has_new_operations:
            self._changed.notify()
            self._rollout.progress.notify()

    def _under_way(self) -> set[Drain]:
        return {drain for drain in self.all if drain.stage in _NEXT}

    async def _finish_stage(self) -> set[Drain]:
        """Wait until the present stage of some drains is in force, and return those.

        The wait ends if the drains change: a stuck one must not keep another from starting.
        """
        drains, revision, under_way = self.all, self._writer.state.revision, self._under_way()
        if slowing := {drain for drain in under_way if drain.stage is DrainStage.SLOWING}:
            await self._agents.confirmed(revision, RATES_SECONDS)
            return slowing

        def in_force() -> set[Drain]:
            is_installed = self._rollout.is_installed
            return {d for d in under_way if is_installed(revision, reachable_only=d.forced)}

        await self._rollout.progress.until(lambda: in_force() or self.all != drains)
        return in_force()


def _with(state: State, drains: Iterable[Drain]) -> Edit:
    operations = replace(state.operations, drains=tuple(drains))
    return Edit() if operations == state.operations else Edit(operations=operations)


def _not_found(target: str, owner: str, drains: Iterable[Drain]) -> str:
    if others := [drain.owner for drain in drains if drain.is_of(target, drain.owner)]:
        return f"{target} is drained by {others[0]!r}, not by {owner!r:.80}: name that owner"
    return f"{target!r:.260} is not drained"
