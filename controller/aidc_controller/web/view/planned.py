"""One job's part of the plan, in columns, so that a question about an arc is quick."""

from collections.abc import Sequence

import numpy as np

from aidc.fields import Port
from aidc.plan import PlannedFlow
from aidc_controller.web.view.indexed import IndexedTopology
from aidc_te.flows import Ints
from aidc_te.load import planned_usage


class JobPlan:
    def __init__(
        self, indexed: IndexedTopology, flows: Sequence[PlannedFlow], *, is_live: bool
    ) -> None:
        """A live plan is shown with the paths that packets take now."""
        self.flows = flows
        self.paths: list[tuple[Port, ...]] = [f.current_path if is_live else f.path for f in flows]
        usage, demand = planned_usage(indexed.graph, flows, self.paths)
        self._row, self._arc = usage.row, usage.arc
        self.src = np.array([indexed.arc[flow.src] for flow in flows], np.int64)
        self.dst = np.array([indexed.arc[flow.dst] for flow in flows], np.int64)
        """The arc that leaves each NIC."""
        self.pairs = self.src << 32 | self.dst
        """As `IndexedTopology.pair_number` gives them."""
        self.bytes = np.array([flow.bytes for flow in flows], float)
        self.phases = {name: index for index, name in enumerate({f.phase: 0 for f in flows})}
        self.rate = np.array([flow.rate_bps for flow in flows], float)
        self.arcs = usage.holder_arc
        """Those that it crosses. `demand` and `granted` have a value for each."""
        self.demand = usage.heaviest_phases(demand)
        self.granted = usage.heaviest_phases(self.rate)

    def crossing(self, arcs: Ints) -> Ints:
        """The flows that cross any of these."""
        return np.unique(self._row[np.isin(self._arc, arcs)])
