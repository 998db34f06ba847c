"""The text of measured times, losses and delays."""

from datetime import datetime
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from aidc.telemetry import Delay, FlowLoss, LinkLoss

NOTHING_MEASURED = "Nothing was measured in that time. `aidc healing` shows which switches count."


def clock(seconds: float | None) -> str:
    return f"{datetime.fromtimestamp(seconds):%H:%M:%S}" if seconds else "-"


def lost_text(counted: "LinkLoss | FlowLoss") -> str:
    return f"{counted.lost_packets:,}" if counted.known_periods else "unknown"


def timing_cells(timed: "LinkLoss | Delay") -> list[str]:
    delay, jitter = (
        "-" if seconds is None else f"{seconds * 1e3:.3f} ms"
        for seconds in (timed.delay_seconds, timed.jitter_seconds)
    )
    return ["clock offset" if timed.clock_offset and delay == "-" else delay, jitter]
