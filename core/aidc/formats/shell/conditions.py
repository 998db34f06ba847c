"""What ``test``, ``[`` and ``[[`` would say of words that are expanded already."""

import operator
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase

from aidc import unresolved
from aidc.formats.shell.arithmetic import calculate
from aidc.formats.shell.state import Outcome, State

UNKNOWN = Outcome(False, ("what only running it could tell",))
"""Of a test that looks at files, or that is not followed."""

_NUMERIC: dict[str, Callable[[int, int], bool]] = {
    f"-{name}": getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")
}


def outcome(state: State, words: Sequence[str], patterns: Sequence[str] | None = None) -> Outcome:
    """For ``[[``, `patterns` are the same words as they would stand to the right of ``==``."""
    if {"(", ")"} <= set(words):
        return UNKNOWN
    for signs, decisive in ((("||", "-o"), True), (("&&", "-a"), False)):
        if at := next((i for i in range(1, len(words) - 1) if words[i] in signs), 0):
            sides = [
                outcome(state, words[part], patterns and patterns[part])
                for part in (slice(at), slice(at + 1, None))
            ]
            if Outcome(decisive) in sides:
                return Outcome(decisive)
            holds = (any if decisive else all)(side.holds for side in sides)
            return Outcome(holds, sides[0].depends_on + sides[1].depends_on)
    if len(words) in (2, 3, 4) and words[0] == "!" and words[1] not in ("=", "==", "!="):
        inner = outcome(state, words[1:], patterns and patterns[1:])
        return inner._replace(holds=not inner.holds)
    found = _holds(state, [unresolved.without(word) for word in words], patterns)
    unknown = tuple(unresolved.names("".join(words)))
    return Outcome(bool(found), unknown or (UNKNOWN.depends_on if found is None else ()))


def _holds(state: State, words: list[str], patterns: Sequence[str] | None) -> bool | None:
    match words:
        case [] | [_] | ["-n", _]:
            return any(words[-1:])
        case ["-z", text]:
            return not text
        case [a, "=" | "==" | "!=" as sign, b]:
            is_same = fnmatchcase(a, unresolved.without(patterns[2])) if patterns else a == b
            return is_same != (sign == "!=")
        case [a, sign, b] if sign in _NUMERIC and (patterns or (a and b)):
            a, b = calculate(state, a), calculate(state, b)
            return None if unresolved.names(a + b) else _NUMERIC[sign](int(a), int(b))
        case [_, sign] | [sign, _] if sign in ("=", "==", "!=", *_NUMERIC):
            return False  # An empty variable without quotes: bash reports an error, and goes on.
    return None
