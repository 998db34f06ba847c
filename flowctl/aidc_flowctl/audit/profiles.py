"""SONiC's lossless buffer profiles: reading those in use, and checking their headroom."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from aidc import fields
from aidc.errors import InputError, Problem, refuse_if_any
from aidc.formats.document import parse
from aidc.topology import Link, Topology
from aidc.units import FIBRE_SECONDS_PER_METRE, LENGTH, RATE, SIZE
from aidc_flowctl.audit.findings import Finding, Severity, some
from aidc_flowctl.headroom import headroom_bytes, in_flight_bytes

TOLERANCE = 0.05
"""Chips differ in cell size, so a profile this close to our figure passes."""

_COLUMNS = ("speed", "cable", "size", "xon", "xoff")
_PROFILE_NAME = re.compile(r"pg_lossless_(\d+)_([\d.]+m)_(?:.*_)?profile")


@dataclass(frozen=True, slots=True)
class Profile:
    capacity: float
    length: float
    xoff_bytes: int
    place: str


def cable_metres(link: Link) -> int:
    """The cable length that SONiC should be told: that of fibre with the link's delay."""
    return max(1, round(link.delay_seconds / FIBRE_SECONDS_PER_METRE))


def profile_name(capacity: float, metres: int) -> str:
    return f"pg_lossless_{round(capacity / 1e6)}_{metres}m_profile"


def read_profiles(text: str, file: str) -> list[Profile]:
    """The profiles in a ``pg_profile_lookup.ini``, or in a ``config_db.json``."""
    rows = _config_db_rows(text, file) if text.lstrip().startswith("{") else _ini_rows(text, file)
    profiles, problems = [], []
    for line, speed, cable, xoff in rows:
        try:
            capacity = fields.whole_number(1)(speed) * 1e6
            size = fields.whole_number(0)(xoff)
            profiles.append(Profile(capacity, fields.length(cable), size, f"{file}:{line or 1}"))
        except ValueError as error:
            problems.append(Problem(f"in a profile: {error}", (), file, line))
    refuse_if_any(problems)
    if not profiles:
        raise InputError(Problem("it holds no lossless buffer profile", file=file))
    return profiles


_Row = tuple[int | None, object, object, object]
"""A profile's line, speed in Mbit/s, cable length and xoff."""


def _ini_rows(text: str, file: str) -> Iterator[_Row]:
    for line, row in enumerate(text.split("\n"), start=1):
        words = row.partition("#")[0].split()
        if 0 < len(words) < len(_COLUMNS):
            cause = f"expected the columns {' '.join(_COLUMNS)}, got {row.strip()!r:.60}"
            raise InputError(Problem(cause, (), file, line))
        if words:
            yield line, words[0], words[1], words[_COLUMNS.index("xoff")]


def _config_db_rows(text: str, file: str) -> Iterator[_Row]:
    document = parse(text, file)[0]
    table = document.data.get("BUFFER_PROFILE")
    for name, profile in table.items() if isinstance(table, dict) else ():
        if (match := _PROFILE_NAME.fullmatch(name)) and isinstance(profile, dict):
            yield (
                document.line_of(("BUFFER_PROFILE", name)),
                match[1],
                match[2],
                profile.get("xoff"),
            )


def profile_findings(
    topology: Topology, profiles: Sequence[Profile], mtu: int
) -> Iterator[Finding]:
    """Profiles that are too small for their own cable, and links that no profile is enough for."""
    for profile in profiles:
        delay = profile.length * FIBRE_SECONDS_PER_METRE
        least = in_flight_bytes(profile.capacity, delay, mtu)
        wanted = headroom_bytes(profile.capacity, delay, mtu)
        if profile.xoff_bytes < wanted * (1 - TOLERANCE):
            message = (
                f"{profile.place}: xoff for {RATE.format(profile.capacity)} over "
                f"{LENGTH.format(profile.length)} is {SIZE.format(profile.xoff_bytes)}; "
                f"{SIZE.format(least)} can be in flight, and {SIZE.format(wanted)} is safe"
            )
            severity = Severity.ERROR if profile.xoff_bytes < least else Severity.WARNING
            yield Finding(severity, "profile-too-small", (profile.place,), message)

    pausable: dict[tuple[float, int], list[str]] = defaultdict(list)
    for link in filter(topology.has_pfc, topology.links if profiles else ()):
        pausable[link.capacity, cable_metres(link)].append(link.a)
    for (capacity, metres), ports in pausable.items():
        if not any(p.capacity == capacity and p.length >= metres for p in profiles):
            cable = f"{RATE.format(capacity)} over {LENGTH.format(metres)}"
            message = f"no profile covers {cable}, which has PFC on at {some(ports)}"
            yield Finding(Severity.ERROR, "profile-missing", tuple(ports), message)
