"""Making a plan again from the stored jobs, when the stored plan cannot be read.

The topology and the jobs are what users gave, and nothing can replace them. The plan follows from
them, so losing it costs only the moves of the flows whose paths are no longer known.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import NamedTuple

from aidc.errors import InputError
from aidc.plan import Plan, PlannedFlow, Summary
from aidc_controller.planning.fabric import LiveFabric, SwitchSettings
from aidc_controller.planning.jobs import Jobs, stored_job
from aidc_controller.planning.snapshot import Snapshot, changed_records
from aidc_controller.state.pages import (
    Share,
    UnreadablePlanError,
    checked_share,
    overview_of,
    shares,
)
from aidc_controller.state.ranges import in_range
from aidc_controller.state.stored import State, oldest_first
from aidc_controller.store import DamagedStoreError


class Recovery(NamedTuple):
    state: State
    """The next revision, which has the same jobs and a new plan."""
    jobs: tuple[str, ...]
    """The jobs whose stored paths could not be read."""
    clamped: list[str]
    """A sentence for each stored number that was out of range, with what it is now."""


def recovered(
    state: State, settings: SwitchSettings, plan: Callable[[LiveFabric, Jobs, Plan], Plan]
) -> Recovery:
    """Plan a state's jobs again. Raises DamagedStoreError if they cannot be read either."""
    state, clamped = in_range(state, etag=str(state.revision + 1))
    with _reading("topology"):
        fabric = LiveFabric.of(state, settings)
    jobs, lost = {}, set(state.jobs)
    known_flows: list[PlannedFlow] = []
    for name in oldest_first(state.jobs):
        record = state.jobs[name]
        with _reading(f"job/{name}"):
            jobs[name] = stored_job(fabric, record, None)
        with suppress(UnreadablePlanError):
            known_flows += checked_share(name, record, fabric.declared, Share()).flows
            lost.remove(name)

    made = plan(fabric, jobs, Plan(Summary(), tuple(known_flows)))
    parts = shares(made, jobs, state.operations.spare_nics, {})
    new = Snapshot(state.revision + 1, fabric, jobs, made, state.operations, parts)
    after = replace(state, revision=new.revision, overview=overview_of(made))
    changes = changed_records(Snapshot(), new).items()
    after = after.with_jobs({name: change and change.applied_to(None) for name, change in changes})
    return Recovery(after, tuple(sorted(lost)), clamped)


@contextmanager
def _reading(row: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise DamagedStoreError(f"its row {row!r} is refused ({error.problems[0]})") from None
