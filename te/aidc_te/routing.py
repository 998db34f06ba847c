"""The default routes: by destination, with ECMP, beneath every planned rule.

Towards one destination each switch goes one way only: down if it can, else across or up,
whichever is shorter. A switch that others cross to never goes up, and every hop lowers the hop
count. So whatever each switch's hash picks, a packet follows a legal path (see `aidc_te.graph`)
with no loop, and every pair that a legal path joins has a route.

The tables have a row for each switch and a column for each class of `Destinations`.
"""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aidc.fields import Port
from aidc.topology import Topology, node_of
from aidc_te.arrays import NONE
from aidc_te.destinations import NO_ROUTE as NO_ROUTE
from aidc_te.destinations import Destinations, Hops, twins
from aidc_te.flows import Ints
from aidc_te.graph import FALLS, RISES, Bools, Graph

Choices = Callable[[int, Ints], tuple[Ints, Bools, Ints]]

_DOWN, _ACROSS, _UP = -1, 0, 1


class RouteChanges(NamedTuple):
    rewired: set[str]
    """The switches that have gained or lost a link."""
    towards: dict[str, set[str]]
    """By a switch that has NICs: the others that may reach it another way."""


class ChangesByClass(NamedTuple):
    rewired: Ints
    """The switches that have gained or lost a link."""
    unsure: Bools
    """By switch (rows) and group of NICs: whether it may reach them another way."""
    group: Ints
    """For each NIC index."""


class Routes:
    def __init__(self, topology: Topology | Graph, undrained: Topology | None = None) -> None:
        """`undrained` is the same fabric with the links up that are down only for a drain.

        A switch that runs its own routing knows nothing of drains, and goes on using them.
        """
        self.graph = graph = topology if isinstance(topology, Graph) else Graph(topology)
        self.undrained = undrained
        self._first, self._arcs = graph.by_tail(graph.live & graph.inner)
        self._going = graph.tier[graph.tail[self._arcs]] * 3 + graph.climb[self._arcs]
        """For each of those arcs, its tier and its way in one number."""
        self.destinations = Destinations(graph)
        self._edges, self._column = graph.edges
        self._hops = self.destinations.table()
        self._across: dict[int, Bools] = {}
        self._known: dict[tuple[int, int], tuple[Port, ...]] = {}

        tiers = sorted(set(graph.tier[: graph.switches].tolist()))
        for tier in tiers:
            for switches, hops in self._hops_by(_DOWN, tier):
                self._hops[switches] = np.minimum(self._hops[switches], hops)
        self.destinations.reopen(self._hops)
        self._way = np.where(self._hops < NO_ROUTE, np.int8(_DOWN), np.int8(_UP))
        for tier in reversed(tiers):
            for switches, hops in self._hops_by(_UP, tier):
                climbs = self._way[switches] == _UP
                self._hops[switches] = np.where(climbs, hops, self._hops[switches])
            self._route_across(tier)

    @cached_property
    def shortest(self) -> "ShortestRoutes":
        """The routes of the switches that run their own routing."""
        if self.undrained is None or self.undrained is self.graph.topology:
            return ShortestRoutes(self)
        return ShortestRoutes(Routes(self.graph.updated(self.undrained)))

    @cached_property
    def twins(self) -> list[int]:
        """Switches with the same number have the same `choices`, arc for arc."""
        return twins(self.graph, self.graph.slopes[0] != 0)

    def next_hops(self, switch: str, nic: Port) -> tuple[Port, ...]:
        """The ports by which the switch may send to the NIC; none if it has no route."""
        graph = self.graph
        here, index = graph.number[switch], graph.topology.nic_index[nic]
        last, column = graph.nic_arc[index] ^ 1, int(self._column[index])
        if not graph.live[last]:
            return ()
        if graph.tail[last] == here:
            return (graph.ports[last],)
        if (here, column) not in self._known:
            arcs, taken = self._choices(here, np.array([column]))
            self._known[here, column] = tuple(graph.ports[arc] for arc in arcs[taken[:, 0]])
        return self._known[here, column]

    def table(self, switch: str) -> dict[tuple[Port, ...], tuple[Port, ...]]:
        """For each set of next hops, the NICs that the switch reaches by it."""
        graph, here = self.graph, self.graph.number[switch]
        arcs, taken = self._choices(here, np.arange(len(self._edges)))
        patterns = [row.tobytes() for row in taken.T]
        ports = {
            pattern: tuple(graph.ports[arc] for arc in arcs[np.frombuffer(pattern, bool)])
            for pattern in set(patterns)
        }
        live = graph.live[graph.nic_arc]
        edges = self._edges.tolist()
        table = defaultdict(list)
        for arc, column in zip(
            graph.nic_arc[live].tolist(), self._column[live].tolist(), strict=True
        ):
            if (
                hops := (graph.ports[arc ^ 1],)
                if edges[column] == here
                else ports[patterns[column]]
            ):
                table[hops].append(graph.ports[arc])
        return {hops: tuple(nics) for hops, nics in table.items()}

    def ecmp_path(
        self, src: Port, dst: Port, key: object, pinned_ports: Iterable[Port] = ()
    ) -> tuple[Port, ...] | None:
        """The path that hashing gives, or None. Each `key`, such as a seed, hashes differently.

        The switch of one of the `pinned_ports` sends by that port.
        """
        topology, path = self.graph.topology, [src]
        pinned = {node_of(port): (port,) for port in pinned_ports}
        if not topology.link[src].up:
            return None
        while (arrival := topology.peer(path[-1])) != dst:
            switch = arrival.partition(":")[0]
            routes = self if topology.node[switch].abilities.routes else self.shortest
            hops = pinned.get(switch) or routes.next_hops(switch, dst)
            if not hops or len(path) > self.graph.switches:
                return None
            digest = hashlib.blake2b(f"{key} {src} {dst} {switch}".encode(), digest_size=8).digest()
            path.append(hops[int.from_bytes(digest) % len(hops)])
        return tuple(path)

    def ecmp_arcs(
        self,
        src: Ints,
        dst: Ints,
        seed: int,
        width: int,
        choices: Choices | None = None,
        pins: Ints | None = None,
    ) -> Ints:
        """Many paths at once, for NIC indices that have routes: each hop is drawn at random.

        A row holds the arcs between switches, and then -1 up to `width`. `choices` stands in for
        `distinct_choices`, and `pins` has, for each path, the arcs that are pinned.
        """
        graph, random = self.graph, np.random.default_rng(seed)
        paths = np.full((len(src), width), -1)
        here, goal = graph.head[graph.nic_arc[src]], graph.head[graph.nic_arc[dst]]
        for hop in range(width):
            for switch, rows in by_switch(here, here != goal):
                arcs, taken, column = (choices or self.distinct_choices)(switch, dst[rows])
                count = taken.sum(axis=0)
                drawn = (np.cumsum(count) - count)[column] + random.integers(count[column])
                paths[rows, hop] = arcs[np.nonzero(taken.T)[1][drawn]]
                if pins is not None:
                    row, place = np.nonzero(
                        (graph.tail[pins[rows]] == switch) & (pins[rows] != NONE)
                    )
                    paths[rows[row], hop] = pins[rows[row], place]
            here = np.where(here != goal, graph.head[paths[:, hop]], here)
        return paths

    def distance(self, src: Ints, dst: Ints) -> Hops:
        """The arcs between switches on the route of each pair of NIC indices, or NO_ROUTE."""
        graph = self.graph
        first, last = graph.nic_arc[src], graph.nic_arc[dst]
        hops = self._hops_to(graph.head[first], self._column[dst])
        hops[~(graph.live[first] & graph.live[last])] = NO_ROUTE
        return hops

    def choices(self, switch: int, nics: Ints) -> tuple[Ints, Bools]:
        """The switch's arcs to other switches, and which of them (rows) lead to each NIC index."""
        return self._choices(switch, self._column[nics])

    def distinct_choices(self, switch: int, nics: Ints) -> tuple[Ints, Bools, Ints]:
        """As `choices`, but NICs of one switch share a column. Also returns each one's column."""
        columns, column = np.unique(self._column[nics], return_inverse=True)
        return *self._choices(switch, columns), column

    def stub_choices(self, switch: int, nics: Ints) -> tuple[Ints, Bools]:
        """As `choices`, but alike for all stubs of a class: none is taken for the NICs' own."""
        arcs, kinds = self._arcs_of(switch), self.destinations.kind[self._column[nics]]
        beyond = self._hops[self.graph.head[arcs, None], kinds]
        return arcs, beyond + 1 == self._hops[switch, kinds]

    def changes_since(self, earlier: "Routes") -> RouteChanges:
        """Where next hops may differ from those on the same cabling with other links down."""
        graph, (rewired, unsure, group) = self.graph, self.changes_by_class(earlier)
        names = np.array([node.name for node in graph.nodes[: graph.switches]], object)
        groups = dict(zip(names[self._edges[self._column]], group.tolist(), strict=True))
        towards = {n: set(names[unsure[:, g]]) for n, g in groups.items() if unsure[:, g].any()}
        return RouteChanges(set(names[rewired]), towards)

    def changes_by_class(self, earlier: "Routes") -> ChangesByClass:
        """As `changes_since`, in arrays that do not grow with switches times leaves."""
        graph, now, then = self.graph, self.destinations.kind, earlier.destinations.kind
        rewired = graph.live != earlier.graph.live
        is_routed = any(s.driver and not s.abilities.routes for s in graph.topology.switches)
        apart = np.arange(len(now)) if is_routed else now * len(then) + then
        _, columns, group = np.unique(apart, return_index=True, return_inverse=True)
        now, then = now[columns], then[columns]
        differs = self._hops[:, now] != earlier._hops[:, then]
        differs |= self._way[:, now] != earlier._way[:, then]
        if is_routed:
            differs |= self.shortest.hops != earlier.shortest.hops
            rewired |= self.shortest.graph.live != earlier.shortest.graph.live
        unsure, (first, arcs) = differs.copy(), (self._first, self._arcs)
        if self.undrained:
            first, arcs = graph.by_tail(graph.inner)
        for switch in np.flatnonzero(differs.any(axis=1)).tolist():
            neighbours = graph.head[arcs[first[switch] : first[switch + 1]]]
            unsure[neighbours] |= differs[switch]
        for arc in self._across.keys() & earlier._across.keys():
            unsure[graph.tail[arc]] |= self._across[arc][now] != earlier._across[arc][then]
        ends = np.unique(graph.tail[rewired])
        return ChangesByClass(ends[ends < graph.switches], unsure, group[self._column])

    def _arcs_of(self, switch: int) -> Ints:
        return self._arcs[self._first[switch] : self._first[switch + 1]]

    def _hops_to(self, switches: Ints | int, columns: Ints) -> Hops:
        return self.destinations.look_up(self._hops, switches, columns)

    def _way_to(self, switches: Ints | int, columns: Ints) -> Hops:
        return self.destinations.look_up(self._way, switches, columns, own=_DOWN)

    def _choices(self, switch: int, columns: Ints) -> tuple[Ints, Bools]:
        arcs, kinds = self._arcs_of(switch), self.destinations.kind[columns]
        head, climb = self.graph.head[arcs, None], self.graph.climb[arcs, None]
        hops, arrives = self._hops[switch, kinds], head == self._edges[columns]
        # Beyond the last hop, the table speaks of another member of the class.
        onward = self._hops[head, kinds] + 1 == hops
        onward &= (climb != _DOWN) | (self._way[head, kinds] == _DOWN)
        taken = (climb == self._way[switch, kinds]) & np.where(arrives, hops == 1, onward)
        taken &= self._edges[columns] != switch
        for row in np.flatnonzero(climb == _ACROSS):
            taken[row] &= self._across[arcs[row]][kinds]
        return arcs, taken

    def _hops_by(self, way: int, tier: int) -> Iterator[tuple[list[int], Hops]]:
        """The switches of the tier that go this way to the same neighbours, with their hops."""
        graph = self.graph
        arcs = self._arcs[self._going == tier * 3 + way]
        switches, first = np.unique(graph.tail[arcs], return_index=True)
        heads, starts, alike = graph.head[arcs], [*first.tolist(), len(arcs)], defaultdict(list)
        for index, switch in enumerate(switches.tolist()):
            alike[heads[starts[index] : starts[index + 1]].tobytes()].append(switch)
        for neighbours, group in alike.items():
            beyond = self._hops[np.frombuffer(neighbours, np.int64)]
            yield group, np.minimum(beyond.min(axis=0) + 1, NO_ROUTE)

    def _route_across(self, tier: int) -> None:
        graph = self.graph
        arcs = self._arcs[self._going == tier * 3 + _ACROSS]
        if not len(arcs):
            return
        rows, first, tail = np.unique(graph.tail[arcs], return_index=True, return_inverse=True)
        head = np.searchsorted(rows, graph.head[arcs])
        slope, spare = graph.slopes[0][arcs], graph.slopes[1][arcs]
        descends = self._way[rows] == _DOWN
        start = np.where(descends, self._hops[rows], np.int16(NO_ROUTE))

        hops, taken = _spread(start, first, tail, head, slope, np.ones(len(arcs), bool))
        if spare.any():
            # Taking the shortest way can strand a switch behind a forbidden turn. A tree cannot.
            tree_hops, tree_taken = _spread(start, first, tail, head, slope, ~spare)
            stranded = ((hops == NO_ROUTE) & (tree_hops < NO_ROUTE)).any(axis=0)
            hops[:, stranded], taken[:, stranded] = tree_hops[:, stranded], tree_taken[:, stranded]

        crosses = ~descends & (hops < NO_ROUTE) & (hops <= self._hops[rows])
        while (entered := taken & crosses[tail] & ~(crosses | descends)[head]).any():
            arc, column = np.nonzero(entered)
            crosses[head[arc], column] = True
        self._hops[rows] = np.where(crosses, hops, self._hops[rows])
        self._way[rows] = np.where(crosses, _ACROSS, self._way[rows])
        self._across.update(zip(arcs.tolist(), taken, strict=True))


class ShortestRoutes:
    """The next hops of a routing protocol such as BGP: all that lie on a path of fewest hops.

    In a whole Clos these are the default routes. Elsewhere they may go down and up again, or take
    a turn that is forbidden in a ring.
    """

    def __init__(self, routes: Routes) -> None:
        self.legal = routes
        """The default routes on the same links."""
        self.graph = graph = routes.graph
        self._first, self._arcs = first, arcs = graph.by_tail(graph.live & graph.inner)
        self.hops: Hops = routes._hops[:, routes.destinations.kind]
        """From each switch (rows) to each switch that has NICs."""
        self.hops[routes._edges, np.arange(len(routes._edges))] = 0
        self.column: Ints = routes._column
        """The column of each NIC index."""
        alike = defaultdict(list)
        for switch in np.flatnonzero(np.diff(first)).tolist():
            neighbours = np.unique(graph.head[arcs[first[switch] : first[switch + 1]]])
            alike[tuple(neighbours.tolist())].append(switch)
        # The default routes are seldom longer, so starting from them takes few rounds.
        is_settled = False
        while not is_settled:
            is_settled = True
            for beyond, switches in alike.items():
                onward = self.hops[list(beyond)].min(axis=0) + np.int16(1)
                if (onward < self.hops[switches]).any():
                    self.hops[switches], is_settled = np.minimum(self.hops[switches], onward), False

    def next_hops(self, switch: str, nic: Port) -> tuple[Port, ...]:
        """As `Routes.next_hops`."""
        graph = self.graph
        here, index = graph.number[switch], graph.topology.nic_index[nic]
        if not (graph.live[graph.nic_arc[index]] and self.hops[here, self.column[index]]):
            return self.legal.next_hops(switch, nic)
        arcs = self._arcs[self._first[here] : self._first[here + 1]]
        return tuple(graph.ports[arc] for arc in arcs[self.leads(arcs, np.array(index))])

    def legal_choices(self, switch: int) -> tuple[Bools, Bools]:
        """The next hops (rows) that keep every path legal, and the columns with a default route.

        Those are the default routes among them, and others that turn no path upwards again.
        """
        graph, legal, columns = self.graph, self.legal, np.arange(self.hops.shape[1])
        arcs, default = legal._choices(switch, columns)
        beyond, climb = graph.head[arcs], graph.climb[arcs, None].astype(np.int8)
        arrives = np.where(self.hops[beyond] > self.hops[switch], -climb, _UP).min(0, initial=_UP)
        other = (legal._way_to(beyond[:, None], columns) <= climb) & (climb <= arrives)
        other &= legal._hops_to(beyond[:, None], columns) < NO_ROUTE
        other &= graph.slopes[0][arcs, None] == 0
        is_nearer = self.hops[beyond] < self.hops[switch]
        return (default | other) & is_nearer, np.asarray(default.any(axis=0))

    def leads(self, arc: Ints, nic: Ints) -> Bools:
        """Whether each arc between switches is a next hop towards the NIC index beside it."""
        graph, column = self.graph, self.column[nic]
        is_nearer = self.hops[graph.head[arc], column] < self.hops[graph.tail[arc], column]
        return is_nearer & graph.live[arc]

    def distinct_choices(self, switch: int, nics: Ints) -> tuple[Ints, Bools, Ints]:
        """As `Routes.distinct_choices` of `legal`, with the same arcs and columns."""
        arcs = self._arcs[self._first[switch] : self._first[switch + 1]]
        columns, column = np.unique(self.column[nics], return_inverse=True)
        beyond = self.hops[np.ix_(self.graph.head[arcs], columns)]
        return arcs, beyond < self.hops[switch, columns], column


def by_switch(switch: Ints, chosen: Bools) -> Iterator[tuple[int, Ints]]:
    """Each switch among the chosen rows, with its rows."""
    rows = np.flatnonzero(chosen)
    rows = rows[np.argsort(switch[rows], kind="stable")]
    switches, first = np.unique(switch[rows], return_index=True)
    return zip(switches.tolist(), np.split(rows, first[1:]), strict=False)


def _spread(
    start: Hops, first: Ints, tail: Ints, head: Ints, slope: Ints, allowed: Bools
) -> tuple[Hops, Bools]:
    """Breadth first through one tier, backwards: hop counts, and the arcs that give them.

    Arcs times columns are many, so those tables hold a bit for each column.
    """
    hops, columns = start.copy(), start.shape[1]
    rises = np.packbits(np.zeros(start.shape, bool), axis=1)
    taken, level = rises[tail], hops.min(initial=NO_ROUTE)
    while level < NO_ROUTE:
        reached, unreached = (np.packbits(hops == value, axis=1) for value in (level, NO_ROUTE))
        step = reached[head] & unreached[tail] * allowed[:, None]
        step &= ~(rises[head] * (slope == FALLS)[:, None])
        hops[_unpacked(np.bitwise_or.reduceat(step, first), columns)] = level + 1
        rises |= np.bitwise_or.reduceat(step * (slope == RISES)[:, None], first)
        taken |= step
        level = hops[hops > level].min(initial=NO_ROUTE)
    return hops, _unpacked(taken, columns)


def _unpacked(bits: NDArray[np.uint8], columns: int) -> Bools:
    return np.unpackbits(bits, axis=1, count=columns).view(bool)
