"""A plan: the path and granted rate of every flow, and how good they are."""

from dataclasses import dataclass
from typing import Annotated

from aidc.fields import Parse, Port, whole_number
from aidc.units import RATE

OBSERVED_PHASE = "observed"
"""The phase of the NIC pairs that a job was seen to use, and whose sizes nobody knows."""


@dataclass(frozen=True, slots=True)
class PlannedFlow:
    job: str
    phase: str
    src: Port
    dst: Port
    bytes: Annotated[int, Parse(whole_number(0))]
    rate_bps: float
    """The granted rate."""
    path: tuple[Port, ...]
    """The ports by which a packet leaves, in order, from `src` on."""
    ceiling_bps: float | None = None
    """What a flow that crosses sites may burst to."""
    queue_pair: int | None = None
    """Set where the NIC pair is split by queue pair."""
    source_port: int | None = None
    """The UDP source port that this queue pair is bound to, once it is known."""
    pinned: bool = True
    """False where `path` is only one that ECMP may pick, because a switch on the way takes no
    pins or had no room for them."""
    whole_path: tuple[Port, ...] | None = None
    """Where the NIC pair is split: the path of its packets that no source port tells apart."""
    pinned_ports: tuple[Port, ...] | None = None
    """For a flow that is not `pinned`: the port that it leaves by at each switch that does steer
    it, on whichever way it comes there."""

    @property
    def steered_ports(self) -> tuple[Port, ...]:
        """The switches' ports that the plan names for it. Only their switches hold pins for it."""
        return self.path[1:] + (self.whole_path or ())[1:] + (self.pinned_ports or ())

    @property
    def current_path(self) -> tuple[Port, ...]:
        """The path that packets take now: a split takes effect once its source port is known."""
        return self.whole_path if self.whole_path and self.source_port is None else self.path


@dataclass(frozen=True, slots=True)
class Unrouted:
    """A NIC pair that no path joins."""

    job: str
    src: Port
    dst: Port


@dataclass(frozen=True, slots=True)
class Shortfall:
    """A job whose `min_rate` does not fit beside the guarantees of the jobs before it."""

    job: str
    port: Port
    """The link that lacks most, by the port that packets leave."""
    needed_bps: float
    available_bps: float

    def __str__(self) -> str:
        needed, available = RATE.format(self.needed_bps), RATE.format(self.available_bps)
        return (
            f"job {self.job}: min_rate needs {needed} on {self.port}, which has {available} to"
            f" give: {RATE.format(self.needed_bps - self.available_bps)} is missing"
        )


@dataclass(frozen=True, slots=True)
class Cut:
    """Links that some flows cannot avoid, which proves a lower bound on max_load."""

    description: str
    ports: tuple[Port, ...] = ()
    demand_bps: float = 0.0
    capacity_bps: float = 0.0


@dataclass(frozen=True, slots=True)
class TierLoad:
    """The links between two roles, such as ``leaf-spine``, in both directions."""

    tier: str
    max_load: float
    mean_load: float
    lower_bound: float
    """The load that this tier's own cuts force on one of its links."""
    busiest: Port
    expected_links: int = 0
    """How many of the tier's links are among the plan's `expected_links`."""


@dataclass(frozen=True, slots=True)
class Summary:
    max_load: float = 0.0
    lower_bound: float = 0.0
    """Proven: no choice of legal paths has a lower max_load."""
    conflict_free: bool = False
    optimal: bool = False
    max_load_until_bound: float = 0.0
    """max_load while the queue pairs with no known source port follow their `whole_path`."""
    unpinned_flows: int = 0
    cut: Cut | None = None
    """The cut behind `lower_bound`."""
    tiers: tuple[TierLoad, ...] = ()
    gap: float = 0.0
    """The share by which max_load exceeds `lower_bound`."""
    unsteered_flows: int = 0
    """Those of the `unpinned_flows` that the switches' abilities leave to ECMP. The rest lack
    room for their rules."""
    standing_load: float | None = None
    """max_load without the jobs that send for a small part of their period, if there are any."""


@dataclass(frozen=True, slots=True)
class Plan:
    summary: Summary
    flows: tuple[PlannedFlow, ...] = ()
    unrouted: tuple[Unrouted, ...] = ()
    shortfalls: tuple[Shortfall, ...] = ()
    expected_links: tuple[Port, ...] = ()
    """The links, by the port that packets leave, that a flow may or may not take. Their loads and
    rates hold if the switches spread traffic evenly, and ceilings do not protect them."""
