"""Splitting NIC pairs by queue pair: few of them, and only where that lowers the load."""

from bisect import bisect_left
from dataclasses import replace

import numpy as np

from aidc.fields import Port
from aidc.job import Job
from aidc_te.arrays import NONE, highest, ranks
from aidc_te.flows import Floats, Ints
from aidc_te.graph import Bools
from aidc_te.load import SLACK
from aidc_te.planning.bounds import Bound
from aidc_te.planning.demand import Flows, grouped
from aidc_te.planning.draft import Draft
from aidc_te.planning.effort import Effort
from aidc_te.planning.paths.choose import Depth, choose_paths
from aidc_te.planning.paths.repair import Repair
from aidc_te.planning.paths.units import units_of
from aidc_te.planning.rules import fitting
from aidc_te.routing import Routes

_PAIRS_PER_LINK = (1, 1, 1, 2, 4, 8)
_LEAST_GAIN = 0.02
_NEAR_ENOUGH = 1.03
_MOST_PARTS = 100_000
"""Rows of queue pairs that one plan adds: each costs time, and rules in switches."""
_ROUND_OF_PARTS = 40_000
"""A round that would add more serves only the fullest links."""


def source_ports(job: Job) -> dict[tuple[Port, Port], dict[int, int]]:
    """The UDP source ports that hosts reported, by NIC pair and queue pair."""
    ports: dict[tuple[Port, Port], dict[int, int]] = {}
    for one in job.connections:
        if one.source_port is not None:
            known = ports.setdefault((one.src, one.dst), dict(enumerate(job.source_ports)))
            known[one.queue_pair] = one.source_port
    return ports


def possible_parts(flows: Flows) -> Ints:
    """Each row's queue pairs; 1 if a switch could not tell them apart, or one would be empty."""
    parts = np.array([_told_apart(job) for job in flows.jobs], np.int64)[flows.job]
    if (parts == 1).all():
        return parts
    parts = np.where(parts > 1, parts * _channels(flows), 1)
    if flows.steering:
        parts[flows.steering.limits(flows.src, flows.dst)] = 1
    nic = flows.graph.topology.nic_index
    alike = [
        nic[src] * len(nic) + nic[dst]
        for job in flows.jobs
        for (src, dst), ports in source_ports(job).items()
        if len(set(ports.values())) < len(ports) and src in nic and dst in nic
    ]
    whole = (flows.bytes < parts) | np.isin(flows.src * len(nic) + flows.dst, alike)
    return np.where(np.isin(flows.pair, flows.pair[whole]), 1, parts)


def _channels(flows: Flows) -> Ints:
    """How many sets of its job's `queue_pairs` each row's NIC pair is known to have."""
    nic, found = flows.graph.topology.nic_index, dict[tuple[int, int, int], int]()
    for number, job in enumerate(flows.jobs):
        for one in job.connections:
            if one.queue_pair >= job.queue_pairs:
                key = number, nic[one.src], nic[one.dst]
                found[key] = max(found.get(key, 1), one.queue_pair // job.queue_pairs + 1)
    if not found:
        return np.ones(len(flows), np.int64)
    rows = zip(flows.job.tolist(), flows.src.tolist(), flows.dst.tolist(), strict=True)
    return np.array([found.get(row, 1) for row in rows], np.int64)


def _told_apart(job: Job) -> int:
    return job.queue_pairs if len(set(job.source_ports)) == len(job.source_ports) else 1


def split_where_it_helps(
    draft: Draft, parts: Ints, routes: Routes, bound: Bound, effort: Effort
) -> Draft:
    """`parts` is what each NIC pair may be split into, and `bound` allows for that."""
    graph, tier = draft.flows.graph, draft.flows.graph.link_tiers[1]
    aim = np.maximum(highest(tier, bound.floor, len(graph.link_tiers[0]))[tier], draft.tolerated())
    was_split = np.isin(np.arange(len(parts)), draft.flows.pair[draft.flows.part != NONE])
    parts = np.where(was_split, 1, parts)
    enough = _affordable(draft, parts[draft.flows.pair], aim)
    aim = np.maximum(aim, enough)
    # Parts can also relieve links that had no pair split, so the repair may go further.
    enough = np.minimum(enough, bound.value * _NEAR_ENOUGH)

    def routed(trial: Draft, depth: Depth) -> Draft | None:
        for _ in range(3):
            trial = choose_paths(trial, routes, bound, effort, depth, enough)
            trial = _regathered(trial, ~was_split[trial.flows.pair], effort)
            if not (crowded_out := _lack_rules(trial, routes, was_split)).any():
                return trial
            parts[trial.flows.pair[crowded_out]] = 1
            trial = trial.rejoined(crowded_out)
        return None

    # Links as full as these stay too full after placing alone, which would only bring more rounds.
    each_round = Depth.REPAIR if enough.any() else Depth.PLACE
    best = latest = draft
    for count in _PAIRS_PER_LINK:
        pair = latest.flows.pair
        chosen = _candidates(latest, (parts[pair] > 1) & (latest.flows.part == NONE), aim, count)
        added = len(latest.flows) - len(draft.flows) + parts[pair[chosen]].sum()
        if not chosen.any() or effort.is_over or (latest is not draft and added > _MOST_PARTS):
            break
        effort.report("Splitting by queue pair")
        trial = routed(_loosened(latest, np.where(chosen, parts[pair], 1)), each_round)
        if trial is None or (latest is not draft and not _is_better(trial, latest, aim)):
            break
        latest = trial
    if latest is not draft:
        for trial in (latest, None if enough.any() else routed(latest, Depth.REPAIR)):
            if trial and _is_better(trial, best, aim):
                best = trial
    return best


def _affordable(draft: Draft, parts: Ints, aim: Floats) -> Floats:
    """The load to put up with on each arc, so that a round stays within its number of parts."""
    load, (names, tier) = draft.loads(), draft.flows.graph.link_tiers
    peak = highest(tier, load, len(names))[tier]

    def is_affordable(level: float) -> bool:
        chosen = _candidates(draft, parts > 1, np.maximum(aim, np.minimum(level, peak)), 1)
        return bool(parts[chosen].sum() <= _ROUND_OF_PARTS)

    if parts[parts > 1].sum() <= _ROUND_OF_PARTS or is_affordable(0.0):
        return np.zeros(len(load))
    # The last level is below the worst links, which are served however many they are.
    levels = np.linspace(0, load.max(), 256, endpoint=False).tolist()
    level: float = levels[bisect_left(levels, True, hi=255, key=is_affordable)]
    return np.minimum(level, peak)


def _candidates(draft: Draft, splittable: Bools, aim: Floats, count: int) -> Bools:
    """The rows of `count` NIC pairs on each arc above its aim, from the phases that are heaviest.

    New pairs come first, then the largest.
    """
    flows, usage = draft.flows, draft.flows.usage(draft.paths)
    cell = usage.by_cell(flows.demand[usage.row])
    peak = usage.by_holder(cell)
    excess = usage.by_arc(peak) - (aim + SLACK) * flows.graph.capacity
    too_high = excess[usage.cell_arc] > peak[usage.cell_holder] - cell
    entries = np.flatnonzero(too_high[usage.cell] & splittable[usage.row])
    row = usage.row[entries]
    entries = entries[np.lexsort((-flows.demand[row], draft.home[row, 0] != NONE))]
    # The job of each arc's first entry gives way, in each of its phases.
    holder = usage.cell_holder[usage.cell[entries]]
    entries = entries[np.isin(holder, holder[grouped(usage.arc[entries])[0]])]
    return np.isin(flows.pair, flows.pair[usage.row[entries[ranks(usage.cell[entries]) < count]]])


def _loosened(draft: Draft, parts: Ints) -> Draft:
    split, new = draft.split(parts), np.repeat(parts > 1, parts)
    return replace(split, loose=new, home=np.where(new[:, None], NONE, split.home))


def _regathered(draft: Draft, new: Bools, effort: Effort) -> Draft:
    """Bring parts back to their whole path where that costs nothing, which saves their rules."""
    flows, units = draft.flows, units_of(draft.flows)
    new = new & (flows.part != NONE)
    home = np.where(new[:, None], draft.whole, NONE)[units.row]
    repair = Repair(flows, units, draft.paths[units.row], np.zeros(len(units), bool), home, effort)
    repair.go_home(np.maximum(repair.load, 1.0))
    paths = repair.paths[units.of_row]
    first, pair = grouped(flows.pair)
    together = new & ~np.isin(pair, pair[(paths != paths[first[pair]]).any(axis=1)])
    whole = np.where(together[:, None], paths, draft.whole)
    return replace(draft, paths=paths, whole=whole).rejoined(together)


def _lack_rules(draft: Draft, routes: Routes, was_split: Bools) -> Bools:
    """The rows of the newly split pairs whose rules do not fit after all the others'."""
    matches, rows = draft.matches()
    pair = draft.flows.pair[rows]
    is_new = (matches.whole != NONE) & ~was_split[pair]
    fits = fitting(routes, matches, np.where(is_new, pair + 1, 0))
    return np.isin(draft.flows.pair, pair[is_new & ~fits])


def _is_better(draft: Draft, other: Draft, aim: Floats) -> bool:
    load, before = draft.loads(), other.loads()
    if abs(load.max() - before.max()) > SLACK and max(load.max(), before.max()) > 1 + SLACK:
        return bool(load.max() < before.max())
    excess, earlier = (np.square(np.maximum(one - aim, 0)).sum() for one in (load, before))
    return bool(excess < earlier * (1 - _LEAST_GAIN))
