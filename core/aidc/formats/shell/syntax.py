"""Bash's grammar, from tree-sitter."""

import re
from functools import lru_cache

import tree_sitter_bash
from tree_sitter import Language, Node, Parser, Query, QueryCursor

TEST = "%"
"""The name that the command ``[`` has in a tree. The grammar's own rule for it can run on past the
closing bracket, and bash treats it as a command like any other."""

_BASH = Language(tree_sitter_bash.language())
_MISREAD = Query(_BASH, '(test_command "[" @bracket) "$" @dollar')
_NAME = re.compile(rb"[A-Za-z_]\w*|\d")
_COMMENT_IN_BACKTICKS = re.compile(r"`#[^`\n]*`")
"""People put these between the lines of a command, and the grammar fails on them."""
_MAX_PARSES = 10


@lru_cache(maxsize=256)
def syntax_tree(text: str) -> Node:
    data = bytearray(_COMMENT_IN_BACKTICKS.sub("", text).encode())
    for _ in range(_MAX_PARSES):
        root = Parser(_BASH).parse(bytes(data)).root_node
        found = QueryCursor(_MISREAD).captures(root)
        for bracket in found.get("bracket", ()):
            data[bracket.start_byte] = ord(TEST)
        # The grammar ends a word at the second variable of ``$A/$B+``, unless that has braces.
        ends = sorted(dollar.end_byte for dollar in found.get("dollar", ()))
        names = [name.span() for end in ends if (name := _NAME.match(data, end))]
        if not (names or "bracket" in found):
            break
        for start, end in reversed(names):
            data[start:end] = b"{%s}" % data[start:end]
    return root


def source(node: Node, start: int | None = None, end: int | None = None) -> str:
    """The node's text, or that between two of the script's bytes."""
    first = node.start_byte
    part = slice(None if start is None else start - first, None if end is None else end - first)
    return (node.text or b"")[part].decode()
