"""The OpenFlow backend: it lowers an Intent to rules and groups in the tables of `pipeline`."""

from collections.abc import Callable, Hashable, Iterator
from functools import cache, lru_cache
from itertools import pairwise

from aidc.abilities import Abilities
from aidc.fields import Port
from aidc.topology import Node
from aidc_controller.forwarding.intent import Detour, Intent, Pin, Route, Switch
from aidc_controller.forwarding.prefixes import address_number
from aidc_controller.southbound.backend import EGRESS_STAGE, Entries, Entry
from aidc_controller.southbound.openflow.groups import Groups, Layer
from aidc_controller.southbound.openflow.pipeline import FIRST_VLAN, IS_IPV4, Priority, Table
from aidc_controller.southbound.openflow.turns import NOT_FROM_BELOW, Turns
from aidc_controller.southbound.openflow.values import (
    CONTROLLER,
    EGRESS,
    LEAVE,
    TAGGED,
    UDP,
    Bar,
    Demote,
    Divert,
    Exit,
    Field,
    GoTo,
    Match,
    Output,
    OutputChosen,
    PopTag,
    Rule,
    ToGroup,
)
from aidc_flowctl import notification
from aidc_flowctl.frames import ROCE_PORT

_Field = tuple[int, int, int | None]
_Part = Callable[[Intent], Iterator[Entry]]

_IS_UDP = (Field.IP_PROTO.value, UDP, None)
_IS_ROCE = (Field.UDP_DST.value, ROCE_PORT, None)
_IS_NOTIFICATION = (Field.UDP_DST.value, notification.UDP_PORT, None)
_HAS_COLOUR = (Field.VLAN_VID.value, TAGGED | FIRST_VLAN, 0x1FFE)
_SRC, _DST, _SOURCE_PORT = Field.IPV4_SRC.value, Field.IPV4_DST.value, Field.UDP_SRC.value
_FORWARD, _DETOUR = Table.FORWARD.value, Table.DETOUR.value


class OpenFlowBackend:
    """A `Backend`. It remembers each part of a switch's entries, as an edit changes few of them."""

    abilities = Abilities()
    acknowledges = True

    def __init__(self) -> None:
        self._known: dict[tuple[str, _Part], tuple[object, Entries]] = {}

    def device_id(self, node: Node) -> Hashable:
        return node.datapath_id

    def lower(self, intent: Intent) -> Entries:
        return {
            **self._part(_pipeline, intent, intent.fences, intent.detour_marks, intent.lossy_ports),
            **self._part(_local_routes, intent, _routes(intent, to_nics=True)),
            **self._part(_remote_routes, intent, _routes(intent, to_nics=False)),
            **self._part(_pins, intent, intent.pins, intent.watches),
            **self._part(_detours, intent, intent.detour_routes, intent.detour_rules),
        }

    def _part(self, part: _Part, intent: Intent, *inputs: object) -> Entries:
        """The entries of one part, which are made again only if its `inputs` have changed."""
        key, inputs = (intent.switch.node.name, part), (intent.switch, *inputs)
        if key not in self._known or self._known[key][0] != inputs:
            self._known[key] = inputs, {entry.key: entry for entry in part(intent)}
        return self._known[key][1]


def _pipeline(intent: Intent) -> Iterator[Entry]:
    """The rules around the choice of a port, which no job changes."""
    yield from (rule.entry() for rule in (*_ingress(intent), *_arrival(intent)))
    yield Rule(LEAVE, Priority.ADMIT, (), (OutputChosen(),)).entry(EGRESS_STAGE)
    # No colour reaches a NIC, even from a switch that is not counting.
    for port in intent.switch.ports.values():
        if port.faces_nic:
            match = _HAS_COLOUR, (Field.OUT_PORT.value, port.number, None)
            yield Rule(EGRESS, Priority.ADMIT, match, (PopTag(),)).entry(EGRESS_STAGE)


def _ingress(intent: Intent) -> Iterator[Rule]:
    yield Rule(Table.INGRESS, Priority.ADMIT, (IS_IPV4,), (GoTo(Table.MARK.value),))
    for table, later in pairwise((Table.MARK, Table.PORTS, Table.FLOWS, Table.ARRIVAL)):
        yield Rule(table, Priority.ADMIT, (), (GoTo(later.value),))
    # A notification is addressed to a NIC but meant for its first hop, whose agent has seen it.
    for prefix in intent.switch.prefixes:
        match = IS_IPV4, _IS_UDP, _field(_DST, prefix), _IS_NOTIFICATION
        yield Rule(Table.INGRESS, Priority.NOTIFICATION, match)
    for port, prefixes in intent.fences:
        came = _came_by(intent.switch, port)
        for prefix in prefixes:
            yield Rule(Table.INGRESS, Priority.FENCE, (came, IS_IPV4, _field(_DST, prefix)))


def _arrival(intent: Intent) -> Iterator[Rule]:
    """Sort packets by how they came, and divert those that FORWARD then has no route for.

    Those are late for an update, as when they were queued towards a switch that is now drained.
    """
    switch = intent.switch
    for dscp in intent.detour_marks:
        yield Rule(Table.ARRIVAL, Priority.DIVERTED, _marked(dscp), (GoTo(_DETOUR),))
    for port, ways in Turns(switch).barred_after.items():
        came = (_came_by(switch, port),)
        yield Rule(Table.ARRIVAL, Priority.TURN, came, (Bar(ways), GoTo(_FORWARD)))
        if port in intent.lossy_ports:
            actions = Demote(), Bar(ways), GoTo(_FORWARD)
            yield Rule(Table.ARRIVAL, Priority.LOSSY, (*came, IS_IPV4), actions)
    yield Rule(Table.ARRIVAL, Priority.ADMIT, (), (GoTo(_FORWARD),))
    has_nics = any(port.faces_nic and port.is_enabled for port in switch.ports.values())
    late = (*(NOT_FROM_BELOW if has_nics else ()), IS_IPV4)
    for dscp in intent.detour_marks[:1]:
        yield Rule(_FORWARD, Priority.ADMIT, late, (Divert(dscp), GoTo(_DETOUR)))


def _routes(intent: Intent, *, to_nics: bool) -> list[Route]:
    ports = intent.switch.ports
    return [route for route in intent.routes if ports[route.ports[0]].faces_nic == to_nics]


def _local_routes(intent: Intent) -> Iterator[Entry]:
    """Most of a leaf's routes are to its own NICs, and no failure elsewhere changes those."""
    for prefixes, (port,), _ in _routes(intent, to_nics=True):
        out = intent.switch.ports[port]
        yield from _by_prefix(_FORWARD, (IS_IPV4,), prefixes, Output(out.number), out.stage)


def _remote_routes(intent: Intent) -> Iterator[Entry]:
    switch = intent.switch
    groups, turns = Groups(switch.node.datapath_id, Layer.DEFAULT), Turns(switch)
    for prefixes, ports, detour in _routes(intent, to_nics=False):
        action = groups.spread(_numbers(switch, ports), _exit(switch, detour))
        match, stage = (*turns.allowing(ports), IS_IPV4), switch.ports[ports[0]].stage
        yield from _by_prefix(_FORWARD, match, prefixes, action, stage)
    yield from (group.entry() for group in groups.by_id.values())


def _pins(intent: Intent) -> Iterator[Entry]:
    switch = intent.switch
    groups, turns = Groups(switch.node.datapath_id, Layer.PLANNED), Turns(switch)

    @cache
    def sending(
        port: Port, alternates: tuple[Port, ...], detour: Detour | None
    ) -> tuple[Match, tuple[Output | ToGroup], int]:
        out = switch.ports[port]
        action = groups.prefer(out.number, _numbers(switch, alternates), _exit(switch, detour))
        return turns.allowing([port]), (action,), out.stage

    for pin in intent.pins:
        allowing, actions, stage = sending(pin.port, pin.alternates, pin.detour)
        match = allowing + _pinned_traffic(pin)
        yield Rule(_FORWARD, Priority.PLANNED + pin.specificity, match, actions).entry(stage)
    yield from (group.entry() for group in groups.by_id.values())
    for src, dst in intent.watches:
        match = IS_IPV4, _IS_UDP, _field(_SRC, src), _field(_DST, dst), _IS_ROCE
        copy = Output(CONTROLLER), GoTo(Table.MARK.value)
        yield Rule(Table.INGRESS, Priority.SAMPLE, match, copy).entry()


def _detours(intent: Intent) -> Iterator[Entry]:
    """As many of the detour routes as there is room for. Short prefixes protect the most NICs."""
    switch, rules = intent.switch, list[Entry]()
    groups = Groups(switch.node.datapath_id, Layer.DETOUR)
    for dscp, prefixes, ports in intent.detour_routes:
        action, stage = groups.spread(_numbers(switch, ports)), switch.ports[ports[0]].stage
        match = (IS_IPV4,) if dscp is None else _marked(dscp)
        rules += _by_prefix(_DETOUR, match, prefixes, action, stage)
    if len(rules) > (room := intent.detour_rules):
        rules.sort(key=lambda rule: (rule.value.priority, repr(rule.value.match)))
        del rules[room:]
    used = {action.group for rule in rules if isinstance(action := rule.value.actions[0], ToGroup)}
    yield from (*rules, *(groups.by_id[number].entry() for number in used))


def _pinned_traffic(pin: Pin) -> Match:
    if pin.src is None:
        return IS_IPV4, _field(_DST, pin.dst)
    pair = _field(_SRC, pin.src), _field(_DST, pin.dst)
    if pin.source_port is None:
        return IS_IPV4, *pair
    return IS_IPV4, _IS_UDP, *pair, (_SOURCE_PORT, pin.source_port, None)


@lru_cache(maxsize=2**16)
def _by_prefix(
    table: int, match: Match, prefixes: tuple[str, ...], action: Output | ToGroup, stage: int
) -> list[Entry]:
    """A rule for each prefix. Many switches have the same ones, and so share them."""
    priorities = (Priority.ROUTE + int(prefix.partition("/")[2]) for prefix in prefixes)
    return [
        Rule(table, priority, (*match, _field(_DST, prefix)), (action,)).entry(stage)
        for priority, prefix in zip(priorities, prefixes, strict=True)
    ]


@lru_cache(maxsize=2**18)
def _field(field: int, prefix: str) -> _Field:
    """Match a prefix, or a bare address."""
    address, _, length = prefix.partition("/")
    mask = None if length in ("", "32") else 2**32 - 2 ** (32 - int(length))
    return field, address_number(address), mask


def _marked(dscp: int) -> Match:
    return IS_IPV4, (Field.IP_DSCP.value, dscp, None)


def _came_by(switch: Switch, port: Port) -> _Field:
    return Field.IN_PORT.value, switch.ports[port].number, None


def _numbers(switch: Switch, ports: tuple[Port, ...]) -> tuple[int, ...]:
    return tuple([switch.ports[port].number for port in ports])


def _exit(switch: Switch, detour: Detour | None) -> Exit | None:
    return detour and Exit(switch.ports[detour.port].number, detour.dscp)
