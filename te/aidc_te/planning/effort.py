"""The clock and the progress report. Without a time limit, no result depends on the clock."""

import math
import time

from aidc.progress import Progress, silent


class Effort:
    def __init__(self, time_limit: float | None = None, progress: Progress | None = None) -> None:
        self._deadline = math.inf if time_limit is None else time.monotonic() + time_limit
        self.report = progress or silent
        self.is_urgent = False
        """Running flows have lost their paths, and wait for this plan."""
        self.units_to_place: int | None = None
        """If set, the repair is as patient as for this many units, however many it may move."""
        self.lacks_machine_code = False
        """There was no time to compile the search, so it is a hundred times slower."""
        self.arcs_tried = 0
        """The repair's work so far."""

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    @property
    def is_over(self) -> bool:
        return self.seconds_left <= 0
