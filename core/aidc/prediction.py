"""What a job will take before it runs. Every figure is modelled."""

from dataclasses import dataclass

from aidc.errors import InputError
from aidc.fields import BitsPerSecond, Bytes, Count, Factor, Span

MODELLED = "modelled"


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
