"""How often parts fail, and how a job recovers. The defaults are placeholders, not measurements."""

from dataclasses import dataclass, fields, replace
from enum import StrEnum
from pathlib import Path

from aidc.errors import InputError, Problem
from aidc.fields import Factor, Seconds, Span
from aidc.formats.document import parse
from aidc.formats.text import read_text

HOUR = 3600.0
YEAR = 365 * 24 * HOUR


class Recovery(StrEnum):
    REROUTE = "reroute"
    """The job only pauses."""
    ROLLBACK = "rollback"
    """It runs the broken step again."""
    RESTART = "restart"
    """Its processes start again from the state that they hold, and so lose the broken step."""
    CHECKPOINT = "checkpoint"
    """It loses everything since the last checkpoint."""


@dataclass(frozen=True, slots=True)
class Kind:
    """One kind of part. Times are means, and what is left out keeps its default."""

    fails_every: Span | None = None
    degrades_every: Span | None = None
    degraded_fails_after: Span | None = None
    repair: Span | None = None
    detection: Seconds | None = None
    """From a failure until recovery begins. The job stands still meanwhile."""
    degraded_share: Factor | None = None
    """Of a degraded part's capacity, or of a GPU's speed."""
    recovery: Recovery | None = None
    perfect: bool = False
    """Never degrades or fails."""

    def __post_init__(self) -> None:
        if (self.degraded_share or 0) > 1:
            raise InputError.at("degraded_share", cause="must be at most 1")

    def over(self, defaults: "Kind") -> "Kind":
        given = {
            f.name: value for f in fields(self) if (value := getattr(self, f.name)) is not None
        }
        return replace(defaults, **given)


DEFAULTS = {
    "gpu": Kind(6 * YEAR, 30 * YEAR, 24 * HOUR, HOUR / 2, 30.0, 0.7, Recovery.CHECKPOINT),
    "module": Kind(200 * YEAR, 100 * YEAR, 24 * HOUR, 2 * HOUR, 1.0, 0.5, Recovery.ROLLBACK),
    "switch": Kind(30 * YEAR, 30 * YEAR, 24 * HOUR, 2 * HOUR, 5.0, 0.5, Recovery.RESTART),
    "fibre": Kind(YEAR, YEAR, 24 * HOUR, 8 * HOUR, 0.05, 0.5, Recovery.REROUTE),
}


@dataclass(frozen=True, slots=True)
class Failures:
    gpu: Kind = Kind()
    module: Kind = Kind()
    """An optical module: each link inside a site has two."""
    switch: Kind = Kind()
    fibre: Kind = Kind()
    """A long link, or a risk group of them."""

    reroute: Seconds = 0.05
    rollback: Seconds = 1.0
    restart: Seconds = 60.0
    restore: Seconds = 300.0
    """To start again from a checkpoint."""
    checkpoint_write: Span = 10.0
    """For which training stops."""
    checkpoint_interval: Span | None = None
    """Of training between checkpoints; by default Young and Daly's."""

    def kind(self, name: str) -> Kind:
        given: Kind = getattr(self, name)
        return given.over(DEFAULTS[name])

    def seconds(self, recovery: Recovery) -> float:
        times = (self.reroute, self.rollback, self.restart, self.restore)
        return dict(zip(Recovery, times, strict=True))[recovery]


def load_failures(path: Path) -> Failures:
    first, *others = parse(read_text(path), str(path))
    if others:
        raise InputError(Problem("expected one document", file=str(path)))
    return first.read(Failures)
