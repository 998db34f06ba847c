"""Waiting for a condition that the lab's processes make true."""

import time
from collections.abc import Callable

from aidc_lab.directory import LabError

PATIENCE_SECONDS = 60.0


def wait_until(condition: Callable[[], object], otherwise: str) -> float:
    """Returns the seconds that it took. `otherwise` is the error's message if time runs out."""
    began = time.monotonic()
    while not condition():
        if time.monotonic() > began + PATIENCE_SECONDS:
            raise LabError(otherwise)
        time.sleep(0.1)
    return time.monotonic() - began
