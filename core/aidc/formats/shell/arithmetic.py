"""Bash's arithmetic, on 64-bit whole numbers."""

import operator
import re
from collections.abc import Callable

from tree_sitter import Node

from aidc import unresolved
from aidc.formats.shell.state import STATEMENT_WORK, State
from aidc.formats.shell.syntax import source, syntax_tree

_NUMBER = re.compile(r"0x[\da-f]{1,16}|0[0-7]{0,22}|[1-9]\d{0,19}", re.ASCII | re.IGNORECASE)


def _quotient(a: int, b: int) -> int:
    return abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1)


def _power(a: int, b: int) -> int:
    if b < 0:
        raise ArithmeticError
    return pow(a, b, 2**64)


_BINARY: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _quotient,
    "%": lambda a, b: a - b * _quotient(a, b),
    "**": _power,
    "<<": lambda a, b: a << b % 64,
    ">>": lambda a, b: a >> b % 64,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
_UNARY: dict[str, Callable[[int], int]] = {
    "-": operator.neg,
    "+": operator.pos,
    "!": operator.not_,
    "~": operator.invert,
}
_STEPS = {"++": 1, "--": -1}


def calculate(state: State, text: str) -> str:
    """The value of an expression whose ``$`` are expanded already, or else its unknown parts."""
    if _NUMBER.fullmatch(text := text.strip() or "0"):
        return str(_number(text))
    state.budget.spend(STATEMENT_WORK + 20 * len(text))
    tree = syntax_tree(f"x=$(( {text} ))")
    expression = tree.children[0].child_by_field_name("value")
    try:
        if tree.has_error or tree.child_count > 1 or not expression:
            raise ArithmeticError
        calculation = _Calculation(state)
        values = [calculation.value(part) for part in expression.named_children]
        return calculation.unknown or str(values[-1])
    except ArithmeticError:
        return unresolved.OUTPUT


def _number(text: str) -> int:
    return _wrapped(int(text, 16 if "x" in text.lower() else 8 if text[0] == "0" else 10))


def _wrapped(value: int) -> int:
    return (value + 2**63) % 2**64 - 2**63


class _Calculation:
    """It goes on past an unknown number as if that were 1, to find all the others."""

    def __init__(self, state: State) -> None:
        self.state, self.unknown = state, ""

    def value(self, node: Node) -> int:
        parts, text = node.children, source(node)
        match node.type:
            case "number" | "variable_name" | "word" | "expansion" | "command_substitution":
                return self._operand(text)
            case "parenthesized_expression":
                return [self.value(part) for part in node.named_children][-1]
            case "ternary_expression":
                return self.value(parts[2 if self.value(parts[0]) else 4])
            case "postfix_expression":
                self._store(parts[0], (old := self.value(parts[0])) + _STEPS[parts[1].type])
                return old
            case "unary_expression":
                return self._unary(parts[0].type, parts[1])
            case "binary_expression":
                return _wrapped(self._binary(parts[0], parts[1].type, parts[2]))
        raise ArithmeticError

    def _operand(self, text: str) -> int:
        if text.startswith("-") and _NUMBER.fullmatch(text[1:]):
            return -_number(text[1:])
        if text.isidentifier():
            found = self.state.lookup(text)
            text = unresolved.variable(text) if found is None else found.get(0, "")
        elif not (_NUMBER.fullmatch(text) or unresolved.names(text)):
            raise ArithmeticError
        if not unresolved.names(text):
            text = calculate(self.state, text)
        if unresolved.names(text):
            self.unknown += text
            self.state.budget.spend(len(self.unknown))
            return 1
        return int(text)

    def _unary(self, sign: str, operand: Node) -> int:
        if sign in _STEPS:
            return self._store(operand, self.value(operand) + _STEPS[sign])
        if sign not in _UNARY:
            raise ArithmeticError
        parts = operand.children
        if operand.type == "binary_expression" and parts[1].type == "**":
            # The grammar binds a power more tightly than a sign, and bash does not.
            return _wrapped(_power(self._unary(sign, parts[0]), self.value(parts[2])))
        return _wrapped(_UNARY[sign](self.value(operand)))

    def _binary(self, left: Node, sign: str, right: Node) -> int:
        if sign in ("&&", "||"):
            first = bool(self.value(left))
            return bool(self.value(right)) if first == (sign == "&&") else first
        if sign == "=":
            return self._store(left, self.value(right))
        if not (apply := _BINARY.get(sign) or _BINARY.get(sign.removesuffix("="))):
            raise ArithmeticError
        a, b = self.value(left), self.value(right)
        value = 1 if self.unknown else apply(a, b)
        return value if sign in _BINARY else self._store(left, value)

    def _store(self, target: Node, value: int) -> int:
        if not (name := source(target)).isidentifier():
            raise ArithmeticError
        self.state.assign(name, self.unknown or str(_wrapped(value)))
        return value
