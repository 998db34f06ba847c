"""Decides which flows of a revision are counted at which switches."""

from collections import defaultdict
from collections.abc import Collection, Mapping

from aidc.topology import Topology
from aidc_controller.state.revision import Revision
from aidc_flowctl.accounting.loss import LossCalculator
from aidc_flowctl.accounting.marking import Pair, Points, routes_of

LINGER_INTERVALS = 3
"""A flow that has left the plan is counted until both of its colours have had a last reading."""


class CounterPlanner:
    """Places the counters of one topology. It does no I/O, and may take long."""

    def __init__(self, topology: Topology) -> None:
        self.topology = topology
        self.lingering: dict[Pair, int] = {}
        """The flows that have left the plan, and the last interval in which each is counted."""
        self.jobs_of: Mapping[str, set[str]] = {}
        """The jobs of each host, in the revision that was planned last."""
        self._latest: LossCalculator | None = None

    def plan(
        self, revision: Revision, used: Mapping[str, int], suspects: Collection[Pair], interval: int
    ) -> LossCalculator:
        """`used` is how much of its `max_rules` each switch needs for forwarding."""
        old, jobs_of = self._latest, defaultdict[str, set[str]](set)
        for name, job in revision.jobs.items():
            for host in job.hosts:
                jobs_of[host].add(name)
        self.jobs_of = dict(jobs_of)
        before = old.points if old else Points(self.topology)
        routes = routes_of(revision.flows)
        if revision.state.operations.bypass:
            routes = {pair: route._replace(is_certain=False) for pair, route in routes.items()}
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
