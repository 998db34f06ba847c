"""From the controller's state to what is counted where."""

from collections.abc import Collection, Mapping
from itertools import chain

from aidc_controller.state.pages import Share, stored_share
from aidc_controller.state.stored import State, oldest_first, topology_in
from aidc_flowctl.accounting.loss import LossCalculator
from aidc_flowctl.accounting.marking import Pair, Points, Route, routes_of

LINGER_INTERVALS = 3
"""A flow that has left the plan is counted until both of its colours have had a last reading."""


class CounterPlanner:
    """Places the counters of one topology. It does no I/O, and may take long."""

    def __init__(self, state: State) -> None:
        self.etag = state.topology_etag
        self.topology = topology_in(state.topology)
        self.lingering: dict[Pair, int] = {}
        """The last interval of each."""
        self._shares: dict[str, Share] = {}
        self._latest: LossCalculator | None = None

    def plan(
        self, state: State, used: Mapping[str, int], suspects: Collection[Pair], interval: int
    ) -> LossCalculator:
        """`used` is how much of its rule budget each switch needs for the plan."""
        old = self._latest
        before = old.points if old else Points(self.topology)
        routes = self._routes(state)
        for pair in before.routes.keys() - routes.keys():
            self.lingering.setdefault(pair, interval + LINGER_INTERVALS)
        self.lingering = {
            pair: last
            for pair, last in self.lingering.items()
            if last >= interval and pair not in routes
        }
        routes |= {pair: before.routes[pair] for pair in self.lingering}
        room = {s.name: s.rule_budget - used.get(s.name, 0) for s in self.topology.switches}
        points = before.for_routes(routes, room, suspects)
        if old and (points.routes, points.slots) == (before.routes, before.slots):
            return old
        self._latest = LossCalculator(points, old)
        return self._latest

    def _routes(self, state: State) -> dict[Pair, Route]:
        self._shares = {
            name: stored_share(state.jobs[name].pages, self._shares.get(name, Share()))
            for name in oldest_first(state.jobs)
        }
        routes = routes_of(chain.from_iterable(share.flows for share in self._shares.values()))
        if state.operations.bypass:
            return {pair: route._replace(is_certain=False) for pair, route in routes.items()}
        return routes
