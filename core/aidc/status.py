"""What a controller says: the status of jobs and switches, and its reasons for refusing."""

from collections.abc import Iterable
from dataclasses import astuple, dataclass
from enum import StrEnum, auto

from aidc.errors import AidcError
from aidc.fields import Port
from aidc.job import Job
from aidc.plan import Summary

ERROR_DOMAIN = "aidc"
MAX_MESSAGE_BYTES = 2**29


class Reason(StrEnum):
    """Why a call failed. A member's name is the `reason` of the call's ErrorInfo.

    A member equals that name, such as ``"JOB_NOT_FOUND"``, as well as its lower-case value. It
    hashes as its value, so use members or their `name` in sets and as keys.
    """

    INVALID_INPUT = auto()
    NO_TOPOLOGY = auto()
    JOB_NOT_FOUND = auto()
    JOB_EXISTS = auto()
    ETAG_MISMATCH = auto()
    NO_ROUTE = auto()
    NOT_ADMITTED = auto()
    TOPOLOGY_IN_USE = auto()
    LAST_PATH = auto()
    DRAIN_NOT_FOUND = auto()
    STALE_ATTEMPT = auto()
    WATCH_EXPIRED = auto()
    NOT_LEADER = auto()
    STORE_FAILED = auto()
    PLANNER_FAILED = auto()
    UNAUTHENTICATED = auto()
    PERMISSION_DENIED = auto()
    LIMIT_EXCEEDED = auto()
    # The rest arise in the client.
    UNREACHABLE = auto()
    TIMED_OUT = auto()
    UNKNOWN = auto()

    def __eq__(self, other: object) -> bool:
        return str(other) in (self.name, self.value) if isinstance(other, str) else NotImplemented

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__

    @classmethod
    def _missing_(cls, value: object) -> "Reason | None":
        return cls.__members__.get(str(value))


class ControllerError(AidcError):
    """A call that failed for another cause than bad input, which is an InputError."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(reason, message)
        self.reason, self.message = reason, message

    def __str__(self) -> str:
        return self.message


class NotLeaderError(ControllerError):
    """Another replica should be asked. `leader` is its address, if that is known."""

    def __init__(self, message: str, leader: str = "") -> None:
        super().__init__(Reason.NOT_LEADER, message)
        self.args, self.leader = (message, leader), leader


class JobState(StrEnum):
    ACCEPTED = "ACCEPTED"
    INSTALLED = "INSTALLED"
    DEGRADED = "DEGRADED"


@dataclass(frozen=True, slots=True)
class JobStatus:
    name: str
    job: Job
    state: JobState
    reason: str = ""
    """Why the job is not installed."""
    etag: str = ""
    revision: int = 0
    """The revision that last changed the job or its plan."""
    flows: int = 0


class EventKind(StrEnum):
    CHANGED = "CHANGED"
    DELETED = "DELETED"
    SYNCED = "SYNCED"


@dataclass(frozen=True, slots=True)
class JobEvent:
    kind: EventKind
    status: JobStatus | None = None
    resume_token: str = ""


class SwitchState(StrEnum):
    DISCONNECTED = "DISCONNECTED"
    SYNCING = "SYNCING"
    INSTALLED = "INSTALLED"
    DEGRADED = "DEGRADED"


@dataclass(frozen=True, slots=True)
class PinCounts:
    """What became of pins that were sent by BGP, which acknowledges nothing."""

    sent: int = 0
    installed: int = 0
    """The forwarding table sends these by their planned ports."""
    fallen_back: int = 0
    """It sends these by other ports."""
    missing: int = 0
    """It does not have these."""

    @classmethod
    def total(cls, switches: Iterable["SwitchStatus"]) -> "PinCounts | None":
        """None if none of the switches is sent pins by BGP."""
        counts = [astuple(switch.pins) for switch in switches if switch.pins]
        return cls(*map(sum, zip(*counts, strict=True))) if counts else None

    @property
    def unconfirmed(self) -> int:
        """These were sent to switches whose forwarding tables cannot be read."""
        return self.sent - self.installed - self.fallen_back - self.missing

    def __str__(self) -> str:
        rest = {
            "fallen back": self.fallen_back,
            "missing": self.missing,
            "unconfirmed, as gNMI does not show their switches' routes": self.unconfirmed,
        }
        parts = (f", {count:,} {words}" for words, count in rest.items() if count)
        return f"{self.sent:,} sent, {self.installed:,} installed{''.join(parts)}"


@dataclass(frozen=True, slots=True)
class SwitchStatus:
    name: str
    state: SwitchState
    reason: str = ""
    rules: int = 0
    pins: PinCounts | None = None
    """Given for a BGP switch that has a session."""
    graceful_restart: bool | None = None
    """For the same switches: whether it keeps its pins when the controller stops."""
    out_of_touch: str | None = None
    """The name of its site process, while that is out of touch."""


@dataclass(frozen=True, slots=True)
class FabricStatus:
    revision: int = 0
    installed: bool = False
    switches: tuple[SwitchStatus, ...] = ()
    down_ports: tuple[Port, ...] = ()


@dataclass(frozen=True, slots=True)
class Rebalanced:
    revision: int
    moved_flows: int
    before: Summary
    after: Summary


@dataclass(frozen=True, slots=True)
class Synced:
    deleted: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    """The live jobs that the controller does not have."""


@dataclass(frozen=True, slots=True)
class Backup:
    archive: bytes
    """The file that `aidc restore` reads. It holds the agents' key, so keep it private."""
    revision: int
    jobs: int
