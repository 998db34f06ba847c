"""What the controller asks of its planner, and what it gets back. All of it is cheap to pickle."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from aidc.errors import AidcError
from aidc.fields import Address, Port
from aidc.operations import Operations
from aidc_controller.forwarding.intent import Intent, IntentChange
from aidc_controller.splice import Splice
from aidc_controller.state.stored import JobRecord, State

Seen = tuple[Address, Address, int]
"""The source, the destination and the UDP source port, or 0, of a packet or a connection.

It is a plain tuple, as there may be 100,000 to pickle while clients wait.
"""


class NotLoadedError(AidcError):
    """The planner does not hold the revision that it is asked to build on, as after a crash."""


@dataclass(frozen=True)
class Edit:
    """A change that someone asked for, or news from the fabric. The default changes nothing."""

    topology: bytes | None = None
    jobs: Mapping[str, bytes | None] = field(default_factory=dict)
    """Job messages by name. None deletes the job."""
    down_ports: frozenset[Port] | None = None
    samples: frozenset[Seen] = frozenset()
    silent: Mapping[str, frozenset[tuple[Port, Port]]] = field(default_factory=dict)
    """By job, the NIC pairs of its plan that it does not use."""
    rebalance: bool = False
    operations: Operations | None = None
    moves: bytes = b""
    """A Plan message with better paths for some NIC pairs. They are taken if they still help."""
    is_flap: bool = False
    """A flapping port has come up, so no flow should move onto it."""


class JobChange(NamedTuple):
    record: JobRecord
    pages: Splice[bytes] | None = None
    """How its pages differ from those in force, where the record leaves them out."""

    def applied_to(self, old: JobRecord | None) -> JobRecord:
        if not self.pages:
            return self.record
        return replace(self.record, pages=self.pages.applied_to(old.pages if old else ()))


@dataclass(frozen=True)
class Outcome:
    """The next revision, as its difference from the one before."""

    revision: int
    overview: bytes
    down_ports: frozenset[Port]
    operations: Operations
    jobs: Mapping[str, JobChange | None]
    intents: Mapping[str, Intent] | None
    """Every switch's Intent, if the topology is new or the state has just been loaded."""
    changes: Mapping[str, IntentChange]
    """How the Intents differ from `intents`, or else from those of the revision before."""
    moved_flows: int = 0

    def state_after(self, state: State, edit: Edit) -> State:
        return State(
            self.revision,
            edit.topology or state.topology,
            str(self.revision) if edit.topology else state.topology_etag,
            self.down_ports,
            self.overview,
            state.jobs,
            self.operations,
            notification_key=state.notification_key or secrets.token_bytes(32),
        ).with_jobs(self.records_after(state))

    def records_after(self, state: State) -> dict[str, JobRecord | None]:
        return {n: job and job.applied_to(state.jobs.get(n)) for n, job in self.jobs.items()}
