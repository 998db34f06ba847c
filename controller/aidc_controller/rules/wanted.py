"""All the rules that a fabric should hold for a plan, and how two such sets differ."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from aidc.plan import PlannedFlow
from aidc.topology import node_of
from aidc_controller.rules.forwarding import Forwarding
from aidc_controller.southbound.openflow.values import Change, Tables
from aidc_te.pins import pins_at
from aidc_te.routing import Routes


class Stale(NamedTuple):
    """The switches whose tables an edit may have changed, by layer."""

    defaults: set[str]
    planned: set[str]

    @classmethod
    def everywhere(cls, routes: Routes) -> "Stale":
        switches = {switch.name for switch in routes.graph.topology.switches}
        return cls(switches, switches)

    @classmethod
    def between(cls, before: Routes, after: Routes, flows: Iterable[PlannedFlow]) -> "Stale":
        """What links that went down or came up do to the rules, if no flow moves."""
        if before is after:
            return cls(set(), set())
        rewired, towards = after.changes_since(before)
        planned = set(rewired)
        for flow in flows:
            if unsure := towards.get(node_of(flow.path[-1])):
                planned |= unsure.intersection(map(node_of, flow.path + (flow.whole_path or ())))
        return cls(rewired.union(*towards.values()), planned)


@dataclass(frozen=True)
class Wanted:
    """By switch. The layers are kept apart because a job seldom changes any but the second."""

    defaults: Mapping[str, Tables] = field(default_factory=dict)
    planned: Mapping[str, Tables] = field(default_factory=dict)
    detours: Mapping[str, Tables] = field(default_factory=dict)

    def tables(self, switch: str) -> Tables:
        return _joined(layer.get(switch) for layer in self._layers)

    def updated(
        self, forwarding: Forwarding, routes: Routes, flows: Sequence[PlannedFlow], stale: Stale
    ) -> "Wanted":
        """With the stale tables made anew. The others are shared, which `changes_to` skips."""
        defaults = {**self.defaults, **{s: forwarding.defaults(routes, s) for s in stale.defaults}}
        planned = {s: tables for s, tables in self.planned.items() if s not in stale.planned}
        planned |= _planned_tables(forwarding, routes, flows, stale.planned)
        detours = _detour_tables(forwarding, planned, stale.defaults | stale.planned)
        return Wanted(defaults, planned, {**self.detours, **detours})

    def changes_to(self, new: "Wanted") -> dict[str, Change]:
        changes = {}
        for switch in new.defaults:
            layers = zip(self._layers, new._layers, strict=True)
            pairs = ((before.get(switch), after.get(switch)) for before, after in layers)
            if differing := [(a, b) for a, b in pairs if a is not b and a != b]:
                before, after = map(_joined, zip(*differing, strict=True))
                changes[switch] = before.change_to(after)
        return {switch: change for switch, change in changes.items() if change}

    @property
    def _layers(self) -> tuple[Mapping[str, Tables], ...]:
        return self.defaults, self.planned, self.detours


def _planned_tables(
    forwarding: Forwarding, routes: Routes, flows: Sequence[PlannedFlow], switches: Collection[str]
) -> dict[str, Tables]:
    """The flows' pins and, where a first hop has room left, samplers for its unbound splits."""
    fabric, tables = forwarding.pipeline.topology, defaultdict[str, Tables](Tables)
    avoids = {port for switch in switches for port in fabric.ports[switch]}.isdisjoint
    flows = [f for f in flows if not avoids(f.path) or (f.whole_path and not avoids(f.whole_path))]
    for switch, its_pins in pins_at(switches, routes, flows).items():
        tables[switch] = forwarding.planned(routes, switch, its_pins)
    for flow in flows:
        is_unbound = flow.queue_pair is not None and flow.source_port is None
        if is_unbound and (first_hop := node_of(flow.path[1])) in switches:
            rules = tables[first_hop].rules
            if len(rules) < fabric.node[first_hop].rule_budget:
                rules.add(forwarding.pipeline.sampler(flow.src, flow.dst))
    return dict(tables)


def _detour_tables(
    forwarding: Forwarding, planned: Mapping[str, Tables], switches: Iterable[str]
) -> dict[str, Tables]:
    """Detours get what the planned rules leave of each switch's `max_rules`."""
    node = forwarding.pipeline.topology.node
    room = {s: node[s].rule_budget - len(planned.get(s, Tables()).rules) for s in switches}
    return {switch: forwarding.detours(switch, max(left, 0)) for switch, left in room.items()}


def _joined(layers: Iterable[Tables | None]) -> Tables:
    whole = Tables()
    for layer in filter(None, layers):
        whole.rules |= layer.rules
        whole.groups |= layer.groups
    return whole
