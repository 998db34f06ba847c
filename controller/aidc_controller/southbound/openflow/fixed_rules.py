"""The rules around a switch's choice of a port. No job changes them."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise

from aidc_controller.forwarding.intent import Intent
from aidc_controller.southbound.backend import EGRESS_STAGE, Entry
from aidc_controller.southbound.openflow import matches
from aidc_controller.southbound.openflow.pipeline import IS_IPV4, Priority, Table
from aidc_controller.southbound.openflow.turns import NOT_FROM_BELOW, Turns
from aidc_controller.southbound.openflow.values import (
    EGRESS,
    LEAVE,
    Bar,
    Demote,
    Divert,
    Field,
    GoTo,
    OutputChosen,
    PopTag,
    Rule,
)

_FORWARD, _DETOUR = Table.FORWARD.value, Table.DETOUR.value


def fixed_rules(intent: Intent) -> Iterator[Entry]:
    yield from (rule.entry() for rule in (*_ingress(intent), *_arrival(intent)))
    switch = intent.switch
    for port, ways in Turns(switch).barred_after.items():
        yield from _barring(switch.ports[port].number, ways, port in intent.lossy_ports)
    yield Rule(LEAVE, Priority.ADMIT, (), (OutputChosen(),)).entry(EGRESS_STAGE)
    yield from (_uncolouring(port.number) for port in switch.ports.values() if port.faces_nic)


@lru_cache(maxsize=2**12)
def _barring(port: int, ways: int, is_lossy: bool) -> list[Entry]:
    """Close some ways to what comes in by a port. Switches of one shape share these rules."""
    came, bar = matches.came_by(port), (Bar(ways), GoTo(_FORWARD))
    turn = Rule(Table.ARRIVAL, Priority.TURN, (came,), bar)
    lossy = Rule(Table.ARRIVAL, Priority.LOSSY, (came, IS_IPV4), (Demote(), *bar))
    return [turn.entry(), lossy.entry()] if is_lossy else [turn.entry()]


@lru_cache(maxsize=2**12)
def _uncolouring(port: int) -> Entry:
    """No colour reaches a NIC, even from a switch that is not counting."""
    match = matches.HAS_COLOUR, (Field.OUT_PORT.value, port, None)
    return Rule(EGRESS, Priority.ADMIT, match, (PopTag(),)).entry(EGRESS_STAGE)


def _ingress(intent: Intent) -> Iterator[Rule]:
    yield Rule(Table.INGRESS, Priority.ADMIT, (IS_IPV4,), (GoTo(Table.MARK.value),))
    for table, later in pairwise((Table.MARK, Table.PORTS, Table.FLOWS, Table.ARRIVAL)):
        yield Rule(table, Priority.ADMIT, (), (GoTo(later.value),))
    # A notification is addressed to a NIC but meant for its first hop, whose agent has seen it.
    for prefix in intent.switch.prefixes:
        match = IS_IPV4, matches.IS_UDP, matches.destination(prefix), matches.IS_NOTIFICATION
        yield Rule(Table.INGRESS, Priority.NOTIFICATION, match)
    for port, prefixes in intent.fences:
        came = matches.came_by(intent.switch.ports[port].number)
        for prefix in prefixes:
            yield Rule(Table.INGRESS, Priority.FENCE, (came, IS_IPV4, matches.destination(prefix)))


def _arrival(intent: Intent) -> Iterator[Rule]:
    """Sort packets by how they came, and divert those that FORWARD then has no route for.

    Those are late for an update, as when they were queued towards a switch that is now drained.
    """
    switch = intent.switch
    for dscp in intent.detour_marks:
        yield Rule(Table.ARRIVAL, Priority.DIVERTED, matches.marked(dscp), (GoTo(_DETOUR),))
    yield Rule(Table.ARRIVAL, Priority.ADMIT, (), (GoTo(_FORWARD),))
    has_nics = any(port.faces_nic and port.is_enabled for port in switch.ports.values())
    late = (*(NOT_FROM_BELOW if has_nics else ()), IS_IPV4)
    for dscp in intent.detour_marks[:1]:
        yield Rule(_FORWARD, Priority.ADMIT, late, (Divert(dscp), GoTo(_DETOUR)))
