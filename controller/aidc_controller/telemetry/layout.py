"""From the controller's state to what is counted where."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import chain

from aidc_controller.southbound.openflow import counting as rules
from aidc_controller.southbound.openflow.values import Rule
from aidc_controller.state.pages import Share, stored_share
from aidc_controller.state.stored import State, oldest_first, topology_in
from aidc_flowctl.accounting.books import Books
from aidc_flowctl.accounting.marking import Pair, Points, Route, routes_of

LINGER_PERIODS = 3
"""A flow that has left the plan is counted until both of its colours have had a last reading."""


@dataclass(frozen=True)
class Layout:
    books: Books
    rules: Mapping[str, frozenset[Rule]]

    @property
    def points(self) -> Points:
        return self.books.points


class Surveyor:
    """Makes the layouts of one topology. It does no I/O, and may take long."""

    def __init__(self, state: State) -> None:
        self.etag = state.topology_etag
        self.topology = topology_in(state.topology)
        self.lingering: dict[Pair, int] = {}
        """The last period of each."""
        self._shares: dict[str, Share] = {}
        self._layout: Layout | None = None

    def survey(
        self, state: State, used: Mapping[str, int], suspects: Collection[Pair], period: int
    ) -> Layout:
        """`used` is how much of its rule budget each switch needs for the plan."""
        old = self._layout
        before = old.points if old else Points(self.topology)
        routes = self._routes(state)
        for pair in before.routes.keys() - routes.keys():
            self.lingering.setdefault(pair, period + LINGER_PERIODS)
        self.lingering = {
            pair: last
            for pair, last in self.lingering.items()
            if last >= period and pair not in routes
        }
        routes |= {pair: before.routes[pair] for pair in self.lingering}
        room = {s.name: s.rule_budget - used.get(s.name, 0) for s in self.topology.switches}
        points = before.for_routes(routes, room, suspects)
        if old and (points.routes, points.slots) == (before.routes, before.slots):
            return old
        by_switch = {
            name: old.rules[name]
            if old and before.slots.get(name) == points.slots.get(name)
            else rules.counting(points, name)
            for name in room
        }
        self._layout = Layout(Books(points, old.books if old else None), by_switch)
        return self._layout

    def _routes(self, state: State) -> dict[Pair, Route]:
        self._shares = {
            name: stored_share(state.jobs[name].pages, self._shares.get(name, Share()))
            for name in oldest_first(state.jobs)
        }
        routes = routes_of(chain.from_iterable(share.flows for share in self._shares.values()))
        if state.operations.bypass:
            return {pair: route._replace(is_certain=False) for pair, route in routes.items()}
        return routes
