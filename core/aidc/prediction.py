"""What a job will take before it runs. Every figure is modelled."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated

from aidc.errors import InputError
from aidc.fields import BitsPerSecond, Bytes, Count, Factor, Parse, Span, whole_number
from aidc.job import MAX_QUEUE_PAIRS

MODELLED = "modelled"
MAX_NEIGHBOURS = 16
LITTLE_GAIN = 0.01
"""Of an iteration. Where planning saves less, outputs say that it gains little."""


class Paths(StrEnum):
    """How flows find their way through the fabric."""

    PLANNED = "planned"
    ECMP = "ecmp"
    """Each queue pair is hashed onto one path."""
    SPRAY = "spray"
    """Each switch spreads every flow's packets evenly, and reordering costs nothing."""


@dataclass(frozen=True, slots=True)
class Conditions:
    """What a prediction needs that neither the topology nor the job says. The GPU is an H100."""

    gpu_memory: Bytes = 80 * 2**30
    gpu_link: BitsPerSecond = 3.6e12
    """From a GPU to the others in its host."""
    window: Bytes | None = None
    """The most that a NIC pair has in flight; by default, enough to fill its path."""
    acknowledged: bool = False
    """Whether a step ends when its last acknowledgement is back, or when its last byte arrives."""
    measured_step: Span | None = None
    """An iteration's real time, which then takes the place of the job's `gpu_tflops`."""
    measured_in_one_site: bool = False
    """Whether that was in one site without oversubscription, or on the topology as given."""

    prefill_tflops: Factor = 400.0
    memory_bandwidth: BitsPerSecond = 26.8e12
    decode_batch: Count = 64
    """The requests that each decode host answers at once."""
    first_token_limit: Span | None = None
    token_limit: Span | None = None

    paths: Paths = Paths.PLANNED
    queue_pairs: Annotated[int, Parse(whole_number(1, MAX_QUEUE_PAIRS))] | None = None
    """By default each job's own."""
    seeds: Annotated[int, Parse(whole_number(1, 1000))] | None = None
    """For ECMP's hash. By default 100, or 20 for a large job."""
    send_window: Bytes | None = None
    """The window of a pipeline's sends and of all-to-all; by default `window`."""

    def __post_init__(self) -> None:
        if self.measured_in_one_site and not self.measured_step:
            raise InputError.at("measured_in_one_site", cause="it needs a measured step")


@dataclass(frozen=True, slots=True)
class PhaseTime:
    """One phase's communication in an iteration; in a training job, one axis's."""

    phase: str
    seconds: float = 0.0
    exposed_seconds: float = 0.0
    """What it adds to the iteration, because no compute hides it."""


@dataclass(frozen=True, slots=True)
class Memory:
    """Of the fullest GPU."""

    weight_bytes: float = 0.0
    gradient_bytes: float = 0.0
    optimiser_bytes: float = 0.0
    activation_bytes: float = 0.0
    needed_bytes: float = 0.0
    usable_bytes: float = 0.0
    fits: bool = False
    remedy: str | None = None
    """If it does not fit, the nearest job that does."""


@dataclass(frozen=True, slots=True)
class Placement:
    """An inference job's latency with its hosts in one place, for its slowest pair of hosts."""

    name: str
    first_token_seconds: float = 0.0
    first_token_network_share: float = 0.0
    token_seconds: float = 0.0
    token_network_share: float = 0.0
    load: float = 0.0
    """The share of the time for which caches keep the busiest link busy."""
    misses: tuple[str, ...] = ()
    """Why it will not do. Empty if it meets the limits."""


@dataclass(frozen=True, slots=True)
class Serving:
    placements: tuple[Placement, ...]
    """As given, and then with prefill and decode in each pair of sites that has the hosts."""
    remedy: str | None = None
    """If the job as given will not do, the placement that does, or else the nearest."""


@dataclass(frozen=True, slots=True)
class Neighbour:
    """What another job does to the one that is predicted."""

    job: str
    active_share: float = 0.0
    """Of the time, for which it sends on links that they share."""
    iteration_seconds: float = 0.0
    """Of the predicted job, during that time."""


@dataclass(frozen=True, slots=True)
class Prediction:
    """An iteration is its compute, its bubble and each phase's exposed communication."""

    iteration_seconds: float = 0.0
    ideal_seconds: float = 0.0
    """Of the same job with all of its NICs on one switch."""
    efficiency: float = 0.0
    """`ideal_seconds` over `iteration_seconds`."""
    compute_seconds: float = 0.0
    """Of the busiest pipeline stage."""
    bubble_seconds: float = 0.0
    phases: tuple[PhaseTime, ...] = ()
    gpu_tflops: float | None = None
    """Per GPU while it computes: the job's, or what the measured step implies."""
    overall_tflops: float | None = None
    """Per GPU over the whole iteration, as training reports give it."""
    memory: Memory | None = None
    serving: Serving | None = None
    assumptions: tuple[str, ...] = ()
    basis: str = MODELLED
    best_seconds: float | None = None
    """With `worst_seconds`, the range over ECMP's seeds. The other figures are means."""
    worst_seconds: float | None = None
    planned_seconds: float | None = None
    """The iteration on planned paths, if it was predicted on others."""
    alone_seconds: float | None = None
    """The iteration without its `neighbours`, if it has any."""
    neighbours: tuple[Neighbour, ...] = ()


def check_neighbours(count: int) -> None:
    if count > MAX_NEIGHBOURS:
        cause = f"{count:,} neighbours are more than the {MAX_NEIGHBOURS} that a prediction takes"
        raise InputError.at("beside", cause=cause)
