"""The default routes: by destination, with ECMP, beneath every planned rule.

Towards one destination each switch goes one way only: down if it can, else across or up,
whichever is shorter. A switch that others cross to never goes up, and every hop lowers the hop
count. So whatever each switch's hash picks, a packet follows a legal path (see `aidc_te.graph`)
with no loop, and every pair that a legal path joins has a route.

The tables have a row for each switch and a column for each switch that has NICs.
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
from aidc_te.flows import Ints
from aidc_te.graph import FALLS, RISES, Bools, Graph

Hops = NDArray[np.int16]
Choices = Callable[[int, Ints], tuple[Ints, Bools, Ints]]

NO_ROUTE = 2**14
_DOWN, _ACROSS, _UP = -1, 0, 1


class RouteChanges(NamedTuple):
    rewired: set[str]
    """The switches that have gained or lost a link."""
    towards: dict[str, set[str]]
    """By a switch that has NICs: the others that may reach it another way."""


class Routes:
    def __init__(self, topology: Topology | Graph, undrained: Topology | None = None) -> None:
        """`undrained` is the same fabric with the links up that are down only for a drain.

        A switch that runs its own routing knows nothing of drains, and goes on using them.
        """
        self.graph = graph = topology if isinstance(topology, Graph) else Graph(topology)
        self.undrained = undrained
        self._usable = graph.live & graph.inner
        self._first, self._arcs = graph.by_tail(self._usable)
        self._edges, self._column = np.unique(graph.head[graph.nic_arc], return_inverse=True)
        self._hops = np.full((graph.switches, len(self._edges)), NO_ROUTE, np.int16)
        self._hops[self._edges, np.arange(len(self._edges))] = 0
        self._across: dict[int, Bools] = {}
        self._known: dict[tuple[int, int], tuple[Port, ...]] = {}

        tiers = sorted(set(graph.tier[: graph.switches].tolist()))
        for tier in tiers:
            for switch, hops in self._hops_by(_DOWN, tier):
                np.minimum(self._hops[switch], hops, out=self._hops[switch])
        self._way = np.where(self._hops < NO_ROUTE, np.int8(_DOWN), np.int8(_UP))
        for tier in reversed(tiers):
            for switch, hops in self._hops_by(_UP, tier):
                np.copyto(self._hops[switch], hops, where=self._way[switch] == _UP)
            self._route_across(tier)

    @cached_property
    def shortest(self) -> "ShortestRoutes":
        """The routes of the switches that run their own routing."""
        if self.undrained is None or self.undrained is self.graph.topology:
            return ShortestRoutes(self)
        return ShortestRoutes(Routes(self.graph.updated(self.undrained)))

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
        hops: Hops = self._hops[graph.head[first], self._column[dst]]
        hops[~(graph.live[first] & graph.live[last])] = NO_ROUTE
        return hops

    def choices(self, switch: int, nics: Ints) -> tuple[Ints, Bools]:
        """The switch's arcs to other switches, and which of them (rows) lead to each NIC index."""
        return self._choices(switch, self._column[nics])

    def distinct_choices(self, switch: int, nics: Ints) -> tuple[Ints, Bools, Ints]:
        """As `choices`, but NICs of one switch share a column. Also returns each one's column."""
        columns, column = np.unique(self._column[nics], return_inverse=True)
        return *self._choices(switch, columns), column

    def changes_since(self, earlier: "Routes") -> "RouteChanges":
        """Where next hops may differ from those on the same cabling with other links down."""
        graph = self.graph
        differs = (self._hops != earlier._hops) | (self._way != earlier._way)
        rewired = graph.live != earlier.graph.live
        if any(switch.driver and not switch.abilities.routes for switch in graph.topology.switches):
            differs |= self.shortest.hops != earlier.shortest.hops
            rewired |= self.shortest.graph.live != earlier.shortest.graph.live
        unsure, (first, arcs) = differs.copy(), (self._first, self._arcs)
        if self.undrained:
            first, arcs = graph.by_tail(graph.inner)
        for switch in np.flatnonzero(differs.any(axis=1)).tolist():
            neighbours = graph.head[arcs[first[switch] : first[switch + 1]]]
            unsure[neighbours] |= differs[switch]
        for arc in self._across.keys() & earlier._across.keys():
            unsure[graph.tail[arc]] |= self._across[arc] != earlier._across[arc]
        names = np.array([node.name for node in graph.nodes[: graph.switches]], object)
        ends = graph.tail[rewired]
        columns = np.flatnonzero(unsure.any(axis=0))
        return RouteChanges(
            set(names[ends[ends < graph.switches]]),
            {names[self._edges[column]]: set(names[unsure[:, column]]) for column in columns},
        )

    def _choices(self, switch: int, columns: Ints) -> tuple[Ints, Bools]:
        arcs = self._arcs[self._first[switch] : self._first[switch + 1]]
        beyond = np.ix_(self.graph.head[arcs], columns)
        way, climb = self._way[switch, columns], self.graph.climb[arcs, None]
        taken = (climb == way) & (self._hops[beyond] + 1 == self._hops[switch, columns])
        taken &= (climb != _DOWN) | (self._way[beyond] == _DOWN)
        for row in np.flatnonzero(climb == _ACROSS):
            taken[row] &= self._across[arcs[row]][columns]
        return arcs, taken

    def _hops_by(self, way: int, tier: int) -> Iterator[tuple[int, Hops]]:
        """Each switch of the tier that can go this way, with its hop counts if it does."""
        graph = self.graph
        first, arcs = graph.by_tail(
            self._usable & (graph.climb == way) & (graph.tier == tier)[graph.tail]
        )
        heads, starts = graph.head[arcs], first.tolist()
        by_neighbours: dict[bytes, Hops] = {}
        for switch in np.flatnonzero(np.diff(first)).tolist():
            neighbours = heads[starts[switch] : starts[switch + 1]]
            if (key := neighbours.tobytes()) not in by_neighbours:
                by_neighbours[key] = np.minimum(self._hops[neighbours].min(axis=0) + 1, NO_ROUTE)
            yield switch, by_neighbours[key]

    def _route_across(self, tier: int) -> None:
        graph = self.graph
        _, arcs = graph.by_tail(
            self._usable & (graph.climb == _ACROSS) & (graph.tier == tier)[graph.tail]
        )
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
        self.hops: Hops = routes._hops.copy()
        """From each switch (rows) to each switch that has NICs."""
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
        other = (
            (legal._way[beyond] <= climb) & (climb <= arrives) & (legal._hops[beyond] < NO_ROUTE)
        )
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
    """Breadth first through one tier, backwards: hop counts, and the arcs that give them."""
    hops, rises = start.copy(), np.zeros(start.shape, bool)
    taken = np.zeros((len(tail), start.shape[1]), bool)
    level = hops.min(initial=NO_ROUTE)
    while level < NO_ROUTE:
        step = (hops == level)[head] & (hops == NO_ROUTE)[tail] & allowed[:, None]
        step &= ~((slope == FALLS)[:, None] & rises[head])
        hops[np.logical_or.reduceat(step, first)] = level + 1
        rises |= np.logical_or.reduceat(step & (slope == RISES)[:, None], first)
        taken |= step
        level = hops[hops > level].min(initial=NO_ROUTE)
    return hops, taken
