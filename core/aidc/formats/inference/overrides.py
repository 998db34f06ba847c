"""What the user knows better than the file."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from fnmatch import filter as matching
from typing import TypeVar

from aidc.errors import InputError, Problem
from aidc.topology import Driver, Role

T = TypeVar("T")


@dataclass(frozen=True)
class Overrides:
    """Patterns are shell globs over node names, and the first that matches holds."""

    link_speed: float | None = None
    """Of the links that state none."""
    long_haul_length: float | None = None
    """Of every long link."""
    sites: Mapping[str, str] = field(default_factory=dict)
    roles: Mapping[str, Role | None] = field(default_factory=dict)
    """None drops the node."""
    drivers: Mapping[str, Driver] = field(default_factory=dict)
    """For the switches that match, in a file of any format."""


def by_pattern(
    patterns: Mapping[str, T], names: Collection[str], file: str, what: str = "node"
) -> dict[str, T]:
    found: dict[str, T] = {}
    for pattern, value in reversed(list(patterns.items())):
        if not (matches := matching(names, pattern)):
            raise InputError(Problem(f"the pattern {pattern!r:.60} matches no {what}", file=file))
        found |= dict.fromkeys(matches, value)
    return found
