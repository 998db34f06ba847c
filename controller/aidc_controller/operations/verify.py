"""Comparing what the switches really hold with what they should: on request, and all the time."""

import asyncio
from typing import NoReturn, Protocol

from aidc.operations import SwitchDifference, Verification
from aidc.status import PinCounts
from aidc_controller.events import EventLog
from aidc_controller.southbound.backend import Difference
from aidc_controller.southbound.bgp.confirmation import Comparison, Confirmer
from aidc_controller.southbound.device import SwitchError
from aidc_controller.southbound.reconciler import Reconciler

ROUND_SECONDS = 30.0
"""How often each switch is read, in a fabric small enough for that."""
PAUSE_SECONDS = 0.1
"""The least time between two switches."""
READ_SECONDS = 10.0
EXAMPLES = 5

_READERS = 32


class Verifying(Protocol):
    async def verify(self, *, repair: bool) -> Verification: ...


class Verifier:
    """Reads switches afresh, and has the reconciler repair those that someone has altered."""

    def __init__(
        self,
        reconciler: Reconciler,
        confirmer: Confirmer,
        events: EventLog,
        round_seconds: float | None = None,
    ) -> None:
        self._round_seconds = round_seconds
        self._reconciler, self._confirmer, self._events = reconciler, confirmer, events
        self._readers = asyncio.Semaphore(_READERS)

    async def verify(self, *, repair: bool) -> Verification:
        switches = self._reconciler.statuses()
        found = await asyncio.gather(*(self._check(switch.name, repair) for switch in switches))
        rules = sum(switch.rules for switch in switches)
        pins = PinCounts.total(self._reconciler.statuses())
        return Verification(len(switches), rules, tuple(filter(None, found)), pins)

    async def run(self) -> NoReturn:
        """A switch does not report that someone has changed its rules, so read each in turn."""
        while True:
            await asyncio.sleep(PAUSE_SECONDS)
            switches = self._reconciler.statuses()
            seconds = self._round_seconds or ROUND_SECONDS
            for switch in switches:
                await asyncio.sleep(max(seconds / len(switches), PAUSE_SECONDS))
                await self._check(switch.name, repair=True)

    async def _check(self, switch: str, repair: bool) -> SwitchDifference | None:
        try:
            async with self._readers, asyncio.timeout(READ_SECONDS):
                difference, is_altered = await self._reconciler.inspect(switch)
                table = await self._confirmer.inspect(switch)
        except SwitchError as error:
            return SwitchDifference(switch, fault=str(error))
        except TimeoutError:
            return SwitchDifference(switch, fault=f"it was not read within {READ_SECONDS:g} s")
        if not difference:
            return _table_summary(switch, table) if table and table.fault else None
        found = _summary(switch, difference)
        if repair and is_altered:
            said = f"its rules were altered ({found}): repairing them"
            self._events.add("rules_altered", switch, said)
            self._reconciler.read_again(switch)
        return found


def _summary(switch: str, difference: Difference) -> SwitchDifference:
    missing, unexpected = difference.put, difference.replaced + difference.delete
    examples = (
        f"{word} {entry.value}"
        for word, entries in (("missing", missing), ("unexpected", unexpected))
        for entry in entries[:EXAMPLES]
    )
    return SwitchDifference(switch, len(missing), len(unexpected), tuple(sorted(examples)))


def _table_summary(switch: str, table: Comparison) -> SwitchDifference:
    """Sending these pins again would repair nothing: the switch's own policy or routes decide."""
    missing, fallen_back = table.missing, table.fallen_back
    examples = [f"missing {pin}" for pin in missing[:EXAMPLES]]
    examples += [f"fallen back {table.described(pin)}" for pin in fallen_back[:EXAMPLES]]
    return SwitchDifference(switch, len(missing), 0, tuple(examples), fallen_back=len(fallen_back))
