"""What is wrong, since when, and who is hurt. proto/aidc/v1/status.proto explains each field."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from enum import StrEnum, auto

from aidc.status import PinCounts
from aidc.units import count_of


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
class SiteStatus:
    name: str
    in_touch: bool = False
    address: str = ""
    switches: int = 0
    heard_time: float | None = None
    age_seconds: float | None = None

    def aged(self, now: float) -> "SiteStatus":
        """With `age_seconds` as it is at that time."""
        heard = now if self.in_touch else self.heard_time
        return replace(self, age_seconds=None if heard is None else max(now - heard, 0))

    @property
    def absence(self) -> str:
        """For a site that is out of touch."""
        if self.heard_time is None:
            return f"site {self.name} has not reported yet"
        since = datetime.fromtimestamp(self.heard_time, UTC).strftime("%H:%M:%S UTC")
        return f"site {self.name} has been out of touch since {since}"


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
    sites: tuple[SiteStatus, ...] = ()

    @property
    def verdict(self) -> str:
        """Such as ``2 faults, 1 warning``."""
        counts = {s: sum(trouble.severity is s for trouble in self.troubles) for s in Severity}
        parts = [count_of(n, severity) for severity, n in counts.items() if n]
        return ", ".join(parts) or "nothing is wrong"
