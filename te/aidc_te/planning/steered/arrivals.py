"""A bound from the traffic that comes to a switch before any pin has had a say.

For example, spines that take no pins go on sending a full share to a gateway that has lost half of
its long links. Whatever the gateway's pins are, the links that it has left must carry that share.
"""

import numpy as np

from aidc_te.arrays import NONE
from aidc_te.flows import Floats
from aidc_te.load import Crossings, Usage
from aidc_te.planning.bounds.cuts import Cuts
from aidc_te.planning.demand import grouped
from aidc_te.planning.steered.repair import PinRepair
from aidc_te.routing import by_switch


def arrival_cuts(repair: PinRepair) -> tuple[Cuts, Floats]:
    """A cut for each set of next hops that such traffic must leave by, and the demand on it.

    No unit may be loose.
    """
    flows, steering, graph = repair.flows, repair.steering, repair.flows.graph
    shortest, hops = steering.routes.shortest, steering.next_hops
    into = graph.inner & np.isin(graph.head, np.flatnonzero(~steering.takes_no_pins))
    row, arc, share = repair.crossings(into, stops=True)
    switch, dst = graph.head[arc], flows.dst[row]
    first, cut = grouped(hops.hop_set[switch, shortest.column[dst]].astype(np.int64))
    usage = Usage(Crossings(row, cut, share), flows.slot, flows.slot_job, len(first))

    arcs, arc_cut = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    is_first = np.zeros(len(row), bool)
    is_first[grouped(cut * graph.switches + flows.dst_switch[row])[0]] = True
    for here, entries in by_switch(switch, is_first):
        own, taken, column = shortest.distinct_choices(here, dst[entries])
        which, entry = np.nonzero(taken[:, column] & graph.live[own, None])
        arcs.append(own[which])
        arc_cut.append(cut[entries[entry]])
    members = np.unique(np.column_stack([np.concatenate(arc_cut), np.concatenate(arcs)]), axis=0)

    def where(index: int) -> str:
        return f"out of {graph.nodes[switch[first[index]]].name}, for what ECMP brings there,"

    cuts = Cuts(len(first), np.full((0, 1), NONE), members[:, 1], members[:, 0], where)
    return cuts, usage.total(flows.demand)
