"""How long flows that start together take on their paths, alone or beside other jobs.

Alone, that is the time that the fullest link needs for its share. Beside other jobs it follows
from the plan's granted rates, or where nothing is planned, from links shared flow by flow.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Protocol

import numpy as np

from aidc.errors import InputError
from aidc.plan import Unrouted
from aidc.prediction import Paths
from aidc.topology import Topology
from aidc_te.flows import Floats, Traffic
from aidc_te.load import nic_seconds
from aidc_te.planning import Planner, baselines
from aidc_te.planning.demand import Flows, gather
from aidc_te.planning.paths.compiling import COMPILING_SECONDS
from aidc_te.routing import Routes

PLAN_SECONDS = COMPILING_SECONDS + 10
"""Under a shorter limit, a new installation would never compile the search."""

ArcLoads = Callable[[Flows, Routes], Floats]
"""A way to choose paths without the planner: it gives the load of every arc."""


class Router(Protocol):
    def seconds(self, flows: Traffic) -> float:
        """For flows of one phase. Raises InputError if one of them has no route."""


@dataclass(frozen=True, eq=False)
class Fabric:
    """A topology, and what every way to route on it can share."""

    topology: Topology
    planner: Planner = field(default_factory=Planner)

    @cached_property
    def routes(self) -> Routes:
        return Routes(self.topology)

    @cached_property
    def nic_capacity(self) -> Floats:
        return np.array([self.topology.link[nic].capacity for nic in self.topology.nics])


@dataclass(frozen=True, eq=False)
class Routing:
    fabric: Fabric
    arc_loads: ArcLoads | None = None
    """By default the planner chooses."""
    others: tuple[Traffic, ...] = ()
    """The jobs that send at the same time, each in its heaviest phase."""
    _slowdowns: dict[Hashable, float] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, fabric: Fabric, paths: Paths, seed: int = 0) -> "Routing":
        ways: dict[Paths, ArcLoads] = {
            Paths.ECMP: partial(hashed, seed=seed),
            Paths.SPRAY: baselines.spraying,
        }
        return cls(fabric, ways.get(paths))

    def beside(self, others: Sequence[Traffic]) -> "Routing":
        return replace(self, others=tuple(others))

    def seconds(self, flows: Traffic) -> float:
        # Load depends on the flows' proportions only, which many collectives have in common.
        shares = (flows.bytes / flows.bytes.max()).round(4)
        pattern = flows.job.name, flows.src.tobytes(), flows.dst.tobytes(), shares.tobytes()
        capacity = self.fabric.nic_capacity
        at_nics = float(nic_seconds(flows.phase, flows.src, flows.dst, flows.bytes, capacity).max())
        if pattern not in self._slowdowns:
            self._slowdowns[pattern] = (
                self._unplanned(flows, self.arc_loads)
                if self.arc_loads
                else self._planned(flows, at_nics)
            )
        return self._slowdowns[pattern] * at_nics

    def _planned(self, flows: Traffic, at_nics: float) -> float:
        topology, traffic = self.fabric.topology, [flows, *self.others]
        plan = self.fabric.planner.plan(topology, traffic, time_limit=PLAN_SECONDS)
        _refuse_any([lost for lost in plan.unrouted if lost.job == flows.job.name])
        if not self.others:
            return plan.summary.max_load_until_bound
        own = (flow for flow in plan.flows if flow.job == flows.job.name)
        return max(8 * flow.bytes / flow.rate_bps for flow in own) / at_nics

    def _unplanned(self, flows: Traffic, arc_loads: ArcLoads) -> float:
        routes = self.fabric.routes
        own, unrouted = gather(routes, [flows])
        _refuse_any(unrouted)
        load = arc_loads(own, routes)
        if not self.others:
            return float(load.max())
        # The others take their part of a link, but no more than their own fullest links let by.
        wanted = sum(self._loads_of_others)
        possible = sum(each / max(each.max(), 1.0) for each in self._loads_of_others)
        used = load > 0
        left = np.maximum((load / np.where(used, load + wanted, 1.0)), 1 - possible)
        return float((load[used] / left[used]).max())

    @cached_property
    def _loads_of_others(self) -> list[Floats]:
        assert self.arc_loads
        routes = self.fabric.routes
        return [self.arc_loads(gather(routes, [other])[0], routes) for other in self.others]


def hashed(flows: Flows, routes: Routes, seed: int, queue_pairs: int | None = None) -> Floats:
    """ECMP for one job. Under one seed, jobs of other NICs draw their paths apart."""
    first_pair = int(flows.src[:1].sum() << 32 | flows.dst[:1].sum())
    count = queue_pairs or flows.jobs[0].queue_pairs
    return baselines.ecmp(flows, routes, count, first_pair << 32 | seed)


def _refuse_any(unrouted: Sequence[Unrouted]) -> None:
    if unrouted:
        raise InputError.at("hosts", cause=f"no route from {unrouted[0].src} to {unrouted[0].dst}")
