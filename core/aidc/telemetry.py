"""What the controller has measured. proto/aidc/v1/telemetry.proto explains each field."""

from dataclasses import dataclass
from enum import StrEnum

from aidc.fields import Port
from aidc.topology import Topology

DEFAULT_WINDOW_SECONDS = 600.0


@dataclass(frozen=True, slots=True)
class LinkLoss:
    """One direction of a link: the packets that leave by `port`."""

    port: Port
    peer: Port | None = None
    packets: int = 0
    bytes: int = 0
    lost_packets: int = 0
    lost_bytes: int = 0
    silent_packets: int = 0
    congestion_packets: int = 0
    unannounced_packets: int = 0
    delay_seconds: float | None = None
    jitter_seconds: float | None = None
    clock_offset: bool = False
    known_periods: int = 0
    unknown_periods: int = 0
    first_loss_time: float | None = None
    error_packets: int = 0
    max_silent_packets: int = 0
    missing: tuple[str, ...] = ()
    """The fields that were not measured, and so hold zero."""


@dataclass(frozen=True, slots=True)
class SwitchLoss:
    switch: str
    packets: int = 0
    lost_packets: int = 0


@dataclass(frozen=True, slots=True)
class FlowLoss:
    src: Port
    dst: Port
    jobs: tuple[str, ...] = ()
    packets: int = 0
    bytes: int = 0
    lost_packets: int = 0
    lost_bytes: int = 0
    known_periods: int = 0
    unknown_periods: int = 0


@dataclass(frozen=True, slots=True)
class Loss:
    start_time: float = 0.0
    end_time: float = 0.0
    links: tuple[LinkLoss, ...] = ()
    edges: tuple[LinkLoss, ...] = ()
    switches: tuple[SwitchLoss, ...] = ()
    flows: tuple[FlowLoss, ...] = ()


@dataclass(frozen=True, slots=True)
class Delay:
    from_switch: str
    to_switch: str
    packets: int = 0
    delay_seconds: float | None = None
    jitter_seconds: float | None = None
    clock_offset: bool = False


class PathSource(StrEnum):
    PLANNED = "planned"
    OBSERVED = "observed"
    DEFAULT = "default"


@dataclass(frozen=True, slots=True)
class Hop:
    link: LinkLoss
    flow_packets: int | None = None
    flow_lost_packets: int | None = None


@dataclass(frozen=True, slots=True)
class Trace:
    src: Port
    dst: Port
    source: PathSource
    start_time: float = 0.0
    end_time: float = 0.0
    hops: tuple[Hop, ...] = ()
    flow: FlowLoss | None = None
    caveat: str = ""
    """Why a BGP switch on the path may send the packets another way. Empty if none should."""


@dataclass(frozen=True, slots=True)
class PortStatus:
    port: Port
    up: bool = False
    received_packets: int = 0
    sent_packets: int = 0
    received_bytes: int = 0
    sent_bytes: int = 0
    errors: int = 0
    received_discards: int = 0
    sent_discards: int = 0
    queue_drops: int = 0
    received_pauses: int = 0
    sent_pauses: int = 0
    missing: tuple[str, ...] = ()
    """The counters that the switch does not have, which hold zero."""


@dataclass(frozen=True, slots=True)
class Cable:
    a: Port
    b: Port
    as_declared: bool = False
    declared_peer: Port | None = None


@dataclass(frozen=True, slots=True)
class Discovered:
    cables: tuple[Cable, ...] = ()
    topology: Topology | None = None


@dataclass(frozen=True, slots=True)
class Accounting:
    period: float
    """The marking interval, in seconds."""
    counting: bool = False
    uncounted_switches: tuple[str, ...] = ()
    counted_flows: int = 0
    uncounted_flows: int = 0
    healing: bool = False
    quarantined: tuple[Port, ...] = ()
