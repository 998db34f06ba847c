"""Errors that a user can act on. Anything else that escapes is a bug."""

import difflib
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from itertools import islice

KeyPath = tuple[str | int, ...]
"""The way to a value inside a document, such as ``("links", 3, "capacity")``."""

MAX_PROBLEMS_SHOWN = 20


class AidcError(Exception):
    """A refusal or failure whose message is meant for the user."""


@dataclass(frozen=True, slots=True)
class Problem:
    """One fault in the input. Pure code gives the path; whoever read the file adds the rest."""

    cause: str
    path: KeyPath = ()
    file: str | None = None
    line: int | None = None

    @property
    def field(self) -> str:
        """The path as text, such as ``links[3].capacity``."""
        steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.path)
        return "".join(steps).removeprefix(".")

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.file and self.line else self.file
        return ": ".join(part for part in (place, self.field, self.cause) if part)


class InputError(AidcError):
    """The input is wrong, in one or more places."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__(*problems)
        self.problems = problems

    @classmethod
    def at(cls, *path: str | int, cause: str) -> "InputError":
        return cls(Problem(cause, path))

    def under(self, *path: str | int) -> "InputError":
        """The same problems, for input that stands at this path in a larger one."""
        return InputError(*(replace(p, path=(*path, *p.path)) for p in self.problems))

    def __str__(self) -> str:
        lines = [str(problem) for problem in self.problems[:MAX_PROBLEMS_SHOWN]]
        if hidden := len(self.problems) - len(lines):
            lines.append(f"and {hidden} more")
        return "\n".join(lines)


def refuse_if_any(problems: Iterable[Problem]) -> None:
    """Raise one error that holds all of the problems."""
    if found := tuple(problems):
        raise InputError(*found)


def suggestion(word: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """``"; did you mean 'x'?"`` if a known word is close, else nothing."""
    # difflib takes tens of microseconds a word: look only at words that start alike.
    words = list(known)
    if len(words) > 200:
        words = [other for other in words if other[:4] == word[:4]][:200]
    close = difflib.get_close_matches(word[:100], words, n=1, cutoff=cutoff)
    return f"; did you mean {close[0]!r}?" if close else ""


def few(items: Collection[object], most: int = 4) -> str:
    """The first items, as a message lists them, and how many more there are."""
    shown = (repr(item) if not str(item).isprintable() else str(item) for item in items)
    words = ", ".join(word[:70] for word in islice(shown, most))
    return words if len(items) <= most else f"{words} and {len(items) - most:,} more"
