"""Checks that pins which were sent are in the switches' forwarding tables.

BGP acknowledges nothing. So where an observer can read a switch's table, a revision counts as
installed only once the table shows its pins. Elsewhere it counts once the pins are sent.
"""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import suppress
from typing import NamedTuple, NoReturn
from weakref import WeakKeyDictionary

from aidc.fields import Port
from aidc.status import PinCounts
from aidc_controller.southbound.bgp.values import HostRoute
from aidc_controller.southbound.device import SwitchError
from aidc_controller.southbound.observer import Observer
from aidc_controller.southbound.reconciler import ManagedSwitch, Reconciler
from aidc_controller.waiting import Notifier

SETTLE_SECONDS = 5.0
"""A switch whose table still differs this long after its pins were sent is degraded."""
FIRST_PAUSE_SECONDS, LAST_PAUSE_SECONDS = 0.05, 3.2
READ_SECONDS = 5.0
_READERS = 32

Table = Mapping[str, frozenset[Port]]
"""The ports by which a switch forwards each prefix."""


class Comparison(NamedTuple):
    """The pins that a switch was sent, beside its forwarding table."""

    sent: tuple[HostRoute, ...]
    table: Table | None
    """None if it cannot be read."""

    @property
    def missing(self) -> list[HostRoute]:
        table = self.table
        return [] if table is None else [pin for pin in self.sent if not table.get(pin.prefix)]

    @property
    def fallen_back(self) -> list[HostRoute]:
        """The pins that the table has, but by other ports than the planned one."""
        table = self.table or {}
        return [p for p in self.sent if table.get(p.prefix) and table[p.prefix] != {p.port}]

    @property
    def counts(self) -> PinCounts:
        sent, fallen_back, missing = len(self.sent), len(self.fallen_back), len(self.missing)
        installed = 0 if self.table is None else sent - fallen_back - missing
        return PinCounts(sent, installed, fallen_back, missing)

    @property
    def fault(self) -> str:
        if pins := self.missing:
            return (
                f"{len(pins):,} pin(s) were sent but are not in its forwarding table, such as"
                f" {pins[0]}: it may filter them, or have no route to their next hop"
            )
        if pins := self.fallen_back:
            return (
                f"{len(pins):,} pin(s) have fallen back to its own next hops, such as"
                f" {self.described(pins[0])}: a link may have failed, or it prefers other routes"
            )
        return ""

    def described(self, pin: HostRoute) -> str:
        assert self.table
        return f"{pin}, which leaves by {', '.join(sorted(self.table[pin.prefix]))}"


class Confirmer:
    def __init__(
        self,
        reconciler: Reconciler,
        progress: Notifier,
        observers: Callable[[], Awaitable[Mapping[str, Observer]]],
    ) -> None:
        """`observers` gives those that can be reached now, by their switches' names."""
        self._reconciler, self._progress, self._observers = reconciler, progress, observers
        self._readers = asyncio.Semaphore(_READERS)
        self._busy: set[ManagedSwitch] = set()
        self._known: WeakKeyDictionary[ManagedSwitch, set[str]] = WeakKeyDictionary()
        """The prefixes that each switch may hold: the last ones confirmed, and all sent since."""

    async def run(self) -> NoReturn:
        async with asyncio.TaskGroup() as tasks:
            while True:
                await self._progress.until(self._waiting)
                for switch in self._waiting():
                    self._busy.add(switch)
                    tasks.create_task(self._confirm(switch))

    async def inspect(self, name: str) -> Comparison | None:
        """Read a table now, and update the switch's state. None if it has no pins to check."""
        while (switch := self._reconciler.switches.get(name)) and switch.pins:
            before, sent = switch.progress, _sent(switch)
            found = Comparison(sent, await self._read(name, [pin.prefix for pin in sent]))
            if before == switch.progress:
                if switch.oldest_lacking is None:
                    self._reconciler.confirm(switch, found.counts, 0 if found.fault else None)
                return found
        return None

    def _waiting(self) -> list[ManagedSwitch]:
        switches = self._reconciler.switches.values()
        return [s for s in switches if s.unconfirmed_since is not None and s not in self._busy]

    async def _confirm(self, switch: ManagedSwitch) -> None:
        """Read a switch's table, ever less often, until it shows what the switch was sent."""
        clock, earlier = asyncio.get_running_loop().time, None
        while switch.unconfirmed_since is not None:
            before, sent = switch.progress, _sent(switch)
            unsent = switch.changed_at + 1 if switch.behind_since is None else switch.behind_since
            if sent != earlier:
                earlier, settled_at, pause = sent, clock() + SETTLE_SECONDS, FIRST_PAUSE_SECONDS
            prefixes = {pin.prefix for pin in sent}
            known = self._known[switch] = self._known.get(switch, set()) | prefixes
            found = Comparison(sent, await self._read(switch.name, known))
            if switch.unconfirmed_since is None:
                break  # it has lost its session
            is_late = clock() >= settled_at
            # A withdrawn prefix that stays for good is one of the switch's own routes.
            is_withdrawing = not is_late and not prefixes.issuperset(found.table or ())
            if found.fault or is_withdrawing:
                fault = found.fault if is_late else ""
                self._reconciler.confirm(switch, found.counts, switch.unconfirmed_since, fault)
                await asyncio.sleep(pause)
                pause = min(2 * pause, LAST_PAUSE_SECONDS)
            else:
                self._known[switch] = prefixes
                since = None if before == switch.progress else unsent
                self._reconciler.confirm(switch, found.counts, since)
        self._busy.remove(switch)
        if switch.pins and switch.pins.unconfirmed:
            # After a restart, a switch's session is up before its observer is.
            await asyncio.sleep(LAST_PAUSE_SECONDS)
            await self.inspect(switch.name)

    async def _read(self, name: str, prefixes: Collection[str]) -> Table | None:
        if prefixes and (observer := (await self._observers()).get(name)):
            with suppress(SwitchError, TimeoutError):
                async with self._readers, asyncio.timeout(READ_SECONDS):
                    return await observer.routes(prefixes)
        return None


def _sent(switch: ManagedSwitch) -> tuple[HostRoute, ...]:
    return tuple(entry.value for entry in (switch.held or {}).values())
