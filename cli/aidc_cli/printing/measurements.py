"""The text of measured times, losses and delays."""

from datetime import datetime
from typing import TYPE_CHECKING

from aidc.units import SIZE

if TYPE_CHECKING:
    from aidc.telemetry import Delay, FlowLoss, LinkLoss, PortStatus

NOTHING_MEASURED = "Nothing was measured in that time. `aidc healing` shows which switches count."


def clock(seconds: float | None) -> str:
    return f"{datetime.fromtimestamp(seconds):%H:%M:%S}" if seconds else "-"


def lost_text(counted: "LinkLoss | FlowLoss") -> str:
    """Where silent loss is a range, so is the whole."""
    if not counted.known_periods or "lost_packets" in getattr(counted, "missing", ()):
        return "unknown"
    doubt = getattr(counted, "max_silent_packets", 0) - getattr(counted, "silent_packets", 0)
    return _range(counted.lost_packets, counted.lost_packets + doubt)


def silent_text(link: "LinkLoss") -> str:
    is_missing = "silent_packets" in link.missing
    return "-" if is_missing else _range(link.silent_packets, link.max_silent_packets)


def count_text(measured: "LinkLoss | PortStatus", field: str) -> str:
    """A dash stands for what was not measured."""
    if field in measured.missing:
        return "-"
    value = getattr(measured, field)
    return SIZE.format(value) if field.endswith("bytes") else f"{value:,}"


def _range(least: int, most: int) -> str:
    return f"{least:,} to {most:,}" if most > least else f"{least:,}"


def timing_cells(timed: "LinkLoss | Delay") -> list[str]:
    delay, jitter = (
        "-" if seconds is None else f"{seconds * 1e3:.3f} ms"
        for seconds in (timed.delay_seconds, timed.jitter_seconds)
    )
    return ["clock offset" if timed.clock_offset and delay == "-" else delay, jitter]
