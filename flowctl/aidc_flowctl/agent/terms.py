"""A policy, indexed to answer what the law must know of a flow that turns up."""

import math
from bisect import bisect_right
from collections.abc import Iterator
from socket import inet_aton
from typing import NamedTuple

from aidc_flowctl.agent.policy import Policy, Region
from aidc_flowctl.notification import FlowId

Stream = tuple[bytes, bytes, int | None]
"""What is limited as one: a flow, or all flows of a NIC pair that has one grant."""


class Terms(NamedTuple):
    stream: Stream
    source: Region
    destination: Region
    granted: float
    ceiling: float
    in_port: int | None = None
    """Where the plan has the flow enter this switch, and where it has it leave."""
    out_port: int | None = None

    @property
    def is_far(self) -> bool:
        """Whether the flow has a ceiling, and crosses a long link before it gets here."""
        return self.source.remote and self.ceiling < math.inf


class Index:
    def __init__(self, policy: Policy) -> None:
        self.ports = {port.number: port for port in policy.ports}
        self.own_nics = {inet_aton(port.nic): port.number for port in policy.ports if port.nic}
        self._regions = sorted(policy.regions, key=lambda region: inet_aton(region.first))
        self._firsts = [inet_aton(region.first) for region in self._regions]
        self._grants = {
            (inet_aton(g.src), inet_aton(g.dst), g.source_port): g for g in policy.grants
        }
        self._queue_pairs = {
            (inet_aton(q.src), inet_aton(q.dst), q.dst_qp, None if q.dst_qp else q.source_port): q
            for q in policy.queue_pairs
        }

    def terms(self, flow: FlowId) -> Terms | None:
        """None unless both ends are in the fabric."""
        source, destination = self._region(flow.src), self._region(flow.dst)
        if source is None or destination is None:
            return None
        streams: tuple[Stream, ...] = (flow, (flow.src, flow.dst, None))
        for stream in streams:
            if grant := self._grants.get(stream):
                rates = grant.rate_bps, grant.ceiling_bps or math.inf
                return Terms(stream, source, destination, *rates, grant.in_port, grant.out_port)
        return Terms(flow, source, destination, 0.0, math.inf)

    def with_ceilings(self) -> Iterator[tuple[FlowId, Terms]]:
        """A flow of each grant that has a ceiling. Source port 0 stands for a whole NIC pair."""
        for (src, dst, source_port), grant in self._grants.items():
            flow = FlowId(src, dst, source_port or 0)
            if grant.ceiling_bps and (terms := self.terms(flow)):
                yield flow, terms

    def sender_queue_pair(self, flow: FlowId, dst_qp: int) -> int | None:
        """The one that sends these packets, if its job has reported it."""
        for number, source_port in ((dst_qp, None), (None, flow.source_port), (None, None)):
            if found := self._queue_pairs.get((flow.src, flow.dst, number, source_port)):
                return found.src_qp
        return None

    def _region(self, address: bytes) -> Region | None:
        index = bisect_right(self._firsts, address) - 1
        is_inside = index >= 0 and address <= inet_aton(self._regions[index].last)
        return self._regions[index] if is_inside else None
