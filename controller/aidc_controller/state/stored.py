"""What the controller remembers: the intent and the plan made from it, and their keys in a store.

Topologies, jobs and plans are kept as serialised messages. The event loop only hands them between
clients, the planner and the store, so it never pays for their size.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from google.protobuf.message import DecodeError, Message

from aidc import schema
from aidc.errors import InputError
from aidc.fields import Port
from aidc.job import Connection
from aidc.operations import Operations
from aidc.status import ControllerError, Reason
from aidc.v1 import host_pb2, job_pb2, plan_pb2, topology_pb2
from aidc.v1.host_pb2 import SeenPair
from aidc.wire import from_message, to_message
from aidc_controller.store import UNREADABLE, DamagedStoreError
from aidc_te.traffic.corrections import Corrections

T = TypeVar("T")

SCHEMA_VERSION = 1


def pack(value: object, message: type[Message]) -> bytes:
    """Equal values give equal bytes."""
    return to_message(value, message).SerializeToString(deterministic=True)


def unpack(data: bytes, message: type[Message], kind: type[T]) -> T:
    return from_message(message.FromString(data), kind)


def pack_corrections(corrections: Corrections) -> bytes:
    added, unused = ((SeenPair(src=a, dst=b) for a, b in sorted(some)) for some in corrections)
    return host_pb2.Corrections(added=added, unused=unused).SerializeToString()


def unpack_corrections(data: bytes) -> Corrections:
    message = host_pb2.Corrections.FromString(data)
    lists = message.added, message.unused
    return Corrections(*(frozenset((pair.src, pair.dst) for pair in pairs) for pairs in lists))


@dataclass(frozen=True, slots=True)
class JobRecord:
    spec: bytes
    """The Job message."""
    pages: tuple[bytes, ...]
    """Plan messages with some of its flows each, so that a small change is a small write."""
    created: int
    """The revision that submitted it. Older jobs' guarantees come first."""
    etag: str
    revision: int
    """The revision that last changed the job or its plan."""
    flows: int
    switches: frozenset[str]
    """Those on its paths."""
    fault: str = ""
    """What its plan lacks."""
    observed: tuple[Connection, ...] = ()
    """The source ports that first hops have seen."""
    tenant: str = "default"
    """A copy from `spec`."""
    corrections: bytes = b""
    """A Corrections message: how what the job was seen to send differs from its model."""

    @property
    def plan(self) -> bytes:
        """A Plan message with this job's flows alone."""
        return b"".join(self.pages)


@dataclass(frozen=True, slots=True)
class State:
    revision: int = 0
    topology: bytes = b""
    """The Topology message as it was applied; empty until then."""
    topology_etag: str = ""
    down_ports: frozenset[Port] = frozenset()
    """As the switches last reported them."""
    overview: bytes = b""
    """A Plan message with all but the flows."""
    jobs: Mapping[str, JobRecord] = field(default_factory=dict)
    operations: Operations = field(default_factory=Operations)
    notification_key: bytes = field(default=b"", repr=False, compare=False)
    """The agents' shared secret. It is drawn with the first revision, and then kept."""

    def job(self, name: str) -> JobRecord:
        if name not in self.jobs:
            raise ControllerError(Reason.JOB_NOT_FOUND, f"there is no job named {name!r:.260}")
        return self.jobs[name]

    def seen_by(self, tenant: str | None) -> "State":
        """Without other tenants' jobs. None stands for a caller who is not confined."""
        if tenant is None:
            return self
        return replace(self, jobs={n: job for n, job in self.jobs.items() if job.tenant == tenant})

    def require_topology(self) -> bytes:
        if not self.topology:
            message = "the controller has no topology yet: give it one with `aidc topology apply`"
            raise ControllerError(Reason.NO_TOPOLOGY, message)
        return self.topology

    def plan(self, job: str = "") -> plan_pb2.Plan:
        """The plan of all jobs, or of one. Joining serialised messages merges them."""
        records = [self.job(job)] if job else [self.jobs[name] for name in oldest_first(self.jobs)]
        return plan_pb2.Plan.FromString(b"".join([self.overview, *(r.plan for r in records)]))

    def with_jobs(self, changed: Mapping[str, JobRecord | None]) -> "State":
        jobs = {name: record for name, record in {**self.jobs, **changed}.items() if record}
        return replace(self, jobs=jobs)


def oldest_first(jobs: Mapping[str, Any]) -> list[str]:
    """The names of records that have a `created`, in the order of a plan's flows."""
    return sorted(jobs, key=lambda name: (jobs[name].created, name))


def writes(old: State, new: State) -> dict[str, bytes | None]:
    """What turns a store that holds `old` into one that holds `new`."""
    head = {
        "schema_version": SCHEMA_VERSION,
        "revision": new.revision,
        "topology_etag": new.topology_etag,
        "down_ports": sorted(new.down_ports),
        "operations": schema.plain(new.operations),
    }
    found: dict[str, bytes | None] = {"head": json.dumps(head).encode(), "overview": new.overview}
    if new.topology_etag != old.topology_etag:
        found["topology"] = new.topology
    if new.notification_key != old.notification_key:
        found["notification_key"] = new.notification_key
    for name in sorted(old.jobs.keys() | new.jobs.keys()):
        if (before := old.jobs.get(name)) is not (after := new.jobs.get(name)):
            had, has = _entries(name, before), _entries(name, after)
            found |= dict.fromkeys(had.keys() - has.keys())
            found |= {key: value for key, value in has.items() if had.get(key) != value}
    return found


def check_readable(changes: Mapping[str, bytes | None]) -> None:
    """Refuse writes with a head or a status that `restore` would call damaged."""
    rows = {key: row for key, row in changes.items() if row is not None}
    try:
        _row(rows, "head", _head)
        for key in rows:
            if key.startswith("status/"):
                _row(rows, key, _read_status)
    except DamagedStoreError as error:
        message = f"the new state could not be read back, so nothing changed: {error.damage}"
        raise ControllerError(Reason.STORE_FAILED, message) from None


def restore(stored: Mapping[str, bytes]) -> State:
    """The state in a store's contents. Raises DamagedStoreError, which names the row.

    The plan is not looked at here: the planner checks it, and can make it again.
    """
    if not stored:
        return State()
    head = _row(stored, "head", _head)
    # A job's other rows show that it existed, even if its own is gone.
    parts = (key.partition("/") for key in stored)
    names = {rest.partition(":")[0] for kind, _, rest in parts if kind in ("job", "status", "plan")}
    return State(
        head.revision,
        _row(stored, "topology", _topology),
        head.topology_etag,
        frozenset(head.down_ports),
        stored.get("overview", UNREADABLE),
        {name: _record(stored, name) for name in sorted(names)},
        head.operations,
        notification_key=_row(stored, "notification_key", bytes),
    )


@dataclass(frozen=True)
class _Head:
    """The JSON in the row `head`."""

    schema_version: int
    revision: int
    topology_etag: str
    down_ports: tuple[Port, ...]
    operations: Operations


@dataclass(frozen=True)
class _Status:
    """The JSON in a row `status/NAME`: see `JobRecord`."""

    created: int
    etag: str
    revision: int
    flows: int
    pages: int
    switches: tuple[str, ...]
    fault: str
    observed: tuple[Connection, ...]


def _row(stored: Mapping[str, bytes], key: str, read: Callable[[bytes], T]) -> T:
    if key not in stored:
        raise DamagedStoreError(f"its row {key!r:.300} is missing")
    if stored[key] == UNREADABLE or not stored[key]:
        raise DamagedStoreError(f"its row {key!r:.300} is lost or altered")
    try:
        return read(stored[key])
    except (DecodeError, InputError, KeyError, TypeError, ValueError, RecursionError) as error:
        raise DamagedStoreError(f"its row {key!r:.300} cannot be read ({error!s:.200})") from None


def _head(row: bytes) -> _Head:
    head = json.loads(row)
    if (version := int(head["schema_version"])) != SCHEMA_VERSION:
        message = (
            f"the state has schema version {version}, and this aidc reads {SCHEMA_VERSION}: "
            "run the aidc that wrote it"
        )
        raise ControllerError(Reason.STORE_FAILED, message)
    return schema.read(_Head, head)


def _read_status(row: bytes) -> _Status:
    return schema.read(_Status, json.loads(row))


def _topology(row: bytes) -> bytes:
    if not topology_pb2.Topology.FromString(row).nodes:
        raise ValueError("it has no nodes")
    return row


def _corrections(row: bytes) -> bytes:
    host_pb2.Corrections.FromString(row)
    return row


def _record(stored: Mapping[str, bytes], name: str) -> JobRecord:
    def tenant(row: bytes) -> str:
        if (job := job_pb2.Job.FromString(row)).name != name:
            raise ValueError("it holds no job of that name")
        return job.tenant

    owner = _row(stored, f"job/{name}", tenant)
    status = _row(stored, f"status/{name}", _read_status)
    numbers = range(min(status.pages, len(stored)))
    return JobRecord(
        spec=stored[f"job/{name}"],
        pages=tuple(stored.get(f"plan/{name}:{number}", UNREADABLE) for number in numbers),
        created=status.created,
        etag=status.etag,
        revision=status.revision,
        flows=status.flows,
        switches=frozenset(status.switches),
        fault=status.fault,
        observed=status.observed,
        tenant=owner,
        corrections=_row(stored, key, _corrections) if (key := f"seen/{name}") in stored else b"",
    )


def _entries(name: str, record: JobRecord | None) -> dict[str, bytes]:
    if record is None:
        return {}
    pages = {f"plan/{name}:{number}": page for number, page in enumerate(record.pages)}
    seen = {f"seen/{name}": record.corrections} if record.corrections else {}
    return {f"job/{name}": record.spec, f"status/{name}": _status(record), **pages, **seen}


def _status(record: JobRecord) -> bytes:
    status = {
        "created": record.created,
        "etag": record.etag,
        "revision": record.revision,
        "flows": record.flows,
        "pages": len(record.pages),
        "switches": sorted(record.switches),
        "fault": record.fault,
        "observed": schema.plain(record.observed),
    }
    return json.dumps(status).encode()
