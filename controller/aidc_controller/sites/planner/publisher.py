"""Publishes the Intents to the site processes, in the order that `ordering` explains.

Invariants:
- A pass works towards one revision. A step of it begins once the one before is installed.
- A process is given only its own changes, and none while it is out of touch or late. So on its
  return it goes from what it has to what is wanted then, and through nothing in between.
  Meanwhile it is only relieved of switches, and of obsolete pins that it has not confirmed.
- A process that does not confirm a step ends the pass. The next one does without it.
"""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple, NoReturn

from aidc.status import ControllerError
from aidc_controller.forwarding.intent import Intent, IntentChange
from aidc_controller.planning.fabric import AWAY_STAGES
from aidc_controller.sites import ordering
from aidc_controller.sites.planner.process import SiteProcess
from aidc_controller.sites.planner.processes import Processes
from aidc_controller.sites.planner.switches import SiteSwitches
from aidc_controller.state.revision import Revisions
from aidc_controller.state.stored import State
from aidc_controller.waiting import Notifier

log = logging.getLogger(__name__)

PATIENCE_SECONDS = 3.0
"""For one step. A site's own reconciler gives up on a slow switch sooner."""
LATE_SECONDS = 15.0
"""A process that has missed a step is left out until it confirms, or for this long."""
RETRY_SECONDS = 2.0

_Intents = Mapping[SiteProcess, Mapping[str, Intent]]


class _Change(NamedTuple):
    old: Intent | None
    new: Intent
    stages: set[int]


class Publisher:
    def __init__(
        self, switches: SiteSwitches, processes: Processes, revisions: Revisions, progress: Notifier
    ) -> None:
        self._switches, self._processes = switches, processes
        self._revisions, self._progress = revisions, progress
        self._ready: set[SiteProcess] = set()
        """Those that took part in the latest pass."""
        self._new_pins: dict[str, tuple[Intent | None, Intent, dict[ordering.Flow, int]]] = {}
        self._out_of_use: frozenset[str] = frozenset()
        """As of the last pass that was completed."""
        processes.subscribe(self._follow)

    async def run(self) -> NoReturn:
        has_work = self._switches.has_changed
        while True:
            await has_work.wait()
            has_work.clear()
            try:
                await self._pass()
            except ControllerError as error:
                log.error("cannot publish the sites' Intents: %s", error)
                await asyncio.sleep(RETRY_SECONDS)
                has_work.set()

    def _follow(self, process: SiteProcess) -> None:
        if not process.is_ready:
            self._ready.discard(process)
        elif process not in self._ready:
            self._switches.has_changed.set()

    async def _pass(self) -> None:
        current, switches, processes = self._revisions.current, self._switches, self._processes
        if not current.state.topology:
            return
        topology = await current.read_topology()
        if current is not self._revisions.current:
            return  # which has set `has_changed`
        intents = {name: switches.switches[name].intent for name in switches.unpublished}
        if topology is not processes.topology:
            await processes.divide(topology, intents)
        wanted: dict[SiteProcess, dict[str, Intent]] = {process: {} for process in processes}
        for name, intent in intents.items():
            wanted[processes.by_name[processes.owner_of[name]]][name] = intent

        ready = self._ready = {process for process in processes if process.is_ready}
        for process in wanted.keys() - ready:
            await _withdraw(process, wanted[process])
        changes = await asyncio.to_thread(self._changes, wanted, set(ready), current.state)
        steps = sorted({s for own in changes.values() for c in own.values() for s in c.stages})
        for stage in steps:
            step = await asyncio.to_thread(_up_to, stage, changes, is_first=stage == steps[0])
            if not await self._install(step):
                return
        await self._install({p: {n: c.new for n, c in own.items()} for p, own in changes.items()})
        self._out_of_use = _out_of_use(current.state)
        self._conclude(wanted, changes, current.state)

    def _changes(
        self, wanted: _Intents, ready: set[SiteProcess], state: State
    ) -> dict[SiteProcess, dict[str, _Change]]:
        """What each process that is ready has to change. One alone needs no stages."""
        lacking, found = self._lacking(wanted, ready, state), {}
        for process in ready & wanted.keys():
            own = {}
            for name, intent in wanted[process].items():
                old = process.intents[name]
                if (new := ordering.held_back(old, intent, lacking) if old else intent) != old:
                    own[name] = _Change(old, new, set())
            if own or process.lacks_topology:
                found[process] = own
        for own in found.values() if len(found) > 1 else ():
            for change in own.values():
                change.stages.update(ordering.stages(change.old, change.new))
        return found

    def _lacking(self, wanted: _Intents, ready: set[SiteProcess], state: State) -> ordering.Lacking:
        known, self._new_pins = self._new_pins, {}
        for process in wanted.keys() - ready:
            for name, new in wanted[process].items():
                old, last = process.confirmed(name), known.get(name)
                is_same = last and last[0] is old and last[1] is new
                pins = last[2] if last and is_same else ordering.new_pins(old, new)
                self._new_pins[name] = old, new, pins
        if not (parts := [pins for _, _, pins in self._new_pins.values() if pins]):
            return ordering.Lacking((), frozenset())
        is_repair = not _out_of_use(state) <= self._out_of_use
        olds = (p.intents[name] for p in ready & wanted.keys() for name in wanted[p] if is_repair)
        return ordering.Lacking(parts, {pin[:2] for old in olds if old for pin in old.pins})

    async def _install(self, step: _Intents) -> bool:
        """Publish one step. Returns whether every process that has a part in it has confirmed."""
        async with asyncio.TaskGroup() as tasks:
            errors = [tasks.create_task(_publish(*each)) for each in step.items()]
        for error in filter(None, (task.result() for task in errors)):
            raise error
        await self._progress.until(
            lambda: all(p.has_confirmed or not p.owner for p in step), PATIENCE_SECONDS
        )
        for process in (late := [process for process in step if not process.has_confirmed]):
            log.info("site %s has not confirmed, and the others go on without it", process.name)
            process.late_until = time.monotonic() + LATE_SECONDS
            self._ready.discard(process)
            asyncio.get_running_loop().call_later(LATE_SECONDS + 0.1, self._follow, process)
            self._switches.has_changed.set()
        return not late

    def _conclude(
        self, wanted: _Intents, changes: Mapping[SiteProcess, Mapping[str, _Change]], state: State
    ) -> None:
        """Note which switches have been given all that they can have."""
        switches = self._switches
        if state.topology_etag != self._revisions.state.topology_etag:
            return  # The next pass is about every switch.
        lossy: list[str] = []
        for process, own in wanted.items():
            whole = {name for name, intent in own.items() if process.intents[name] == intent}
            # Pins that wait for another site do not count against this switch's other flows.
            done = own.keys() if process in self._ready or process in changes else whole
            if done:
                switches.published(process, done, state.revision)
            for name in whole:
                process.intents[name] = own[name]
                is_final = process.confirmed(name) is own[name] is switches.switches[name].intent
                if is_final and not own[name].lossy_ports:
                    switches.unpublished.discard(name)
            lossy += (name for name in done if own[name].lossy_ports)
        is_settled = all(process.has_confirmed or not process.owner for process in wanted)
        if lossy and is_settled and state is self._revisions.state:
            switches.want(state.revision, dict.fromkeys(lossy, IntentChange(lossy_ports=())))


def _out_of_use(state: State) -> frozenset[str]:
    """The ports that are down, and the ports and switches that the plan has left for a drain."""
    return state.down_ports | {d.target for d in state.operations.drains if d.stage in AWAY_STAGES}


def _up_to(
    stage: int, changes: Mapping[SiteProcess, Mapping[str, _Change]], *, is_first: bool
) -> _Intents:
    step = defaultdict[SiteProcess, dict[str, Intent]](dict)
    for process, own in changes.items():
        if is_first and process.lacks_topology:
            step[process] = {}
        for name, (old, new, stages) in own.items():
            if stage in stages:
                step[process][name] = ordering.up_to(stage, old, new)
    return step


async def _withdraw(process: SiteProcess, wanted: Mapping[str, Intent]) -> None:
    """Take back what a process that is away must not install on its return."""
    changed: dict[str, Intent] = {}
    for name, intent in wanted.items():
        if (published := process.intents[name]) and published is not process.confirmed(name):
            kept = ordering.without_obsolete_pins(published, process.confirmed(name), intent)
            changed |= {name: kept} if kept != published else {}
    if changed or process.has_others_switches:
        await process.publish(changed)


async def _publish(process: SiteProcess, intents: Mapping[str, Intent]) -> ControllerError | None:
    """A failure is returned, so that it does not cancel the commits of the other processes."""
    changed = {name: new for name, new in intents.items() if new != process.intents[name]}
    try:
        if changed or process.lacks_topology:
            await process.publish(changed)
    except ControllerError as error:
        return error
    return None
