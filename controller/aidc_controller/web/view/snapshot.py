"""All that one view is made from."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from aidc.events import Event
from aidc.operations import HEALING, DrainStage, Operations
from aidc.plan import Summary
from aidc.prediction import Prediction
from aidc.status import JobState, SwitchStatus
from aidc.troubles import Status
from aidc_controller.web.view.flow_history import FlowTotals
from aidc_controller.web.view.indexed import IndexedTopology
from aidc_controller.web.view.measured import Measured
from aidc_controller.web.view.planned import JobPlan
from aidc_flowctl.accounting.delay import Journey
from aidc_te.flows import Floats, Ints
from aidc_te.graph import Bools
from aidc_te.routing import Routes
from aidc_te.traffic.corrections import Corrections, Pair

LOSS_KINDS = frozenset({"silent_loss", "congestion", "link_errors"})
"""The troubles of a link that loses packets."""

AgentCounts = tuple[float, Mapping[str, Mapping[str, int]]]
"""A time, and the counters that each switch's agent had reported by then."""


class StepTime(NamedTuple):
    """A job's prediction under ECMP, which also holds its time on planned paths."""

    prediction: Prediction | str
    """Or why there is none."""
    queue_pairs: int = 1


class Connections(NamedTuple):
    """The NIC pairs that a job was seen to use, and how its plan was corrected for them."""

    seen: Set[Pair]
    corrections: Corrections


@dataclass(frozen=True)
class Snapshot:
    indexed: IndexedTopology
    plans: Mapping[str, JobPlan]
    """The oldest job comes first."""
    summary: Summary
    status: Status
    """Its time is zero for a plan that no controller runs."""
    measured: Measured
    routes: Callable[[], Routes]
    """The default routes, which may take long to find."""
    states: Mapping[str, JobState] = field(default_factory=dict)
    down_ports: frozenset[str] = frozenset()
    operations: Operations = field(default_factory=Operations)
    events: Sequence[Event] = ()
    agent_counts: Sequence[AgentCounts] = ()
    switches: Mapping[str, SwitchStatus] = field(default_factory=dict)
    journeys: Sequence[Journey] = ()
    connections: Mapping[str, Connections] = field(default_factory=dict)
    step_times: Mapping[str, StepTime] = field(default_factory=dict)

    @property
    def is_live(self) -> bool:
        return bool(self.status.time)

    @cached_property
    def load(self) -> Floats:
        demand = np.zeros(len(self.indexed.arc))
        for plan in self.plans.values():
            demand[plan.arcs] += plan.demand
        return demand / self.indexed.graph.capacity

    @cached_property
    def is_down(self) -> Bools:
        is_up = self.indexed.graph.live | self._at(self.operations.lit_ports)
        return (self._at(self.down_ports) | ~is_up) & ~self.is_dark

    @cached_property
    def is_dark(self) -> Bools:
        """Spare wavelengths that are not in use."""
        spare = {link.a for link in self.indexed.topology.spare_links}
        return self._at(spare - self.operations.lit_ports)

    @cached_property
    def is_quarantined(self) -> Bools:
        return self._kept_free(by_healing=True)

    @cached_property
    def is_drained(self) -> Bools:
        return self._kept_free(by_healing=False) & ~self.is_quarantined

    @cached_property
    def is_out_of_use(self) -> Bools:
        return self.is_down | self.is_quarantined | self.is_drained | self.is_dark

    @cached_property
    def is_losing(self) -> Bools:
        """In use, with a loss that is still a trouble. Older loss is only history."""
        found, arc = np.zeros(len(self.indexed.arc), bool), self.indexed.arc
        for trouble in self.status.troubles:
            if trouble.kind in LOSS_KINDS and trouble.subject in arc:
                found[arc[trouble.subject]] = not self._is_restored(trouble.subject)
        return found & ~self.is_out_of_use

    @cached_property
    def events_about(self) -> Mapping[str, Sequence[Event]]:
        """By the port, node or site that is their subject."""
        found = defaultdict(list)
        for event in self.events:
            if not event.kind.startswith("job_"):
                found[event.subject].append(event)
        return dict(found)

    @cached_property
    def flow_totals(self) -> FlowTotals:
        return FlowTotals(self.measured)

    def worst_first(self, arcs: Ints) -> Ints:
        """Those that lose most, then those out of use, then the fullest."""
        out_of_use = (self.is_out_of_use & ~self.is_dark)[arcs]
        lost = np.nan_to_num(self.measured.lost[arcs])
        return arcs[np.lexsort((-self.load[arcs].round(6), ~out_of_use, -lost))]

    def _is_restored(self, port: str) -> bool:
        """Whether its quarantine has ended since it last lost a packet."""
        events = self.events_about.get(self.indexed.topology.link[port].a, ())
        ended = [event.time for event in events if event.kind == "restored"]
        times = self.measured.times_of_loss(np.array([self.indexed.arc[port]])) if ended else None
        return bool(times and times[1] <= ended[-1])

    def _kept_free(self, *, by_healing: bool) -> Bools:
        drains = (d for d in self.operations.drains if (d.owner == HEALING) == by_healing)
        targets = [d.target for d in drains if not d.suspended and d.stage != DrainStage.RETURNING]
        return self._at(targets) & ~self.is_down & ~self.is_dark

    def _at(self, subjects: Iterable[str]) -> Bools:
        found = np.zeros(len(self.indexed.arc), bool)
        for subject in subjects:
            found[self.indexed.arcs_at(subject)] = True
        return found
