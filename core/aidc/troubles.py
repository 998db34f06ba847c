"""What is wrong, since when, and who is hurt. proto/aidc/v1/status.proto explains each field."""

from dataclasses import dataclass
from enum import StrEnum, auto

from aidc.status import PinCounts


class Severity(StrEnum):
    """The worst comes first."""

    FAULT = auto()
    WARNING = auto()
    NOTICE = auto()


@dataclass(frozen=True, slots=True)
class Trouble:
    severity: Severity
    kind: str
    subject: str
    message: str
    since_time: float | None = None
    jobs: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class MissingFeature:
    name: str
    switches: int
    effect: str


@dataclass(frozen=True, slots=True)
class Status:
    time: float = 0.0
    revision: int = 0
    switches: int = 0
    installed_switches: int = 0
    jobs: int = 0
    installed_jobs: int = 0
    max_load: float = 0.0
    counting: bool = False
    troubles: tuple[Trouble, ...] = ()
    counting_switches: int = 0
    pins: PinCounts | None = None
    missing_features: tuple[MissingFeature, ...] = ()

    @property
    def verdict(self) -> str:
        """Such as ``2 faults, 1 warning``."""
        counts = {s: sum(trouble.severity is s for trouble in self.troubles) for s in Severity}
        parts = [f"{n:,} {severity}{'s' * (n > 1)}" for severity, n in counts.items() if n]
        return ", ".join(parts) or "nothing is wrong"
