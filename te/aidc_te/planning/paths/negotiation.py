"""Negotiated congestion: units leave the links that are over their limit, at rising prices.

A link that stays too full gets dearer, until the units that have another way take it, even if
they must displace others to do so. Patience is counted in work, so results do not depend on the
machine. Every method leaves each unit on a legal path, and `load` true.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from aidc_te.arrays import NONE
from aidc_te.flows import Floats, Ints
from aidc_te.graph import Bools
from aidc_te.load import SLACK
from aidc_te.planning.demand import Flows
from aidc_te.planning.effort import Effort
from aidc_te.planning.paths.compiling import arcs_in_time, compiled, is_ready
from aidc_te.planning.paths.kernel import EFFORT, LAST_EFFORT, MOVES, SEARCHES, Terms

PLACING = Terms(pressure=20.0, smoothing=5.0, noise=0.01, rank_penalty=4.0)
_SMOOTHING = Terms(pressure=1e12, smoothing=100.0)
_GOING_HOME = Terms(pressure=1e12, move_penalty=1e4)


class _Market(NamedTuple):
    terms: Terms
    price_step: float
    price_decay: float
    endgame: int
    """How many times the usual patience the last few conflicts are worth."""


# To end with no conflict at all, prices must remember long which links are scarce. To pack an
# oversubscribed tier, a short memory does better.
_CLEARING = _Market(
    Terms(20.0, noise=0.3, rank_penalty=4.0, move_penalty=0.7), 1.0, 0.997, endgame=8
)
_PACKING = _Market(
    Terms(100.0, noise=0.1, rank_penalty=4.0, move_penalty=2.0), 3.0, 0.97, endgame=1
)


class Negotiation(ABC):
    """The rounds of the search. A subclass says what a unit is, and how one is rerouted."""

    flows: Flows
    effort: Effort
    paths: Ints
    home: Ints
    """The `paths` of the previous plan, for the units that it had."""
    loose: Bools
    movable: Bools
    load: Floats
    demands: Floats
    """What the units send, in each of their slots."""
    is_fractional = False
    """An arc may carry just a share of a unit."""
    _price: Floats
    _counters: Ints

    @abstractmethod
    def recount(self) -> None:
        """Bring `load` up to date after `paths` was changed from outside."""

    @abstractmethod
    def crossing(self, arcs: Bools) -> Bools:
        """The units that take any of these arcs."""

    @abstractmethod
    def _sweep(self, terms: Terms, limit: Floats, movable: Bools, forced: bool = False) -> int:
        """Reroute the units that are loose, forced or over a limit. Returns how many they are."""

    def place(self, limit: Floats) -> None:
        """Give each loose unit its cheapest path, the largest first, while there is time."""
        while not self.effort.is_over and self._sweep(PLACING, limit, self.loose.copy()):
            if not self.loose.any():
                break

    def _run_sweep(
        self, sweep: Callable[..., None], is_worth_compiling: bool, *arguments: Any
    ) -> int:
        """Run a kernel's sweep for as long as the time limit allows, and count its work."""
        effort, counters = self.effort, self._counters
        is_compiled = is_worth_compiling and is_ready(sweep, effort, *arguments)
        tried, searches = counters[[EFFORT, SEARCHES]].tolist()
        counters[LAST_EFFORT] = tried + arcs_in_time(effort, is_compiled)
        (compiled(sweep) if is_compiled else sweep)(*arguments)
        searches = int(counters[SEARCHES]) - searches
        effort.arcs_tried += int(counters[EFFORT]) - tried + 8 * searches
        return int(searches)

    def negotiate(self, limit: Floats, cap: Floats, watched: Bools, patience: float) -> bool:
        """Try to bring every arc within its limit, and say whether that worked.

        If not, keep the best state seen within `cap`: lowest on the watched arcs, then least over.
        """
        load = self.load
        watched_arcs = np.flatnonzero(watched)

        def quality(excess: float) -> tuple[float, float]:
            return round(float(load[watched_arcs].max(initial=0)), 7), round(excess, 7)

        hot = np.flatnonzero(load > limit + SLACK)
        least = float((load[hot] - limit[hot]).sum())
        best, saved = quality(least), (self.paths.copy(), load.copy())
        market = _CLEARING if watched.any() and limit[watched].max() <= 1 + SLACK else _PACKING
        gained_at = started = self.effort.arcs_tried
        while len(hot) and not self.effort.is_over:
            spent, idle = self.effort.arcs_tried - started, self.effort.arcs_tried - gained_at
            allowed = patience * (market.endgame if len(hot) * 50 < len(self.paths) else 1)
            if idle > allowed or spent > 3 * allowed:
                break
            self._price[:] *= market.price_decay
            self._price[hot] += market.price_step
            if not self._sweep(market.terms, limit, self.movable):
                break
            hot = np.flatnonzero(load > limit + SLACK)
            excess = float((load[hot] - limit[hot]).sum())
            if excess < least * 0.97:
                least, gained_at = excess, self.effort.arcs_tried
                self.effort.report(f"Repairing: {len(hot):,} links too full")
            if (load[hot] <= cap[hot] + SLACK).all() and (now := quality(excess)) < best:
                best, saved = now, (self.paths.copy(), load.copy())
        self._price[:] = 0
        if len(hot):
            self.paths[:], load[:] = saved
        return not len(hot)

    def smooth(self, cap: Floats, forced: Bools) -> bool:
        """Reroute these units where that spreads the load or shortens a path. Did any move?"""
        moves = self._counters[MOVES]
        self._sweep(_SMOOTHING, cap, forced & self.movable, forced=True)
        return bool(self._counters[MOVES] > moves)

    def away(self) -> Bools:
        return np.asarray((self.home[:, 0] != NONE) & (self.paths != self.home).any(axis=1))

    def go_home(self, cap: Floats) -> None:
        """Put back every unit that fits on its previous path."""
        count = len(self.paths) + 1
        while 0 < (away := self.away()).sum() < count:
            count = away.sum()
            self._sweep(_GOING_HOME, cap, away, forced=True)
