"""Which hosts a job should get, and in what order. Every figure is modelled."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from aidc import schema
from aidc.advice import Cost
from aidc.fields import Count, Hosts
from aidc.job import Job

UNPLACED = ("unplaced",)
"""The hosts of a job that names none, since a `Job` must have some."""


@dataclass(frozen=True, slots=True)
class Constraints:
    free: Hosts | None = None
    """The hosts to choose from. None means all that no running job uses, and empty means none."""
    count: Count | None = None
    """How many hosts the job is to have; by default, as many as it lists."""
    keep: bool = False
    """The job runs on the hosts that it lists: change only what must change."""
    without: Hosts = ()
    """Hosts that the job must give up. This implies `keep`."""

    def __post_init__(self) -> None:
        schema.read_strings(self, "free", "without")


@dataclass(frozen=True, slots=True)
class Placed:
    job: Job
    """With its hosts in rank order."""
    cost: Cost
    sites: Mapping[str, int] = field(default_factory=dict)
    """How many of the hosts are in each site."""
    harm: float = 0.0
    """How much longer each running job communicates, as a share, summed over those jobs."""
    added: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
