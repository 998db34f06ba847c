"""Which troubles go into the event log, as they begin and end."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from aidc.troubles import Trouble

_LOGGED = {
    "writer_stuck": "changes go through again",
    "site_out_of_touch": "it is in touch again",
    "switch_down": "it is back",
    "switch_disconnected": "it is connected again",
    "switch_degraded": "it is no longer degraded",
    "job_degraded": "it is no longer degraded",
    "drained": "it is no longer drained",
    "drain_suspended": "its drain is no longer suspended",
    "drain_waiting": "it waits no longer",
    "not_observed": "it is observed again",
    "off_plan": "its connections follow the plan again",
    "nic_errors": "its NICs' error counters have stopped rising",
    "storage_left_behind": "its hosts are its trainer's again",
    "bypassed": "traffic follows the plan again",
}
"""With the words for their end. Accounting and the wavelengths log their own."""


class News:
    def __init__(self) -> None:
        self._told: dict[tuple[str, str], Trouble] = {}

    def of(
        self, troubles: Sequence[Trouble], now: float, were_connected: Collection[str]
    ) -> Iterator[Trouble]:
        """A switch that has yet to connect is no news: they all begin so."""
        ongoing = {(t.kind, t.subject): t for t in troubles if t.kind in _LOGGED}
        subjects = {subject for _, subject in ongoing}
        for kind, subject in sorted(self._told.keys() - ongoing.keys()):
            over = self._told.pop((kind, subject))
            # One that has only changed its kind is not over.
            if subject not in subjects:
                yield replace(over, kind=f"{kind}_over", message=_LOGGED[kind])
        for key, trouble in ongoing.items():
            if key[0] == "switch_disconnected" and key[1] not in were_connected:
                continue
            # An earlier controller told of those that this one found, and their end is news.
            self._told.setdefault(key, trouble)
            if trouble.since_time == now:
                yield trouble
