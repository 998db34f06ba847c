"""The planned rules that, above the default routes, make packets follow a plan."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from aidc.abilities import Abilities
from aidc.fields import Port
from aidc.plan import Plan, PlannedFlow
from aidc.topology import Topology, node_of
from aidc_te.arrays import NONE
from aidc_te.planning.demand import grouped
from aidc_te.planning.previous import path_matrix
from aidc_te.planning.rules import Matches, needs
from aidc_te.routing import Routes
from aidc_te.steering import Steering

_Match = tuple[Port, Port, int | None]


@dataclass(frozen=True, slots=True)
class Pin:
    """Send what matches out of one port. Of the pins that match, the most specific wins."""

    src: Port | None
    """None for any source, at a switch that matches by destination only or is short of rules."""
    dst: Port
    source_port: int | None
    out: Port

    @property
    def specificity(self) -> int:
        """0 for a destination, 1 for a NIC pair, 2 for one queue pair."""
        return (self.src is not None) + (self.source_port is not None)


def pins(
    topology: Topology,
    plan: Plan,
    abilities: Mapping[str, Abilities] | None = None,
    undrained: Topology | None = None,
) -> Mapping[str, Sequence[Pin]]:
    """The pins of each switch that needs any, and only such as it can hold.

    Packets follow the plan if it was made with the same `abilities` and `undrained`.
    """
    switches = [switch.name for switch in topology.switches]
    return pins_at(switches, Routes(topology, undrained), plan.flows, abilities)


def pins_at(
    switches: Collection[str],
    routes: Routes,
    flows: Iterable[PlannedFlow],
    abilities: Mapping[str, Abilities] | None = None,
) -> Mapping[str, Sequence[Pin]]:
    """As `pins`, for some switches only.

    A flow may be left out if none of them is on its paths or among its `pinned_ports`.
    """
    graph, topology = routes.graph, routes.graph.topology
    paths: dict[_Match, tuple[Port, ...]] = {}
    single_hops: dict[_Match, tuple[Port, ...]] = {}
    for flow in flows:
        if flow.pinned:
            paths[flow.src, flow.dst, None] = flow.whole_path or flow.path
            if flow.source_port is not None:
                paths[flow.src, flow.dst, flow.source_port] = flow.path
        elif flow.pinned_ports:
            single_hops[flow.src, flow.dst, None] = flow.pinned_ports
    row = {key: index for index, key in enumerate(paths)}
    keys = [*paths, *(key for key, ports in single_hops.items() for _ in ports)]
    hops = [path[1:-1] for path in paths.values()]
    hops += [(port,) for ports in single_hops.values() for port in ports]
    matches = Matches(
        dst=np.array([topology.nic_index[dst] for _, dst, _ in keys], np.int64),
        paths=path_matrix(graph, hops)[0],
        whole=np.array([row[s, d, None] if port else NONE for s, d, port in keys], np.int64),
        steering=Steering.of(routes, abilities),
    )
    chosen = np.zeros(graph.switches, bool)
    chosen[[graph.number[switch] for switch in switches]] = True
    wanted = needs(routes, matches, chosen)
    first = grouped(wanted.rule)[0]
    found = defaultdict(list)
    columns = (wanted.match[first], wanted.arc[first], wanted.merged[first])
    for match, arc, merged in zip(*(column.tolist() for column in columns), strict=True):
        (src, dst, source_port), out = keys[match], graph.ports[arc]
        found[node_of(out)].append(Pin(None if merged else src, dst, source_port, out))
    return {switch: tuple(rules) for switch, rules in found.items()}
