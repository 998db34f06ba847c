"""Bringing the numbers of a stored state into range.

Release 0.1.0 stored any finite number, such as a capacity of 1e-320. Refusing that state would lose
its jobs, so each such number is set to the nearest one that is allowed.
"""

import typing
from collections.abc import Iterator
from dataclasses import is_dataclass, replace
from functools import cache
from typing import Any

from google.protobuf.message import Message

from aidc.fields import Parse, Range
from aidc.job import Job
from aidc.topology import Topology
from aidc.v1 import job_pb2, topology_pb2
from aidc.wire import mirror
from aidc_controller.state.stored import State

_CHANGES_NAMED = 5


def in_range(state: State, etag: str) -> tuple[State, list[str]]:
    """The state with every number in range, and a sentence for each topology or job that changed.

    A topology or job that changes gets the new `etag`.
    """
    topology = topology_pb2.Topology.FromString(state.topology)
    changes = []
    if found := list(_clamp(topology, Topology)):
        changes.append(_sentence("the topology", found))
        state = replace(state, topology=_bytes(topology), topology_etag=etag)
    for name, record in state.jobs.items():
        job = job_pb2.Job.FromString(record.spec)
        if found := list(_clamp(job, Job)):
            state = state.with_jobs({name: replace(record, spec=_bytes(job), etag=etag)})
            changes.append(_sentence(f"job {name}", found))
    return state, changes


def _clamp(message: Message, kind: Any, place: str = "") -> Iterator[str]:
    """Change a message in place. `kind` is the dataclass that it mirrors."""
    for key, field in mirror(kind, message.DESCRIPTOR).items():
        inner, value = _contents(kind)[key], getattr(message, field.name)
        if inner is None or (field.has_presence and not message.HasField(field.name)):
            continue
        if not isinstance(inner, Range):
            for index, item in enumerate(value if field.is_repeated else [value]):
                step = f"{key}[{index}]" if field.is_repeated else key
                yield from _clamp(item, inner, f"{place}{step}.")
        # Zero is what proto3 gives for a number that was left out.
        elif not field.is_repeated and value and (nearest := inner.nearest(value)) != value:
            setattr(message, field.name, nearest)
            yield f"{place}{key} was {value!r}, and is now {nearest!r}"


@cache
def _contents(kind: Any) -> dict[str, Any]:
    """For each field of a dataclass: its `Range`, the dataclass that it holds, or None."""

    def inside(hint: Any) -> Any:
        if isinstance(hint, Parse) and isinstance(hint.parser, Range):
            return hint.parser
        if isinstance(hint, type) and is_dataclass(hint):
            return hint
        return next(filter(None, map(inside, typing.get_args(hint))), None)

    hints = typing.get_type_hints(kind, include_extras=True)
    return {key: inside(hint) for key, hint in hints.items()}


def _sentence(subject: str, changes: list[str]) -> str:
    rest = len(changes) - _CHANGES_NAMED
    named = "; ".join(changes[:_CHANGES_NAMED]) + f"; and {rest:,} more" * (rest > 0)
    return f"{subject} was stored with numbers out of range: {named}"


def _bytes(message: Message) -> bytes:
    return message.SerializeToString(deterministic=True)
