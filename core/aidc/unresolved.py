"""How a word shows a part that is not known: ``${NAME}``, or ``$(...)`` for a command's output."""

import re
from collections.abc import Iterable

from aidc.errors import few

OUTPUT = "$(...)"

_PART = re.compile(r"\$\{([\w@#*?$!-]+)\}|\$\(\.\.\.\)")


def variable(name: str) -> str:
    return f"${{{name}}}"


def names(text: str) -> list[str]:
    """Those of its unknown parts, in order. A command's output is called `OUTPUT`."""
    return [part[1] or OUTPUT for part in _PART.finditer(text)] if "$" in text else []


def listed(found: Iterable[str], most: int = 4) -> str:
    """Names for a message, each once. A script's arguments keep their sign, as in ``$1``."""
    shown = (f"${name}" if name.isdecimal() or name in ("@", "*", "#") else name for name in found)
    return few(dict.fromkeys(shown), most)


def without(text: str) -> str:
    """The text if all its unknown parts were empty."""
    return _PART.sub("", text)
