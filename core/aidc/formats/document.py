"""YAML and JSON as plain data that can say on which line a value stands."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, TypeVar

import yaml

from aidc import schema
from aidc.errors import InputError, KeyPath, Problem
from aidc.formats.plain_yaml import Loader, read_yaml

T = TypeVar("T")

# Finding a line means parsing the file again as YAML, at a few MB a second.
_MAX_LOCATED_JSON = 5_000_000
_COMMENTS = ("//", "/*")


def _nowhere(path: KeyPath) -> None:
    return None


@dataclass(frozen=True)
class Document:
    """One document of a file."""

    file: str
    data: Any
    line_of: Callable[[KeyPath], int | None] = _nowhere

    def read(self, kind: type[T]) -> T:
        with self.located():
            return schema.read(kind, self.data)

    def items(self) -> list["Document"]:
        """Each item of a list as a document of its own; anything else as it is."""
        if not isinstance(self.data, list):
            return [self]
        return [
            Document(self.file, item, partial(self._line_under, index))
            for index, item in enumerate(self.data)
        ]

    def _line_under(self, index: int, path: KeyPath) -> int | None:
        return self.line_of((index, *path))

    @contextmanager
    def located(self) -> Iterator[None]:
        """Give this document's file and lines to the problems raised inside the block."""
        try:
            yield
        except InputError as error:
            problems = (
                found
                if found.file
                else replace(found, file=self.file, line=self.line_of(found.path))
                for found in error.problems
            )
            raise InputError(*problems) from None


def parse(text: str, file: str) -> list[Document]:
    """The documents of a YAML or JSON text, without the empty ones. There is at least one."""
    if text.lstrip().startswith(("{", "[", *_COMMENTS)):
        try:
            return [_parse_json(text, file)]
        except json.JSONDecodeError as error:
            if text.startswith(_COMMENTS, error.pos):
                raise InputError(Problem("JSON has no comments", (), file, error.lineno)) from None
            # YAML's flow style starts alike, and also reads JSON with comments or a last comma.
            broken = InputError(Problem(f"broken JSON: {error.msg}", (), file, error.lineno))
            try:
                return _parse_yaml(text.expandtabs(), file)
            except InputError:
                raise broken from None
    return _parse_yaml(text, file)


def to_yaml(data: object) -> str:
    """Plain data as YAML that reads back the same, with each innermost mapping on one line."""
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    return yaml.dump(
        data, Dumper=dumper, sort_keys=False, default_flow_style=None, allow_unicode=True, width=200
    )


def _parse_json(text: str, file: str) -> Document:
    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(mapping := dict(pairs)) < len(pairs):
            _parse_yaml(text.expandtabs(), file)  # which refuses it, and knows the line
            raise InputError(Problem("a key is given twice", file=file))
        return mapping

    @cache
    def as_yaml() -> Document:
        with suppress(InputError):
            if len(text) < _MAX_LOCATED_JSON:
                return _parse_yaml(text.expandtabs(), file)[0]
        return Document(file, None)

    try:
        data = json.loads(text, object_pairs_hook=unique, parse_constant=str)
    except json.JSONDecodeError:
        raise
    except (RecursionError, ValueError):
        raise InputError(Problem("nested too deeply, or a number is too long", file=file)) from None
    return Document(file, data, lambda path: as_yaml().line_of(path))


def _parse_yaml(text: str, file: str) -> list[Document]:
    @cache
    def roots() -> list[yaml.Node]:
        """The nodes, which know their lines. They cost twice the data, so only a fault asks."""
        with suppress(yaml.YAMLError):
            return list(yaml.compose_all(text, Loader=Loader))
        return []

    def line_of(index: int, path: KeyPath) -> int | None:
        return _line(roots()[index], path) if roots() else None

    documents = [
        Document(file, data, partial(line_of, index))
        for index, data in enumerate(read_yaml(text, file))
        if data is not None
    ]
    if not documents:
        raise InputError(Problem("the file is empty", file=file))
    return documents


def _line(node: yaml.Node, path: KeyPath) -> int:
    """The line of the value at `path`, or else of the nearest one around it."""
    place = node
    for step in path:
        if isinstance(node, yaml.SequenceNode) and isinstance(step, int) and step < len(node.value):
            place = node = node.value[step]
        elif isinstance(node, yaml.MappingNode) and not isinstance(step, int):
            wanted = schema.spelling(step)
            found = [pair for pair in node.value if pair[0].value == step] or [
                pair for pair in node.value if schema.spelling(pair[0].value) == wanted
            ]
            if not found:
                break
            place, node = found[-1]
    return int(place.start_mark.line) + 1
