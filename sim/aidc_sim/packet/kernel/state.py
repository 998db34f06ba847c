"""All that a run remembers. Each class is the layout of a table's rows, and rows name each other
by index. Rates are in bit/s, sizes in bytes and times in seconds."""

import math
from collections.abc import MutableSequence, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from aidc_flowctl import dcqcn, law

NONE = -1
NEVER = math.inf


@dataclass
class Packet:
    connection: int = 0
    hop: int = 0
    psn: int = 0
    length: int = 0
    """With headers. Zero for a free packet."""
    marked: bool = False
    arrives_at: float = 0.0
    next: int = NONE
    """In its queue, on its link, or among the free packets."""


@dataclass
class Fifo:
    head: int = NONE
    tail: int = NONE


@dataclass
class Port:
    """One direction of a link: the queue before it, the fibre, and what it has put into the
    buffer of the switch at its far end."""

    capacity: float
    """Zero while the link is down."""
    delay: float
    switch: int
    """NONE for a NIC."""
    far_switch: int
    headroom: int
    """Zero where PFC is off."""
    admission_rate: float = math.inf
    first_hop: int = 0
    """Its rows in `hops` run from here up to `end_hop`."""
    end_hop: int = 0

    queue: Fifo = field(default_factory=Fifo)
    fibre: Fifo = field(default_factory=Fifo)
    queue_bytes: int = 0
    free_at: float = 0.0
    turn: int = NONE
    """At a NIC: the last served in its ring of connections that have something to send."""
    stopped: bool = False
    """By PFC, for want of buffer."""
    paused_until: float = 0.0
    """By PFC, to keep a limit."""
    controlling: bool = False

    shared_bytes: int = 0
    headroom_bytes: int = 0
    stop_sent: bool = False
    pause_sent_until: float = 0.0
    held: bool = False
    """Whether the switch at its far end has paused it for a `Burst`, and will look again."""

    sent_bytes: int = 0
    dropped_bytes: int = 0
    peak_bytes: int = 0
    """Since the last sample."""
    pauses: int = 0


@dataclass
class Switch:
    free_bytes: int
    """Of the shared buffer, which is what headroom leaves."""


@dataclass(kw_only=True)
class Hop(law.Share):
    """One route at one of its ports."""

    route: int
    port: int
    previous_port: int
    next: int
    feedback_delay: float
    """From this port back to the first hop."""
    burst: int = NONE
    """At a planned route's first long link: the row in `bursts` that its packets count in."""


@dataclass
class Burst:
    """The planned flows that enter one long link towards one receiver, metered together."""

    meter: law.Meter
    tolerated: float


@dataclass
class Route:
    """A path that a stream takes, until a change to the fabric gives it another."""

    stream: int
    first_hop: int
    delay: float
    timeout: float
    ceiling: float


@dataclass
class Stream:
    """What switches can tell apart: a NIC pair, or one queue pair of it whose source port they
    know. They see neither jobs nor phases."""

    nic: int
    route: int
    by_cnp: bool
    meter: law.Meter
    watched: bool = False
    """Whether the first hop will look at it again when the present pause ends."""


@dataclass
class Connection:
    """A queue pair: its sender and its receiver. It carries one flow at a time."""

    stream: int
    reaction: dcqcn.Reaction = field(default_factory=dcqcn.Reaction)

    flow: int = NONE
    next_psn: int = 0
    end_psn: int = 0
    acked_psn: int = 0
    fresh_psn: int = 0
    """The first that has never been sent."""
    last_payload: int = 0
    send_at: float = 0.0
    next: int = NONE
    """In its NIC's ring, or NONE if it is not in the ring."""
    heard_at: float = 0.0
    timing: bool = False
    timeouts: int = 0
    """In a row."""
    restart_speed: float = 1.0
    """A cap on its share of line rate, after losses in a row."""
    calm_at: float = 0.0
    """When its last loss, or the last raising of that cap, counts as over."""

    expected_psn: int = 0
    seen_psn: int = NONE
    nak_sent: bool = False
    cnp_at: float = -math.inf

    sent_bytes: int = 0
    """Payload, like the four counts below."""
    delivered_bytes: int = 0
    discarded_bytes: int = 0
    dropped_bytes: int = 0
    resent_bytes: int = 0
    cnps: int = 0


@dataclass
class Flow:
    job: int
    connection: int
    bytes: int
    start: float
    """Into its phase."""
    ends_phase: bool
    """Flows are in order of job and phase, and this marks the last row of a phase."""
    started_at: float = NEVER
    finished_at: float = NEVER
    """Like `started_at`, of its latest iteration."""


@dataclass
class Job:
    first_flow: int
    end_flow: int
    period: float
    iterations: int
    next_flow: int
    """The first of the next phase."""
    running: int = 0
    iteration_start: float = 0.0
    iterations_done: int = 0
    finished_at: float = NEVER


@dataclass
class Message:
    at: float = 0.0
    order: int = 0
    kind: int = 0
    target: int = 0
    number: int = 0
    value: float = 0.0


@dataclass
class Timer:
    at: float = NEVER
    slot: int = 0


@dataclass
class Run:
    """The one row of settings and totals."""

    mtu: int
    period: float
    marks_ecn: bool
    first_hop_control: bool
    tuning: dcqcn.Tuning
    random: int
    jobs_left: int

    now: float = 0.0
    free_packet: int = NONE
    messages: int = 0
    posted: int = 0
    packet_hops: int = 0
    notifications: int = 0


class State(NamedTuple):
    runs: Sequence[Run]
    timers: Sequence[Timer]
    messages: MutableSequence[Message]
    packets: Sequence[Packet]
    ports: Sequence[Port]
    switches: Sequence[Switch]
    hops: Sequence[Hop]
    bursts: Sequence[Burst]
    routes: Sequence[Route]
    streams: Sequence[Stream]
    connections: Sequence[Connection]
    flows: Sequence[Flow]
    jobs: Sequence[Job]
