"""Ceilings: what a flow that crosses sites may burst to without overfilling a far link."""

import numpy as np

from aidc_te.arrays import highest, lowest
from aidc_te.flows import Floats
from aidc_te.graph import Bools
from aidc_te.load import SLACK
from aidc_te.planning.rates.far_links import FarLinks

_ROUNDS = 3
_HALVINGS = 32


def ceilings(far: FarLinks, rate: Floats) -> Floats:
    """The least ceilings, raised in proportion while their far links allow. 0 within a site."""
    row, arc, carried = far.far_row, far.far_arc, far.beside(rate[far.near_row])

    def growth(least: Floats, most: Floats) -> Floats:
        """For each arc, the largest factor by which all the ceilings on it may grow."""
        free = carried(most) <= far.capacity * (1 + 1e-12)
        low, high = np.ones(len(free)), highest(arc, most / least, len(free), initial=1.0)
        for _ in range(0 if free.all() else _HALVINGS):
            middle = np.sqrt(low * high)
            fits = carried(np.minimum(least * middle[arc], most)) <= far.capacity
            low, high = np.where(fits, middle, low), np.where(fits, high, middle)
        return np.where(free, np.inf, low)

    ceiling = far.least_ceilings(rate)
    growing = far.may_burst & (ceiling < far.narrowest * (1 - SLACK))
    for _ in range(_ROUNDS):
        if not growing.any():
            break
        most = np.where(growing, far.narrowest, ceiling)
        allowed = far.lowest_of_far_arcs(growth(ceiling[row], most[row]))
        ceiling = np.minimum(ceiling * allowed, most)
        growing &= (allowed > 1.001) & (ceiling < most)
        room = far.capacity - carried(np.where(growing, ceiling * 1.001, ceiling)[row])
        growing &= far.lowest_of_far_arcs(room) >= 0
    return np.where(far.crosses, ceiling, 0.0)


def rates_that_fit(far: FarLinks, over: Bools, rate: Floats, floor: Floats) -> Floats:
    """The most that each flow may be granted so that the arcs in `over` hold the least ceilings.

    On each of them, all flows give up the same part of what they have above their floors. Only if
    the floors themselves do not fit are they cut too. Other flows get infinity.
    """
    least = far.least_ceilings(rate)[far.far_row], far.least_ceilings(floor)[far.far_row]
    rates = rate[far.near_row], floor[far.near_row]
    low, high = np.zeros(len(over)), np.full(len(over), 2.0)
    for _ in range(2 * _HALVINGS):
        # Until a level fits, go down in long steps: a floor may be far above a link's capacity.
        middle = np.where(low > 0, (low + high) / 2, high / 256)
        carried = far.beside(_at_level(middle[far.near_arc], *rates))
        fits = carried(_at_level(middle[far.far_arc], *least)) <= far.capacity
        low, high = np.where(fits, middle, low), np.where(fits, high, middle)

    of_arc = np.where(over, low, np.inf)
    near = lowest(far.near_row, of_arc[far.near_arc], len(rate))
    level = np.minimum(near, far.lowest_of_far_arcs(of_arc))
    return np.where(level < np.inf, _at_level(np.minimum(level, 2.0), rate, floor), np.inf)


def _at_level(level: Floats, rate: Floats, floor: Floats) -> Floats:
    """Nothing at level 0, the floor at 1 and the rate at 2, with straight lines between."""
    return floor * np.minimum(level, 1.0) + (rate - floor) * np.maximum(level - 1.0, 0.0)
