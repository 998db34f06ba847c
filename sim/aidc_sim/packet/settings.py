"""What to simulate, beyond the topology and the jobs."""

from dataclasses import dataclass
from enum import StrEnum

from aidc.errors import AidcError
from aidc.fields import Port, listed

MAX_SECONDS = 100_000.0
"""Beyond this a float no longer tells one packet's time from the next."""


class Scheme(StrEnum):
    """Every scheme keeps PFC on the links that have it."""

    PFC = "pfc"
    DCQCN = "dcqcn"
    FIRST_HOP = "first-hop"
    PLANNED = "planned"

    @property
    def uses_first_hop(self) -> bool:
        return self in (Scheme.FIRST_HOP, Scheme.PLANNED)


class Enforcement(StrEnum):
    """How a first hop slows a sender. AUTO: by CNP where the job gives `src_qp`, else by pause."""

    AUTO = "auto"
    PAUSE = "pause"
    CNP = "cnp"


class Paths(StrEnum):
    PLANNED = "planned"
    ECMP = "ecmp"


class NicTuning(StrEnum):
    """The NICs' DCQCN settings: see `aidc_flowctl.dcqcn`."""

    STOCK = "stock"
    DISTANCE = "distance"
    FIRST_HOP = "first-hop"


@dataclass(frozen=True, slots=True)
class Change:
    """From `at` on, the link at `port` has this capacity in both directions. Zero cuts it."""

    at: float
    port: Port
    capacity: float


@dataclass(frozen=True, slots=True)
class Settings:
    scheme: Scheme = Scheme.PLANNED
    enforcement: Enforcement = Enforcement.AUTO
    paths: Paths = Paths.PLANNED
    tuning: NicTuning | None = None
    """By default STOCK under DCQCN, and FIRST_HOP under first-hop control."""
    unplanned: tuple[str, ...] = ()
    """Jobs that the controller has not heard of: they take ECMP and are admitted slowly."""
    changes: tuple[Change, ...] = ()
    replan_after: float = 0.05
    """From a change until new paths and ceilings are in place."""
    duration: float | None = None
    """When to stop. Until then, jobs that have a period repeat."""
    iterations: int | None = None
    scale: float | None = None
    """Multiplies every flow's bytes and start, and each period. By default 1, or less if the run
    would take more than a few minutes."""
    mtu: int = 4096
    """Payload bytes in a packet."""
    period: float | None = None
    """The control law's. By default 10 µs, or longer where links are slow."""
    sample_interval: float | None = None
    seed: int = 1

    def __post_init__(self) -> None:
        object.__setattr__(self, "unplanned", listed(self.unplanned))
        ranges = {
            "duration": (self.duration, 1e-9, MAX_SECONDS),
            "iterations": (self.iterations, 1, 1e9),
            "scale": (self.scale, 1e-12, 1),
            "mtu": (self.mtu, 256, 9000),
            "period": (self.period, 1e-6, 1),
            "sample interval": (self.sample_interval, 1e-7, MAX_SECONDS),
            "seed": (self.seed, 0, 1e18),
        }
        for name, (value, least, most) in ranges.items():
            if value is not None and not least <= value <= most:
                raise AidcError(f"the {name} must be from {least:g} to {most:g}, got {value}")
        if self.scheme is Scheme.PLANNED and self.paths is Paths.ECMP:
            raise AidcError("a plan's ceilings hold only on its paths; with ECMP, use first-hop")
