"""What the repair aims at, in order: the worst link, each tier's worst link, then every link.

A later aim never undoes an earlier one: `cap` holds what each arc may still rise to.
"""

import math

import numpy as np

from aidc_te.arrays import NONE, highest
from aidc_te.flows import Floats, Ints
from aidc_te.graph import Bools
from aidc_te.load import SLACK
from aidc_te.planning.paths.negotiation import Negotiation

_GRID = 720_720
"""Divisible by every number up to 16, so that common shares of a link are whole on it."""

_MOST_PATIENCE = 2e7
_PATIENCE_IN_A_HURRY = 2e3
_SMOOTHING_PASSES = 2
_LEAST_GAIN = 0.004


def balance(repair: Negotiation, floor: Floats, tolerated: Floats, distance: Ints) -> None:
    """`floor` is the load that cuts force near each arc. No arc need go below `tolerated`.

    Units with a home leave it only to lower a tier's worst link, and return if they can.
    """
    graph, load = repair.flows.graph, repair.load
    homeless = repair.home[:, 0] == NONE
    usable = graph.live & graph.inner
    tiers = graph.link_tiers[1]
    aim = np.maximum(floor, tolerated)

    cap = np.full(len(load), np.inf)
    _lower(repair, usable, floor.max(initial=1.0), tolerated, cap)
    peaks = highest(tiers[usable], load[usable], len(graph.link_tiers[0]))
    for tier in np.argsort(-peaks, kind="stable"):
        is_stuck = peaks[tier] == peaks.max() > floor.max() + SLACK
        if (arcs := usable & (tiers == tier)).any() and not is_stuck:
            _lower(repair, arcs, floor[arcs].max(), tolerated, cap)
    repair.go_home(cap)

    repair.movable[:] = homeless
    repair.negotiate(np.minimum(aim, cap), cap, np.zeros_like(usable), _patience(repair) / 8)
    smooth(repair, cap, tolerated, distance)


def smooth(repair: Negotiation, cap: Floats, tolerated: Floats, distance: Ints) -> None:
    """Even out the overloads and undo needless detours, moving no unit that has a home."""
    repair.movable[:] = repair.home[:, 0] == NONE
    for _ in range(_SMOOTHING_PASSES):
        detours = (repair.paths != NONE).sum(axis=1) > distance
        uneven = repair.crossing(repair.load > np.maximum(tolerated, 1) + SLACK) | detours
        if repair.effort.is_over or not repair.smooth(cap, uneven):
            break
    repair.movable[:] = True


def _lower(repair: Negotiation, arcs: Bools, bound: float, tolerated: Floats, cap: Floats) -> None:
    """Lower the worst of these arcs towards the bound, and tighten `cap` to the result.

    A target that is reached costs little and one that is missed costs much, so go down by halves,
    and after a miss by small steps. A slow search takes those from the start.
    """
    load, step = repair.load, _step(repair)

    def peak() -> float:
        return float(load[arcs & (load > tolerated + SLACK)].max(initial=bound))

    missed, stride = 0.0, 0.0 if repair.effort.lacks_machine_code else 0.5
    while peak() > bound + SLACK and not repair.effort.is_over:
        highest_gain = peak() - max(step, peak() * _LEAST_GAIN)
        target = min(peak() - stride * (peak() - max(bound, missed)), highest_gain)
        target = max(np.floor(target / step + 1e-4) * step, bound)
        if target <= missed + SLACK:
            break
        limit = np.where(arcs, np.minimum(np.maximum(target, tolerated), cap), cap)
        if not _reach(repair, limit, cap, arcs, _patience(repair)):
            if missed:
                break
            missed, stride = target, 0.0
    cap[arcs] = np.minimum(cap, np.maximum(peak(), tolerated))[arcs]


def _reach(repair: Negotiation, limit: Floats, cap: Floats, arcs: Bools, patience: float) -> bool:
    homeless = repair.home[:, 0] == NONE
    if homeless.all():
        return repair.negotiate(limit, cap, arcs, patience)
    repair.movable[:] = homeless
    reached = repair.negotiate(limit, cap, arcs, _patience(repair) / 8)
    repair.movable[:] = True
    if reached:
        return True
    before, peak = repair.paths.copy(), repair.load[arcs].max()
    if repair.negotiate(limit, cap, arcs, patience):
        return True
    if repair.load[arcs].max() > peak - SLACK:
        repair.paths[:] = before
        repair.recount()
    return False


def _patience(repair: Negotiation) -> float:
    """The arcs to try without a gain before giving up."""
    units = int((repair.movable & (repair.paths[:, 0] != NONE)).sum())
    units = min(units, repair.effort.units_to_place or units)
    most = _PATIENCE_IN_A_HURRY if repair.effort.is_urgent else _MOST_PATIENCE
    return min(40.0 * units * (units + 10), most)


def _step(repair: Negotiation) -> float:
    """Every load is a multiple of this."""
    if repair.is_fractional:
        return 1 / _GRID
    graph = repair.flows.graph
    demands = np.unique(repair.demands)[:1000]
    shares = demands[:, None] / np.unique(graph.capacity[graph.inner])[:1000]
    # In Python's integers, since a flow may be 2**63 times as fast as a link that it crosses.
    return max(math.gcd(*map(int, np.unique(np.rint(shares * _GRID)))), 1) / _GRID
