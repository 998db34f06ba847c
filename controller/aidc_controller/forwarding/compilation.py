"""From a plan to every switch's Intent: in full, or only where an edit may have changed it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from aidc.abilities import Abilities, Matching
from aidc.plan import Plan, PlannedFlow
from aidc.topology import Topology, node_of
from aidc_controller.forwarding.compiler import Compiler
from aidc_controller.forwarding.intent import Intent, IntentChange, Watch
from aidc_te.pins import pins_at
from aidc_te.routing import Routes

Intents = Mapping[str, Intent]
"""By the switch's name."""


def compile_intents(
    topology: Topology, plan: Plan, abilities: Mapping[str, Abilities] | None = None
) -> Intents:
    """What each switch should do so that packets follow the plan."""
    routes = Routes(topology)
    compiler = Compiler(topology, abilities=abilities)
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
    def between(cls, before: Routes, after: Routes, flows: Iterable[PlannedFlow]) -> "Stale":
        """What is stale because links went down or came up, even if no flow moves."""
        if before is after:
            return cls(set(), set())
        rewired, towards = after.changes_since(before)
        pins = set(rewired)
        for flow in flows:
            if unsure := towards.get(node_of(flow.path[-1])):
                pins |= unsure.intersection(map(node_of, flow.steered_ports))
        return cls(rewired.union(*towards.values()), pins)


def recompiled(
    old: Intents, compiler: Compiler, routes: Routes, flows: Sequence[PlannedFlow], stale: Stale
) -> Intents:
    """The Intents with their stale parts made anew. The others are the very same objects."""
    topology = compiler.topology
    new = dict(old) or {s.name: compiler.fixed_part(s.name) for s in topology.switches}
    for name in stale.routes:
        new[name] = new[name]._replace(routes=compiler.default_routes(routes, name))

    avoids = {port for name in stale.pins for port in topology.ports[name]}.isdisjoint
    flows = [f for f in flows if not avoids(f.steered_ports)]
    planned = pins_at(stale.pins, routes, flows, compiler.abilities)
    watches = _watches(compiler, flows, stale.pins)
    for name in stale.pins:
        pins = compiler.pins(routes, name, planned.get(name, ()))
        room = max(topology.node[name].rule_budget - len(pins), 0)
        new[name] = new[name]._replace(pins=pins, watches=tuple(watches[name])[:room])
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
