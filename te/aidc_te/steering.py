"""What the switches' abilities allow a plan to do.

A switch whose routes come from a routing protocol sends along shortest paths, and knows nothing of
aidc's legal paths. A pin there must name one of those next hops: every hop then brings a packet
nearer, so no loop can form, whichever of the pins are installed. The same limit holds at a switch
that cannot tell senders apart, because its pins also catch traffic that nobody announced.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aidc.abilities import Abilities, Matching
from aidc_te.arrays import NONE
from aidc_te.flows import Ints
from aidc_te.graph import Bools
from aidc_te.routing import Routes


class NextHops(NamedTuple):
    """The ways that are open to a flow which may meet a limited switch: all are shortest.

    Towards column c of the routes, switch s has the set ``n = hop_set[s, c]``, whose arcs are
    ``arc[first[n] : first[n + 1]]``. A switch that takes pins is offered only those that keep
    paths legal, if it has any.
    """

    hop_set: NDArray[np.int32]
    first: Ints
    arc: Ints
    are_legal: bool
    """Every path through them is a legal one."""


class Steering:
    """The abilities of a fabric's switches, as arrays by switch number."""

    def __init__(self, routes: Routes, abilities: tuple[Abilities, ...]) -> None:
        self.routes, self.graph, self.abilities = routes, routes.graph, abilities
        self.matching: Ints = np.array([one.matching for one in abilities], np.int64)
        self.takes_no_pins: Bools = self.matching == Matching.NOTHING
        self.by_destination: Bools = self.matching == Matching.DESTINATION
        self._has_own_routes = np.array([not one.routes for one in abilities])
        self.keeps_shortest: Bools = self._has_own_routes | (self.matching < Matching.NIC_PAIR)
        """The switches that a flow may leave only along a shortest path."""
        self.is_limited: Bools = self._has_own_routes | (self.matching < Matching.SOURCE_PORT)

    @classmethod
    def of(cls, routes: Routes, abilities: Mapping[str, Abilities] | None) -> "Steering | None":
        """None if no switch limits the plan. One that is not named can do what its driver can."""
        switches, given = routes.graph.topology.switches, abilities or {}
        if not given and not any(switch.driver for switch in switches):
            return None
        each = tuple(given.get(switch.name) or switch.abilities for switch in switches)
        steering = cls(routes, each)
        return steering if steering.is_limited.any() else None

    def distinct_choices(self, switch: int, nics: Ints) -> tuple[Ints, Bools, Ints]:
        """As `Routes.distinct_choices`: the next hops that a packet with no pin may take."""
        arcs, taken, column = self.routes.shortest.distinct_choices(switch, nics)
        if not self._has_own_routes[switch]:
            taken &= self.keeps_shortest[switch]
            taken[self.graph.live[arcs]] |= self.routes.distinct_choices(switch, nics)[1]
        return arcs, taken, column

    def allows(self, arc: Ints, dst: Ints) -> Bools:
        """Whether each arc's switch may send by it to the NIC index beside it."""
        return ~self.keeps_shortest[self.graph.tail[arc]] | self.routes.shortest.leads(arc, dst)

    @cached_property
    def next_hops(self) -> NextHops:
        graph, shortest = self.graph, self.routes.shortest
        nics = np.unique(shortest.column, return_index=True)[1]
        hop_set = np.zeros((graph.switches, len(nics)), np.int32)
        sets, sizes, arcs, are_legal = 0, [], [], True
        for switch in range(graph.switches):
            own, taken, _ = shortest.distinct_choices(switch, nics)
            legal, has_default = shortest.legal_choices(switch)
            if not self.takes_no_pins[switch]:
                taken &= legal | ~legal.any(axis=0)
            are_legal &= not (taken & ~legal & has_default).any()
            # Neighbouring columns mostly have the same next hops, and then share one set.
            opens = np.append(True, (taken[:, 1:] != taken[:, :-1]).any(axis=0))
            hop_set[switch] = sets + np.cumsum(opens) - 1
            sets += int(opens.sum())
            sizes.append(taken[:, opens].sum(axis=0))
            arcs.append(own[np.nonzero(taken[:, opens].T)[1]])
        first = np.append(0, np.cumsum(np.concatenate(sizes)))
        return NextHops(hop_set, first, np.concatenate(arcs), are_legal)

    def may_pin(self, pins: Ints, dst: Ints) -> Bools:
        """Which of these arcs, in a row for each NIC index, are `next_hops` that can be pinned."""
        hops, arcs = self.next_hops, len(self.graph.ports)
        found: Bools = (pins != NONE) & self.graph.inner[pins]
        row, arc = np.nonzero(found)[0], pins[found]
        switch = self.graph.tail[arc]
        wanted = hops.hop_set[switch, self.routes.shortest.column[dst[row]]].astype(np.int64)
        offered = np.repeat(np.arange(len(hops.first) - 1), np.diff(hops.first)) * arcs + hops.arc
        found[found.copy()] = np.isin(wanted * arcs + arc, offered) & ~self.takes_no_pins[switch]
        return found

    def disagree(self, pins: Ints, dst: Ints) -> Bools:
        """The rows that differ from an earlier one at a switch that matches by destination."""
        row, hop = np.nonzero(pins != NONE)
        shared = self.by_destination[self.graph.tail[pins[row, hop]]]
        row, arc = row[shared], pins[row, hop][shared]
        rule = self.graph.tail[arc] * len(self.graph.nic_arc) + dst[row]
        _, first, rule = np.unique(rule, return_index=True, return_inverse=True)
        return np.bincount(row[arc != arc[first[rule]]], minlength=len(pins)) > 0

    def limits(self, src: Ints, dst: Ints) -> Bools:
        """The flows that might pass a limited switch."""
        return self._within_reach(self.is_limited, src, dst)

    def tells_senders_apart(self, src: Ints, dst: Ints) -> Bools:
        """The flows that might pass a switch that can match their source."""
        return self._within_reach(self.matching >= Matching.NIC_PAIR, src, dst)

    def may_divide(self, src: Ints, dst: Ints) -> Bools:
        """The flows that a switch within their reach might spread over several next hops."""
        island, is_local = self._islands(src, dst)
        nics, nic = np.unique(dst, return_inverse=True)
        divided = np.zeros(len(dst), bool)
        for each in np.unique(self._island[self.takes_no_pins]).tolist():
            has_choice = np.zeros(len(nics), bool)
            for switch in np.flatnonzero(self.takes_no_pins & (self._island == each)).tolist():
                _, taken, column = self.distinct_choices(switch, nics)
                has_choice |= (taken.sum(axis=0) > 1)[column]
            divided |= has_choice[nic] & (~is_local | (island == each))
        return divided

    def _within_reach(self, chosen: Bools, src: Ints, dst: Ints) -> Bools:
        """A flow might pass any switch of its site, or any at all if it goes to another site."""
        island, is_local = self._islands(src, dst)
        return np.where(is_local, np.isin(island, self._island[chosen]), chosen.any())

    @cached_property
    def _island(self) -> Ints:
        """Switches have the same number if links inside a site join them."""
        graph = self.graph
        return graph.components(np.ones(len(graph.nodes), bool), graph.live & ~graph.long)

    def _islands(self, src: Ints, dst: Ints) -> tuple[Ints, Bools]:
        """The island where each flow starts, and whether it ends there too."""
        first, last = (self._island[self.graph.head[self.graph.nic_arc[end]]] for end in (src, dst))
        return first, first == last
