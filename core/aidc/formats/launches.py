"""Megatron's arguments, from a launch script, a list of flags, or flags as the keys of YAML."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

from aidc import megatron, unresolved
from aidc.errors import few
from aidc.formats import shell
from aidc.formats.document import parse
from aidc.job import NCCL_KEYS
from aidc.megatron import Arguments, flags
from aidc.megatron.arguments import flag_name

MAX_CHARACTERS = 200_000

_LIST = re.compile(r"(?:\s*+#.*+)*+\s*+[\"']?--")
_FLAG_AS_KEY = re.compile(r"^ *+--[\w-]++:(\s|$)", re.M)
_VARIABLE = re.compile(r"\$\{(\w++)(?::?-([^{}]*+))?}|\$(\w+)")
_NCCL_SETTING = re.compile(rf"^[^#\n]*?\b({'|'.join(NCCL_KEYS)})=", re.M)
_ONLY_PRINT = ("echo", "printf", "cat", "tee")


@dataclass
class Launch:
    arguments: Arguments
    notes: list[str] = field(default_factory=list)
    set_by_branches: set[str] = field(default_factory=set)
    """The unknown variables that the script sets itself, given some value of others."""

    def compare_with(self, other: "Launch", names: Sequence[str]) -> None:
        """Records what a script would settle if `names` led it into the `other` branch."""
        if not (names := [name for name in names if name.isidentifier() or name.isdecimal()]):
            return
        for flag, words in other.arguments.words.items():
            if words != self.arguments.words.get(flag):
                self.arguments.decided_by.setdefault(flag, []).extend(names)
            here = unresolved.names("".join(self.arguments.values(flag)))
            self.set_by_branches |= {*here} - {*unresolved.names("".join(words))}

    def refuse_if_unresolved(self) -> None:
        if not (missing := self.arguments.missing):
            return
        deciding = [name for flag in missing for name in self.arguments.decided_by.get(flag, ())]
        names = dict.fromkeys(chain(*missing.values(), deciding))
        derived = [n for n in names if n in self.set_by_branches and n not in deciding]
        needed = [name for name in names if name not in derived]
        example = ", ".join(f"{name}: ..." for name in needed if name != unresolved.OUTPUT)
        cause = (
            f"no value is known for {unresolved.listed(needed, most=50)}, so none for"
            f" {few([f'--{flag}' for flag in missing], most=50)}. In the job, give "
            + (f"variables: {{{example}}}" if example else "the keys that these flags stand for")
            + (f". The script's branches can then set {few(derived)}" if derived else "")
        )
        raise self.arguments.refusal(cause, next(iter(missing)))


def read_launch(text: str, file: str | None, variables: Mapping[str, str]) -> Launch:
    """`file` is None for text that is written in a job."""
    place = Arguments(file, lambda flag: _line_of(text, flag))
    if len(text) > MAX_CHARACTERS:
        raise place.refusal(f"an argument list has at most {MAX_CHARACTERS:,} characters")
    if _FLAG_AS_KEY.search(text):
        launch = Launch(
            megatron.from_words(_keys_as_words(parse(text, file or "model")[0].data, variables))
        )
    elif _LIST.match(text):
        launch = Launch(
            megatron.from_words(_filled(word, variables) for word in _words_of_list(text, place))
        )
    else:
        try:
            launch = _Reading(text, variables, place).launch()
        except shell.TooComplex as error:
            raise place.refusal(f"the script cannot be followed: {error}") from None
    if not launch.arguments.words:
        raise place.refusal("neither a Hugging Face config.json nor Megatron arguments")
    launch.arguments = replace(launch.arguments, file=file, line_of=place.line_of)
    return launch


def _line_of(text: str, flag: str) -> int | None:
    written = re.compile(rf"[^#]*--{re.escape(flag)}(?![\w-])")
    lines = enumerate(text.replace("_", "-").split("\n"), start=1)
    return max((number for number, line in lines if written.match(line)), default=None)


def _filled(word: str, variables: Mapping[str, str]) -> str:
    def value(found: re.Match[str]) -> str:
        name = found[1] or found[3]
        return variables.get(name, unresolved.variable(name) if found[2] is None else found[2])

    return _VARIABLE.sub(value, word)


def _words_of_list(text: str, place: Arguments) -> Iterator[str]:
    for number, line in enumerate(text.split("\n"), start=1):
        try:
            yield from shlex.split(line.strip().removesuffix("\\"), comments=True)
        except ValueError as error:
            raise place.refusal(str(error).lower(), number) from None


def _keys_as_words(data: Any, variables: Mapping[str, str]) -> Iterator[str]:
    """As in the configurations of Megatron's own tests, where a switch is ``true`` or ``false``."""
    for key, value in data.items() if isinstance(data, dict) else ():
        if not key.startswith("--"):
            yield from _keys_as_words(value, variables)
            continue
        is_switch, is_list = not flags.most_values(key[2:]), isinstance(value, list)
        words = [_filled(str(word), variables) for word in (value if is_list else [value])]
        if (said := "".join(words).lower()) == "true" or (value is None and is_switch):
            yield key
        elif is_list and flags.most_values(key[2:]) == 1:
            yield from (key, f"[{','.join(words)}]")
        elif said != "false" and value is not None:
            yield from (key, *words)


class _Reading:
    """Follows a script once, and then again for each guess, to see whether that one matters."""

    def __init__(self, text: str, variables: Mapping[str, str], place: Arguments) -> None:
        self._text, self._variables, self._place = text, variables, place

    def launch(self) -> Launch:
        script = shell.follow(self._text, self._variables, shell.Budget())
        launch, guesses = _launch_in(script), script.state.guesses
        others: dict[shell.Guess, Launch] = {}
        budget = shell.Budget()
        with suppress(shell.TooComplex):
            for guess in guesses:
                others[guess] = _launch_in(shell.follow(self._text, self._variables, budget, guess))
        if not launch.arguments.words:
            launch = next((o for o in others.values() if o.arguments.words), launch)
        defaults = []
        for guess, names in guesses.items():
            changed = _differences(launch, others[guess]) if guess in others else ["the flags"]
            if changed and guess.is_default:
                defaults.append(guess.text)
            elif changed:
                launch.compare_with(others.get(guess, launch), names)
                launch.notes.append(
                    f"Line {guess.line}: the condition depends on {unresolved.listed(names)},"
                    f" taken to be empty. Otherwise {few(changed)} may differ."
                )
        if defaults:
            launch.notes.append(f"The script's defaults are taken for {few(defaults, most=50)}.")
        launch.notes += self._passed_over(script)
        return launch

    def _passed_over(self, script: shell.Script) -> Iterator[str]:
        for line, text in script.unparsed.items():
            if _count(text.split()):
                raise self._place.refusal("these flags are not in bash that aidc can parse", line)
            yield f"Line {line} is not bash that aidc can parse, and is passed over."
        sourced = [" ".join(c.words[1:2]) for c in script.commands if c.words[0] in (".", "source")]
        if sourced:
            yield f"What the script sources is not opened, and may change it: {few(sourced)}."
        reads_options = any("#" in names for names in script.state.guesses.values())
        if reads_options or any(command.words[0] == "getopts" for command in script.commands):
            yield "The script reads options of its own, which are taken to be absent."
        if unused := [name for name in self._variables if name not in script.state.taken]:
            yield f"The value of {few(unused)} has no effect: the script sets it, or lacks it."
        for name in dict.fromkeys(_NCCL_SETTING.findall(self._text)):
            yield f"The script sets {name}, which is not read: `{NCCL_KEYS[name]}` must agree."
        if "IFS" in script.state.variables:
            yield "The script sets IFS, but words are split at blanks."


def _count(words: Sequence[str]) -> int:
    """How many of Megatron's flags that aidc uses are among these words."""
    return len(flags.USED.intersection(map(flag_name, words)))


def _launch_in(script: shell.Script) -> Launch:
    """The command with the most of Megatron's flags, or else the variables that hold any."""
    stray = [c for c in script.commands if c.words[0].startswith("--")]
    commands = [c for c in script.commands if not c.words[0].startswith(("--", *_ONLY_PRINT))]
    notes, words = [], list[str]()
    if launches := [command for command in commands if _count(command.words)]:
        chosen = max(launches, key=lambda command: _count(command.words))
        words = _after_launcher(chosen.words)
        others = (c for c in launches if 2 * _count(c.words) > _count(chosen.words))
        if lines := {c.line: None for c in others if _after_launcher(c.words) != words}:
            notes.append(
                f"The launch on line {chosen.line} is read. Others are on line {few(lines)}."
            )
    elif held := _variables_with_flags(script):
        words = _after_launcher(list(chain(*held.values())))
        notes.append(f"No command is given the flags in {few(held)}, so all of those are read.")
    if stray and words:
        notes.append(
            f"The flags on line {stray[0].line} are read, though a backslash is missing above."
        )
    return Launch(megatron.from_words(chain(words, *(c.words for c in stray))), notes)


def _after_launcher(words: list[str]) -> list[str]:
    first_used = next(at for at, word in enumerate(words) if flag_name(word) in flags.USED)
    if scripts := [at for at, word in enumerate(words[:first_used]) if word.endswith(".py")]:
        is_value = [at for at in scripts if flag_name(words[at - 1]) in flags.KNOWN]
        if scripts != is_value:
            return words[max({*scripts} - {*is_value}) + 1 :]
    return words[next(at for at, word in enumerate(words) if flag_name(word) in flags.KNOWN) :]


def _variables_with_flags(script: shell.Script) -> dict[str, list[str]]:
    """Without those that are a part of another."""
    texts = {name: " ".join(array.values()) for name, array in script.state.variables.items()}
    texts = {name: text for name, text in texts.items() if _count(text.split())}
    script.state.budget.spend(len(texts) * sum(map(len, texts.values())) // 100)
    return {
        name: text.split()
        for name, text in texts.items()
        if not any(text in other and text != other for other in texts.values())
    }


def _differences(launch: Launch, other: Launch) -> list[str]:
    """The flags that matter and differ. A run that launches nothing is no alternative."""
    ours, theirs = launch.arguments.words, other.arguments.words
    harmless = flags.HARMLESS | flags.HARMLESS_IN_DEEPSPEED
    differing = (f for f in ours | theirs if ours.get(f) != theirs.get(f) and f not in harmless)
    return [f"--{flag}" for flag in differing] if theirs else []
