"""Comparing what the switches really hold with what they should: on request, and all the time."""

import asyncio
from collections.abc import Callable
from ipaddress import IPv4Address
from itertools import islice
from typing import NoReturn

from aidc.operations import SwitchDifference, Verification
from aidc_controller.southbound.driver import SwitchError
from aidc_controller.southbound.openflow.values import Change, Field, Group, Rule
from aidc_controller.southbound.reconciler import Reconciler

ROUND_SECONDS = 30.0
"""How often each switch is read, in a fabric small enough for that."""
PAUSE_SECONDS = 0.1
"""The least time between two switches."""
READ_SECONDS = 10.0
EXAMPLES = 5

_READERS = 32
_FIELD_NAMES = {field.value: field.name.lower() for field in Field}


class Verifier:
    def __init__(self, reconciler: Reconciler, on_altered: Callable[[str, str], None]) -> None:
        """`on_altered` hears of each switch that is being repaired, and of what was wrong."""
        self._reconciler, self._on_altered = reconciler, on_altered
        self._readers = asyncio.Semaphore(_READERS)

    async def verify(self, *, repair: bool) -> Verification:
        switches = self._reconciler.statuses()
        found = await asyncio.gather(*(self._check(switch.name, repair) for switch in switches))
        rules = sum(switch.rules for switch in switches)
        return Verification(len(switches), rules, tuple(filter(None, found)))

    async def run(self) -> NoReturn:
        """A switch does not report that someone has changed its rules, so read each in turn."""
        while True:
            await asyncio.sleep(PAUSE_SECONDS)
            switches = self._reconciler.statuses()
            for switch in switches:
                await asyncio.sleep(max(ROUND_SECONDS / len(switches), PAUSE_SECONDS))
                await self._check(switch.name, repair=True)

    async def _check(self, switch: str, repair: bool) -> SwitchDifference | None:
        try:
            async with self._readers, asyncio.timeout(READ_SECONDS):
                change, is_altered = await self._reconciler.inspect(switch)
        except SwitchError as error:
            return SwitchDifference(switch, fault=str(error))
        except TimeoutError:
            return SwitchDifference(switch, fault=f"it was not read within {READ_SECONDS:g} s")
        if not change:
            return None
        found = _difference(switch, change)
        if repair and is_altered:
            self._on_altered(switch, str(found))
            self._reconciler.read_again(switch)
        return found


def _difference(switch: str, change: Change) -> SwitchDifference:
    missing: list[Rule | Group] = [*change.put_rules, *change.put_groups]
    unexpected: list[Rule | Group] = [*change.delete_rules, *change.delete_groups]
    examples = (
        f"{word} {_described(item)}"
        for word, items in (("missing", missing), ("unexpected", unexpected))
        for item in islice(items, EXAMPLES)
    )
    return SwitchDifference(switch, len(missing), len(unexpected), tuple(sorted(examples)))


def _described(item: Rule | Group) -> str:
    if isinstance(item, Group):
        return f"group {item.id}: {item.kind.name.lower()} over ports {sorted(set(item.ports))}"
    fields = " ".join(_field(*field) for field in item.match) or "anything"
    actions = ", ".join(map(repr, item.actions)) or "drop"
    return f"rule in table {item.table:d}, priority {item.priority:d}: {fields} -> {actions}"


def _field(field: int, value: int, mask: int | None) -> str:
    name = _FIELD_NAMES.get(field, f"field_{field:#x}")
    shown = IPv4Address if field in (Field.IPV4_SRC, Field.IPV4_DST) else int
    return f"{name}={shown(value)}" + ("" if mask is None else f"/{shown(mask)}")
