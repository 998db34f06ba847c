"""Speeds, lengths and delays as sheets and drawings give them, often without a unit."""

import re
from dataclasses import replace
from decimal import Decimal
from itertools import chain

from aidc import fields
from aidc.formats.cabling import Cabling
from aidc.units import LENGTH

_CABLE_UNITS = {"cm": Decimal("0.01"), "ft": Decimal("0.3048"), "mi": Decimal("1609.344")}
_CABLE_LENGTH = replace(LENGTH, units={**LENGTH.units, **_CABLE_UNITS})
_PARSERS = {
    "capacity": fields.rate,
    "length": replace(fields.length, read=_CABLE_LENGTH.parse),
    "delay": fields.duration,
}
_SPELT_OUT = {
    re.compile(pattern, re.I): unit
    for pattern, unit in {
        r"met(er|re)s?": "m",
        r"kilomet(er|re)s?": "km",
        r"centimet(er|re)s?": "cm",
        r"feet|foot": "ft",
        r"miles?": "mi",
        r"ge|gige?|gigabits?|gbase-[\w-]+": "Gbps",
    }.items()
}
_NUMBER = re.compile(r"([\d.,' \u202f\u2019]*+(?:[eE][+-]?\d+)?)(.*)", re.S)
_ONE_MARK = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(r"[1-9]\d{0,2}([.,' \u202f\u2019])\d{3}(?:\1\d{3})*(?!\1)(?:[.,]\d+)?")
_NOT_GIVEN = frozenset(("", "-", "n/a", "na", "none", "null", "auto", "unknown", "?"))
_SPEED_UNITS = {"Gbps": (0.1, 3200), "Mbps": (100, 3.2e6), "bps": (1e9, 1e15)}
"""The numbers that a port's speed can be in each unit."""


def values(cabling: Cabling, quantity: str) -> dict[str, float | None]:
    """What each of the cables' spellings of a quantity stands for. Records faults and notes."""
    cables = chain(cabling.cables, *(cable.onward for cable in cabling.cables if cable.onward))
    places = {getattr(cable, quantity): cable.place for cable in reversed(list(cables))}
    found: dict[str, float | None] = dict.fromkeys(places)
    split: dict[str, tuple[str, str]] = {}
    for text, place in places.items():
        try:
            if text.lower() not in _NOT_GIVEN:
                split[text] = _split(text)
        except ValueError as error:
            cabling.fault(place, str(error))

    bare = [float(number) for number, unit in split.values() if number and not unit]
    assumed = cabling.units.get(quantity) or (_guess_unit(cabling, quantity, bare) if bare else "")
    for text, (number, unit) in split.items():
        try:
            if not (unit or assumed) and float(number or 0):
                raise ValueError(f"the {quantity} {text!r:.60} needs a unit, here or in the header")
            found[text] = _PARSERS[quantity](number + (unit or assumed))
        except ValueError as error:
            cabling.fault(places[text], str(error))
    return found


def _split(text: str) -> tuple[str, str]:
    """The number with a decimal point and no grouping, and the unit."""
    number, unit = (part.strip() for part in _NUMBER.findall(text)[0])
    if _ONE_MARK.fullmatch(number) and ("," in number or not unit):
        whole, small = number[:-4] + number[-3:], float(number.replace(",", "."))
        raise ValueError(f"{text!r:.60} could mean {whole} or {small:g}; write it as one of these")
    if not _ONE_MARK.fullmatch(number) and (grouped := _GROUPED.fullmatch(number)):
        number = number.replace(grouped[1], "")
    number = number.replace(",", ".")
    if number:
        fields.number(number)
    return number, next((u for words, u in _SPELT_OUT.items() if words.fullmatch(unit)), unit)


def _guess_unit(cabling: Cabling, quantity: str, numbers: list[float]) -> str:
    unit = "m" if quantity == "length" else ""
    if quantity == "capacity":
        low, high = min(numbers), max(numbers)
        fits = (u for u, (least, most) in _SPEED_UNITS.items() if least <= low and high <= most)
        # 1000 and 2500 are common in Mbit/s, and no port has them in Gbit/s.
        unit = "Mbps" if high in (1000, 2500) else next(fits, "")
    if unit:
        cabling.notes.append(f"read each {quantity} that has no unit as {unit}")
    return unit
