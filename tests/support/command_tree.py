"""Every command of `aidc`, for the tests that hold help, docs and promises to them."""

import shlex
from functools import cache

from aidc_cli.menu import COMMANDS, leaves


@cache
def commands():
    """By the words that follow `aidc`."""
    return {words: leaf for name in COMMANDS for words, leaf in leaves(name).items()}


def flags(command):
    names = (name for p in command.params for name in (*p.opts, *p.secondary_opts))
    return {name for name in names if name.startswith("-")}


def fault(line):
    """What is unknown in a command line, or None. Arguments are not checked."""
    words = shlex.split(line, comments=True)[1:]
    if not words or words[0].startswith("-") or words[0].isupper():
        return None
    command = commands().get(" ".join(words[:2])) or commands().get(words[0])
    if command is None:
        return None if words[0] in COMMANDS and not words[1:] else "no such command"
    for word in words:
        if word in ("--", "|", "&&", ";") or word.startswith("$("):
            break
        if word.startswith("--") and word.split("=")[0] not in {*flags(command), "--help"}:
            return f"no flag {word}"
    return None
