"""When each trouble began and which jobs it moved, and how that outlives the controller."""

import json
import logging
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from aidc.events import Event

log = logging.getLogger(__name__)

MAX_STORED_BYTES = 500_000
"""The troubles that do not fit are left to the event log."""
_LASTING = frozenset(
    {"link_down", "switch_down", "quarantined", "draining", "drained"}
    | {"drain_suspended", "drain_waiting", "drain_incomplete"}
)
"""The kinds that move jobs away, and that the next controller finds in the stored state."""

Key = tuple[str, str]
"""A trouble's kind and subject."""


class Onset(NamedTuple):
    time: float | None
    jobs: set[str]
    """The jobs that passed the subject just before."""


def pack(onsets: Mapping[Key, Onset]) -> bytes | None:
    """Those that the stored plan cannot tell, since their jobs have left. None if there is none."""
    rows, room = [], MAX_STORED_BYTES
    for (kind, subject), (time, jobs) in onsets.items():
        if kind in _LASTING and jobs:
            row = json.dumps([kind, subject, time, sorted(jobs)])
            if (room := room - len(row)) < 0:
                break
            rows.append(row)
    return f"[{','.join(rows)}]".encode() if rows else None


def inherited(
    found: Iterable[Key], stored: bytes | None, events: Iterable[Event]
) -> dict[Key, Onset]:
    """The onsets of the troubles that began before this controller did, as far as they are known.

    `found` are the troubles in the stored state, and `stored` is what `pack` gave last.
    """
    logged = {(event.kind, event.subject): Onset(event.time, set(event.jobs)) for event in events}
    kept = _unpack(stored)
    # A drain may have reached its next stage, and so another kind, since it was stored.
    moved = {subject: onset.jobs for (_, subject), onset in kept.items()}
    onsets = {key: onset for key, onset in kept.items() if key[0] == "switch_down"}
    for key in found:
        time, jobs = kept.get(key) or logged.get(key) or Onset(None, set())
        onsets[key] = Onset(time, moved.get(key[1], jobs) if key[0] in _LASTING else set())
    return onsets


def _unpack(stored: bytes | None) -> dict[Key, Onset]:
    """Damage here is no reason not to start."""
    try:
        return {
            (kind, subject): Onset(None if time is None else float(time), set(jobs))
            for kind, subject, time, jobs in json.loads(stored or b"[]")
        }
    except (ValueError, TypeError) as error:
        log.warning("the stored times of troubles are damaged, and are left out: %s", error)
        return {}
