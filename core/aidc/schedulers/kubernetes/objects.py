"""Kubernetes objects, as kubectl prints them."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from aidc import fields
from aidc.errors import InputError, KeyPath, Problem
from aidc.formats.document import Document, parse
from aidc.formats.text import read_text

T = TypeVar("T")


class Value(NamedTuple):
    """A place in a manifest. Most keys of one are none of our business, so there is no schema."""

    document: Document
    data: Any
    path: KeyPath = ()

    def at(self, *keys: str) -> "Value":
        value = self
        for key in keys:
            value = Value(self.document, value.keys().get(key), (*value.path, key))
        return value

    def keys(self) -> dict[str, Any]:
        if not isinstance(self.data or {}, dict):
            raise self.fault(f"expected a mapping, got {fields.describe(self.data)}")
        return self.data or {}

    def items(self) -> list["Value"]:
        if not isinstance(self.data or [], list):
            raise self.fault(f"expected a list, got {fields.describe(self.data)}")
        return [Value(self.document, v, (*self.path, n)) for n, v in enumerate(self.data or [])]

    def read(self, parser: Callable[[object], T], default: T | None = None) -> T:
        try:
            return default if self.data is None and default is not None else parser(self.data)
        except ValueError as error:
            raise self.fault(str(error)) from None

    def text(self, *keys: str) -> str:
        return self.at(*keys).read(fields.text, "")

    def mark(self, key: str) -> str:
        """An object's label, or else its annotation."""
        return self.text("metadata", "labels", key) or self.text("metadata", "annotations", key)

    def problem(self, cause: str) -> Problem:
        return Problem(cause, self.path, self.document.file, self.document.line_of(self.path))

    def fault(self, cause: str) -> InputError:
        return InputError(self.problem(cause))


def objects_in(path: str | Path) -> Iterator[Value]:
    for whole in parse(read_text(path), str(path)):
        for document in whole.items():
            value = Value(document, document.data)
            yield from value.at("items").items() if value.text("kind").endswith("List") else [value]
