"""What the controller and an agent tell each other. agent.proto explains each field."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated

from aidc.fields import Address, Parse, Port, whole_number


@dataclass(frozen=True, slots=True)
class PortPolicy:
    port: Port
    number: int
    capacity_bps: float
    nic: Address | None = None
    admission_bps: float | None = None
    burst_bytes: float | None = None


@dataclass(frozen=True, slots=True)
class Region:
    """A run of NIC addresses that share a site and a line rate."""

    first: Address
    last: Address
    line_rate_bps: float
    delay_seconds: float = 0.0
    remote: bool = False


@dataclass(frozen=True, slots=True)
class Grant:
    src: Address
    dst: Address
    rate_bps: float
    ceiling_bps: float | None = None
    source_port: int | None = None
    in_port: int | None = None
    out_port: int | None = None


@dataclass(frozen=True, slots=True)
class SenderQueuePair:
    """The queue pair that a CNP must name, and what its data packets look like."""

    src: Address
    dst: Address
    src_qp: int
    dst_qp: int | None = None
    source_port: int | None = None


@dataclass(frozen=True, slots=True)
class Policy:
    datapath_id: Annotated[int, Parse(whole_number(1, 2**64 - 1))]
    buffer_bytes: int
    ports: tuple[PortPolicy, ...] = ()
    regions: tuple[Region, ...] = ()
    grants: tuple[Grant, ...] = ()
    queue_pairs: tuple[SenderQueuePair, ...] = ()

    def scaled(self, slowdown: float, buffer_bytes: int | None) -> "Policy":
        """For a lab, whose links run slower than declared and whose buffers have another size."""
        buffer_bytes = buffer_bytes or self.buffer_bytes
        # Delays are real in a lab, so what a long link may admit depends on the buffer alone.
        admitted = buffer_bytes / self.buffer_bytes
        ports = (
            replace(
                port,
                capacity_bps=port.capacity_bps / slowdown,
                admission_bps=port.admission_bps and port.admission_bps * admitted,
                burst_bytes=port.burst_bytes and port.burst_bytes * admitted,
            )
            for port in self.ports
        )
        grants = (
            replace(
                grant,
                rate_bps=grant.rate_bps / slowdown,
                ceiling_bps=grant.ceiling_bps and grant.ceiling_bps / slowdown,
            )
            for grant in self.grants
        )
        regions = (replace(r, line_rate_bps=r.line_rate_bps / slowdown) for r in self.regions)
        return replace(
            self,
            buffer_bytes=buffer_bytes,
            ports=tuple(ports),
            regions=tuple(regions),
            grants=tuple(grants),
        )


@dataclass(frozen=True, slots=True)
class AgentStatus:
    switch: str
    current: bool = False
    counters: Mapping[str, int] = field(default_factory=dict)
