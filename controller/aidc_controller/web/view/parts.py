"""The pieces that a view is written in, and how figures are worded in them."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from aidc.troubles import Severity
from aidc.units import DURATION, RATE
from aidc_controller.web.view.measured import Point

Json = dict[str, Any]
Ref = Mapping[str, str]
Cell = str | Json | list["Cell"]
"""Text, a link, coloured text, a time, or several of these in a row."""

UNKNOWN = "not measured"
ARROW = "\N{RIGHTWARDS ARROW}"


def link(text: str, ref: Ref) -> Cell:
    return {"text": text, "ref": ref}


def clock(time: float) -> Cell:
    """The browser words it, in the reader's own time zone."""
    return {"time": time}


def toned(text: str, tone: Severity) -> Cell:
    return {"text": text, "tone": tone}


def alarming(text: str, is_bad: bool = True) -> Cell:
    return toned(text, Severity.FAULT) if is_bad else text


def charts(*wanted: tuple[str, str, Mapping[str, Sequence[Point]]]) -> list[Json]:
    """Each is a title, a unit and named lines. What was never measured is left out."""
    found = []
    for title, unit, lines in wanted:
        drawn = [
            {"name": name, "points": [(round(time, 1), short(value)) for time, value in points]}
            for name, points in lines.items()
            if any(value is not None for _, value in points)
        ]
        if drawn:
            found.append({"title": title, "unit": unit, "lines": drawn})
    return found


def short(value: float | None) -> float | None:
    return None if value is None or math.isnan(value) else float(f"{value:.4g}")


def rate(bps: float | None) -> str:
    return UNKNOWN if bps is None or math.isnan(bps) else RATE.format(float(f"{bps:.3g}"))


def duration(seconds: float) -> str:
    return UNKNOWN if math.isnan(seconds) else DURATION.format(float(f"{seconds:.3g}"))


def load(value: float) -> Cell:
    return toned(f"{value:.2f}", Severity.WARNING) if value > 1.005 else f"{value:.2f}"


def lost(least: float, of: float, most: float | None = None) -> Cell:
    """`most` is the upper end where the count is not exact, and is infinite if none is known."""
    if math.isnan(least):
        return UNKNOWN
    if most == math.inf:
        return alarming(f"at least {least:,.0f}") if least else "none counted"
    if most and most > least:
        return alarming(f"{least:,.0f} to {most:,.0f}", least > 0)
    share = float(f"{100 * least / max(of, least, 1):.2g}")
    return alarming(f"{least:,.0f} ({share:g}%)") if least else "0"
