"""SONiC's lossless buffer profiles: reading those in use, and checking their headroom."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from aidc import fields
from aidc.errors import InputError, Problem, refuse_if_any
from aidc.formats.sonic import config_db
from aidc.topology import Link, Topology
from aidc.units import FIBRE_SECONDS_PER_METRE, LENGTH, RATE, SIZE
from aidc_flowctl.audit.findings import Finding, Severity, some
from aidc_flowctl.headroom import headroom_bytes, in_flight_bytes

TOLERANCE = 0.05
"""Chips differ in cell size, so a profile this close to our figure passes."""

_COLUMNS = ("speed", "cable", "size", "xon", "xoff", "threshold", "xon_offset")
_NEEDED_COLUMNS = _COLUMNS[:5]
_PROFILE_NAME = re.compile(r"pg_lossless_(\d+)_([\d.]+m)_(?:.*_)?profile")


@dataclass(frozen=True, slots=True)
class Profile:
    capacity: float
    length: float
    xoff_bytes: int
    place: str = ""
    """The file and line that give it. Empty for a profile that aidc has worked out."""
    size_bytes: int = 0
    xon_bytes: int = 0
    threshold: str = "0"
    xon_offset: str = ""

    @property
    def speed(self) -> str:
        """In Mbit/s, as SONiC writes it."""
        return str(round(self.capacity / 1e6))

    @property
    def cable(self) -> str:
        return f"{self.length:.15g}m"

    @property
    def name(self) -> str:
        return f"pg_lossless_{self.speed}_{self.cable}_profile"


def cable_metres(link: Link) -> int:
    """The cable length that SONiC should be told: that of fibre with the link's delay."""
    return max(1, round(link.delay_seconds / FIBRE_SECONDS_PER_METRE))


def covering(profiles: Iterable[Profile], capacity: float, metres: float) -> list[Profile]:
    """The profiles that a link of this speed and length could use, the shortest first."""
    found = (p for p in profiles if p.capacity == capacity and p.length >= metres)
    return sorted(found, key=lambda profile: profile.length)


def read_profiles(text: str, file: str) -> list[Profile]:
    """The profiles in a ``pg_profile_lookup.ini``, or in a ``config_db.json``.

    As in SONiC, a row replaces an earlier one with the same speed and length.
    """
    rows = _config_db_rows(text, file) if text.lstrip().startswith("{") else _ini_rows(text, file)
    profiles, problems = {}, []
    for line, row in rows:
        try:
            profile = _profile(row, f"{file}:{line or 1}")
            profiles[profile.name] = profile
        except ValueError as error:
            problems.append(Problem(f"in a profile: {error}", (), file, line))
    refuse_if_any(problems)
    if not profiles:
        cause = "it holds no lossless buffer profile: with dynamic buffers, leave --check out"
        raise InputError(Problem(cause, file=file))
    return list(profiles.values())


def _profile(row: dict[str, Any], place: str) -> Profile:
    size = fields.whole_number(0)
    return Profile(
        capacity=fields.whole_number(1)(row["speed"]) * 1e6,
        length=fields.length(row["cable"]),
        xoff_bytes=size(row.get("xoff")),
        place=place,
        size_bytes=size(row.get("size", 0)),
        xon_bytes=size(row.get("xon", 0)),
        threshold=str(row.get("threshold", row.get("dynamic_th", row.get("static_th", 0)))),
        xon_offset=str(row.get("xon_offset", "")),
    )


_Row = tuple[int | None, dict[str, Any]]
"""A profile's line, and its values by column."""


def _ini_rows(text: str, file: str) -> Iterator[_Row]:
    for line, row in enumerate(text.split("\n"), start=1):
        words = row.partition("#")[0].split()
        if 0 < len(words) < len(_NEEDED_COLUMNS):
            cause = f"expected the columns {' '.join(_NEEDED_COLUMNS)}, got {row.strip()!r:.60}"
            raise InputError(Problem(cause, (), file, line))
        if words:
            yield line, dict(zip(_COLUMNS, words, strict=False))


def _config_db_rows(text: str, file: str) -> Iterator[_Row]:
    for name, profile in config_db(text, file).get("BUFFER_PROFILE", {}).items():
        if match := _PROFILE_NAME.fullmatch(name):
            key = re.search(rf'{re.escape(name)}"\s*:', text)
            line = text.count("\n", 0, key.start()) + 1 if key else None
            yield line, profile | {"speed": match[1], "cable": match[2]}


def profile_findings(
    topology: Topology, profiles: Sequence[Profile], mtu: int
) -> Iterator[Finding]:
    """Links with PFC on that no profile covers, and profiles too small for the links that use them.

    A link uses the shortest profile of its speed that is as long as its cable.
    """
    pausable: dict[tuple[float, int], list[str]] = defaultdict(list)
    for link in filter(topology.has_pfc, topology.links if profiles else ()):
        pausable[link.capacity, cable_metres(link)].append(link.a)
    longest: dict[Profile, tuple[int, list[str]]] = {}
    for (capacity, metres), ports in sorted(pausable.items()):
        if found := covering(profiles, capacity, metres):
            longest[found[0]] = metres, ports
        else:
            cable = f"{RATE.format(capacity)} over {LENGTH.format(metres)}"
            message = f"no profile covers {cable}, which has PFC on at {some(ports)}"
            yield Finding(Severity.ERROR, "profile-missing", tuple(ports), message)

    for profile, (metres, ports) in longest.items():
        delay = metres * FIBRE_SECONDS_PER_METRE
        least = in_flight_bytes(profile.capacity, delay, mtu)
        wanted = headroom_bytes(profile.capacity, delay, mtu)
        if profile.xoff_bytes < wanted * (1 - TOLERANCE):
            message = (
                f"{profile.place}: xoff for {RATE.format(profile.capacity)} over "
                f"{LENGTH.format(profile.length)} is {SIZE.format(profile.xoff_bytes)}; on the "
                f"{LENGTH.format(metres)} at {some(ports)}, {SIZE.format(least)} can be in flight, "
                f"and {SIZE.format(wanted)} is safe"
            )
            severity = Severity.ERROR if profile.xoff_bytes < least else Severity.WARNING
            yield Finding(severity, "profile-too-small", (profile.place,), message)
