"""The load that is forced on each border cut, kept from edit to edit.

It is a lower bound whatever the paths, so a cut changes only if a flow that must cross it comes or
goes, or if one of its links does.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from aidc.plan import Cut
from aidc_te.arrays import NONE, highest
from aidc_te.flows import Floats, Ints
from aidc_te.graph import Bools, Graph
from aidc_te.load import SLACK
from aidc_te.planning.bounds.bound import Proof, described, tiers_of
from aidc_te.planning.bounds.cuts import (
    Cuts,
    Partition,
    at_nic,
    border_arcs,
    border_cuts,
    partitions,
)
from aidc_te.planning.bounds.packing import Forced, Pieces, forced_load
from aidc_te.planning.demand import Flows


@dataclass(frozen=True, eq=False)
class Border:
    """The cuts of one partition."""

    partition: Partition
    cuts: Cuts
    forced: Forced
    tier: Ints
    """By cut, the tier of its links; NONE if they are of several."""

    @classmethod
    def all_of(cls, flows: Flows, parts: Ints) -> tuple[Self, ...]:
        pieces, found = Pieces.of(flows, parts), []
        for partition in partitions(flows.graph):
            cuts = border_cuts(flows, partition)
            forced, tier = forced_load(flows, pieces, cuts), tiers_of(flows.graph, cuts)
            found.append(
                cls(partition, replace(cuts, crossed=cuts.crossed[:0].copy()), forced, tier)
            )
        return tuple(found)

    def between(self, tails: Ints, heads: Ints) -> Bools:
        """The cuts that part any of these pairs of switches, in that direction."""
        near, far = self.partition.group[tails], self.partition.group[heads]
        chosen = np.zeros(self.cuts.count, bool)
        chosen[2 * near[near != far]] = chosen[2 * far[near != far] + 1] = True
        return chosen

    def arcs_in(self, chosen: Bools) -> Ints:
        return self.cuts.arc[chosen[self.cuts.arc_cut]] if chosen.any() else self.cuts.arc[:0]

    def recounted(self, flows: Flows, pieces: Pieces, chosen: Bools) -> Self:
        """`flows` include all that cross the chosen cuts, and their graph has all their arcs."""
        if not chosen.any():
            return self
        cuts = border_cuts(flows, self.partition)
        cuts = replace(cuts, crossed=np.where(chosen[cuts.crossed], cuts.crossed, NONE))
        columns = zip(forced_load(flows, pieces, cuts), self.forced, strict=True)
        forced = Forced(*(np.where(chosen, new, old) for new, old in columns))
        return replace(
            self, forced=forced, tier=np.where(chosen, tiers_of(flows.graph, cuts), self.tier)
        )


def relinked(borders: Sequence[Border], graph: Graph) -> tuple[Border, ...] | None:
    """With other links down. None if that parts the switches differently."""
    groups = [partition.group for partition in partitions(graph)]
    if not np.array_equal(groups, [border.partition.group for border in borders]):
        return None
    return tuple(replace(b, cuts=border_arcs(graph, b.partition)) for b in borders)


def floor(borders: Sequence[Border], graph: Graph) -> Floats:
    """As `Bound.floor`, for the arcs between switches of a region."""
    found, arcs = np.ones(len(graph.ports)), np.flatnonzero(graph.live & graph.inner)
    for border in borders:
        near, far = (border.partition.group[end[arcs]] for end in (graph.tail, graph.head))
        forced = np.maximum(border.forced.load[2 * near], border.forced.load[2 * far + 1])
        found[arcs] = np.maximum(found[arcs], forced * (near != far))
    return found


def proof(borders: Sequence[Border], graph: Graph, load: Floats) -> Proof:
    """The best of these cuts, and of the NICs' links, whose `load` no path changes."""
    by_tier, best = np.zeros(len(graph.link_tiers[0])), Proof(0.0, None, load[:0])
    for tier, arcs in enumerate(graph.tier_arcs):
        if len(arcs) and not graph.inner[arcs[0]]:
            arc = int(arcs[load[arcs].argmax()])
            by_tier[tier] = load[arc]
            if load[arc] > best.value + SLACK:
                best = best._replace(value=float(load[arc]), cut=_nic_cut(graph, arc, load))
    for border in borders:
        forced, is_level = border.forced, border.tier != NONE
        np.maximum(
            by_tier,
            highest(border.tier[is_level], forced.load[is_level], len(by_tier)),
            out=by_tier,
        )
        if forced.load[worst := int(forced.load.argmax())] > best.value + SLACK:
            cut = described(graph, border.cuts, forced, worst)
            best = best._replace(value=float(forced.load[worst]), cut=cut)
    return best._replace(by_tier=by_tier)


def _nic_cut(graph: Graph, arc: int, load: Floats) -> Cut:
    own = np.array([arc])
    cuts = Cuts(1, own[:0], own, own * 0, lambda _: at_nic(graph, arc))
    return described(
        graph, cuts, Forced(load[own], load[own] * graph.capacity[own], graph.capacity[own]), 0
    )
