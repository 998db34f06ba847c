"""A command line as flags and their values."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TypeVar

from aidc import fields, unresolved
from aidc.errors import InputError, Problem
from aidc.megatron import flags

T = TypeVar("T")


@dataclass
class Arguments:
    file: str | None = None
    """None for those that are written in a job."""
    line_of: Callable[[str], int | None] = lambda flag: None
    words: dict[str, list[str]] = field(default_factory=dict)
    """By flag, how it was last written, with all of its values."""
    repeated: list[str] = field(default_factory=list)
    stray: list[str] = field(default_factory=list)
    """The words that are neither a flag nor a value."""
    missing: dict[str, list[str]] = field(default_factory=dict)
    """By flag, the unknown variables that reading it has met."""
    guessed: dict[str, list[str]] = field(default_factory=dict)
    """Likewise, for the flags that choose among words. Their defaults were taken."""
    decided_by: dict[str, list[str]] = field(default_factory=dict)
    """By flag, the unknown variables that could lead a script to give it otherwise."""
    remarks: list[str] = field(default_factory=list)

    def __contains__(self, flag: str) -> bool:
        return flag in self.words

    def values(self, flag: str) -> list[str]:
        first, *rest = self.words.get(flag, [""])
        return [first.partition("=")[2], *rest] if "=" in first else rest

    def read(self, flag: str, parser: Callable[[str], T]) -> T | None:
        """None also for a value that is not known, so that all such values can be named at once."""
        if flag not in self.words:
            return None
        if names := unresolved.names(value := " ".join(self.values(flag))):
            self.missing[flag] = names
            return None
        try:
            return parser(value)
        except ValueError as error:
            raise self.refusal(f"--{flag}: {error}", flag) from None

    def word(self, flag: str) -> str | None:
        found = self.read(flag, str)
        if flag in self.missing:
            self.guessed[flag] = self.missing.pop(flag)
        return found

    def optional(self, flag: str, least: int = 1, most: int = 2**31 - 1) -> int | None:
        return self.read(flag, fields.whole_number(least, most))

    def number(self, flag: str, most: int = 2**31 - 1) -> int:
        if (found := self.optional(flag, most=most)) is None and flag not in self.missing:
            if flag not in self.decided_by:
                raise self.refusal(f"--{flag} is missing")
            self.missing[flag] = self.decided_by[flag]
        return found or 1

    def refusal(self, cause: str, at: str | int | None = None) -> InputError:
        """At a flag or at a line."""
        if self.file:
            line = self.line_of(at) if isinstance(at, str) else at
            return InputError(Problem(cause, (), self.file, line))
        return InputError.at("model", cause=cause)


def flag_name(word: str) -> str | None:
    return word[2:].partition("=")[0].replace("_", "-") or None if word.startswith("--") else None


def from_words(words: Iterable[str]) -> Arguments:
    """The last of each flag counts, as in Megatron. A launcher's own flags are left out."""
    arguments, written, room = Arguments(), list[str](), 0.0
    for word in words:
        if flag := flag_name(word):
            written, room = [word], flags.most_values(flag) - ("=" in word)
            if flag not in flags.LAUNCHER:
                arguments.repeated += [flag] if arguments.words.pop(flag, None) else []
                arguments.words[flag] = written
        elif room > 0 and (len(written) == 1 or unresolved.without(word)):
            written.append(word)
            room -= 1
        else:
            arguments.stray.append(word)
    return arguments
