"""Slurm host lists such as ``a-h[0-63],b-h[00-07,12]``. Order is kept, since it is rank order."""

import math
import re
from collections.abc import Sequence
from itertools import groupby, product

MAX_HOSTS = 1_000_000
MAX_CHARACTERS = 64_000_000
"""In all the names of a list."""
MAX_BRACKETS = 16
"""In one name."""

_TOO_MANY = f"the host list names more than {MAX_HOSTS:,} hosts"
_ENTRY = re.compile(r"(?:[^\s,\[\]]++|\[[^\[\]]*+\])++")
_BRACKETS = re.compile(r"\[([^\[\]]*)\]")
_RANGE = re.compile(r"\s*(\d{1,18})\s*(?:-\s*(\d{1,18})\s*)?", re.ASCII)
_NUMBERED = re.compile(r"(.*?)(\d{1,9})", re.ASCII)

_Span = tuple[range, int]
"""Numbers, and the width to which they are padded with zeros."""


def expand(text: str) -> list[str]:
    """Every host that the list names. Raises ValueError with the cause."""
    if text.count(",") > MAX_HOSTS:
        raise ValueError(_TOO_MANY)
    if _ENTRY.sub("", text).replace(",", " ").strip():
        raise ValueError(f"the brackets in {text!r:.60} do not pair up")
    if "[" not in text and len(text) <= MAX_CHARACTERS:
        names = text.replace(",", " ").split(maxsplit=MAX_HOSTS)
        if len(names) > MAX_HOSTS:
            raise ValueError(_TOO_MANY)
        return names
    hosts: list[str] = []
    for words, brackets in _entries(text):
        choices = (
            [word + str(n).zfill(width) for numbers, width in spans for n in numbers]
            for word, spans in zip(words, brackets, strict=False)
        )
        hosts.extend(map("".join, product(*choices, words[-1:])))
    return hosts


def _entries(text: str) -> list[tuple[list[str], list[list[_Span]]]]:
    """Each entry's words and brackets. The whole list is measured before any name is made."""
    entries, hosts, characters = [], 0, 0
    for entry in _ENTRY.finditer(text):
        if entry[0].count("[") > MAX_BRACKETS:
            raise ValueError(f"{entry[0]!r:.60} has more than {MAX_BRACKETS} pairs of brackets")
        pieces = _BRACKETS.split(entry[0])
        words, brackets = pieces[::2], [_spans(inside) for inside in pieces[1::2]]
        count = math.prod(sum(len(numbers) for numbers, _ in spans) for spans in brackets)
        digits = sum(max(max(len(str(n[-1])), width) for n, width in s) for s in brackets)
        hosts, characters = hosts + count, characters + count * (sum(map(len, words)) + digits)
        if hosts > MAX_HOSTS:
            raise ValueError(_TOO_MANY)
        if characters > MAX_CHARACTERS:
            raise ValueError(f"the host list's names have over {MAX_CHARACTERS:,} characters")
        entries.append((words, brackets))
    return entries


def _spans(inside: str) -> list[_Span]:
    spans = []
    for part in inside.split(","):
        if not (match := _RANGE.fullmatch(part)):
            raise ValueError(f"[{inside:.60}] is not a list of numbers and ranges, like [0-3,8]")
        first, last = int(match[1]), int(match[2] or match[1])
        if last < first:
            raise ValueError(f"the range {part} runs backwards")
        spans.append((range(first, last + 1), len(match[1])))
    return spans


def fold(names: Sequence[str]) -> str:
    """A host list, with runs of numbers folded into ranges."""

    def run_of(item: tuple[int, str]) -> object:
        match = _NUMBERED.fullmatch(item[1])
        if not match:
            return item
        return (
            match[1],
            int(match[2]) - item[0],
            len(match[2]) if match[2][0] == "0" != match[2] else 0,
        )

    parts = []
    for _, items in groupby(enumerate(names), key=run_of):
        run = [name for _, name in items]
        first, last = _NUMBERED.fullmatch(run[0]), _NUMBERED.fullmatch(run[-1])
        is_range = first and last and len(run) > 1
        parts.append(f"{first[1]}[{first[2]}-{last[2]}]" if first and last and is_range else run[0])
    return ",".join(parts)
