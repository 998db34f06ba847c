"""Quoting, expansion and word splitting. Patterns stay as they are, as if no file matched."""

import glob
import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple

from tree_sitter import Node

from aidc import unresolved
from aidc.formats.shell.arithmetic import calculate
from aidc.formats.shell.state import STATEMENT_WORK, Guess, Outcome, State
from aidc.formats.shell.syntax import source

_PARAMETER = re.compile(
    r"\$\{(?P<length>#(?=\w|@))?(?P<name>\w+|[@*#?$!-])(?:\[(?P<key>[^]]*)])?"
    r"(?P<operator>:?[-=+?]|##?|%%?|//?|,,|\^\^|(?=}$))"
)
_SPECIAL = {
    *("string", "raw_string", "ansi_c_string", "simple_expansion", "expansion"),
    *("arithmetic_expansion", "command_substitution", "process_substitution", "comment"),
}
_ESCAPES = {False: re.compile(r"\\(.)", re.DOTALL), True: re.compile(r'\\([$`"\\\n])')}
_LEADING = re.compile(r"^((?:[ \t\n]|\\\n)*)")
_BLANKS = re.compile(r"[ \t\n]+")


class Piece(NamedTuple):
    text: str
    is_quoted: bool


_BETWEEN_WORDS = Piece(" ", False)


def split(pieces: Iterable[Piece]) -> list[str]:
    words: list[list[str]] = [[]]
    for text, is_quoted in pieces:
        for index, part in enumerate([text] if is_quoted else _BLANKS.split(text)):
            words += [[]] if index else []
            words[-1] += [part] if part or is_quoted else []
    return ["".join(parts) for parts in words if parts]


def joined(pieces: Iterable[Piece]) -> str:
    return "".join(piece.text for piece in pieces)


def as_pattern(pieces: Iterable[Piece]) -> list[Piece]:
    """So that what was quoted matches only itself."""
    return [Piece(glob.escape(p.text), True) if p.is_quoted else p for p in pieces]


class Expander:
    """Expands any stretch of a node's text, so it does not matter how the grammar divides words."""

    def __init__(self, state: State, splits_values: bool = True) -> None:
        self._state, self._splits_values = state, splits_values

    def pieces(
        self, node: Node, start: int | None = None, end: int | None = None, quoted: bool = False
    ) -> list[Piece]:
        if start is None and node.type in _SPECIAL:
            return self._special(node, quoted)
        at, end = node.start_byte if start is None else start, node.end_byte if end is None else end
        text, first, found = node.text or b"", node.start_byte, list[Piece]()
        for inner in _special_nodes(node, at, end):
            found += _literal(text[at - first : inner.start_byte - first].decode(), quoted)
            found += self._special(inner, quoted)
            at = inner.end_byte
        found += _literal(text[at - first : end - first].decode(), quoted)
        self._state.budget.spend(sum(len(piece.text) + 4 for piece in found))
        return found

    def key(self, name: str, written: str) -> int | str | None:
        """An array's subscript, or None if it is not known."""
        plain = re.sub(r"\$\{?(\w+)}?", lambda m: self._scalar(m[1]), written).strip("\"'")
        if name not in self._state.associative:
            plain = calculate(self._state, plain)
        if unresolved.names(plain):
            return None
        return plain if name in self._state.associative else int(plain)

    def _scalar(self, name: str) -> str:
        found = self._state.lookup(name)
        return unresolved.variable(name) if found is None else found.get(0, "")

    def _special(self, node: Node, quoted: bool) -> list[Piece]:
        text = source(node)
        # The grammar sometimes counts the blanks before an expansion as part of it.
        blanks = _LEADING.split(text, maxsplit=1)[1]
        text, start = text[len(blanks) :], node.start_byte + len(blanks)
        match node.type:
            case "comment":
                return []
            case "string":
                inside = self.pieces(node, start + 1, node.end_byte - 1, quoted=True)
                is_list = re.fullmatch(r'"\$(@|\{@}|\{\w+\[@]})"', text)
                found = inside if is_list else [Piece("", True), *inside]
            case "raw_string":
                found = [Piece(text if quoted else text[1:-1], True)]
            case "ansi_c_string":
                found = [Piece(text[2:-1].replace("\\n", "\n").replace("\\t", "\t"), True)]
            case "simple_expansion":
                found = self._values(self._items(text[1:], None), text[1:], text == "$@", quoted)
            case "expansion":
                found = self._parameter(node, start, quoted)
            case _:
                found = [self._value(self._substitution(node, start, text), quoted)]
        return [*_literal(blanks, quoted), *found]

    def _substitution(self, node: Node, start: int, text: str) -> str:
        if not (text.startswith("$[") or (text.startswith("$((") and text.endswith("))"))):
            return unresolved.OUTPUT
        opening = 2 if text[1] == "[" else 3
        inside = self.pieces(node, start + opening, node.end_byte - opening + 1, quoted=True)
        return calculate(self._state, joined(inside))

    def _value(self, text: str, quoted: bool) -> Piece:
        self._state.budget.spend(len(text))
        return Piece(text, quoted or not self._splits_values)

    def _values(self, items: list[str] | None, name: str, each: bool, quoted: bool) -> list[Piece]:
        if items is None:
            return [Piece(unresolved.variable(name), True)]
        if not each:
            return [self._value(" ".join(items), quoted)]
        return [p for item in items for p in (_BETWEEN_WORDS, self._value(item, quoted))][1:]

    def _items(self, name: str, written: str | None) -> list[str] | None:
        """None if nothing is known of them, and no item if they are known to be unset."""
        if (array := self._state.lookup(name)) is None:
            return None
        if name in ("@", "*") or written in ("@", "*"):
            in_order = array if name in self._state.associative else sorted(array, key=int)
            return [array[key] for key in in_order]
        if (key := 0 if written is None else self.key(name, written)) is None:
            return [unresolved.variable(found) for found in re.findall(r"\w+", written or "")][:1]
        if isinstance(key, int) and key < 0:
            key += max(map(int, array), default=0) + 1
        return [array[key]] if key in array else []

    def _parameter(self, node: Node, start: int, quoted: bool) -> list[Piece]:
        if not (parts := _PARAMETER.match(source(node, start))):
            return [Piece(unresolved.OUTPUT, True)]
        name, key, sign = parts["name"], parts["key"], parts["operator"]
        items, each = self._items(name, key), "@" in (name, key)
        operand = node, start + len(parts[0].encode()), node.end_byte - 1
        if sign.lstrip(":") in ("-", "=", "+"):
            if self._is_set(name, items, sign) == sign.endswith("+"):
                found = self.pieces(*operand, quoted)
                if sign.endswith("="):
                    self._state.assign(name, joined(found))
                    return [self._value(joined(found), quoted)]
                return found
            items = [] if sign.endswith("+") else items
        elif items is not None and parts["length"]:
            if key in ("@", "*") or name == "@":
                items, each = [str(len(items))], False
            elif not unresolved.names(whole := "".join(items)):
                items = [str(len(whole))]
        elif items and sign.strip(":?"):
            pattern = self.pieces(*operand)
            items = [self._edited(item, sign, pattern) for item in items]
        return self._values(items, name, each, quoted)

    def _is_set(self, name: str, items: list[str] | None, sign: str) -> bool:
        if items is None:
            return self._state.decide(Guess(0, name, is_default=True), Outcome(False, (name,)))
        return any(items) if sign.startswith(":") else bool(items)

    def _edited(self, value: str, sign: str, operand: list[Piece]) -> str:
        """Without a prefix or suffix, in another case, or with plain text replaced."""
        if unknown := unresolved.names(value + joined(operand)):
            return (
                unresolved.OUTPUT
                if unresolved.OUTPUT in unknown
                else unresolved.variable(unknown[0])
            )
        if sign in (",,", "^^"):
            return value.lower() if sign == ",," else value.upper()
        if sign.startswith("/"):
            old, _, new = joined(operand).partition("/")
            if not old or glob.has_magic(old) or old[0] in "#%":
                return unresolved.OUTPUT
            self._state.budget.spend(value.count(old) * len(new))
            return value.replace(old, new, -1 if sign == "//" else 1)
        pattern, lengths = joined(as_pattern(operand)), range(len(value) + 1)
        self._state.budget.spend(STATEMENT_WORK + len(value) ** 2 * len(pattern) // 100)
        for length in reversed(lengths) if len(sign) == 2 else lengths:
            at = length if sign[0] == "#" else len(value) - length
            cut, rest = (value[:at], value[at:]) if sign[0] == "#" else (value[at:], value[:at])
            if fnmatchcase(cut, pattern):
                return rest
        return value


def _special_nodes(node: Node, start: int, end: int) -> Iterator[Node]:
    """The outermost quotes, expansions and comments between two bytes."""
    for child in node.children:
        if child.type in _SPECIAL and start <= child.start_byte and child.end_byte <= end:
            yield child
        elif child.start_byte < end and start < child.end_byte:
            yield from _special_nodes(child, start, end)


def _literal(text: str, quoted: bool) -> list[Piece]:
    parts = enumerate(_ESCAPES[quoted].split(text))
    return [
        Piece(part, quoted or index % 2 == 1)
        for index, part in parts
        if part and (index % 2 == 0 or part != "\n")
    ]
