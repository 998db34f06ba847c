"""All that one view is made from."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from aidc.events import Event
from aidc.operations import DrainStage, Operations
from aidc.plan import Summary
from aidc.status import JobState
from aidc.troubles import Status
from aidc_controller.web.view.indexed import IndexedTopology
from aidc_controller.web.view.measured import Measured
from aidc_controller.web.view.planned import JobPlan
from aidc_te.flows import Floats, Ints
from aidc_te.graph import Bools

AgentCounts = tuple[float, Mapping[str, Mapping[str, int]]]
"""A time, and the counters that each switch's agent had reported by then."""


@dataclass(frozen=True)
class Snapshot:
    indexed: IndexedTopology
    plans: Mapping[str, JobPlan]
    summary: Summary
    status: Status
    """Its time is zero for a plan that no controller runs."""
    measured: Measured
    states: Mapping[str, JobState] = field(default_factory=dict)
    down_ports: frozenset[str] = frozenset()
    operations: Operations = field(default_factory=Operations)
    events: Sequence[Event] = ()
    agent_counts: Sequence[AgentCounts] = ()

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
    def is_drained(self) -> Bools:
        """Quarantined links too."""
        drains = self.operations.drains
        kept_free = [
            d.target for d in drains if not d.suspended and d.stage != DrainStage.RETURNING
        ]
        return self._at(kept_free) & ~self.is_down & ~self.is_dark

    def worst_first(self, arcs: Ints) -> Ints:
        """Those that lose most, then those out of use, then the fullest."""
        out_of_use = (self.is_down | self.is_drained)[arcs]
        lost = np.nan_to_num(self.measured.lost[arcs])
        return arcs[np.lexsort((-self.load[arcs].round(6), ~out_of_use, -lost))]

    def _at(self, subjects: Iterable[str]) -> Bools:
        found = np.zeros(len(self.indexed.arc), bool)
        for subject in subjects:
            found[self.indexed.arcs_at(subject)] = True
        return found
