"""Where a switch sends a packet when all its next hops are dead, before any controller knows.

A *view* is shortest-path routing that shuns some links: those of one half of the upper switches,
those of the other half, or a long link with all that share its risks. The switch marks the packet
with a view that leads around the failure, and hands it to a neighbour.

Invariants:
- A marked packet follows its view alone and is never marked again. Each hop lowers its cost, so
  it cannot loop, even when its destination's switch is dead.
- Views follow from the declared topology only. No job, drain or failure changes them, so they have
  no intermediate states.
- Marked packets are to travel in a lossy class. A spine cannot tell a dead leaf from a dead link,
  so two spines that bounced lossless packets to each other would close a PFC wait cycle.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np

from aidc.fields import Port
from aidc.topology import Topology, node_of
from aidc_te.destinations import NO_ROUTE, Destinations, Hops, twins
from aidc_te.flows import Ints
from aidc_te.graph import Bools, Graph
from aidc_te.routing import Routes

MAX_VIEWS = 7
NO_EXIT = -1

_SHUNNED = 64
"""What a shunned link costs: more than any path of other links."""
_MAX_TRIES = 16
# What an exit is sure to avoid. The bits are in order of worth.
_NODE, _RISKS, _LINK = 1, 2, 4


@dataclass(frozen=True, eq=False)
class _View:
    weight: Hops
    """By arc."""
    cost: Hops
    """A row for each switch and a column for each class of `Destinations`."""
    entry: Hops
    """By switch: the least weight of an arc into it."""


class Detours:
    def __init__(self, routes: Routes) -> None:
        """`routes` are those of the declared topology."""
        self.graph, self._routes = routes.graph, routes
        graph = routes.graph
        self._usable = graph.live & graph.inner
        self._first, self._arcs = graph.by_tail(self._usable)
        self._edges, self._column = graph.edges
        self._risks = defaultdict[str, list[int]](list)
        for index, link in enumerate(graph.topology.links):
            for name in link.risk_groups if self._usable[2 * index] else ():
                self._risks[name] += (2 * index, 2 * index + 1)
        # A view may shun these, and so tell the switches at their ends from others like them.
        at_risk = np.zeros_like(graph.long)
        at_risk[list(chain(*self._risks.values()))] = True
        self.destinations = Destinations(graph, graph.long | at_risk)
        half = _halves(graph, self._edges)
        self._views = [
            self._view((half[graph.tail] == h) | (half[graph.head] == h)) for h in (0, 1)
        ]
        self._cover_links_across()
        self.twins = twins(graph, at_risk, *(view.weight for view in self._views))
        """Switches with the same number have the same `choices` and `exits`, arc for arc."""

    @property
    def views(self) -> range:
        return range(len(self._views))

    def choices(self, view: int, switch: int, nics: Ints) -> tuple[Ints, Bools]:
        """As `Routes.choices`, for packets that are marked with a view."""
        own, arcs, columns = self._views[view], self._arcs_of(switch), self._column[nics]
        beyond = self._beyond(own, arcs, columns) + own.weight[arcs, None]
        return arcs, beyond == self.destinations.look_up(own.cost, switch, columns)

    def stub_choices(self, view: int, switch: int, nics: Ints) -> tuple[Ints, Bools]:
        """As `Routes.stub_choices`, likewise."""
        own, arcs, columns = self._views[view], self._arcs_of(switch), self._column[nics]
        beyond = self._beyond(own, arcs, columns) + own.weight[arcs, None]
        return arcs, beyond == own.cost[switch, self.destinations.kind[columns]]

    def fail_together(self, arcs: Sequence[int]) -> bool:
        """Whether one failure can take all these arcs of a switch: a neighbour, or a risk."""
        head, links = self.graph.head.item, self.graph.topology.links
        if head(arcs[0]) == head(arcs[-1]) and len(set(map(head, arcs))) == 1:
            return True
        return bool(self._risks) and any(
            all(name in links[arc // 2].risk_groups for arc in arcs)
            for name in links[arcs[0] // 2].risk_groups
        )

    def exits(self, switch: int, failed: Ints, nics: Ints, live: Bools) -> tuple[Ints, Ints]:
        """For each failed arc of a switch and NIC index: a `live` arc or NO_EXIT, and a view.

        The exit avoids the failed link and, where it can, the links that share a risk with it and
        the switch at its end. Of the best, the shortest is taken.
        """
        arcs = self._arcs_of(switch)
        if not len(arcs := arcs[live[arcs]]):
            return np.full(len(nics), NO_EXIT), np.zeros(len(nics), np.int64)
        columns = self._column[nics]
        worth = np.concatenate([self._worth(v, arcs, failed, columns) for v in self._views])
        cost = np.concatenate([self._beyond(v, arcs, columns) for v in self._views])
        # Each failure starts its search elsewhere, so that a dead switch's traffic spreads.
        turn = (np.arange(len(worth))[:, None] - np.searchsorted(arcs, failed)) % len(worth)
        best = ((worth * (NO_ROUTE + 1) - cost) * len(worth) - turn).argmax(axis=0)
        found = worth[best, np.arange(len(best))] >= _LINK
        return np.where(found, arcs[best % len(arcs)], NO_EXIT), best // len(arcs) * found

    def _arcs_of(self, switch: int) -> Ints:
        return self._arcs[self._first[switch] : self._first[switch + 1]]

    def _beyond(self, view: _View, arcs: Ints, columns: Ints) -> Hops:
        """The cost from the end of each arc (rows)."""
        return self.destinations.look_up(view.cost, self.graph.head[arcs, None], columns)

    def _sharing_risks(self, arc: int) -> list[int]:
        names = self.graph.topology.links[arc // 2].risk_groups
        return [other for name in names for other in self._risks[name]]

    def _worth(self, view: _View, arcs: Ints, failed: Ints, columns: Ints) -> Ints:
        """What leaving by each arc (rows) avoids of each failure.

        No shortest path from a switch uses an arc if it costs less than any path through that arc.
        """
        head, weight, beyond = self.graph.head, view.weight, self._beyond(view, arcs, columns)
        past = self.destinations.look_up(view.cost, head[failed], columns)
        through = view.entry[self.graph.tail[failed]] + weight[failed] + past
        avoids = (head[arcs, None] != head[failed]) & (beyond < np.minimum(through, NO_ROUTE))
        worth = avoids * (_LINK + _RISKS + _NODE * (beyond < view.entry[head[failed]] + past))
        for arc in np.unique(failed).tolist() if self._risks else ():
            if shared := self._sharing_risks(arc):
                its = np.flatnonzero(failed == arc)
                onward = self._beyond(view, np.array(shared), columns[its])
                least = (onward + weight[shared, None]).min(axis=0)
                meets = (beyond[:, its] >= least) | np.isin(arcs, shared)[:, None]
                worth[:, its] &= ~(_RISKS * meets)
        return np.asarray(worth, np.int64)

    def _view(self, shunned: Bools) -> _View:
        """Bellman-Ford, up and down the tiers. Switches with the same neighbours share a step."""
        graph, weight = self.graph, np.where(shunned, _SHUNNED, 1).astype(np.int16)
        classes, cost = self.destinations, self.destinations.table()
        classes.reopen(cost)
        for place in np.unique(classes.kind, return_index=True)[1].tolist():
            arcs = self._arcs_of(classes.edges[place])
            np.minimum.at(cost[:, classes.kind[place]], graph.head[arcs], weight[arcs ^ 1])
        alike = defaultdict[bytes, list[int]](list)
        for switch in np.argsort(graph.tier[: graph.switches], kind="stable").tolist():
            if len(arcs := self._arcs_of(switch)):
                alike[graph.head[arcs].tobytes() + weight[arcs].tobytes()].append(switch)
        steps, is_settled = list(alike.values()), False
        while not is_settled:
            is_settled = True
            for switches in steps:
                arcs = self._arcs_of(switches[0])
                offer = (cost[graph.head[arcs]] + weight[arcs, None]).min(axis=0)
                if (offer < (known := cost[switches])).any():
                    cost[switches], is_settled = np.minimum(known, offer), False
            steps.reverse()
        entry = np.full(graph.switches, _SHUNNED, np.int16)
        entry[graph.head[self._usable & ~shunned]] = 1
        return _View(weight, cost, entry)

    def _cover_links_across(self) -> None:
        """Rings and shared risks do not fall into halves: add views while they help."""
        graph = self.graph
        for arc, columns, known in islice(self._exposed(), _MAX_TRIES):
            ends = [graph.tail[arc], graph.head[arc]]
            shunned = np.isin(graph.tail, ends) & np.isin(graph.head, ends)
            shunned[self._sharing_risks(arc)] = True
            view = self._view(shunned)
            if (self._best_worth(view, arc, columns) > known).any():
                self._views.append(view)
            if len(self._views) == MAX_VIEWS:
                return

    def _exposed(self) -> Iterator[tuple[int, Ints, Ints]]:
        """Each default next hop across a tier that the views so far cannot always replace."""
        graph, seen = self.graph, set()
        across = np.flatnonzero(self._usable & ((graph.climb == 0) | graph.long))
        if not len(across):
            return
        # One switch stands for its class.
        members = np.unique(self.destinations.kind, return_index=True)[1]
        routes, nics = self._routes, np.unique(self._column, return_index=True)[1][members]
        for arc in across.tolist():
            tail = int(graph.tail[arc])
            if (key := (tail, graph.head[arc], *self._sharing_risks(arc))) not in seen:
                seen.add(key)
                arcs, taken = routes.choices(tail, nics)
                columns = members[taken[np.searchsorted(arcs, arc)]]
                known = np.max([self._best_worth(v, arc, columns) for v in self._views], axis=0)
                if (known < _LINK + _RISKS).any():
                    yield arc, columns, known

    def _best_worth(self, view: _View, arc: int, columns: Ints) -> Ints:
        arcs, failed = self._arcs_of(self.graph.tail[arc]), np.full(len(columns), arc)
        worth: Ints = self._worth(view, arcs, failed, columns).max(axis=0) & ~_NODE
        return worth


def _halves(graph: Graph, edges: Ints) -> Ints:
    """0 or 1 for each switch that has no NICs, else -1, such that each half joins all it can.

    The switches of a tier take turns, but a plane stays in one half from the top down.
    """
    half = np.full(len(graph.nodes), -1)
    first, arcs = graph.by_tail(graph.inner & (graph.climb >= 0))
    tiers = defaultdict[tuple[int, int], list[int]](list)
    for switch in np.setdiff1d(np.arange(graph.switches), edges).tolist():
        tiers[-graph.tier[switch], graph.site[switch]].append(switch)
    for _, switches in sorted(tiers.items()):
        above = [set(half[graph.head[arcs[first[s] : first[s + 1]]]]) - {-1} for s in switches]
        has_planes = set().union(*above) == {0, 1}
        for index, (switch, halves) in enumerate(zip(switches, above, strict=True)):
            half[switch] = min(halves) if has_planes and len(halves) == 1 else index % 2
    return half


def spare_nics(topology: Topology) -> dict[Port, Port]:
    """For each NIC whose link is down, one of the same host to use in its place.

    It is the next on the host that stands in for the fewest, so that failures do not pile up.
    """
    spares: dict[Port, Port] = {}
    uses: Counter[Port] = Counter()
    down = {port for link in topology.links_down for port in (link.a, link.b)}
    for nic in sorted(
        filter(topology.nic_index.__contains__, down), key=topology.nic_index.__getitem__
    ):
        own = topology.ports[node_of(nic)]
        at = own.index(nic)
        if working := [other for other in own[at:] + own[:at] if other not in down]:
            spares[nic] = spare = min(working, key=uses.__getitem__)
            uses[spare] += 1
    return spares
