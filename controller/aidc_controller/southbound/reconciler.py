"""The one reconciler: it makes each switch's tables equal to the wanted ones.

Invariants:
- A switch is written to only once it is in the topology and its tables have been read, so a
  start, a reconnect and a change are the same case, and rules that are right are left alone.
- `observed` holds only what the switch has confirmed. After any failure it is read again.
- A pass puts groups, then rules from destination to source, and only then deletes.
- A switch has one request under way. One that outlasts PATIENCE_SECONDS drops out of the pass,
  and of later ones until it ends.
"""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NoReturn

from aidc.fields import Port
from aidc.status import SwitchState, SwitchStatus
from aidc_controller.southbound.driver import Driver, SwitchError
from aidc_controller.southbound.openflow.values import (
    EGRESS,
    Change,
    Group,
    Output,
    Rule,
    Tables,
    ToGroup,
)
from aidc_controller.southbound.wiring import Wiring

log = logging.getLogger(__name__)

PATIENCE_SECONDS = 2.0
READ_PATIENCE_SECONDS = 10.0
"""Longer, as all switches are read at once after a restart, and none waits for another."""
RETRY_SECONDS = 2.0

_PUT_GROUPS, _PUT_EGRESS, _DELETE_RULES, _DELETE_GROUPS = -2, -1, 100, 101
"""The turns before and after those of `Wiring.turn`."""

_Work = Callable[[Driver, Tables], Awaitable[Tables]]
"""A request to a switch: from what it was known to hold, to what it is known to hold now."""


@dataclass(eq=False)
class _Switch:
    name: str
    wiring: Wiring
    wanted: Tables = field(default_factory=Tables)
    driver: Driver | None = None
    observed: Tables | None = None
    request: asyncio.Task[None] | None = None
    fault: str = ""
    behind_since: int | None = 0
    """The oldest revision that it has not confirmed."""
    changed_at: int = 0
    """The revision that last changed `wanted`."""

    @property
    def state(self) -> SwitchState:
        if self.driver is None:
            return SwitchState.DISCONNECTED
        if self.behind_since is None:
            return SwitchState.INSTALLED
        return SwitchState.DEGRADED if self.fault else SwitchState.SYNCING


class Reconciler:
    def __init__(self, on_progress: Callable[[], None], *, observe_only: bool = False) -> None:
        self._on_progress, self._observe_only = on_progress, observe_only
        self._drivers: dict[int, Driver] = {}
        self._switches: dict[str, _Switch] = {}
        self._by_dpid: dict[int, _Switch] = {}
        self._revision = 0
        self._has_work = asyncio.Event()

    def rewire(self, wiring: Mapping[str, Wiring]) -> None:
        """Take a new topology's switches. Those that it drops are left as they are."""
        for switch in self._switches.values():
            if switch.name not in wiring or wiring[switch.name].dpid != switch.wiring.dpid:
                self._attach(switch, None)
        known = self._switches
        self._switches = {name: known.get(name) or _Switch(name, w) for name, w in wiring.items()}
        self._by_dpid = {w.dpid: self._switches[name] for name, w in wiring.items()}
        for name, switch in self._switches.items():
            switch.wiring = wiring[name]
            if switch.driver is None:
                self._attach(switch, self._drivers.get(switch.wiring.dpid))

    def want(self, revision: int, changes: Mapping[str, Change]) -> None:
        self._revision = revision
        for name, change in changes.items():
            switch = self._switches[name]
            switch.changed_at = revision
            switch.wanted.update(change)
            if switch.behind_since is None:
                switch.behind_since = revision
        self._has_work.set()

    def connect(self, driver: Driver) -> None:
        self._drivers[driver.dpid] = driver
        if switch := self._by_dpid.get(driver.dpid):
            self._attach(switch, driver)
        elif self._switches:
            log.warning("datapath %016x is not in the topology, and is left alone", driver.dpid)

    def disconnect(self, driver: Driver) -> None:
        if self._drivers.get(driver.dpid) is driver:
            del self._drivers[driver.dpid]
            if switch := self._by_dpid.get(driver.dpid):
                self._attach(switch, None)

    def port_reports(self) -> Iterator[tuple[Port, bool]]:
        """Whether each port of each connected switch is up."""
        for switch in self._switches.values():
            if driver := switch.driver:
                live = driver.live_ports
                yield from ((port, number in live) for number, port in switch.wiring.ports.items())

    def ports_in_doubt(self, down: Collection[Port]) -> Iterator[Port]:
        """The ports of absent switches whose far end is down.

        Such a switch may be dead, and come back empty. So its links wait for its own word.
        """
        for switch in self._switches.values():
            if switch.driver is None:
                yield from (port for port, peer in switch.wiring.trunks.items() if peer in down)

    def is_dead(self, name: str, down: Collection[Port]) -> bool:
        """Whether a switch is absent and all its links to others are down."""
        switch = self._switches[name]
        trunks = switch.wiring.trunks
        return switch.driver is None and bool(trunks) and all(port in down for port in trunks)

    async def inspect(self, name: str) -> tuple[Change, bool]:
        """Read a switch: what it lacks, and whether it had confirmed otherwise."""
        while (switch := self._switches.get(name)) and (driver := switch.driver):
            before = switch.changed_at, switch.behind_since
            tables = await driver.read()
            if before == (switch.changed_at, switch.behind_since):
                change = tables.change_to(switch.wanted)
                return change, bool(change) and switch.behind_since is None
        raise SwitchError("it is not connected")

    def read_again(self, name: str) -> None:
        """Forget what a switch has confirmed, so that it is read and repaired."""
        if switch := self._switches.get(name):
            self._attach(switch, switch.driver)

    @property
    def drivers(self) -> Mapping[int, Driver]:
        """By datapath id, also of switches that the topology does not have."""
        return self._drivers

    def wanted_rules(self) -> Iterator[tuple[str, int, Collection[Rule]]]:
        """Each switch, the revision that last changed its rules, and those."""
        return ((s.name, s.changed_at, s.wanted.rules) for s in self._switches.values())

    def behind(self) -> dict[str, int]:
        """The switches that lack something, each with the oldest revision that it lacks."""
        switches = self._switches.values()
        return {s.name: s.behind_since for s in switches if s.behind_since is not None}

    def status(self, name: str) -> SwitchStatus:
        switch = self._switches[name]
        return SwitchStatus(name, switch.state, switch.fault, len(switch.wanted.rules))

    def statuses(self) -> tuple[SwitchStatus, ...]:
        return tuple(map(self.status, self._switches))

    async def run(self) -> NoReturn:
        try:
            while True:
                await self._has_work.wait()
                self._has_work.clear()
                await self._pass()
        finally:
            for switch in self._switches.values():
                self._attach(switch, None)

    async def _pass(self) -> None:
        revision = self._revision
        turns: dict[int, dict[_Switch, Change]] = defaultdict(dict)
        members: dict[_Switch, Tables] = {}
        for switch in self._switches.values():
            if switch.behind_since is None or switch.observed is None or switch.request:
                continue
            if (change := switch.observed.change_to(switch.wanted)) and self._observe_only:
                self._blame(switch, "its rules differ, and the controller only observes")
                continue
            members[switch] = switch.observed
            for turn, step in _steps(change, switch).items():
                turns[turn][switch] = step

        def is_member(switch: _Switch) -> bool:
            """A switch that fails or reconnects is read again, into other tables."""
            return switch in members and members[switch] is switch.observed

        for turn in sorted(turns):
            steps = turns[turn].items()
            if requests := {self._start(s, _write(step)): s for s, step in steps if is_member(s)}:
                _, late = await asyncio.wait(requests, timeout=PATIENCE_SECONDS)
                for request in late:
                    del members[requests[request]]
                    self._blame(requests[request], "it is slow to confirm its rules")

        for switch in filter(is_member, members):
            switch.behind_since = revision + 1 if switch.changed_at > revision else None
            switch.fault = ""
        self._on_progress()

    def _attach(self, switch: _Switch, driver: Driver | None) -> None:
        if switch.request:
            switch.request.cancel()
        switch.driver, switch.observed, switch.request = driver, None, None
        switch.behind_since, switch.fault = 0, ""
        if driver:
            self._start(switch, self._read(switch, after=0))
        self._on_progress()

    def _start(self, switch: _Switch, work: _Work) -> asyncio.Task[None]:
        async def request(driver: Driver) -> None:
            try:
                switch.observed = await work(driver, switch.observed or Tables())
                switch.request = None
                self._has_work.set()
            except SwitchError as error:
                self._blame(switch, str(error))
                switch.observed = None
                self._start(switch, self._read(switch, after=RETRY_SECONDS))

        assert switch.driver
        switch.request = asyncio.create_task(request(switch.driver))
        return switch.request

    def _read(self, switch: _Switch, after: float) -> _Work:
        async def read(driver: Driver, _: Tables) -> Tables:
            await asyncio.sleep(after)
            alarm = asyncio.get_running_loop().call_later(
                READ_PATIENCE_SECONDS, self._blame, switch, "it is slow to list its rules"
            )
            try:
                return await driver.read()
            finally:
                alarm.cancel()

        return read

    def _blame(self, switch: _Switch, fault: str) -> None:
        if switch.fault != fault:
            log.warning("%s: %s", switch.name, fault)
            switch.fault = fault
            self._on_progress()


def _write(step: Change) -> _Work:
    async def write(driver: Driver, observed: Tables) -> Tables:
        # What a put replaces is gone with it; deleting it would take its successor.
        if step.put_groups:
            await driver.put_groups(step.put_groups)
        elif step.put_rules:
            await driver.put_rules(step.put_rules)
        elif step.delete_rules:
            await driver.delete_rules(step.delete_rules)
        else:
            await driver.delete_groups(step.delete_groups)
        observed.update(step)
        return observed

    return write


def _steps(change: Change, switch: _Switch) -> dict[int, Change]:
    """A change by turn. A step that puts something lists what this replaces as deleted."""
    old_groups = {group.id: group for group in change.delete_groups}
    old_rules = {rule.slot: rule for rule in change.delete_rules}
    replaced = tuple(old_groups.pop(g.id) for g in change.put_groups if g.id in old_groups)
    steps = {_PUT_GROUPS: Change(put_groups=_used_first(change.put_groups), delete_groups=replaced)}
    for turn, rules in _by_turn(change.put_rules, switch).items():
        gone = tuple(old_rules.pop(r.slot) for r in rules if old_rules and r.slot in old_rules)
        steps[turn] = Change(put_rules=tuple(rules), delete_rules=gone)
    steps[_DELETE_RULES] = Change(delete_rules=tuple(old_rules.values()))
    steps[_DELETE_GROUPS] = Change(delete_groups=_used_first(old_groups.values())[::-1])
    return {turn: step for turn, step in steps.items() if step}


def _used_first(groups: Iterable[Group]) -> tuple[Group, ...]:
    """A group must exist for as long as another falls back on it."""
    return tuple(sorted(groups, key=lambda group: group.fallback is not None))


def _by_turn(rules: tuple[Rule, ...], switch: _Switch) -> dict[int, list[Rule]]:
    port_turn = switch.wiring.turn
    group_turn: dict[int | None, int] = {}
    for g in _used_first(switch.wanted.groups):
        group_turn[g.id] = port_turn[g.ports[0]] if g.ports else group_turn[g.fallback]
    found = defaultdict(list)
    for rule in rules:
        match rule.actions[-1:]:
            case [Output(port)]:
                found[port_turn.get(port, 0)].append(rule)
            case [ToGroup(group)]:
                found[group_turn[group]].append(rule)
            case _:
                found[_PUT_EGRESS if rule.table >= EGRESS else 0].append(rule)
    return found
