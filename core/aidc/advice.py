"""How a job could send less between sites, and what makes that real. Every figure is modelled."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from aidc.job import Job
from aidc.prediction import Prediction


@dataclass(frozen=True, slots=True)
class Cost:
    """One iteration's communication, alone on the fabric, with none of it hidden by compute."""

    seconds: float = 0.0
    long_haul_bytes: float = 0.0
    long_haul_steps: int = 0
    """The steps in which anything crosses sites. Each pays the long haul's delay."""
    site_crossings: int = 0
    """How often the site changes on the way round the hosts in rank order."""


@dataclass(frozen=True, slots=True)
class Launch:
    """What a launcher needs to run a job as it is written."""

    host_file: tuple[str, ...] = ()
    """Its lines, as Open MPI and DeepSpeed read them."""
    torchrun: tuple[str, ...] = ()
    """Each host adds ``--node-rank``: its line in the host file, counted from 0."""
    megatron: tuple[str, ...] = ()
    """The flags of the layout alone."""
    environment: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    megatron_arguments: tuple[str, ...] = ()
    """The whole list: the job's own arguments, with those that conflict replaced."""


@dataclass(frozen=True, slots=True)
class Advice:
    job: Job
    """The improved job; the same job if nothing is better."""
    before: Cost
    after: Cost
    launch: Launch
    changes: tuple[str, ...] = ()
    predicted_before: Prediction | None = None
    """Like `predicted_after`, under the advised NCCL settings."""
    predicted_after: Prediction | None = None
