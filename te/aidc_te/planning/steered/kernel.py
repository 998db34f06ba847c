"""The inner loops of the search for pins. As in `paths.kernel`, numba can compile them.

A unit holds one pin at each switch that it reaches and that takes pins. Any other switch spreads
it evenly over its next hops, so an arc may carry only a *share* of a unit.

Invariants:
- Units with the same destination NIC are numbered consecutively, and are visited together.
- At a switch that matches by destination, those of them that are not `loose` have the same pin.
- `State.load` holds every unit that is not `loose`.
- Every next hop is one hop nearer to the destination, so a breadth-first walk comes to a switch
  only after all the switches that lead to it.
"""

from aidc_te.arrays import NONE
from aidc_te.flows import Ints
from aidc_te.load import SLACK
from aidc_te.planning.paths.kernel import EFFORT, LAST_EFFORT, MOVES, RANDOM, SEARCHES, Terms
from aidc_te.planning.steered.arrays import Arrays, Scratch, State, Survey, Switches, Work

_MASK = 2**16 - 1
_DRAINED = 1e15
"""The cost of a drained arc: more than that of any overload."""
_STAY = 0.15
"""The discount, in hops, on a pin that a loose unit had or was offered."""


def follow(at: Arrays, found: Survey) -> None:
    """See where each unit goes that is not loose."""
    switches, work, state, scratch = at
    written = 0
    for destination in range(len(work.destination_first) - 1):
        first, last = work.destination_first[destination], work.destination_first[destination + 1]
        for unit in range(first, last):
            if not state.loose[unit]:
                _share_pins(switches, state, scratch, unit)
        for unit in range(first, last):
            if state.loose[unit]:
                continue
            count = _spread(at, unit, found.stops_at_pins)
            if found.adds_load:
                _shift(at, unit, count, 1.0, 0.0, 0.0)
            _describe(at, found, unit, count)
            for index in range(count):
                if found.watched[scratch.arc[index]]:
                    found.crossings[unit] += 1
                    if written < len(found.arc):
                        found.arc[written] = scratch.arc[index]
                        found.share[written] = scratch.arc_share[index]
                        written += 1
        for unit in range(first, last):
            _clear(switches, state.pins[unit], scratch.shared_pin)


def _describe(at: Arrays, found: Survey, unit: int, count: int) -> None:
    """Fill in the unit's part of the survey. The arcs of one switch are listed together."""
    switches, work, state, scratch = at
    _note(switches, state.pins[unit], scratch.own_pin)
    here, hop, start = work.src[unit], 0, 0
    for index in range(count):
        arc = scratch.arc[index]
        switch = switches.tail[arc]
        found.expected[arc] |= scratch.arc_share[index] < 1.0 - 1e-9
        if index + 1 < count and switches.tail[scratch.arc[index + 1]] == switch:
            continue
        if not switches.takes_pins[switch]:
            found.unsteered[unit] |= index > start
        elif scratch.own_pin[switch] == NONE:
            found.missing_pins[unit] += 1
        if switch == here:
            drawn = _next(_next((work.key[unit] + switch * 7919) % 2147483629 + 1) ^ switch) >> 8
            found.path[unit, hop] = scratch.arc[start + drawn % (index + 1 - start)]
            here, hop = switches.head[found.path[unit, hop]], hop + 1
        start = index + 1
    _clear(switches, state.pins[unit], scratch.own_pin)


def sweep(at: Arrays, terms: Terms) -> None:
    """Reroute each movable unit that is loose, forced or on a link over its limit.

    Those of one destination are all lifted before any is put back, which frees the pins that they
    share. Without noise, they go back where they were if the new pins turn out worse.
    """
    work, state, scratch = at.work, at.state, at.scratch
    destinations = len(work.destination_first) - 1
    start = _random(state) if terms.noise > 0.05 else 0
    for turn in range(destinations):
        if state.counters[EFFORT] > state.counters[LAST_EFFORT]:
            break
        destination = (start + turn) % destinations
        first, last = work.destination_first[destination], work.destination_first[destination + 1]
        count = 0
        for unit in range(first, last):
            if state.movable[unit] and _is_unsettled(at, unit):
                scratch.lifted[count] = unit
                _copy(state.pins[unit], scratch.lifted_pins[count])
                count += 1
        if not count:
            continue
        loss = _carry_lifted(at, terms, count, -1.0)
        loss += _reroute_lifted(at, terms, first, last, count, start)
        if not terms.noise and loss > 1e-9:
            _carry_lifted(at, terms, count, -1.0)
            for index in range(count):
                _copy(scratch.lifted_pins[index], state.pins[scratch.lifted[index]])
            _carry_lifted(at, terms, count, 1.0)


def _carry_lifted(at: Arrays, terms: Terms, count: int, sign: float) -> float:
    """Add the lifted units to the load, or take them off. Returns what `_shift` does."""
    state, scratch = at.state, at.scratch
    loss = 0.0
    for unit in scratch.lifted[:count]:
        if not state.loose[unit]:
            arcs = _spread(at, unit, False)
            loss += _shift(at, unit, arcs, sign, terms.pressure, terms.smoothing)
    return loss


def _reroute_lifted(
    at: Arrays, terms: Terms, first: int, last: int, count: int, start: int
) -> float:
    switches, state, scratch = at.switches, at.state, at.scratch
    index, loss = 0, 0.0
    for unit in range(first, last):
        if index < count and scratch.lifted[index] == unit:
            index += 1
        elif not state.loose[unit]:
            _share_pins(switches, state, scratch, unit)
    for index in range(count):
        unit = scratch.lifted[(start + index) % count]
        _reroute(at, terms, unit)
        state.loose[unit] = False
        _share_pins(switches, state, scratch, unit)
        arcs = _spread(at, unit, False)
        loss += _shift(at, unit, arcs, 1.0, terms.pressure, terms.smoothing)
    for unit in range(first, last):
        _clear(switches, state.pins[unit], scratch.shared_pin)
    return loss


def _next(seed: int) -> int:
    return seed * 48271 % 2147483647


def _random(state: State) -> int:
    state.counters[RANDOM] = _next(state.counters[RANDOM])
    return int(state.counters[RANDOM])


def _copy(source: Ints, target: Ints) -> None:
    for index in range(len(source)):
        target[index] = source[index]


def _note(switches: Switches, pins: Ints, by_switch: Ints) -> None:
    for arc in pins:
        if arc == NONE:
            break
        by_switch[switches.tail[arc]] = arc


def _clear(switches: Switches, pins: Ints, by_switch: Ints) -> None:
    for arc in pins:
        if arc == NONE:
            break
        by_switch[switches.tail[arc]] = NONE


def _share_pins(switches: Switches, state: State, scratch: Scratch, unit: int) -> None:
    for arc in state.pins[unit]:
        if arc != NONE and switches.by_destination[switches.tail[arc]]:
            scratch.shared_pin[switches.tail[arc]] = arc


def _next_hops(at: Arrays, unit: int, switch: int, pin: int) -> tuple[int, int]:
    """The range of `hop_arc` that the unit may take: that pin, or else the shared one, or all."""
    switches, pin = at.switches, at.scratch.shared_pin[switch] if pin == NONE else pin
    if pin != NONE:
        return switches.hop_first[-1] + pin, switches.hop_first[-1] + pin + 1
    hop_set = switches.hop_set[switch, at.work.column[unit]]
    return switches.hop_first[hop_set], switches.hop_first[hop_set + 1]


def _is_unsettled(at: Arrays, unit: int) -> bool:
    state, scratch = at.state, at.scratch
    if state.loose[unit] or state.forced[unit]:
        return True
    is_over = False
    for arc in scratch.arc[: _spread(at, unit, False)]:
        is_over |= state.load[arc] > state.limit[arc] + SLACK
    return is_over


def _arrive(scratch: Scratch, known: int, switch: int, share: float) -> int:
    """Bring a share to a switch. Returns how many switches the walk knows now."""
    if not scratch.share[switch]:
        scratch.order[known] = switch
        known += 1
    scratch.share[switch] += share
    return known


def _spread(at: Arrays, unit: int, stops: bool) -> int:
    """List the arcs that the unit takes, with their shares. Returns how many they are."""
    switches, work, state, scratch = at
    _note(switches, state.pins[unit], scratch.own_pin)
    known, index, count = _arrive(scratch, 0, work.src[unit], 1.0), 0, 0
    while index < known:
        switch = scratch.order[index]
        first, last = _next_hops(at, unit, switch, scratch.own_pin[switch])
        arcs = switches.hop_arc[first:last]
        if not (stops and switches.takes_pins[switch]):
            for arc in arcs:
                share = scratch.share[switch] / len(arcs)
                scratch.arc[count], scratch.arc_share[count] = arc, share
                known, count = _arrive(scratch, known, switches.head[arc], share), count + 1
        scratch.share[switch] = 0.0
        index += 1
    _clear(switches, state.pins[unit], scratch.own_pin)
    state.counters[EFFORT] += count // 8
    return count


def _shift(
    at: Arrays, unit: int, count: int, sign: float, pressure: float, smoothing: float
) -> float:
    """Add the unit's demand to the listed arcs, or take it off. Returns how much worse they are."""
    switches, work, state, scratch = at
    loss = 0.0
    for index in range(count):
        arc = scratch.arc[index]
        before, scale = state.load[arc], sign * scratch.arc_share[index] * switches.per_bit[arc]
        for entry in range(work.entry_first[unit], work.entry_first[unit + 1]):
            slot = work.entry_slot[entry]
            load = state.slot_load[slot, arc] + work.entry_demand[entry] * scale
            state.slot_load[slot, arc] = load if load > 1e-13 else 0.0
            job, peak = work.slot_job[slot], 0.0
            for each in range(work.job_first[job], work.job_first[job + 1]):
                peak = max(peak, state.slot_load[each, arc])
            state.load[arc] += peak - state.job_load[job, arc]
            state.job_load[job, arc] = peak
        after, limit = state.load[arc], state.limit[arc] + SLACK
        loss += pressure * (max(after - limit, 0.0) - max(before - limit, 0.0))
        loss += smoothing * (max(after - 1.0, 0.0) ** 2 - max(before - 1.0, 0.0) ** 2)
    return loss


def _reroute(at: Arrays, terms: Terms, unit: int) -> None:
    """Give the unit its cheapest pins, among those that agree with the shared ones."""
    switches, work, state, scratch = at
    pins = state.pins[unit]
    state.counters[SEARCHES] += 1
    _note(switches, pins, scratch.own_pin)
    _note(switches, work.home[unit], scratch.home_pin)
    _cost_onward(at, terms, unit)
    known, index, count = _arrive(scratch, 0, work.src[unit], 1.0), 0, 0
    while index < known:
        switch = scratch.order[index]
        first, last = _next_hops(at, unit, switch, NONE)
        arcs, share = switches.hop_arc[first:last], scratch.share[switch]
        if switches.takes_pins[switch] and len(arcs):
            best = _cheapest(at, terms, unit, arcs, share)[0]
            arcs = arcs[best : best + 1]
            state.counters[MOVES] += arcs[0] != scratch.own_pin[switch]
            scratch.arc[count] = arcs[0]
            count += 1
        for arc in arcs:
            known = _arrive(scratch, known, switches.head[arc], share / len(arcs))
        scratch.share[switch] = 0.0
        index += 1
    _clear(switches, pins, scratch.own_pin)
    _clear(switches, work.home[unit], scratch.home_pin)
    for index in range(len(pins)):
        pins[index] = scratch.arc[index] if index < count else NONE


def _cost_onward(at: Arrays, terms: Terms, unit: int) -> None:
    """Fill in `onward`, for an estimate of the share that would come to each switch."""
    switches, work, state, scratch = at
    known, index = _arrive(scratch, 0, work.src[unit], 1.0), 0
    while index < known:
        switch = scratch.order[index]
        first, last = _next_hops(at, unit, switch, NONE)
        arcs, share = switches.hop_arc[first:last], scratch.share[switch]
        for arc in arcs:
            # What pins send is not added up, because only one of their choices will be taken.
            there = scratch.share[switches.head[arc]]
            more = share - there if switches.takes_pins[switch] else share / len(arcs)
            known = _arrive(scratch, known, switches.head[arc], min(max(more, 0.0), 1.0 - there))
        state.counters[EFFORT] += len(arcs)
        index += 1
    for index in range(known - 1, 0, -1):
        switch = scratch.order[index]
        first, last = _next_hops(at, unit, switch, NONE)
        arcs, share = switches.hop_arc[first:last], scratch.share[switch]
        share /= 1 if switches.takes_pins[switch] else max(len(arcs), 1)
        _, least, mean = _cheapest(at, terms, unit, arcs, share)
        scratch.onward[switch] = least if switches.takes_pins[switch] else mean
        scratch.share[switch] = 0.0
    scratch.share[work.src[unit]] = 0.0


def _cheapest(
    at: Arrays, terms: Terms, unit: int, arcs: Ints, share: float
) -> tuple[int, float, float]:
    """The index of the cheapest way to the destination, its cost, and the mean cost of all."""
    switches, work, state, scratch = at
    best, least, mean = 0, 0.0, 0.0
    for index in range(len(arcs)):
        arc = arcs[index]
        cost = _arc_cost(switches, work, state, terms, unit, arc, share)
        hops = terms.noise * (_random(state) & _MASK) / _MASK if terms.noise else 0.0
        if arc == scratch.own_pin[switches.tail[arc]]:
            hops -= _STAY if state.loose[unit] else 1e-6
        if arc == scratch.home_pin[switches.tail[arc]]:
            hops -= terms.move_penalty / 2
        cost += hops * work.size[unit] * switches.per_bit[arc] + scratch.onward[switches.head[arc]]
        mean += cost / len(arcs)
        if not index or cost < least:
            best, least = index, cost
    return best, least, mean


def _arc_cost(
    switches: Switches, work: Work, state: State, terms: Terms, unit: int, arc: int, share: float
) -> float:
    """As in `paths.kernel`, for that share of the unit, and scaled up to the whole of it."""
    if not switches.live[arc]:
        return _DRAINED
    load, per_bit = state.load[arc], switches.per_bit[arc]
    room = state.limit[arc] + SLACK - load
    added, rise, over, job = 0.0, 0.0, 0.0, NONE
    for entry in range(work.entry_first[unit], work.entry_first[unit + 1]):
        slot, more = work.entry_slot[entry], work.entry_demand[entry] * share * per_bit
        if work.slot_job[slot] != job:
            added, rise, job = added + rise, 0.0, work.slot_job[slot]
        above_peak = state.slot_load[slot, arc] + more - state.job_load[job, arc]
        rise = max(rise, above_peak)
        over += min(more, max(added + above_peak - room, 0.0))
    added, price = added + rise, state.price[arc]
    before, after = max(load - 1.0, 0.0), max(load + added - 1.0, 0.0)
    hop = work.size[unit] * per_bit * (4.0 if switches.long[arc] else 1.0)
    rank = (work.job_key[unit] * switches.switch_key[arc] & _MASK) / _MASK
    congestion = (
        added * (price + 0.1 * min(load, 1.0))
        + over * (terms.pressure + price * 3.0)
        + terms.smoothing * (after * after - before * before)
    )
    return float(hop * (1.0 + terms.rank_penalty * rank) + congestion / share)
