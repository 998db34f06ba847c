"""When a link goes into quarantine for flapping, and when any comes out. Time is in intervals."""

from collections import deque

FLAPS = 3
FLAP_INTERVALS = 30
"""A link flaps if it goes down FLAPS times in this many intervals."""
CLEAN_INTERVALS = 15
"""What a first quarantine must show in a row. Each relapse doubles it."""
MAX_CLEAN_INTERVALS = 3600
FORGIVE_INTERVALS = 3600


class Record:
    """One link's."""

    def __init__(self) -> None:
        self._downs: deque[int] = deque(maxlen=FLAPS)
        self._needed = self._clean = 0
        self._released_at = 0

    def went_down(self, interval: int) -> bool:
        """Whether that makes it a flapping link."""
        self._downs.append(interval)
        self._clean = 0
        return len(self._downs) == FLAPS and interval - self._downs[0] <= FLAP_INTERVALS

    def quarantine(self, interval: int) -> int:
        """Returns the clean intervals that will end it."""
        is_relapse = self._needed and interval - self._released_at < FORGIVE_INTERVALS
        self._needed = min(2 * self._needed, MAX_CLEAN_INTERVALS) if is_relapse else CLEAN_INTERVALS
        self._clean = 0
        return self._needed

    def probed(self, interval: int, is_clean: bool | None) -> bool:
        """Whether it may come back. An unknown interval neither helps nor harms."""
        if is_clean is not None:
            self._clean = self._clean + 1 if is_clean else 0
        self._released_at = interval
        return self._clean >= (self._needed or CLEAN_INTERVALS)
