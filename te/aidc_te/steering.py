"""What the switches' abilities allow a plan to do.

A switch whose routes come from a routing protocol sends along shortest paths, and knows nothing of
aidc's legal paths. A pin there must name one of those next hops: every hop then brings a packet
nearer, so no loop can form, whichever of the pins are installed. The same limit holds at a switch
that cannot tell senders apart, because its pins also catch traffic that nobody announced.
"""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from aidc.abilities import Abilities, Matching
from aidc_te.arrays import NONE, highest, lowest
from aidc_te.flows import Ints
from aidc_te.graph import Bools
from aidc_te.routing import Routes, by_switch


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

    @classmethod
    def of(cls, routes: Routes, abilities: Mapping[str, Abilities] | None) -> "Steering | None":
        """None if no switch limits the plan. One that is not named can do what its driver can."""
        switches, given = routes.graph.topology.switches, abilities or {}
        if not given and not any(switch.driver for switch in switches):
            return None
        each = tuple(given.get(switch.name) or switch.abilities for switch in switches)
        is_limited = any(one.matching < Matching.SOURCE_PORT or not one.routes for one in each)
        return cls(routes, each) if is_limited else None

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

    def forbids(self, paths: Ints, dst: Ints) -> Bools:
        """The paths that the switches cannot hold, beside the ones in earlier rows."""
        row, hop = np.nonzero(paths != NONE)
        arc, forbidden = paths[row, hop], np.zeros(len(paths), bool)
        forbidden[row[~self.allows(arc, dst[row])]] = True
        shared = self.by_destination[self.graph.tail[arc]] & ~forbidden[row]
        row, arc = row[shared], arc[shared]
        rule = self.graph.tail[arc] * len(self.graph.nic_arc) + dst[row]
        _, first, rule = np.unique(rule, return_index=True, return_inverse=True)
        forbidden[row[arc != arc[first[rule]]]] = True
        return forbidden

    def leaves_open(self, paths: Ints, dst: Ints) -> Bools:
        """The paths that pass a switch which takes no pins, and has more than one next hop."""
        row, hop = np.nonzero(paths != NONE)
        switch, is_open = self.graph.tail[paths[row, hop]], np.zeros(len(paths), bool)
        for here, hops in by_switch(switch, self.takes_no_pins[switch]):
            _, taken, column = self.distinct_choices(here, dst[row[hops]])
            is_open[row[hops]] |= (taken.sum(axis=0) > 1)[column]
        return is_open

    def matching_within_reach(self, src: Ints, dst: Ints) -> tuple[Ints, Ints]:
        """The least and the most that any switch can match, of those that each flow might pass.

        Those are its site's switches, or all switches for a flow between sites.
        """
        island, is_local = self._islands(src, dst)
        count = self.graph.switches
        least = lowest(self._island, self.matching, count)[island]
        most = highest(self._island, self.matching, count)[island]
        return (
            np.where(is_local, least, self.matching.min()).astype(np.int64),
            np.where(is_local, most, self.matching.max()).astype(np.int64),
        )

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

    @cached_property
    def _island(self) -> Ints:
        """Switches have the same number if links inside a site join them."""
        graph = self.graph
        return graph.components(np.ones(len(graph.nodes), bool), graph.live & ~graph.long)

    def _islands(self, src: Ints, dst: Ints) -> tuple[Ints, Bools]:
        """The island where each flow starts, and whether it ends there too."""
        first, last = (self._island[self.graph.head[self.graph.nic_arc[end]]] for end in (src, dst))
        return first, first == last
