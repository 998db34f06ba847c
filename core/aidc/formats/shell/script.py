"""A script's statements, followed in order: assignments, branches, loops and functions."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import partial
from itertools import chain, dropwhile
from typing import NamedTuple

from tree_sitter import Node

from aidc import unresolved
from aidc.formats.shell import conditions
from aidc.formats.shell.arithmetic import calculate
from aidc.formats.shell.state import (
    STATEMENT_WORK,
    Array,
    Budget,
    Guess,
    Outcome,
    State,
    TooComplex,
)
from aidc.formats.shell.syntax import TEST, source, syntax_tree
from aidc.formats.shell.words import Expander, Piece, as_pattern, joined, split

_SUCCESS = Outcome(True)
_SHELL = re.compile(r"(\S*/)?((ba|s|pd)?sh|sbatch)")
"""Commands that have another shell run some text."""
_RANGE = re.compile(r"\{(\d{1,9})\.\.(\d{1,9})}")
_ITEM = re.compile(r"\[([^]]+)]=(.*)", re.DOTALL)
_REDIRECTS = ("file_redirect", "heredoc_redirect", "herestring_redirect")


class Command(NamedTuple):
    words: list[str]
    line: int


@dataclass
class Script:
    state: State
    commands: list[Command] = field(default_factory=list)
    """In the order in which they would run. An ``exit`` is among them, but ends nothing."""
    unparsed: dict[int, str] = field(default_factory=dict)
    """By line, the text that was passed over because it is not bash that the grammar knows."""


def follow(
    text: str, given: Mapping[str, str], budget: Budget, reversed_guess: Guess | None = None
) -> Script:
    """With one of an earlier result's guesses reversed, it shows whether that guess matters."""
    script = Script(State(given, budget, reversed_guess))
    try:
        _Interpreter(script).run(syntax_tree(text))
    except RecursionError:
        raise TooComplex("it is nested too deeply, or calls itself") from None
    return script


class _Jump(Exception):
    """Out of a function or a loop. Its argument is the command's name."""


class _Interpreter:
    def __init__(self, script: Script) -> None:
        self._script, self._state = script, script.state
        self._expander = Expander(self._state)
        self._functions: dict[str, Node] = {}
        self._hidden: list[dict[str, Array | None]] = []
        """For each function at work, what its local variables hide."""
        self._is_nested = False
        """Whether the text at hand was put together by the script, and so has no lines."""

    def run(self, node: Node) -> Outcome:
        self._state.budget.spend(STATEMENT_WORK)
        if not self._is_nested:
            self._state.line = node.start_point.row + 1
        if node.is_error or (node.has_error and node.type in ("command", "variable_assignment")):
            self._script.unparsed[self._state.line] = source(node)
            return _SUCCESS
        handler: Callable[[Node], Outcome] | None = getattr(self, f"_{node.type}", None)
        return handler(node) if handler else self._in_turn(node.named_children)

    def _in_turn(self, nodes: Iterable[Node]) -> Outcome:
        last = _SUCCESS
        for node in nodes:
            if node.is_named and node.type not in ("comment", *_REDIRECTS):
                last = self.run(node)
        return last

    def _program(self, node: Node) -> Outcome:
        last = _SUCCESS
        for statement in node.named_children:
            with suppress(_Jump):
                last = self._in_turn([statement])
        return last

    def _decide(self, node: Node, outcome: Outcome) -> bool:
        line = self._state.line if self._is_nested else node.start_point.row + 1
        return self._state.decide(Guess(line, source(node)[:200]), outcome)

    # Assignments

    def _variable_assignment(self, node: Node) -> Outcome:
        target, sign = node.children[:2]
        name, _, written = source(target).removesuffix("]").partition("[")
        old = dict(self._state.lookup(name) or {}) if sign.type == "+=" else {}
        if (array := node.children[-1]).type == "array":
            self._state.variables[name] = self._array_value(name, array, old)
        elif (key := self._expander.key(name, written) if written else 0) is not None:
            value = joined(self._expander.pieces(node, sign.end_byte))
            self._state.budget.spend(len(before := old.get(key, "")))
            self._state.assign(name, before + value, key)
        return _SUCCESS

    def _array_value(self, name: str, node: Node, items: Array) -> Array:
        at = max((key for key in items if isinstance(key, int)), default=-1)
        self._state.budget.spend(len(items))
        for word in split(self._expander.pieces(node, node.start_byte + 1, node.end_byte - 1)):
            if item := _ITEM.fullmatch(word):
                key = self._expander.key(name, item[1])
                items[at if key is None else key] = item[2]
                at = key if isinstance(key, int) else at
            else:
                items[at := at + 1] = word
        return items

    def _declaration_command(self, node: Node) -> Outcome:
        options = "".join(source(part) for part in node.children if part.type == "word")
        for part in node.named_children:
            name = re.split(r"[+=\[]", source(part))[0]
            before = self._state.variables.get(name)
            if "A" in options:
                self._state.associative.add(name)
            if self._hidden and node.children[0].type == "local":
                self._hidden[-1].setdefault(name, None if before is None else dict(before))
            if part.type != "variable_assignment":
                name, has_value, value = joined(self._expander.pieces(part)).partition("=")
                if has_value and name.isidentifier():
                    self._state.assign(name, value)
            else:
                self.run(part)
                if "i" in options:
                    self._state.assign(name, calculate(self._state, self._state.variables[name][0]))
        return _SUCCESS

    def _unset_command(self, node: Node) -> Outcome:
        for word in split(self._expander.pieces(node, node.children[0].end_byte)):
            name, _, written = word.removesuffix("]").partition("[")
            if written and (key := self._expander.key(name, written)) is not None:
                self._state.variables.get(name, {}).pop(key, None)
            elif not written:
                self._state.variables[name] = {}
        return _SUCCESS

    # Commands

    def _redirected_statement(self, node: Node) -> Outcome:
        body = node.child_by_field_name("body")
        # The grammar takes the words that follow a redirection for more of its targets.
        more = [
            word
            for redirect in node.children_by_field_name("redirect")
            for word in redirect.children_by_field_name("destination")[1:]
        ]
        while more and body and body.type in ("list", "pipeline"):
            self._in_turn(body.named_children[:-1])
            body = body.named_children[-1]
        if more and body and body.type == "command":
            return self._command(body, more)
        last = self.run(body) if body else _SUCCESS
        if body and _SHELL.fullmatch(source(body).partition(" ")[0]):
            for redirect in node.children_by_field_name("redirect"):
                self._here_document(redirect)
        return last

    def _here_document(self, redirect: Node) -> None:
        parts = {part.type: part for part in redirect.named_children}
        if body := parts.get("heredoc_body"):
            is_plain = source(parts["heredoc_start"]).isidentifier()
            text = joined(self._expander.pieces(body, quoted=True)) if is_plain else source(body)
            self._apart(partial(self._nested, text))

    def _command(self, node: Node, more: Sequence[Node] = ()) -> Outcome:
        if not (name := node.child_by_field_name("name")):
            return self._in_turn(node.named_children)
        pieces = self._expander.pieces(node, name.start_byte)
        for word in more:
            pieces += [Piece(" ", False), *self._expander.pieces(word)]
        if not (words := split(pieces)):
            return _SUCCESS
        # Assignments before a command hold for that command alone.
        own = [part for part in node.named_children if part.type == "variable_assignment"]
        variables = self._state.variables
        before = {name: variables.get(name) for name in (source(p.children[0]) for p in own)}
        variables |= {name: dict(array or {}) for name, array in before.items() if array}
        self._in_turn(own)
        try:
            return self._call(words)
        finally:
            self._restore(before)

    def _restore(self, hidden: Mapping[str, Array | None]) -> None:
        for name, array in hidden.items():
            self._state.variables.pop(name, None)
            self._state.variables |= {} if array is None else {name: array}

    def _call(self, words: list[str]) -> Outcome:
        name, *rest = words
        if name in self._functions:
            return self._function(self._functions[name], rest)
        if name in ("return", "break", "continue"):
            raise _Jump(name)
        if name == "eval":
            return self._nested(" ".join(rest))
        if name in ("true", "false", ":"):
            return Outcome(name != "false")
        if name in ("test", TEST):
            return conditions.outcome(self._state, rest[:-1] if name == TEST else rest)
        if name in ("let", "shift", "read", "mapfile", "readarray", "set"):
            return self._change_variables(name, rest)
        if name == "printf" and rest[:1] == ["-v"]:
            return self._change_variables(name, rest[1:2])
        for word in dropwhile(lambda word: not _SHELL.fullmatch(word), words):
            if " --" in word:
                return self._apart(partial(self._nested, word.removeprefix("--wrap=")))
        self._script.commands.append(Command(words, self._state.line))
        return Outcome(
            not (unknown := unresolved.names(name)), tuple(unknown) or conditions.UNKNOWN.depends_on
        )

    def _change_variables(self, command: str, words: list[str]) -> Outcome:
        if command == "let":
            return self._arithmetic(",".join(words))
        if command == "shift" and (arguments := self._state.all_arguments()) is not None:
            self._state.arguments = arguments[
                int(words[0][:6]) if "".join(words).isdecimal() else 1 :
            ]
        elif command == "set" and "--" in words:
            self._state.arguments = words[words.index("--") + 1 :]
        elif command not in ("shift", "set"):
            for name in filter(str.isidentifier, words):
                self._state.variables[name] = {}
                self._state.assign(name, unresolved.OUTPUT)
            return conditions.UNKNOWN
        return _SUCCESS

    def _nested(self, text: str) -> Outcome:
        self._state.budget.spend(10 * len(text))
        was_nested, self._is_nested = self._is_nested, True
        last = self.run(syntax_tree(text))
        self._is_nested = was_nested
        return last

    def _apart(self, work: Callable[[], Outcome]) -> Outcome:
        """In another shell, whose assignments do not come back."""
        before = {name: dict(array) for name, array in self._state.variables.items()}
        self._state.budget.spend(10 * sum(map(len, before.values())))
        try:
            return work()
        finally:
            self._state.variables = before

    def _subshell(self, node: Node) -> Outcome:
        return self._apart(lambda: self._in_turn(node.named_children))

    _pipeline = _subshell

    def _function_definition(self, node: Node) -> Outcome:
        name, body = node.child_by_field_name("name"), node.child_by_field_name("body")
        if name and body:
            self._functions[source(name)] = body
        return _SUCCESS

    def _function(self, body: Node, arguments: list[str]) -> Outcome:
        outer, self._state.arguments = self._state.arguments, arguments
        self._hidden.append({})
        last = conditions.UNKNOWN
        with suppress(_Jump):
            last = self.run(body)
        self._state.arguments = outer
        self._restore(self._hidden.pop())
        return last

    # Conditions

    def _test_command(self, node: Node) -> Outcome:
        opening, closing = node.children[0], node.children[-1]
        expander = Expander(self._state, splits_values=opening.type == "[")
        pieces = expander.pieces(node, opening.end_byte, closing.start_byte)
        if opening.type == "((":
            return self._arithmetic(joined(pieces))
        patterns = split(as_pattern(pieces)) if opening.type == "[[" else None
        return conditions.outcome(self._state, split(pieces), patterns)

    def _compound_statement(self, node: Node) -> Outcome:
        is_arithmetic = node.children[0].type == "(("
        return self._test_command(node) if is_arithmetic else self._in_turn(node.named_children)

    def _arithmetic(self, text: str) -> Outcome:
        unknown = unresolved.names(value := calculate(self._state, text))
        return Outcome(not unknown and value != "0", tuple(unknown))

    def _negated_command(self, node: Node) -> Outcome:
        inner = self._in_turn(node.named_children)
        return inner._replace(holds=not inner.holds)

    def _list(self, node: Node) -> Outcome:
        left, *right = node.named_children
        holds, needs = self._decide(left, self.run(left)), node.children[1].type == "&&"
        return self._in_turn(right) if holds == needs else Outcome(holds)

    def _if_statement(self, node: Node) -> Outcome:
        clauses = [part for part in node.children if part.type in ("elif_clause", "else_clause")]
        for clause in (node, *clauses):
            parts = [part for part in clause.children if part not in clauses]
            then = next((at for at, part in enumerate(parts) if part.type == "then"), 0)
            if not then or self._decide(parts[1], self._in_turn(parts[:then])):
                return self._in_turn(parts[then:])
        return _SUCCESS

    def _case_statement(self, node: Node) -> Outcome:
        word = joined(self._expander.pieces(node.named_children[0]))
        falls_through = False
        for item in (part for part in node.named_children if part.type == "case_item"):
            written = item.children_by_field_name("value")
            patterns = [joined(as_pattern(self._expander.pieces(each))) for each in written]
            fits = any(fnmatchcase(unresolved.without(word), pattern) for pattern in patterns)
            unknown = () if "*" in patterns else unresolved.names(word + "".join(patterns))
            if falls_through or self._decide(item, Outcome(fits, tuple(unknown))):
                self._in_turn(part for part in item.named_children if part not in written)
                if not (falls_through := item.children[-1].type == ";&"):
                    break
        return _SUCCESS

    # Loops

    def _for_statement(self, node: Node) -> Outcome:
        values, words = node.children_by_field_name("value"), self._state.all_arguments() or []
        if values:
            words = split(self._expander.pieces(node, values[0].start_byte, values[-1].end_byte))
        # If the words are not known, neither is how often the loop runs.
        unknown = Outcome(False, tuple(unresolved.names("".join(words))))
        for word in chain.from_iterable(
            map(_counted, [*words] * (1 + self._decide(node, unknown)))
        ):
            self._state.assign(source(node.named_children[0]), word)
            if not self._round(node):
                break
        return _SUCCESS

    def _while_statement(self, node: Node) -> Outcome:
        """A loop whose condition is not known is passed over, or else runs once."""
        while True:
            outcome = self._in_turn(node.named_children[:-1])
            goes_on = not outcome.depends_on and outcome.holds == (node.children[0].type == "while")
            if not self._decide(node, outcome._replace(holds=goes_on)):
                return _SUCCESS
            # What ends an endless loop that starts programs is not known here.
            commands, is_endless = (
                len(self._script.commands),
                source(node.named_children[0]) in ("true", ":"),
            )
            if not (self._round(node) and goes_on) or (
                is_endless and self._script.commands[commands:]
            ):
                return _SUCCESS

    def _c_style_for_statement(self, node: Node) -> Outcome:
        if self._decide(node, conditions.UNKNOWN):
            self._round(node)
        return _SUCCESS

    def _round(self, loop: Node) -> bool:
        """Whether the loop may go on."""
        try:
            self.run(loop.named_children[-1])
        except _Jump as jump:
            if jump.args == ("return",):
                raise
            return jump.args == ("continue",)
        return True


def _counted(word: str) -> Iterable[str]:
    """The words that ``{1..3}`` stands for."""
    ends = _RANGE.fullmatch(word)
    return map(str, range(int(ends[1]), int(ends[2]) + 1)) if ends else [word]
