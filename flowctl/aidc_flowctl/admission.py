"""What may enter a long link before the far side has had time to answer.

New unplanned flows get a low rate. Planned flows have their ceilings, but each sender runs ahead of
its ceiling until a pause reaches it, so their bursts towards one receiver get a common limit.
"""

from collections import defaultdict
from collections.abc import Iterator

from aidc.fields import Port
from aidc.topology import Topology, node_of

BUFFER_SHARE = 1 / 20
"""What admission may add to a far queue in each round trip. A port drains a third of its queue in
that time, and PFC may push all but a fifth of a buffer upstream, out of its sight."""
BURST_SHARE = 1 / 5
"""What planned flows may put into a far buffer beyond their ceilings. The rest of the buffer takes
what is already on its way when their links are paused."""


def admission_rates(topology: Topology) -> dict[Port, float]:
    """For each port that feeds a long link, the rate of all its new unplanned flows together."""
    return {
        port: BUFFER_SHARE * size * 8 / round_trip
        for port, size, round_trip in _far_buffers(topology)
    }


def burst_allowances(topology: Topology) -> dict[Port, float]:
    """For the same ports, the bytes by which flows to one receiver may exceed their ceilings."""
    return {port: BURST_SHARE * size for port, size, _ in _far_buffers(topology)}


def _far_buffers(topology: Topology) -> Iterator[tuple[Port, float, float]]:
    """Each port that feeds a long link, its part of a far buffer, and the link's round trip.

    All that enters a site may meet at its smallest switch, so the long links into it share that.
    """
    smallest: dict[str, int] = {}
    for switch in topology.switches:
        place = switch.site or switch.name
        smallest[place] = min(smallest.get(place, switch.buffer_bytes), switch.buffer_bytes)

    feeders = defaultdict(list)
    for link in topology.links:
        if link.up and topology.is_long(link) and link.delay_seconds > 0:
            for port in (link.a, link.b):
                far = topology.node[node_of(link.other_end(port))]
                feeders[far.site or far.name].append((port, 2 * link.delay_seconds))
    for place, ports in feeders.items():
        for port, round_trip in ports if place in smallest else ():
            yield port, smallest[place] / len(ports), round_trip
