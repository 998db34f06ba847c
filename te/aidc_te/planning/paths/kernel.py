"""The repair's inner loop: take a unit off its path, and put it on the cheapest legal one.

These functions run as plain Python on small cases and compiled by numba on large ones, with the
same result. So they allocate nothing and use only what both can run.

`State.load` always holds every unit that is not `loose`. While one job's units are visited,
`phase_load` and `peak` hold that job's own part of it; at all other times they are zero. Jobs with
one phase simply add up, and are visited together as group 0, which needs neither.
"""

from typing import NamedTuple

from aidc_te.arrays import NONE
from aidc_te.flows import Floats, Ints
from aidc_te.graph import FALLS, RISES, Bools
from aidc_te.load import SLACK

NEVER = 1e200
"""Above any path's cost, which may be the square of the fastest rate over the slowest."""
_MASK = 2**16 - 1
_BACKWARD, _FORWARD, _JUST_FELL = range(3)
LABELS, EFFORT, RANDOM, SEARCHES, MOVES, LAST_EFFORT = COUNTERS = range(6)
"""A sweep ends early once EFFORT has passed LAST_EFFORT."""


class GraphArrays(NamedTuple):
    tier: Ints
    head: Ints
    up_first: Ints
    up: Ints
    across_first: Ints
    across: Ints
    slope: Ints
    long: Bools
    switch_key: Ints
    per_bit: Floats
    """The load that 1 bit/s puts on each arc."""


class Work(NamedTuple):
    group_first: Ints
    unit: Ints
    """The units, group by group."""
    src: Ints
    dst: Ints
    size: Floats
    stays_local: Bools
    job_key: Ints
    """Multiplied by an arc's `switch_key`, it ranks the switches, in another order for each job
    that has several phases. The job's phases then favour the same switches, where they take turns
    on links and leave the rest to other jobs."""
    entry_first: Ints
    entry_phase: Ints
    entry_demand: Floats
    home: Ints
    """The path in the previous plan, if it had one."""


class State(NamedTuple):
    paths: Ints
    loose: Bools
    movable: Bools
    forced: Bools
    """Units to reroute even if no link of theirs is over its limit."""
    load: Floats
    limit: Floats
    price: Floats
    phase_load: Floats
    peak: Floats
    counters: Ints


class Labels(NamedTuple):
    """The search's partial paths. `at` finds the best one by kind and switch."""

    at: Ints
    kind: Ints
    switch: Ints
    arc: Ints
    parent: Ints
    hops: Ints
    cost: Floats


class Terms(NamedTuple):
    """What a path costs, where one hop costs 1."""

    pressure: float
    """Going over a limit."""
    smoothing: float = 0.0
    """The square of a load's excess over 1."""
    noise: float = 0.0
    rank_penalty: float = 0.0
    """A hop through the switch that the job ranks last."""
    move_penalty: float = 0.0
    """Being off the previous path."""


def sweep(fabric: GraphArrays, work: Work, state: State, labels: Labels, terms: Terms) -> None:
    """Reroute, one by one, each movable unit that is loose, forced or on a link over its limit."""
    for group in range(len(work.group_first) - 1):
        first, last = work.group_first[group], work.group_first[group + 1]
        entered = False
        start = _random(state) % max(last - first, 1) if terms.noise else 0
        for index in range(last - first):
            unit = work.unit[first + (start + index) % (last - first)]
            if not (state.movable[unit] and _is_unsettled(state, unit)):
                continue
            if state.counters[EFFORT] > state.counters[LAST_EFFORT]:
                break
            if group and not entered:
                _enter(fabric, work, state, group)
                entered = True
            if not state.loose[unit]:
                _shift(fabric, work, state, unit, group, -1.0)
            _reroute(fabric, work, state, labels, terms, unit)
            _shift(fabric, work, state, unit, group, 1.0)
            state.loose[unit] = False
        if entered:
            _leave(work, state, group)


def _random(state: State) -> int:
    state.counters[RANDOM] = state.counters[RANDOM] * 48271 % 2147483647
    return int(state.counters[RANDOM])


def _is_unsettled(state: State, unit: int) -> bool:
    for arc in state.paths[unit]:
        if arc == NONE:
            break
        if state.load[arc] > state.limit[arc] + SLACK:
            return True
    return bool(state.loose[unit] or state.forced[unit])


def _enter(fabric: GraphArrays, work: Work, state: State, group: int) -> None:
    for unit in work.unit[work.group_first[group] : work.group_first[group + 1]]:
        for arc in state.paths[unit]:
            if arc == NONE or state.loose[unit]:
                break
            for entry in range(work.entry_first[unit], work.entry_first[unit + 1]):
                phase = work.entry_phase[entry]
                state.phase_load[arc, phase] += work.entry_demand[entry] * fabric.per_bit[arc]
                state.peak[arc] = max(state.peak[arc], state.phase_load[arc, phase])


def _leave(work: Work, state: State, group: int) -> None:
    for unit in work.unit[work.group_first[group] : work.group_first[group + 1]]:
        for arc in state.paths[unit]:
            if arc == NONE:
                break
            state.peak[arc] = 0.0
            for entry in range(work.entry_first[unit], work.entry_first[unit + 1]):
                state.phase_load[arc, work.entry_phase[entry]] = 0.0


def _shift(
    fabric: GraphArrays, work: Work, state: State, unit: int, group: int, sign: float
) -> None:
    """Add the unit's demand to its path, or take it off."""
    for arc in state.paths[unit]:
        if arc == NONE:
            break
        if not group:
            state.load[arc] += sign * work.size[unit] * fabric.per_bit[arc]
            continue
        for entry in range(work.entry_first[unit], work.entry_first[unit + 1]):
            phase = work.entry_phase[entry]
            load = (
                state.phase_load[arc, phase] + sign * work.entry_demand[entry] * fabric.per_bit[arc]
            )
            state.phase_load[arc, phase] = load if load > 1e-13 else 0.0
        peak = 0.0
        for load in state.phase_load[arc]:
            peak = max(peak, load)
        state.load[arc] += peak - state.peak[arc]
        state.peak[arc] = peak


def _arc_cost(
    fabric: GraphArrays, work: Work, state: State, terms: Terms, unit: int, arc: int
) -> float:
    """Always positive, so that the cheapest path has no loop."""
    # Rounding can leave a load below zero, once a far larger flow has come and gone.
    load, peak, per_bit = max(state.load[arc], 0.0), state.peak[arc], fabric.per_bit[arc]
    room = state.limit[arc] + SLACK - (load - peak)
    new_peak, over = peak, 0.0
    for entry in range(work.entry_first[unit], work.entry_first[unit + 1]):
        share = work.entry_demand[entry] * per_bit
        reached = state.phase_load[arc, work.entry_phase[entry]] + share
        new_peak = max(new_peak, reached)
        # Phase by phase, or a unit could hide behind another phase that is also too high.
        over += min(share, max(reached - room, 0.0))
    added, price = new_peak - peak, state.price[arc]
    before, after = max(load - 1.0, 0.0), max(load + added - 1.0, 0.0)
    hop = work.size[unit] * per_bit * (4.0 if fabric.long[arc] else 1.0)
    rank = (work.job_key[unit] * fabric.switch_key[arc] & _MASK) / _MASK
    return float(
        hop * (1.0 + terms.rank_penalty * rank)
        + added * (price + 0.1 * min(load, 1.0))
        + over * (terms.pressure + price * 3.0)
        + terms.smoothing * (after * after - before * before)
    )


def _path_cost(
    fabric: GraphArrays, work: Work, state: State, terms: Terms, unit: int, path: Ints
) -> float:
    cost = 0.0
    for arc in path:
        if arc != NONE:
            cost += _arc_cost(fabric, work, state, terms, unit, arc)
    return cost


def _reroute(
    fabric: GraphArrays, work: Work, state: State, labels: Labels, terms: Terms, unit: int
) -> None:
    path, home = state.paths[unit], work.home[unit]
    best = NEVER
    if not state.loose[unit]:
        best = _path_cost(fabric, work, state, terms, unit, path) * (1.0 - 1e-9)
    if home[0] != NONE:
        pull = terms.move_penalty * work.size[unit] * fabric.per_bit[home[0]]
        cost = _path_cost(fabric, work, state, terms, unit, home) - pull
        if cost < best:
            best = cost
            for hop in range(len(path)):
                path[hop] = home[hop]
    state.counters[SEARCHES] += 1
    forward = _search(fabric, work, state, labels, terms, unit, best)
    if forward != NONE:
        state.counters[MOVES] += 1
        _trace(labels, forward, path)
    for label in range(state.counters[LABELS]):
        labels.at[labels.kind[label], labels.switch[label]] = NONE


def _search(
    fabric: GraphArrays,
    work: Work,
    state: State,
    labels: Labels,
    terms: Terms,
    unit: int,
    best: float,
) -> int:
    """Climb from both ends, tier by tier. Returns the forward label where a path below `best`
    turns down, or NONE."""
    state.counters[LABELS] = 0
    _offer(state, labels, _FORWARD, work.src[unit], NONE, NONE, 0.0)
    _offer(state, labels, _BACKWARD, work.dst[unit], NONE, NONE, 0.0)
    found = NONE
    for tier in range(1, 6):
        ahead, behind = NEVER, NEVER
        known = state.counters[LABELS]
        for label in range(known):
            if fabric.tier[labels.switch[label]] < tier:
                continue
            if labels.kind[label] == _BACKWARD:
                behind = min(behind, labels.cost[label])
            else:
                ahead = min(ahead, labels.cost[label])
                cost = _meeting(state, labels, label)
                if cost < best:
                    best, found = cost, label
        for label in range(known):
            if _is_open(fabric, labels, label, tier):
                rest = ahead if labels.kind[label] == _BACKWARD else behind
                _climb(fabric, work, state, labels, terms, unit, label, best - rest)
        # Crossing comes after climbing, so that no path climbs from where it crossed to.
        label = 0
        while label < state.counters[LABELS]:
            if labels.kind[label] != _BACKWARD and _is_open(fabric, labels, label, tier):
                cost = _meeting(state, labels, label)
                if cost < best:
                    best, found = cost, label
                _cross(fabric, work, state, labels, terms, unit, label, best - behind)
            label += 1
    return found


def _is_open(fabric: GraphArrays, labels: Labels, label: int, tier: int) -> bool:
    switch = labels.switch[label]
    return bool(fabric.tier[switch] == tier and labels.at[labels.kind[label], switch] == label)


def _meeting(state: State, labels: Labels, forward: int) -> float:
    backward = labels.at[_BACKWARD, labels.switch[forward]]
    if backward == NONE or labels.hops[forward] + labels.hops[backward] > state.paths.shape[1]:
        return NEVER
    return float(labels.cost[forward] + labels.cost[backward])


def _climb(
    fabric: GraphArrays,
    work: Work,
    state: State,
    labels: Labels,
    terms: Terms,
    unit: int,
    label: int,
    most: float,
) -> None:
    kind, switch, cost = labels.kind[label], labels.switch[label], labels.cost[label]
    if cost >= most:
        return
    state.counters[EFFORT] += fabric.up_first[switch + 1] - fabric.up_first[switch]
    for up in fabric.up[fabric.up_first[switch] : fabric.up_first[switch + 1]]:
        if not (fabric.long[up] and work.stays_local[unit]):
            arc = up ^ 1 if kind == _BACKWARD else up
            reached = cost + _arc_cost(fabric, work, state, terms, unit, arc)
            if reached < most:
                reached += _jitter(fabric, work, state, terms, unit, arc)
                _offer(state, labels, kind, fabric.head[up], arc, label, reached)


def _cross(
    fabric: GraphArrays,
    work: Work,
    state: State,
    labels: Labels,
    terms: Terms,
    unit: int,
    label: int,
    most: float,
) -> None:
    switch, cost = labels.switch[label], labels.cost[label]
    if cost >= most:
        return
    state.counters[EFFORT] += fabric.across_first[switch + 1] - fabric.across_first[switch]
    for arc in fabric.across[fabric.across_first[switch] : fabric.across_first[switch + 1]]:
        if fabric.long[arc] and work.stays_local[unit]:
            continue
        if labels.kind[label] == _JUST_FELL and fabric.slope[arc] == RISES:
            continue
        reached = cost + _arc_cost(fabric, work, state, terms, unit, arc)
        if reached < most and not _has_visited(labels, label, fabric.head[arc]):
            kind = _JUST_FELL if fabric.slope[arc] == FALLS else _FORWARD
            reached += _jitter(fabric, work, state, terms, unit, arc)
            _offer(state, labels, kind, fabric.head[arc], arc, label, reached)


def _jitter(
    fabric: GraphArrays, work: Work, state: State, terms: Terms, unit: int, arc: int
) -> float:
    """Breaks ties differently in each search."""
    mixed = (arc + 1) * (state.counters[SEARCHES] % 65521 * 40503 + 12345) & _MASK
    return float(terms.noise * work.size[unit] * fabric.per_bit[arc] * mixed / _MASK)


def _has_visited(labels: Labels, label: int, switch: int) -> bool:
    while label != NONE and labels.switch[label] != switch:
        label = labels.parent[label]
    return label != NONE


def _offer(
    state: State, labels: Labels, kind: int, switch: int, arc: int, parent: int, cost: float
) -> None:
    old, new = labels.at[kind, switch], state.counters[LABELS]
    if (old != NONE and labels.cost[old] <= cost) or new == len(labels.cost):
        return
    state.counters[LABELS] += 1
    labels.at[kind, switch] = new
    labels.kind[new], labels.switch[new], labels.cost[new] = kind, switch, cost
    labels.arc[new], labels.parent[new] = arc, parent
    labels.hops[new] = 0 if parent == NONE else labels.hops[parent] + 1


def _trace(labels: Labels, forward: int, path: Ints) -> None:
    label = forward
    while labels.parent[label] != NONE:
        path[labels.hops[label] - 1] = labels.arc[label]
        label = labels.parent[label]
    label = labels.at[_BACKWARD, labels.switch[forward]]
    for hop in range(labels.hops[forward], len(path)):
        path[hop] = labels.arc[label]
        if labels.parent[label] != NONE:
            label = labels.parent[label]
