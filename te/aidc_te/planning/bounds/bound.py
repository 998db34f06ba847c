"""The best of many cuts, and what it says in words."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from aidc.plan import Cut
from aidc.units import RATE
from aidc_te.arrays import NONE, highest, lowest, numbered, sums
from aidc_te.flows import Floats, Ints
from aidc_te.graph import Bools, Graph
from aidc_te.load import SLACK, Crossings
from aidc_te.planning.bounds.cuts import (
    Cuts,
    border_cuts,
    cuts_around,
    minimum_cuts,
    nic_cuts,
    partitions,
)
from aidc_te.planning.bounds.packing import Forced, Pieces, forced_load
from aidc_te.planning.demand import Flows, grouped
from aidc_te.planning.effort import Effort
from aidc_te.steering import Steering


class Proof(NamedTuple):
    """What a plan's summary says of its lower bound."""

    value: float
    cut: Cut | None
    by_tier: Floats


class Bound:
    """No choice of legal paths has a max_load below `value`, if each flow is in `parts` pieces.

    It allows for the switches' abilities. `divisible` has the flows that a switch may spread.
    """

    def __init__(self, flows: Flows, parts: Ints, divisible: Bools | None = None) -> None:
        graph = flows.graph
        self.value = 0.0
        self.cut: Cut | None = None
        self.floor: Floats = np.ones(len(graph.ports))
        """For each arc, the highest load forced by a cut that holds it; at least 1."""
        self.by_tier: Floats = np.zeros(len(graph.link_tiers[0]))
        self._flows, self._pieces = flows, Pieces.of(flows, parts)
        self._divisible = np.zeros(len(flows), bool) if divisible is None else divisible
        self._partitions = list(partitions(graph))
        self._add(nic_cuts(flows))
        for partition in self._partitions:
            self._add(border_cuts(flows, partition))

    def tighten(self, effort: Effort) -> None:
        """Add the minimum cuts, which cost a max flow each. Only the first call does anything."""
        while self._partitions:
            for cuts in minimum_cuts(self._flows, self._partitions.pop()):
                if effort.is_over:
                    return
                self._add(cuts)

    def explain(self, worst: float, pairs: Ints, effort: Effort) -> None:
        """Look for a cut that forces the load `worst`, which these NIC pairs meet."""
        for cuts in cuts_around(self._flows, np.isin(self._flows.pair, pairs)):
            if effort.is_over or self.value > worst - SLACK:
                return
            self._add(cuts)

    def proven_by_search(self, value: float) -> None:
        if value > self.value + SLACK:
            self.value = value
            self.cut = Cut(f"a search of all paths by CP-SAT proves that none is below {value:.4g}")

    def forced_by_routing(self, load: Floats) -> None:
        """Take in the load that switches put on each arc by routes that no pin can change."""
        graph = self._flows.graph
        load = np.where(graph.live, load, 0.0)
        np.maximum.at(self.by_tier, graph.link_tiers[1], load)
        if load.max() > self.value + SLACK:
            arc = int(load.argmax())
            self.value, capacity = float(load[arc]), float(graph.capacity[arc])
            words = (
                f"routes that no pin can change put {RATE.format(self.value * capacity)} on"
                f" {graph.ports[arc]}, which carries {RATE.format(capacity)}"
            )
            self.cut = Cut(words, (graph.ports[arc],), self.value * capacity, capacity)

    def add_divisible(self, cuts: Cuts, demand: Floats) -> None:
        """Take in cuts whose demand is known, and may be shared out over their links in any way."""
        capacity = sums(cuts.arc_cut, self._flows.graph.capacity[cuts.arc], cuts.count)
        load = demand / np.where(capacity > 0, capacity, np.inf)
        self._raise_to(cuts, Forced(load, demand, capacity))

    def _as_steered(self, cuts: Cuts, steering: Steering) -> tuple[Flows, Pieces, Cuts]:
        """The flows that cross the cuts, with those joined that must take the same link of one.

        If all links of a cut leave one switch that matches by destination, then all that goes to
        one NIC takes one of them, however it came there.
        """
        flows, graph = self._flows, self._flows.graph
        tail = highest(cuts.arc_cut, graph.tail[cuts.arc], cuts.count)
        by_destination = np.isin(tail, np.flatnonzero(steering.by_destination))
        by_destination &= tail == lowest(cuts.arc_cut, graph.tail[cuts.arc], cuts.count)
        row, cut, _ = Crossings.of(cuts.crossed)
        together = np.where(by_destination[cut], flows.dst[row], self._inseparable[row])
        place = numbered(cut * len(flows.slot_job) + flows.slot[row])[1]
        first, piece = grouped(place * (together.max(initial=0) + 1) + together)
        joined = replace(flows.take(row[first]), demand=sums(piece, flows.demand[row], len(first)))
        divisible = self._divisible[row[first]] & ~by_destination[cut[first]]
        pieces = Pieces.of(joined, self._pieces.number[row[first]], divisible)
        return joined, pieces, replace(cuts, crossed=cut[first, None])

    @cached_property
    def _inseparable(self) -> Ints:
        return numbered(self._flows.inseparable())[1]

    def _add(self, cuts: Cuts) -> None:
        if steering := self._flows.steering:
            self._raise_to(cuts, forced_load(*self._as_steered(cuts, steering)))
        else:
            self._raise_to(cuts, forced_load(self._flows, self._pieces, cuts))

    def _raise_to(self, cuts: Cuts, forced: Forced) -> None:
        np.maximum.at(self.floor, cuts.arc, forced.load[cuts.arc_cut])
        tier = tiers_of(self._flows.graph, cuts)
        np.maximum.at(self.by_tier, tier[tier != NONE], forced.load[tier != NONE])
        if forced.load.max(initial=0) > self.value + SLACK:
            worst = int(forced.load.argmax())
            self.value = float(forced.load[worst])
            self.cut = described(self._flows.graph, cuts, forced, worst)


def tiers_of(graph: Graph, cuts: Cuts) -> Ints:
    """By cut, the tier of its links; NONE if they are of several."""
    tier = graph.link_tiers[1][cuts.arc]
    top = highest(cuts.arc_cut, tier, cuts.count)
    return np.where(top == lowest(cuts.arc_cut, tier, cuts.count), top, NONE).astype(np.int64)


def described(graph: Graph, cuts: Cuts, forced: Forced, index: int) -> Cut:
    ports = tuple(graph.ports[arc] for arc in cuts.arc[cuts.arc_cut == index])
    load, demand, capacity = (float(column[index]) for column in forced)
    links = "the link" if len(ports) == 1 else f"the {len(ports):,} links"
    words = (
        f"{links} {cuts.where(index)} must carry {RATE.format(demand)} on {RATE.format(capacity)}"
    )
    if demand > capacity * (1 + SLACK):
        words += f", an oversubscription of {demand / capacity:.4g}"
    if load > demand / capacity + SLACK:
        words += f"; whole flows bring one of them to {load:.4g}"
    return Cut(words, ports, demand, capacity)
