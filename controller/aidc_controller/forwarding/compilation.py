"""From a plan to every switch's Intent: in full, or only where an edit may have changed it."""

from bisect import insort
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from aidc.abilities import Abilities, Matching
from aidc.fields import Port
from aidc.plan import Plan, PlannedFlow
from aidc.topology import Topology, node_of
from aidc_controller.forwarding.compiler import Compiler
from aidc_controller.forwarding.intent import Intent, IntentChange, Pin, Watch
from aidc_te.flows import Ints
from aidc_te.pins import pins_at
from aidc_te.routing import Routes

Intents = Mapping[str, Intent]
"""By the switch's name."""


def compile_intents(
    topology: Topology, plan: Plan, abilities: Mapping[str, Abilities] | None = None
) -> Intents:
    """What each switch should do so that packets follow the plan."""
    compiler = Compiler(topology, abilities=abilities)
    routes = compiler.declared_routes
    return recompiled({}, compiler, routes, plan.flows, Stale.everywhere(routes))


class Stale(NamedTuple):
    """The switches whose routes, and those whose pins, an edit may have changed."""

    routes: set[str]
    pins: set[str]

    @classmethod
    def everywhere(cls, routes: Routes) -> "Stale":
        switches = {switch.name for switch in routes.graph.topology.switches}
        return cls(switches, switches)

    @classmethod
    def between(
        cls, before: Routes, after: Routes, towards: Callable[[Ints], Iterable[PlannedFlow]]
    ) -> "Stale":
        """What is stale because links went down or came up, even if no flow moves.

        `towards` gives at least the flows to some NIC indices.
        """
        if before is after:
            return cls(set(), set())
        graph, (rewired, unsure, group) = after.graph, after.changes_by_class(before)
        pins = {graph.nodes[switch].name for switch in rewired.tolist()}
        routes = pins | {graph.nodes[switch].name for switch in np.flatnonzero(unsure.any(axis=1))}
        for flow in towards(np.flatnonzero(np.asarray(unsure.any(axis=0))[group])):
            its = unsure[:, group[graph.topology.nic_index[flow.dst]]]
            pins.update(s for s in map(node_of, flow.steered_ports) if its[graph.number[s]])
        return cls(routes, pins)


def recompiled(
    old: Intents, compiler: Compiler, routes: Routes, flows: Sequence[PlannedFlow], stale: Stale
) -> Intents:
    """The Intents with their stale parts made anew. The others are the very same objects."""
    topology = compiler.topology
    new = dict(old) or {s.name: compiler.fixed_part(s.name) for s in topology.switches}
    for name in stale.routes:
        new[name] = new[name]._replace(routes=compiler.default_routes(routes, name))

    if not stale.pins:
        return new
    avoids = {port for name in stale.pins for port in topology.ports[name]}.isdisjoint
    flows = [f for f in flows if not avoids(f.steered_ports)]
    planned = pins_at(stale.pins, routes, flows, compiler.abilities)
    watches = _watches(compiler, flows, stale.pins)
    for name in stale.pins:
        pins = compiler.pins(routes, name, planned.get(name, ()))
        room = max(topology.node[name].rule_budget - len(pins), 0)
        new[name] = new[name]._replace(pins=pins, watches=tuple(watches[name])[:room])
    return new


def repinned(
    old: Intents,
    compiler: Compiler,
    routes: Routes,
    pairs: Collection[tuple[Port, Port]],
    flows: Sequence[PlannedFlow],
    switches: Collection[str],
) -> dict[str, Intent]:
    """Intents with new pins for some NIC pairs alone, whose `flows` these are.

    A switch is left out if its pins depend on each other, because it is short of rules.
    """
    address, new = compiler.topology.address, {}
    replaced = {(address[src], address[dst]) for src, dst in pairs}
    planned = pins_at(switches, routes, flows, compiler.abilities)
    watches = _watches(compiler, flows, switches)
    for name in switches:
        intent, added = old[name], compiler.pins(routes, name, planned.get(name, ()))
        pins = [pin for pin in intent.pins if pin[:2] not in replaced]
        is_merged = not all(map(attrgetter("src"), (*pins, *added)))
        is_full = len(pins) + len(added) > intent.switch.node.rule_budget
        had_no_room = len(intent.pins) >= intent.switch.node.rule_budget
        if not (is_merged or is_full or had_no_room or intent.watches or watches[name]):
            for pin in added:
                insort(pins, pin, key=Pin.order)
            new[name] = intent._replace(pins=tuple(pins))
    return new


def changes(old: Intents, new: Intents) -> dict[str, IntentChange]:
    """How the Intents of one topology differ, for each switch where they do."""
    touched = (name for name, intent in new.items() if intent is not old[name])
    return {n: IntentChange.between(old[n], new[n]) for n in touched if new[n] != old[n]}


def _watches(
    compiler: Compiler, flows: Iterable[PlannedFlow], switches: Collection[str]
) -> dict[str, dict[Watch, None]]:
    """By first hop: the split NIC pairs that have a queue pair whose source port is not known."""
    address, found = compiler.topology.address, defaultdict[str, dict[Watch, None]](dict)
    for flow in flows:
        if flow.queue_pair is not None and flow.source_port is None:
            first_hop = node_of(flow.path[1])
            if (
                first_hop in switches
                and compiler.abilities[first_hop].matching is Matching.SOURCE_PORT
            ):
                found[first_hop][Watch(address[flow.src], address[flow.dst])] = None
    return found
