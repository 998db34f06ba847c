"""Which rules a plan needs at each switch, and what fits in `max_rules`.

A match needs a rule wherever the rules beneath it would not surely send it its way. A switch with
too many merges them by destination: one rule sends all traffic for a NIC the commonest way, and
only the exceptions keep their own. A merged rule also catches traffic that nobody announced, so
it only ever picks one of the default's next hops. A switch that matches by destination only has
merged rules alone, and no switch gets a rule that it cannot hold.
"""

from dataclasses import dataclass

import numpy as np

from aidc.abilities import Matching
from aidc_te.arrays import NONE, ranks
from aidc_te.flows import Ints
from aidc_te.graph import Bools
from aidc_te.planning.demand import grouped
from aidc_te.routing import Routes, by_switch
from aidc_te.steering import Steering


@dataclass(frozen=True, eq=False)
class Matches:
    """NIC pairs, and the queue pairs of those that are split, with their paths between switches."""

    dst: Ints
    paths: Ints
    whole: Ints
    """For a queue pair, the row of its NIC pair; else NONE."""
    steering: Steering | None


@dataclass(frozen=True, eq=False)
class Needs:
    """One row for each hop of a match that needs a rule. Rows that are merged share a `rule`."""

    match: Ints
    arc: Ints
    merged: Bools
    rule: Ints


def needs(routes: Routes, matches: Matches, switches: Bools) -> Needs:
    """The needs at these switches."""
    graph, steering = routes.graph, matches.steering
    match, hop = np.nonzero(_holdable(steering, matches) if steering else matches.paths != NONE)
    arc = matches.paths[match, hop]
    switch, dst = graph.tail[arc], matches.dst[match]
    is_default, needed = np.zeros(len(arc), bool), np.zeros(len(arc), bool)
    for here, rows in by_switch(switch, switches[switch]):
        arcs, taken, column = (steering or routes).distinct_choices(here, dst[rows])
        is_default[rows] = taken[np.searchsorted(arcs, arc[rows]), column]
        needed[rows] = ~is_default[rows] | (taken.sum(axis=0) > 1)[column]

    is_part = matches.whole[match] != NONE
    parts = np.flatnonzero(is_part & switches[switch])
    beneath = matches.paths[matches.whole[match[parts]]]
    meets = ((graph.tail[beneath] == switch[parts, None]) & (beneath != NONE)).any(axis=1)
    differs = (beneath != arc[parts, None]).all(axis=1)
    needed[parts] = np.where(meets, differs, needed[parts])

    crowded = np.bincount(switch[needed], minlength=graph.switches) > graph.rule_budget
    rows = np.flatnonzero(needed & is_default & ~is_part & crowded[switch])
    first, way = grouped(arc[rows] * len(graph.nic_arc) + dst[rows])
    popularity = np.bincount(way)
    order = np.argsort(-popularity, kind="stable")
    commonest = order[grouped((switch * len(graph.nic_arc) + dst)[rows[first[order]]])[0]]
    merges = np.isin(way, commonest[popularity[commonest] > 1])

    merged, rule = np.zeros(len(arc), bool), np.arange(len(arc))
    merged[rows[merges]] = True
    rule[rows[merges]] = rows[first[way[merges]]]
    if steering:
        rows = np.flatnonzero(steering.by_destination[switch])
        first, destination = grouped(switch[rows] * len(graph.nic_arc) + dst[rows])
        merged[rows], rule[rows] = True, rows[first[destination]]
    return Needs(match[needed], arc[needed], merged[needed], grouped(rule[needed])[1])


def _holdable(steering: Steering, matches: Matches) -> Bools:
    """The hops for which their switch could hold a rule."""
    holdable: Bools = matches.paths != NONE
    match, arc = np.nonzero(holdable)[0], matches.paths[holdable]
    least = np.where(matches.whole[match] == NONE, Matching.DESTINATION, Matching.SOURCE_PORT)
    is_able = steering.matching[steering.graph.tail[arc]] >= least
    holdable[matches.paths != NONE] = is_able & steering.allows(arc, matches.dst[match])
    return holdable


def fitting(routes: Routes, matches: Matches, rank: Ints) -> Bools:
    """The matches whose rules fit. Those of lower `rank` are served first."""
    graph, count = routes.graph, len(rank)
    passing = np.bincount(graph.tail[matches.paths[matches.paths != NONE]], None, graph.switches)
    if not (crowded := passing > graph.rule_budget).any():
        return np.ones(count, bool)
    wanted = needs(routes, matches, crowded)
    switch = graph.tail[wanted.arc]
    fits, hopeless = np.zeros(count, bool), np.zeros(count, bool)
    # A match that fails at one switch frees its rules at the others, so go round again.
    for _ in range(4):
        rows = np.flatnonzero(~hopeless[wanted.match])
        rows = rows[np.lexsort((rank[wanted.match[rows]], ~fits[wanted.match[rows]]))]
        rules = rows[np.sort(grouped(wanted.rule[rows])[0])]
        rules = rules[ranks(switch[rules]) < graph.rule_budget[switch[rules]]]
        lacking = ~np.isin(wanted.rule, wanted.rule[rules], kind="table")
        fits = np.bincount(wanted.match[lacking], minlength=count) == 0
        if fits.all():
            break
        in_use = np.isin(wanted.rule[rules], wanted.rule[fits[wanted.match]], kind="table")
        full = np.bincount(switch[rules[in_use]], minlength=graph.switches) >= graph.rule_budget
        hopeless[wanted.match[lacking & full[switch]]] = True
    return fits
