"""The meters with which each long link watches the planned flows to one receiver together."""

import math
from collections import defaultdict
from collections.abc import Sequence

from aidc.fields import Port
from aidc.topology import Topology
from aidc_flowctl import law
from aidc_flowctl.admission import burst_allowances
from aidc_sim.packet.kernel.state import Burst
from aidc_sim.packet.kernel.tables import Table, table
from aidc_sim.packet.workload import Course, StreamKey


def meter_bursts(
    topology: Topology,
    routes: Sequence[tuple[StreamKey, Course]],
    hops: Table,
    first_hops: Sequence[int],
    period: float,
) -> Table:
    """The table of bursts. Each route's hop at its first long link is given its row in it."""
    link, allowance, following = topology.link, burst_allowances(topology), hops.next.tolist()
    ceilings: dict[tuple[Port, Port], dict[StreamKey, float]] = defaultdict(dict)
    members = defaultdict(list)
    for hop, (key, course) in zip(first_hops, routes, strict=True):
        for port in course.path if course.ceiling < math.inf else ():
            if port in allowance:
                # A stream that is rerouted counts with the highest of its ceilings.
                streams = ceilings[port, key.dst]
                streams[key] = max(streams.get(key, 0.0), course.ceiling)
                members[port, key.dst].append(hop)
            if port in topology.long_ports:
                break
            hop = following[hop]
    for row, place in enumerate(ceilings):
        hops.burst[members[place]] = row

    meters = table(
        law.Meter,
        len(ceilings),
        line_rate=[link[port].capacity for port, _ in ceilings],
        ceiling=[min(sum(own.values()), link[dst].capacity) for (_, dst), own in ceilings.items()],
    )
    tolerated = [
        law.tolerated_burst(allowance[port], link[dst].capacity, period) for port, dst in ceilings
    ]
    return table(Burst, len(ceilings), meter=meters, tolerated=tolerated)
