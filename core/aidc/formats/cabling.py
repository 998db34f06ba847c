"""What another tool's file says about a fabric, before anything is inferred from it."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any
from unicodedata import normalize

from aidc.errors import InputError, Problem, few
from aidc.schema import MAX_PROBLEMS, spelling

QUANTITY_KEYS = {
    **dict.fromkeys(("capacity", "speed", "bandwidth", "bw", "rate"), "capacity"),
    **dict.fromkeys(("length", "distance"), "length"),
    **dict.fromkeys(("delay", "latency"), "delay"),
}
SITE_KEYS = ("site", "datacenter", "datacentre", "dc")

_NOT_IN_A_NAME = re.compile(r"[\s:,\[\]]+")


@dataclass(slots=True)
class Device:
    place: int
    """Where the file first names it: see `Cabling.line_of`."""
    role: str = ""
    """The file's own word for what it does, such as ``exit``. This outweighs its name."""
    clues: tuple[str, ...] = ()
    """What it runs or is drawn as, the most telling first. Its name outweighs these."""
    site: str = ""
    gpus: int | None = None
    inventory: dict[str, tuple[int, str]] | None = None
    """Its `management`, `loopback` and `asn`, each as written and after its place."""


@dataclass(slots=True)
class Cable:
    """Ports and quantities are as written, and empty where the file gives none."""

    place: int
    a: str
    a_port: str
    b: str
    b_port: str
    capacity: str = ""
    length: str = ""
    delay: str = ""
    up: bool = True
    addresses: dict[str, str] | None = None
    """As written, by a link's keys: `a_address` and `b_address`."""
    onward: tuple["Cable", ...] = ()
    """The further cables of a link that passes patch panels. Their lengths add to its own."""
    has_circuit: bool = False
    """Whether a carrier's circuit is a part of it. The length of that is not known."""


@dataclass
class Cabling:
    """Filled by a reader, which declares in `devices` every end of its `cables`."""

    file: str
    line_of: Callable[[int], int | None] = int
    """From a place to its line. Some formats can tell that only by reading the file again."""
    devices: dict[str, Device] = field(default_factory=dict)
    cables: list[Cable] = field(default_factory=list)
    units: dict[str, str] = field(default_factory=dict)
    """By quantity, the unit of bare numbers, where the file or its format states one."""
    notes: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)

    def fault(self, place: int, cause: str) -> None:
        """Record a fault and read on, so that all come at once."""
        self.problems.append(Problem(cause, (), self.file, self.line_of(place)))
        if len(self.problems) >= MAX_PROBLEMS:
            self.refuse_if_faulty()

    def refusal(self, place: int, cause: str) -> InputError:
        """For a fault past which the file cannot be read."""
        return InputError(*self.problems, Problem(cause, (), self.file, self.line_of(place)))

    def refuse_if_faulty(self) -> None:
        if self.problems:
            raise InputError(*sorted(self.problems, key=lambda problem: problem.line or 0))

    def note(self, what: str, examples: Collection[object]) -> None:
        """If there are any examples: `what`, with ``{}`` for their count, and the first few."""
        if examples:
            self.notes.append(f"{what.format(f'{len(examples):,}')}: {few(examples)}")


class Spellings:
    """The first spelling of each name. As in DNS, case does not tell two names apart."""

    def __init__(self) -> None:
        self._first: dict[str, str] = {}
        self._others: dict[str, None] = {}

    def of(self, written: str) -> str:
        if (name := self._first.setdefault(written.lower(), written)) != written:
            self._others[written] = None
        return name

    def note(self, cabling: Cabling) -> None:
        cabling.note("took {} name(s) to differ from an earlier one only in case", self._others)


def as_name(written: str) -> str:
    """The text with a dash for whatever a name cannot hold, and accents in one form."""
    return _NOT_IN_A_NAME.sub("-", normalize("NFC", written.strip()))


def keyed(value: object) -> dict[str, Any]:
    """A mapping with its keys in one spelling. Anything else counts as empty."""
    if not isinstance(value, dict):
        return {}
    return {spelling(key): item for key, item in value.items()}


def first_of(attributes: Mapping[str, object], keys: Iterable[str]) -> str:
    """The first of these attributes that is given as text or a number."""
    values = (attributes.get(key) for key in keys)
    return next((str(v).strip() for v in values if v and isinstance(v, str | int | float)), "")


def quantities_in(attributes: Mapping[str, object]) -> tuple[str, str, str]:
    """A `Cable`'s capacity, length and delay, from a link's attributes."""
    found = {
        QUANTITY_KEYS[key]: str(value).strip()
        for key, value in attributes.items()
        if key in QUANTITY_KEYS and value is not None
    }
    return found.get("capacity", ""), found.get("length", ""), found.get("delay", "")
