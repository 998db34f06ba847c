"""The OpenFlow backend: it lowers an Intent to rules and groups in the tables of `pipeline`."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, TypeVar

from aidc.abilities import Abilities
from aidc.fields import Port
from aidc.topology import Node
from aidc_controller.forwarding.intent import Detour, Intent, Interface, Pin, Route, Switch
from aidc_controller.southbound.backend import Entries, Entry
from aidc_controller.southbound.openflow import matches
from aidc_controller.southbound.openflow.fixed_rules import fixed_rules
from aidc_controller.southbound.openflow.groups import Groups, Layer
from aidc_controller.southbound.openflow.pipeline import IS_IPV4, Priority, Table
from aidc_controller.southbound.openflow.turns import Turns
from aidc_controller.southbound.openflow.values import (
    CONTROLLER,
    Exit,
    GoTo,
    Group,
    Match,
    Output,
    Rule,
    ToGroup,
)

T = TypeVar("T")
_Item = Callable[["_Sender", T], Sequence[Entry]]
_Part = Callable[[Intent], Iterator[Entry]]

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
        fixed = intent.fences, intent.detour_marks, intent.lossy_ports
        return {
            **known.part(fixed_rules, intent, *fixed),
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


def _local_routes(intent: Intent) -> Iterator[Entry]:
    """Most of a leaf's routes are to its own NICs, and no failure elsewhere changes those."""
    for prefixes, ports, _ in intent.routes:
        if (out := intent.switch.ports[ports[0]]).faces_nic:
            yield from (_to_nic(_FORWARD, prefix, out) for prefix in prefixes)


def _to_nic(table: int, prefix: str, out: Interface) -> Entry:
    """No other switch has this rule, so only its action is shared."""
    key = table, _priority(prefix), (IS_IPV4, matches.destination(prefix))
    return Entry(key, Rule(*key, _sending_by(out.number)), out.stage)


@lru_cache(maxsize=2**12)
def _sending_by(port: int) -> tuple[Output]:
    return (Output(port),)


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
    match = sender.turns.allowing([pin.port]) + matches.pinned(pin)
    return [Rule(_FORWARD, Priority.PLANNED + pin.specificity, match, (action,)).entry(out.stage)]


def _watches(intent: Intent) -> Iterator[Entry]:
    for src, dst in intent.watches:
        pair = matches.source(src), matches.destination(dst)
        match = IS_IPV4, matches.IS_UDP, *pair, matches.IS_ROCE
        copy = Output(CONTROLLER), GoTo(Table.MARK.value)
        yield Rule(Table.INGRESS, Priority.SAMPLE, match, copy).entry()


def _detours(intent: Intent) -> Iterator[Entry]:
    """As many of the detour routes as there is room for. Short prefixes protect the most NICs."""
    switch, rules = intent.switch, list[Entry]()
    groups = Groups(switch.node.datapath_id, Layer.DETOUR)
    for dscp, prefixes, ports in intent.detour_routes:
        if (out := switch.ports[ports[0]]).faces_nic and dscp is None:
            rules += [_to_nic(_DETOUR, prefix, out) for prefix in prefixes]
        else:
            match = (IS_IPV4,) if dscp is None else matches.marked(dscp)
            action = groups.spread(_numbers(switch, ports))
            rules += _by_prefix(_DETOUR, match, prefixes, action, out.stage)
    if len(rules) > (room := intent.detour_rules):
        rules.sort(key=lambda rule: (rule.value.priority, repr(rule.value.match)))
        del rules[room:]
    used = {action.group for rule in rules if isinstance(action := rule.value.actions[0], ToGroup)}
    yield from (*rules, *(groups.by_id[number].entry() for number in used))


@lru_cache(maxsize=2**16)
def _by_prefix(
    table: int, match: Match, prefixes: tuple[str, ...], action: Output | ToGroup, stage: int
) -> list[Entry]:
    """A rule for each prefix. Many switches have the same ones, and so share them."""
    actions = (action,)
    return [Entry(key, Rule(*key, actions), stage) for key in _slots(table, match, prefixes)]


@lru_cache(maxsize=2**16)
def _slots(table: int, match: Match, prefixes: tuple[str, ...]) -> list[tuple[int, int, Match]]:
    """Switches share these even where their groups differ."""
    return [
        (table, _priority(prefix), (*match, matches.destination(prefix))) for prefix in prefixes
    ]


def _priority(prefix: str) -> int:
    return Priority.ROUTE + int(prefix.partition("/")[2])


def _numbers(switch: Switch, ports: tuple[Port, ...]) -> tuple[int, ...]:
    return tuple([switch.ports[port].number for port in ports])


def _exit(switch: Switch, detour: Detour | None) -> Exit | None:
    return detour and Exit(switch.ports[detour.port].number, detour.dscp)
