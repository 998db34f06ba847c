"""Between the model's dataclasses and plain data, the form that files and messages share.

A dataclass is its own schema: `read` follows its annotations (see `aidc.fields`), so each field
is declared once. A class checks what spans several fields in ``__post_init__``, by raising
InputError with a path from itself.
"""

import dataclasses
import types
import typing
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from enum import Enum
from functools import cache
from itertools import repeat
from typing import Annotated, Any, TypeVar

from aidc import fields
from aidc.errors import InputError, Problem, refuse_if_any, suggestion

T = TypeVar("T")
_Reader = Callable[[Any], Any]

MAX_PROBLEMS = 100
"""Reading a list stops here, so that a large file that is wrong throughout is refused quickly."""

_TABLE_ROWS = 64
_SCALARS: dict[object, _Reader] = {
    str: fields.text,
    bool: fields.flag,
    int: fields.whole_number(),
    float: fields.number,
}


class Records(tuple[Any, ...]):
    """In plain data, a list of records that have been read already."""


def read(kind: type[T], data: object) -> T:
    """Build a `kind` from plain data, or raise one InputError that holds every fault."""
    try:
        return typing.cast(T, _reader(typing.cast(Any, kind))(data))
    except ValueError as error:
        raise InputError.at(cause=str(error)) from None


def read_strings(record: Any, *keys: str) -> None:
    """Where a frozen dataclass was given a string for one of these lists, read it as a file would.

    So it is one name, or a host list, and never a sequence of letters.
    """
    for key in keys:
        if isinstance(value := getattr(record, key), str):
            read_values = _read_fields({key: value}, _field_readers(record.__class__), ())
            object.__setattr__(record, key, read_values[key])


def plain(value: object) -> Any:
    """The value as dicts, lists and scalars, without the fields that are None."""
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, str | int | float):
        return value
    if isinstance(value, tuple | list):
        return [item if type(item) is str else plain(item) for item in value]
    if isinstance(value, Mapping):
        return {plain(key): plain(item) for key, item in value.items()}
    if dataclasses.is_dataclass(value):
        return {key: plain(item) for key, item in given_fields(value).items()}
    return value


def given_fields(record: Any) -> dict[str, Any]:
    """A dataclass value's fields, without those that are None."""
    keys = field_names(record.__class__)
    return {key: item for key in keys if (item := getattr(record, key)) is not None}


@cache
def field_names(kind: Any) -> tuple[str, ...]:
    return tuple(field.name for field in dataclasses.fields(kind))


def required_names(kind: Any) -> tuple[str, ...]:
    return tuple(
        field.name
        for field in dataclasses.fields(kind)
        if field.default is field.default_factory is dataclasses.MISSING
    )


@cache
def list_limits(kind: Any) -> dict[str, int]:
    found = (field for field in dataclasses.fields(kind) if fields.MOST in field.metadata)
    return {field.name: field.metadata[fields.MOST] for field in found}


def check_length(key: str, length: int, most: int) -> None:
    if length > most:
        raise InputError.at(key, cause=f"has {length:,} items; the limit is {most:,}")


@cache
def _reader(kind: Any) -> _Reader:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is Annotated:
        return typing.cast(fields.Parse, arguments[-1]).parser
    if origin in (typing.Union, types.UnionType):
        (required,) = (argument for argument in arguments if argument is not types.NoneType)
        return _reader(required)
    if origin is tuple:
        read_list = _list_reader(_reader(arguments[0]))
        is_table = dataclasses.is_dataclass(arguments[0])
        return _table_reader(arguments[0], read_list) if is_table else read_list
    if origin is Mapping:
        return _mapping_reader(_reader(arguments[0]), _reader(arguments[1]))
    if dataclasses.is_dataclass(kind):
        return _record_reader(kind)
    if issubclass(kind, Enum):
        return _choice_reader(kind)
    return _SCALARS[kind]


def _under(step: str | int, error: ValueError | InputError) -> Iterable[Problem]:
    if isinstance(error, ValueError):
        return [Problem(str(error), (step,))]
    return (dataclasses.replace(found, path=(step, *found.path)) for found in error.problems)


def spelling(word: object) -> str:
    """Keys and choices ignore case, and the difference between ``-``, ``_`` and a space."""
    return "_".join(str(word).lower().replace("-", " ").split())


def _list_reader(read_item: _Reader) -> _Reader:
    def read_list(data: object) -> tuple[Any, ...]:
        items = []
        problems: list[Problem] = []
        for index, item in enumerate(data if isinstance(data, list) else [data]):
            try:
                items.append(read_item(item))
            except (ValueError, InputError) as error:
                problems.extend(_under(index, error))
                if len(problems) >= MAX_PROBLEMS:
                    break
        refuse_if_any(problems)
        return tuple(items)

    return read_list


def _mapping_reader(read_key: _Reader, read_value: _Reader) -> _Reader:
    def read_mapping(data: object) -> dict[Any, Any]:
        if not isinstance(data, dict):
            raise ValueError(f"expected a mapping, got {fields.describe(data)}")
        items = {}
        problems: list[Problem] = []
        for key, value in data.items():
            try:
                items[read_key(key)] = read_value(value)
            except (ValueError, InputError) as error:
                problems.extend(_under(str(key), error))
        refuse_if_any(problems)
        return items

    return read_mapping


def _choice_reader(kind: type[Enum]) -> _Reader:
    members = {spelling(member.value): member for member in kind}
    exact = {member.value: member for member in kind}

    def read_choice(data: object) -> Enum:
        word = fields.text(data)
        if (member := exact.get(word) or members.get(spelling(word))) is None:
            raise ValueError(f"{word!r:.60} is not one of {', '.join(exact)}")
        return member

    return read_choice


@cache
def _field_readers(kind: Any) -> dict[str, _Reader]:
    hints = typing.get_type_hints(kind, include_extras=True)
    return {key: _reader(hints[key]) for key in field_names(kind)}


def _record_reader(kind: Any) -> _Reader:
    readers, required, limits = _field_readers(kind), required_names(kind), list_limits(kind)

    def read_record(data: object) -> Any:
        if not isinstance(data, dict):
            keys = ", ".join(required or readers)
            raise ValueError(f"expected a mapping with {keys}, got {fields.describe(data)}")
        for key, most in limits.items():
            if isinstance(items := data.get(key), list):
                check_length(key, len(items), most)
        return kind(**_read_fields(data, readers, required))

    return read_record


def _read_fields(
    data: Mapping[str, Any], readers: Mapping[str, _Reader], required: Iterable[str]
) -> dict[str, Any]:
    values: dict[str, Any] = {}
    problems: list[Problem] = []
    given: set[str] = set()
    for written, value in data.items():
        key = written if written in readers else spelling(written)
        if key not in readers:
            hint = suggestion(key, readers) or f"; the keys here are {', '.join(readers)}"
            problems.append(Problem(f"unknown key{hint}", (written,)))
        elif key in given:
            problems.append(Problem(f"{key!r} is given twice", (written,)))
        elif value is not None:
            given.add(key)
            try:
                values[key] = readers[key](value)
            except (ValueError, InputError) as error:
                problems.extend(_under(written, error))
    # A misspelt key is one fault, not also a missing one.
    suggested = " ".join(problem.cause for problem in problems)
    problems.extend(
        Problem(f"{key!r} is missing")
        for key in required
        if key not in given and f"did you mean {key!r}" not in suggested
    )
    refuse_if_any(problems)
    return values


def _table_reader(kind: Any, read_list: _Reader) -> _Reader:
    """Reads a long, tidy list of records by columns, which is several times faster.

    Anything else, and every fault, is left to `read_list`.
    """
    readers = _field_readers(kind)

    def read_table(data: Any) -> Any:
        if isinstance(data, Records):
            return tuple(data)
        if isinstance(data, list) and len(data) >= _TABLE_ROWS and set(map(type, data)) == {dict}:
            given = set().union(*data)
            if given and given.issubset(readers):
                with suppress(ValueError, InputError):
                    return read_columns(kind, {k: [row.get(k) for row in data] for k in given})
        return read_list(data)

    return read_table


def read_columns(kind: type[T], columns: Mapping[str, list[Any]]) -> tuple[T, ...]:
    """Records from a list of plain values for each key. Its errors do not name the place."""
    record: Any = kind
    if not columns:
        raise ValueError("no key is given")
    readers = _field_readers(record)
    values = (
        _read_column(columns[field.name], readers[field.name], field.default)
        if field.name in columns
        else repeat(*_read_column([None], readers[field.name], field.default))
        for field in dataclasses.fields(record)
    )
    return tuple(map(kind, *values))


def _read_column(cells: list[Any], reader: _Reader, default: object) -> list[Any]:
    kinds = set(map(type, cells))
    if types.NoneType in kinds and default is dataclasses.MISSING:
        raise ValueError("a key is missing")
    # Most columns repeat a few values. Mixed kinds cannot share a dict, since 1 == True.
    is_uniform = kinds - {types.NoneType} in ({str}, {int}, {float}, {bool}, set())
    if is_uniform and len(set(cells[:_TABLE_ROWS])) < _TABLE_ROWS // 2:
        values = {cell: default if cell is None else reader(cell) for cell in set(cells)}
        return [values[cell] for cell in cells]
    return [default if cell is None else reader(cell) for cell in cells]
