"""The OpenFlow backend: it lowers an Intent to rules and groups in the tables of `pipeline`."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any, TypeVar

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
    Group,
    Match,
    Output,
    OutputChosen,
    PopTag,
    Rule,
    ToGroup,
)
from aidc_flowctl import notification
from aidc_flowctl.frames import ROCE_PORT

T = TypeVar("T")
_Item = Callable[["_Sender", T], Sequence[Entry]]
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
        self._known: dict[str, _Lowered] = {}

    def device_id(self, node: Node) -> Hashable:
        return node.datapath_id

    def lower(self, intent: Intent) -> Entries:
        known = self._known.get(name := intent.switch.node.name)
        if not known or known.switch is not intent.switch:
            known = self._known[name] = _Lowered(intent.switch)
        local, remote, ports = list[Route](), list[Route](), intent.switch.ports
        for route in intent.routes:
            (local if ports[route.ports[0]].faces_nic else remote).append(route)
        return {
            **known.part(_pipeline, intent, intent.fences, intent.detour_marks, intent.lossy_ports),
            **known.part(_local_routes, intent, local),
            **known.by_item(_remote_route, Layer.DEFAULT, remote),
            **known.by_item(_pin, Layer.PLANNED, intent.pins),
            **known.part(_watches, intent, intent.watches),
            **known.part(_detours, intent, intent.detour_routes, intent.detour_rules),
        }


class _Lowered:
    """The entries of one switch, by what they were made from."""

    def __init__(self, switch: Switch) -> None:
        self.switch, self._turns = switch, Turns(switch)
        self._parts: dict[_Part | Layer, tuple[object, Entries]] = {}
        self._items: dict[Layer, Mapping[Any, Entries]] = {}

    def part(self, part: _Part, intent: Intent, *inputs: object) -> Entries:
        """The entries of one part, which are made again only if its `inputs` have changed."""
        if part not in self._parts or self._parts[part][0] != inputs:
            self._parts[part] = inputs, {entry.key: entry for entry in part(intent)}
        return self._parts[part][1]

    def by_item(self, lower: _Item[T], layer: Layer, items: Sequence[T]) -> Entries:
        """The entries of routes or pins. Once they have changed, each one's are kept apart."""
        earlier, entries = self._parts.get(layer, ((), {}))
        if items != earlier:
            patched = self._patched(lower, layer, items) if earlier else None
            entries = self._together(lower, layer, items) if patched is None else patched
            self._parts[layer] = items, entries
        return entries

    def _together(self, lower: _Item[T], layer: Layer, items: Sequence[T]) -> Entries:
        sender = _Sender(self.switch, self._turns, layer)
        rules = {entry.key: entry for item in items for entry in lower(sender, item)}
        return rules | {number: group.entry() for number, group in sender.groups.by_id.items()}

    def _patched(self, lower: _Item[T], layer: Layer, items: Sequence[T]) -> Entries | None:
        """None if two groups want the same id, since then their order matters."""
        sender, known = _Sender(self.switch, self._turns, layer), self._items.pop(layer, {})
        own: dict[T, Entries] = {}
        for item in items:
            own[item] = known.get(item) or sender.with_groups(lower(sender, item))
        entries: dict[Hashable, Entry] = {}
        for part in own.values():
            entries.update(part)
        old = self._parts[layer][1]
        rivals = (n in old and old[n].value != group for n, group in sender.groups.by_id.items())
        if sender.groups.have_collided or any(rivals):
            return None
        self._items[layer] = own
        return entries


class _Sender:
    """How one layer's rules send by a switch's ports."""

    def __init__(self, switch: Switch, turns: Turns, layer: Layer) -> None:
        self.switch, self.turns = switch, turns
        self.groups = Groups(switch.node.datapath_id, layer)
        self.preferring: dict[object, Output | ToGroup] = {}
        """By a pin's port, alternates and detour, which many pins have in common."""

    def with_groups(self, rules: Sequence[Entry]) -> Entries:
        """Rules that have one action in common, and its groups."""
        groups = map(Group.entry, self.groups.behind(rules[0].value.actions[0]))
        return {entry.key: entry for entry in (*rules, *groups)}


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


def _local_routes(intent: Intent) -> Iterator[Entry]:
    """Most of a leaf's routes are to its own NICs, and no failure elsewhere changes those."""
    for prefixes, ports, _ in intent.routes:
        if (out := intent.switch.ports[ports[0]]).faces_nic:
            yield from _by_prefix(_FORWARD, (IS_IPV4,), prefixes, Output(out.number), out.stage)


def _remote_route(sender: _Sender, route: Route) -> Sequence[Entry]:
    switch, (prefixes, ports, detour) = sender.switch, route
    action = sender.groups.spread(_numbers(switch, ports), _exit(switch, detour))
    match, stage = (*sender.turns.allowing(ports), IS_IPV4), switch.ports[ports[0]].stage
    return _by_prefix(_FORWARD, match, prefixes, action, stage)


def _pin(sender: _Sender, pin: Pin) -> Sequence[Entry]:
    switch, out = sender.switch, sender.switch.ports[pin.port]
    if not (action := sender.preferring.get(way := (pin.port, pin.alternates, pin.detour))):
        others, last = _numbers(switch, pin.alternates), _exit(switch, pin.detour)
        action = sender.preferring[way] = sender.groups.prefer(out.number, others, last)
    match = sender.turns.allowing([pin.port]) + _pinned_traffic(pin)
    return [Rule(_FORWARD, Priority.PLANNED + pin.specificity, match, (action,)).entry(out.stage)]


def _watches(intent: Intent) -> Iterator[Entry]:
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
