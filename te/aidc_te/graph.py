"""A topology as arrays, for routing and planning.

An *arc* is one direction of a link, known by the port that it leaves: link i gives arcs 2i and
2i + 1, so ``arc ^ 1`` is the way back. Nodes are numbered with the switches first.

A legal path goes up, then across one tier, then down, which rules out PFC wait cycles except
around a ring inside a tier. There, each arc that can pause has a *slope*, towards or away from
a root, and no path turns from a falling arc straight onto a rising one.
"""

import copy
from collections import defaultdict, deque
from collections.abc import Callable
from functools import cached_property, wraps
from itertools import chain, compress, count
from operator import attrgetter, is_not
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from aidc.fields import Port
from aidc.topology import Role, Topology
from aidc_te.arrays import NONE, stretches
from aidc_te.flows import Floats, Ints

Bools = NDArray[np.bool_]

T = TypeVar("T")

RISES, FALLS = 1, -1


def _by_cabling(compute: Callable[["Graph"], T]) -> Callable[["Graph"], T]:
    """For a property that is the same whichever links are down, and so is computed once."""

    @wraps(compute)
    def shared(graph: "Graph") -> T:
        if compute.__name__ not in graph._shared:
            graph._shared[compute.__name__] = compute(graph)
        found: T = graph._shared[compute.__name__]
        return found

    return shared


class Graph:
    def __init__(self, topology: Topology) -> None:
        links = topology.links
        self.topology = topology
        self.nodes = (*topology.switches, *topology.hosts)
        self.switches = len(topology.switches)
        self.number = number = {node.name: index for index, node in enumerate(self.nodes)}
        self.tier: Ints = np.array([node.role.tier for node in self.nodes])
        sites = {site: index for index, site in enumerate(topology.sites)}
        self.site: Ints = np.array([sites.get(node.site or "", -1) for node in self.nodes])

        self.ports: list[Port] = list(chain.from_iterable(map(attrgetter("a", "b"), links)))
        ends = [list(map(number.__getitem__, names)) for names in topology.link_ends]
        self.tail: Ints = np.array(ends, np.int64).T.ravel()
        self.head: Ints = self.tail[np.arange(len(self.tail)) ^ 1]
        self.capacity: Floats = np.array([link.capacity for link in links], float).repeat(2)
        self.live: Bools = np.array([link.up for link in links], bool).repeat(2)

        near, far = self.site[self.tail], self.site[self.head]
        self.long: Bools = (near != far) | ((near < 0) & bool(sites))
        self.inner: Bools = (self.tail < self.switches) & (self.head < self.switches)
        self.climb: Ints = np.sign(self.tier[self.head] - self.tier[self.tail])
        from_host = np.flatnonzero(self.tail >= self.switches)
        self.nic_arc: Ints = from_host[np.argsort(self.tail[from_host], kind="stable")]
        """The arc out of each of the topology's `nics`."""
        self._shared: dict[str, Any] = {}
        """What depends on the cabling alone, for all copies with other links down."""

    def updated(self, topology: Topology) -> "Graph":
        """The graph of another topology: quick where links only went down or came up."""
        if topology is self.topology:
            return self
        before = self.topology
        if topology.nodes != before.nodes or len(topology.links) != len(before.links):
            return Graph(topology)
        cabling = attrgetter("a", "b", "capacity")
        live = self.live.copy()
        for index in compress(count(), map(is_not, before.links, topology.links)):
            if cabling(before.links[index]) != cabling(new := topology.links[index]):
                return Graph(topology)
            live[2 * index : 2 * index + 2] = new.up
        return self._with(topology, live)

    def with_all_up(self) -> "Graph":
        """The same cabling with every arc live, whatever `topology` says of its links."""
        return self._with(self.topology, np.ones_like(self.live))

    def _with(self, topology: Topology, live: Bools) -> "Graph":
        graph = copy.copy(self)
        graph.topology, graph.live = topology, live
        for name in ("slopes", "tier_arcs"):
            vars(graph).pop(name, None)
        return graph

    @cached_property
    @_by_cabling
    def arc(self) -> dict[Port, int]:
        return dict(zip(self.ports, range(len(self.ports)), strict=True))

    @cached_property
    @_by_cabling
    def port_array(self) -> NDArray[np.object_]:
        return np.array(self.ports, object)

    @cached_property
    @_by_cabling
    def nic_capacity(self) -> Floats:
        return self.capacity[self.nic_arc]

    @cached_property
    @_by_cabling
    def rule_budget(self) -> Ints:
        switches, unlimited = self.nodes[: self.switches], np.iinfo(np.int32).max
        budgets = [s.rule_budget if s.abilities.holds_pins else unlimited for s in switches]
        return np.array(budgets, np.int64)

    @cached_property
    @_by_cabling
    def edges(self) -> tuple[Ints, Ints]:
        """The switches that have NICs, and for each NIC index its switch's place among them."""
        return np.unique(self.head[self.nic_arc], return_inverse=True)

    @cached_property
    @_by_cabling
    def _in_order(self) -> Ints:
        return np.argsort(self.tail, kind="stable")

    def arcs_of(self, switches: Ints) -> Ints:
        """All arcs out of these switches, whether up or down, in the order of the switches."""
        return self._in_order[stretches(self._first[switches], self._first[switches + 1])]

    @cached_property
    @_by_cabling
    def _first(self) -> Ints:
        return np.searchsorted(self.tail[self._in_order], np.arange(self.switches + 1))

    def restricted(self, links: Ints) -> tuple["Graph", Ints, Ints]:
        """Only these links, in order, with the same nodes and NIC indices.

        Also returns their arcs, and for every arc its number in it or NONE, even for NONE itself.
        """
        arcs: Ints = np.column_stack([2 * links, 2 * links + 1]).ravel()
        number = np.full(len(self.ports) + 1, NONE)
        number[arcs] = np.arange(len(arcs))
        part = copy.copy(self)
        for name in ("tail", "head", "capacity", "live", "long", "inner", "climb"):
            setattr(part, name, getattr(self, name)[arcs])
        part.ports, part.nic_arc = [self.ports[arc] for arc in arcs.tolist()], number[self.nic_arc]
        for name in ("arc", "port_array", "tier_arcs", "_in_order", "_first"):
            vars(part).pop(name, None)
        tiers, (slope, spare) = self.link_tiers, self.slopes
        vars(part).update(link_tiers=(tiers[0], tiers[1][arcs]), slopes=(slope[arcs], spare[arcs]))
        part._shared = {"rule_budget": self.rule_budget}
        return part, arcs, number

    def by_tail(self, chosen: Bools) -> tuple[Ints, Ints]:
        """`first, arcs`: the chosen arcs out of switch s are ``arcs[first[s] : first[s + 1]]``."""
        arcs = self._in_order[chosen[self._in_order]]
        return np.searchsorted(self.tail[arcs], np.arange(self.switches + 1)), arcs

    def components(self, nodes: Bools, links: Bools | None = None) -> Ints:
        """For each switch, the lowest one that links among these nodes join it to."""
        chosen = self.inner & nodes[self.tail] & nodes[self.head]
        chosen = chosen if links is None else chosen & links
        tail, head = self.tail[chosen], self.head[chosen]
        label = np.arange(self.switches)
        while (label[tail] != (beyond := label[head])).any():
            np.minimum.at(label, tail, beyond)
            label = label[label]
        return label

    @cached_property
    @_by_cabling
    def link_tiers(self) -> tuple[tuple[str, ...], Ints]:
        """The kinds of link, such as ``leaf-spine``, from the bottom up, and each arc's kind."""
        roles = list(Role)
        index = {role: place for place, role in enumerate(roles)}
        role = np.array([index[node.role] for node in self.nodes])
        near, far = role[self.tail], role[self.head]
        key = (np.minimum(near, far) * len(roles) + np.maximum(near, far)) * 2 + self.long
        used = np.bincount(key) > 0
        names = tuple(
            f"{roles[k // 2 // len(roles)]}-{roles[k // 2 % len(roles)]}{' (long)' * (k % 2)}"
            for k in np.flatnonzero(used).tolist()
        )
        return names, (np.cumsum(used) - 1)[key]

    @cached_property
    def tier_arcs(self) -> list[Ints]:
        """The live arcs of each of `link_tiers`."""
        names, tier = self.link_tiers
        return [np.flatnonzero((tier == index) & self.live) for index in range(len(names))]

    @cached_property
    def slopes(self) -> tuple[Ints, Bools]:
        """Each arc's slope or 0, and the sloped arcs that a spanning forest does without."""
        slope, spare = np.zeros(len(self.ports), np.int64), np.zeros(len(self.ports), bool)
        across = np.flatnonzero(self.live & self.inner & (self.climb == 0)).tolist()
        ends = {a: (int(self.tail[a]), int(self.head[a])) for a in across if self._may_pause(a)}
        neighbours = defaultdict(list)
        for tail, head in ends.values():
            neighbours[tail].append(head)
        parent = _breadth_first_forest(neighbours)
        order = {switch: index for index, switch in enumerate(parent)}
        for arc, (tail, head) in ends.items():
            slope[arc] = RISES if order[head] < order[tail] else FALLS
            spare[arc] = parent[tail] != head and parent[head] != tail
        return slope, spare

    def _may_pause(self, arc: int) -> bool:
        """Errs towards yes: between two nodes in no site, PFC is off only if the link says so."""
        declared = self.topology.links[arc // 2].pfc
        same_site = self.site[self.tail[arc]] == self.site[self.head[arc]]
        return bool(same_site) if declared is None else declared


def _breadth_first_forest(neighbours: dict[int, list[int]]) -> dict[int, int]:
    """Each node's parent, in the order visited. A root is its own parent."""
    parent: dict[int, int] = {}
    for root in sorted(neighbours):
        queue = deque([] if root in parent else [root])
        parent.setdefault(root, root)
        while queue:
            here = queue.popleft()
            for there in neighbours[here]:
                if there not in parent:
                    parent[there] = here
                    queue.append(there)
    return parent
