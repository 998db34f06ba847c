"""A script's variables, and what had to be guessed to get this far."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from aidc import unresolved

Array = dict[int | str, str]
"""Every variable is one. A plain variable has the single key 0."""

MAX_WORK = 4_000_000
"""In characters that are copied. Each statement counts as STATEMENT_WORK of them."""
STATEMENT_WORK = 200


class TooComplex(Exception):
    """The script takes more work than a launch script should."""


@dataclass
class Budget:
    left: int = MAX_WORK

    def spend(self, work: int) -> None:
        self.left -= work
        if self.left < 0:
            raise TooComplex("its variables grow too long, or it has too many steps")


class Guess(NamedTuple):
    """A condition that depends on something unknown."""

    line: int
    text: str
    is_default: bool = False
    """Whether it is the test in ``${NAME:-default}``. Then `text` is the name."""


class Outcome(NamedTuple):
    """Whether a command succeeds. If it depends on anything unknown, that is taken to be empty."""

    holds: bool
    depends_on: tuple[str, ...] = ()


@dataclass
class State:
    given: Mapping[str, str]
    """As if in the environment. They also stand in for what a command would have printed."""
    budget: Budget
    reversed_guess: Guess | None
    variables: dict[str, Array] = field(default_factory=dict)
    associative: set[str] = field(default_factory=set)
    arguments: Sequence[str] | None = None
    """Of the function at work. None for the script's own, of which only those given are known."""
    guesses: dict[Guess, tuple[str, ...]] = field(default_factory=dict)
    """Each with the names that it depends on."""
    line: int = 0
    taken: set[str] = field(default_factory=set)
    """The names among `given` that have been used."""

    def lookup(self, name: str) -> Array | None:
        """None if the script has not set it and nobody has given it."""
        if name in ("@", "*", "#") or (name.isdecimal() and name != "0"):
            return self._argument(name)
        if name not in self.variables and name in self.given:
            self.variables[name] = {0: self._take(name)}
        return self.variables.get(name)

    def assign(self, name: str, value: str, key: int | str = 0) -> None:
        """A command's output takes the variable's name, so that it can be given under that name."""
        if (parts := unresolved.names(value)) and name in self.given:
            value = self._take(name)
        elif (
            unresolved.OUTPUT in parts and not value.lstrip().startswith("-") and " -" not in value
        ):
            value = unresolved.variable(name)
        self.variables.setdefault(name, {})[key] = value

    def decide(self, guess: Guess, outcome: Outcome) -> bool:
        if not outcome.depends_on:
            return outcome.holds
        self.guesses[guess] = outcome.depends_on
        return outcome.holds != (guess == self.reversed_guess)

    def all_arguments(self) -> Sequence[str] | None:
        if self.arguments is not None or "1" not in self.given:
            return self.arguments
        count = next(n for n in range(len(self.given) + 1) if str(n + 1) not in self.given)
        return [self._take(str(n + 1)) for n in range(count)]

    def _take(self, name: str) -> str:
        self.taken.add(name)
        return self.given[name]

    def _argument(self, name: str) -> Array | None:
        is_own = self.arguments is None and name.isdecimal()
        if is_own or (words := self.all_arguments()) is None:
            return {0: self._take(name)} if name in self.given else None
        if name.isdecimal():
            return dict(enumerate(words[int(name[:6]) - 1 :][:1]))
        return {0: str(len(words))} if name == "#" else dict(enumerate(words))
