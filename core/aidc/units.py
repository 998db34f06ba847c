"""Quantities: numbers in base units inside, text such as ``400Gbps`` or ``20ms`` outside."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache

FIBRE_SECONDS_PER_METRE = 5e-9

_QUANTITY = re.compile(r"([+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d{1,3})?)\s*(\S*)", re.ASCII)
_DECIMAL = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12, "p": 10**15}
_BINARY = {f"{prefix}i": 1024**power for power, prefix in enumerate("kmgtp", start=1)}


@dataclass(frozen=True, eq=False)
class Dimension:
    """A kind of quantity, with the units in which it may be written and is shown."""

    name: str
    example: str
    units: Mapping[str, int | Decimal]
    """By lower-case spelling. Case carries no meaning, except where `ambiguous` says so."""
    shown_in: tuple[str, ...]
    ambiguous: str = r"(?!)"
    """Spellings that may mean bits to one reader and bytes to another."""

    def parse(self, value: object) -> float:
        """The value in base units. Raises ValueError with the cause."""
        if isinstance(value, str):
            number = _parse_text(self, value)
        elif isinstance(value, int | float) and not isinstance(value, bool):
            number = float(value) if abs(value) < 1e300 else math.inf
        else:
            raise ValueError(f"expected a {self.name}, such as {self.example}")
        if not 0 <= number < math.inf:
            raise ValueError(f"a {self.name} must be finite and not negative, got {value!s:.40}")
        return number

    def format(self, value: float) -> str:
        """Three or four digits in the largest unit that fits, for people to read."""
        fits = [unit for unit in self.shown_in if abs(value) >= float(self.units[unit.lower()])]
        unit = fits[-1] if fits else self.shown_in[0]
        return f"{value / float(self.units[unit.lower()]):.4g} {unit}"


# Large files repeat a handful of spellings.
@lru_cache(maxsize=1024)
def _parse_text(dimension: Dimension, text: str) -> float:
    match = _QUANTITY.fullmatch(" ".join(text.replace("_", "").split()))
    if not match or match[2].lower() not in dimension.units:
        hint = "; write decimals with a point and no thousands separator" if "," in text else ""
        raise ValueError(
            f"{text!r:.60} is not a {dimension.name} such as {dimension.example}{hint}"
        )
    number, unit = match.groups()
    if re.fullmatch(dimension.ambiguous, unit):
        raise ValueError(f"{text!r} could mean bits or bytes; write it like {dimension.example}")
    # Decimal keeps 0.1ms and 100us the same float.
    return float(Decimal(number) * dimension.units[unit.lower()])


RATE = Dimension(
    "rate",
    "400Gbps",
    {
        prefix + unit: factor
        for prefix, factor in _DECIMAL.items()
        for unit in ("", "bps", "b/s", "bit/s", "bits/s", "bit", "b", "be")
    },
    shown_in=("bit/s", "kbit/s", "Mbit/s", "Gbit/s", "Tbit/s", "Pbit/s"),
    ambiguous=r"[a-zA-Z]?B(ps|/[sS])?",
)
SIZE = Dimension(
    "size",
    "64MB",
    {
        prefix + unit: factor
        for prefix, factor in (_DECIMAL | _BINARY).items()
        for unit in ("", "b", "byte", "bytes")
    },
    shown_in=("B", "kB", "MB", "GB", "TB", "PB"),
    ambiguous=r"[KMGTP]i?b",
)
DURATION = Dimension(
    "duration",
    "20ms",
    {
        "ns": Decimal("1e-9"),
        **dict.fromkeys(("us", "\N{MICRO SIGN}s", "\N{GREEK SMALL LETTER MU}s"), Decimal("1e-6")),
        "ms": Decimal("1e-3"),
        **dict.fromkeys(("", "s", "sec"), 1),
        "min": 60,
        "h": 3600,
        "d": 86400,
    },
    shown_in=("ns", "\N{MICRO SIGN}s", "ms", "s"),
)
LENGTH = Dimension("length", "120km", {"": 1, "m": 1, "km": 1000}, shown_in=("m", "km"))


def count_of(number: int, noun: str) -> str:
    """Such as ``1 flow`` or ``2,048 switches``."""
    plural = {"leaf": "leaves", "switch": "switches"}.get(noun, f"{noun}s")
    return f"{number:,} {noun if number == 1 else plural}"
