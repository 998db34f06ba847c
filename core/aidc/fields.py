"""The field types of the model: each is a plain Python type, annotated with how to read it.

A parser takes what a YAML file (always text), a JSON file or a gRPC message holds, and returns
the value or raises ValueError with the cause. The parser of a number is a `Range`, so a field's
annotation is the one place that says which values it takes.
"""

import math
import re
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from ipaddress import IPv4Address
from typing import Annotated, Any, Generic, TypeVar

from aidc import hostlist
from aidc.units import DURATION, LENGTH, RATE, SIZE

N = TypeVar("N", int, float)

MAX_NAME_LENGTH = 253
MAX_BYTES = 2**60

SMALLEST, LARGEST = 1e-30, 1e30
"""The limits of a rate, a time or a length, in base units.

They are far beyond any real network, yet a float holds a product or quotient of ten such values.
"""
ABOVE_ZERO, FINITE = math.ulp(0.0), sys.float_info.max
"""The limits of a number that is only compared, or that is scaled before it is used."""

MOST = "most"
"""In a field's metadata: the most items that its list may have. Checked before any is read."""

_NAME = re.compile(r"[^\s:,\[\]]+")
_is_tidy_port = re.compile(r"[!-9;-~]{1,253}:[!-~]{1,252}").fullmatch
_WHOLE = re.compile(r"[+-]?(0x[0-9a-f]{1,20}|\d{1,30})", re.ASCII | re.IGNORECASE)
_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


@dataclass(frozen=True)
class Parse:
    """Marks a field type with its parser: ``Annotated[int, Parse(whole_number(1))]``."""

    parser: Callable[[Any], Any]


@dataclass(frozen=True, slots=True)
class Range(Generic[N]):
    """A parser that takes the numbers from `least` to `most`."""

    read: Callable[[object], N]
    least: N
    most: N
    unit: str = ""
    or_zero: bool = False
    """Zero is taken too, where it stands for "none"."""

    def __call__(self, value: object) -> N:
        found = self.read(value)
        if self.least <= found <= self.most or (self.or_zero and found == 0):
            return found
        if found > self.most:
            limit = f"at most {self._shown(self.most)}"
        elif found <= 0 < self.least < 1:
            limit = "above zero"
        else:
            limit = f"at least {self._shown(self.least)}"
        raise ValueError(f"must be {'0 or ' * self.or_zero}{limit}, got {describe(value)}")

    def nearest(self, value: N) -> N:
        """The value itself if it is in range, or else the limit that it is past."""
        return value if self.or_zero and value == 0 else max(self.least, min(value, self.most))

    def _shown(self, limit: N) -> str:
        return f"{limit:{',' if isinstance(limit, int) else 'g'}} {self.unit}".rstrip()


def text(value: object) -> str:
    if isinstance(value, str):
        if not (stripped := value.strip()).isprintable():
            raise ValueError(f"{value!r:.60} holds a character that cannot be printed")
        return stripped
    if isinstance(value, int) and not isinstance(value, bool):
        return str(value)
    raise ValueError(f"expected text, got {describe(value)}")


def flag(value: object) -> bool:
    if isinstance(value, bool):
        return value
    if isinstance(value, str) and (word := value.strip().lower()) in _FLAGS:
        return _FLAGS[word]
    raise ValueError(f"expected true or false, got {describe(value)}")


def number(value: object) -> float:
    if isinstance(value, int | float | str) and not isinstance(value, bool):
        try:
            if math.isfinite(result := float(value)):
                return result
        except (ValueError, OverflowError):
            pass
    raise ValueError(f"expected a number, got {describe(value)}")


def whole_number(least: int = -(2**63), most: int = 2**63 - 1) -> Range[int]:
    return Range(_whole, least, most)


def _whole(value: object) -> int:
    if type(value) is int:
        return value
    if isinstance(value, str) and _WHOLE.fullmatch(digits := value.strip().replace("_", "")):
        return int(digits, 16 if "x" in digits.lower() else 10)
    if isinstance(value, str | float) and (real := number(value)).is_integer():
        return int(real)
    if not isinstance(value, int) or isinstance(value, bool):
        raise ValueError(f"expected a whole number, got {describe(value)}")
    return value


rate = Range(RATE.parse, SMALLEST, LARGEST, "bit/s")
duration = Range(DURATION.parse, 0.0, LARGEST, "s")
span = Range(DURATION.parse, SMALLEST, LARGEST, "s")
length = Range(LENGTH.parse, 0.0, LARGEST, "m")


def byte_count(value: object) -> int:
    size = SIZE.parse(value)
    if not 1 <= size <= MAX_BYTES:
        raise ValueError(f"must be between 1 byte and 1 EiB, got {describe(value)}")
    # A float holds 53 bits, and YAML gives a whole number as text.
    return int(str(value)) if str(value).isdigit() else round(size)


def name(value: object) -> str:
    """Any printable word that a port and a host list can hold."""
    word = text(value)
    if len(word) > MAX_NAME_LENGTH or not _NAME.fullmatch(word):
        raise ValueError(
            f"{word!r:.60} is not a name: use 1 to {MAX_NAME_LENGTH} characters, "
            "without spaces, colons, commas or square brackets"
        )
    return word


def port(value: object) -> str:
    if type(value) is str and _is_tidy_port(value):
        return value
    word = text(value)
    node, _, label = word.partition(":")
    if not node or not label or len(word) > 2 * MAX_NAME_LENGTH:
        raise ValueError(f"{word!r:.60} is not a port: write node:port, such as a-h0:eth0")
    return f"{node.rstrip()}:{label.lstrip()}" if " " in word else word


def address(value: object) -> str:
    try:
        return str(IPv4Address(text(value)))
    except ValueError:
        raise ValueError(f"expected an IPv4 address, got {describe(value)}") from None


def hosts(value: object) -> tuple[str, ...]:
    """A Slurm host list, or a list of them, in the order given."""
    parts = value if isinstance(value, list) else [value]
    return tuple(map(name, hostlist.expand(",".join(map(text, parts)))))


def listed(names: Iterable[str]) -> tuple[str, ...]:
    """The names that a caller gave. A string is one name, though Python would give its letters."""
    return (names,) if isinstance(names, str) else tuple(names)


def describe(value: object) -> str:
    """A value as an error message shows it."""
    if isinstance(value, dict):
        return "a mapping"
    if isinstance(value, list):
        return "a list"
    return "nothing" if value is None else f"{value!r:.60}"


Name = Annotated[str, Parse(name)]
Port = Annotated[str, Parse(port)]
"""``node:port``, split at the first colon."""
Address = Annotated[str, Parse(address)]
Hosts = Annotated[tuple[str, ...], Parse(hosts)]
Count = Annotated[int, Parse(whole_number(1, 2**31 - 1))]
"""One or more."""
Whole = Annotated[int, Parse(whole_number(0, 2**31 - 1))]
"""Zero or more."""
Positive = Annotated[float, Parse(Range(number, ABOVE_ZERO, FINITE))]
Factor = Annotated[float, Parse(Range(number, SMALLEST, LARGEST))]
"""A positive number that the models multiply or divide by."""
Teraflops = Annotated[float, Parse(Range(number, 1e-3, 1e6, "TFLOP/s"))]
BitsPerSecond = Annotated[float, Parse(rate)]
Bytes = Annotated[int, Parse(byte_count)]
Seconds = Annotated[float, Parse(duration)]
Span = Annotated[float, Parse(span)]
"""Seconds, above zero."""
Metres = Annotated[float, Parse(length)]
