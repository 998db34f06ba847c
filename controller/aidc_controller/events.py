"""The event log: what an operator would want to be told, in order, and only the latest."""

import asyncio
import logging
import time
from collections import Counter, deque
from collections.abc import AsyncIterator, Iterable
from dataclasses import replace

from aidc.events import Event

log = logging.getLogger(__name__)

MAX_EVENTS = 2000
MAX_JOBS_NAMED = 20

KINDS = (
    *("link_down", "link_up", "miscabled", "not_counting", "rules_altered", "job_expired"),
    *("silent_loss", "congestion", "switch_loss", "added_delay", "clock_offset", "straggler"),
    *("unannounced_traffic", "quarantined", "quarantine_refused", "restored", "healing"),
    *("switch_down", "switch_disconnected", "switch_degraded", "job_degraded", "bypassed"),
    *("drained", "drain_suspended", "drain_waiting", "writer_stuck", "rebalanced"),
    *("link_errors", "not_observed", "off_plan", "nic_errors", "storage_left_behind"),
    *("wavelength_lit", "wavelength_released", "wavelength_failed", "site_out_of_touch"),
)
"""The kinds whose count is exported from zero, as an alert cannot see a rise from nothing."""


class EventLog:
    """For the event loop only."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter(dict.fromkeys(KINDS, 0))
        """By kind, since the controller started."""
        self.last = 0
        """The newest event's number."""
        self._events: deque[Event] = deque(maxlen=MAX_EVENTS)
        self._added = asyncio.Event()

    def add(self, kind: str, subject: str, message: str, jobs: Iterable[str] = ()) -> None:
        """`kind` is one of a fixed set of snake_case words; `subject` a port, switch or job."""
        # An event with a line break in it could not be read back, from the store or by a client.
        message = "".join(letter if letter.isprintable() else " " for letter in message)
        log.info("%s %s: %s", kind, subject, message)
        self.counts[kind] += 1
        named = tuple(sorted(jobs)[:MAX_JOBS_NAMED])
        self._append(Event(self.last + 1, time.time(), kind, subject, message, named))

    def restore(self, earlier: Iterable[Event], last: int) -> None:
        """Put an earlier controller's events first, and number this one's from after `last`."""
        own, self._events = self._events, deque(earlier, MAX_EVENTS)
        self.last = last
        for event in own:
            self._append(replace(event, number=self.last + 1))

    def _append(self, event: Event) -> None:
        self._events.append(event)
        self.last = event.number
        self._added.set()
        self._added = asyncio.Event()

    def after(self, number: int) -> list[Event]:
        return [event for event in self._events if event.number > number]

    async def follow(self, number: int) -> AsyncIterator[Event]:
        """The events after that one, for ever. A reader that lags finds a gap in the numbers."""
        while True:
            added = self._added
            for event in self.after(number):
                number = event.number
                yield event
            await added.wait()
