"""Keeps the latest history and events in the store, so that they outlive the controller.

Each has a fixed number of keys, which are reused in turn.

Events are stored a few seconds after their readers have seen them, so a crash may lose the latest.
Their numbers must not be given out again. So a running controller keeps a number in the store that
is far ahead of its own, and the next one begins there. One that stops stores its true last number.
"""

import json
import logging
from collections.abc import Callable, Mapping
from typing import TypeVar

from aidc import schema
from aidc.errors import InputError
from aidc.events import Event
from aidc_controller.events import MAX_EVENTS, EventLog
from aidc_flowctl.accounting import history
from aidc_flowctl.accounting.figures import Column, Figures, Kind

log = logging.getLogger(__name__)

T = TypeVar("T")

MINUTES = 60
EVENTS_PER_PAGE = 100
RESERVED_NUMBERS = 50 * MAX_EVENTS
"""A multiple of the ring of pages, so that the page after a crash replaces the oldest."""
_LAST_NUMBER = "last_event"


class Archive:
    def __init__(self, events: EventLog) -> None:
        self._events, self._written = events, 0
        self._stored_number: int | None = None
        self._minute: Figures | None = None
        self._unwritten: dict[str, Figures] = {}

    def restore(self, kept: Mapping[str, bytes], *, is_new: bool = False) -> tuple[Figures, ...]:
        """Put the stored events back in the log, and return the stored figures, oldest first.

        `is_new` says that no controller has worked with this store before.
        """
        figures = sorted(_read(kept, "figures/", history.unpack), key=lambda each: each.start)
        stored = [event for page in _read(kept, "events/", _events_in) for event in page]
        stored.sort(key=lambda event: event.number)
        last = stored[-1].number if stored else 0
        numbers = _read(kept, _LAST_NUMBER, int) or [last if is_new else _reserved(last)]
        self._written, self._minute = max(last, *numbers), figures[-1] if figures else None
        self._events.restore(stored, self._written)
        return tuple(figures)

    def add(self, figures: Figures) -> None:
        """A minute without traffic is not worth a write. A loss may be known only after it ends."""
        minute, so_far = figures.start // 60, self._minute
        figures = history.trimmed(figures)
        self._minute = so_far + figures if so_far and so_far.start // 60 == minute else figures
        has_traffic = figures.tables[Kind.EDGES].values[Column.PACKETS].any()
        if has_traffic or any(each.values[Column.LOST].any() for each in figures.tables.values()):
            self._unwritten[f"figures/{minute % MINUTES:.0f}"] = self._minute

    def take_writes(self, *, is_final: bool = False) -> dict[str, bytes]:
        """What the store lacks. `is_final` says that this controller logs nothing more."""
        writes = {key: history.pack(figures) for key, figures in self._unwritten.items()}
        if self._events.last > self._written:
            pages: dict[int, list[Event]] = {}
            for event in self._events.after(self._written // EVENTS_PER_PAGE * EVENTS_PER_PAGE - 1):
                pages.setdefault(event.number // EVENTS_PER_PAGE, []).append(event)
            for number, page in pages.items():
                key = f"events/{number % (MAX_EVENTS // EVENTS_PER_PAGE)}"
                writes[key] = json.dumps(schema.plain(page)).encode()
        number = self._events.last if is_final else _reserved(self._events.last)
        if writes or number != self._stored_number:
            writes[_LAST_NUMBER], self._stored_number = str(number).encode(), number
        self._unwritten, self._written = {}, self._events.last
        return writes


def _reserved(last: int) -> int:
    """The end of a page that lies far ahead."""
    return (last // EVENTS_PER_PAGE + 1) * EVENTS_PER_PAGE + RESERVED_NUMBERS - 1


def _events_in(page: bytes) -> list[Event]:
    return [schema.read(Event, item) for item in json.loads(page)]


def _read(kept: Mapping[str, bytes], prefix: str, parse: Callable[[bytes], T]) -> list[T]:
    """Damaged history is no reason not to start."""
    found = []
    for key in (key for key in kept if key.startswith(prefix)):
        try:
            found.append(parse(kept[key]))
        except (ValueError, TypeError, InputError) as error:
            log.warning("the stored %s is damaged, and is left out: %s", key, error)
    return found
