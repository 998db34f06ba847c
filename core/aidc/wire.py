"""Between the model and its protobuf messages.

A message mirrors a dataclass field for field, with two differences: a field's name may end in
its unit (``capacity_bps`` for ``capacity``), and an enum's values carry its name (``ROLE_LEAF``).
Messages are read through `aidc.schema`, so they are checked exactly as files are.
"""

import dataclasses
import re
import typing
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from enum import Enum
from functools import cache
from operator import attrgetter, methodcaller
from typing import Any, TypeVar

from google.protobuf.message import Message

from aidc import schema
from aidc.errors import InputError, Problem

T = TypeVar("T")
M = TypeVar("M", bound=Message)

BATCH_ITEMS = 4096

_UNITS = ("", "_bps", "_bytes", "_seconds", "_metres")


def to_message(value: object, kind: type[M]) -> M:
    """The message of that kind which mirrors a dataclass value."""
    return kind(**_arguments(value, kind.DESCRIPTOR))


def from_message(message: Message, kind: type[T]) -> T:
    """The value that a message mirrors. Raises InputError, with paths in the model's names."""
    return schema.read(kind, _plain(message, kind))


@cache
def mirror(kind: Any, descriptor: Any) -> dict[str, Any]:
    """The message's field for each field of the dataclass."""
    by_name, found = descriptor.fields_by_name, {}
    for key in schema.field_names(kind):
        names = [key + unit for unit in _UNITS if key + unit in by_name]
        if not names:
            raise TypeError(f"{descriptor.full_name} has no field for {kind.__name__}.{key}")
        found[key] = by_name[names[0]]
    return found


def records_in(kind: Any, descriptor: Any) -> Iterator[tuple[Any, type]]:
    """Each message in this one that mirrors a dataclass, itself included, with that dataclass."""
    yield descriptor, kind
    for _, field, inner, _ in _layout(kind, descriptor):
        if dataclasses.is_dataclass(inner) and not _is_map(field):
            yield from records_in(inner, field.message_type)


def _arguments(value: Any, descriptor: Any) -> dict[str, Any]:
    """A field that is None is left unset."""
    names, get_all, nested = _getters(value.__class__, descriptor)
    arguments = dict(zip(names, get_all(value), strict=False))
    for field in nested:
        arguments[field.name] = _argument(arguments[field.name], field)
    return arguments


@cache
def _getters(kind: Any, descriptor: Any) -> tuple[list[str], Callable[[Any], Any], list[Any]]:
    """The fields' names, a function for their values, and the fields that are not plain."""
    twins = mirror(kind, descriptor)
    nested = [field for field in twins.values() if field.message_type or field.enum_type]
    # With a second name, attrgetter returns a tuple even for a single field.
    return [field.name for field in twins.values()], attrgetter(*twins, "__class__"), nested


def _argument(value: object, field: Any) -> object:
    if value is None or (field.message_type is None and field.enum_type is None):
        return value
    if isinstance(value, Enum):
        return _prefix(field.enum_type) + value.name
    if isinstance(value, tuple):
        return [_argument(item, field) for item in value]
    if isinstance(value, Mapping):
        entry = field.message_type.fields_by_name["value"]
        return {str(key): _argument(item, entry) for key, item in value.items()}
    return _arguments(value, field.message_type)


def _plain(message: Message, kind: Any) -> dict[str, Any]:
    for key, most in schema.list_limits(kind).items():
        schema.check_length(key, len(getattr(message, key)), most)
    data: dict[str, Any] = {}
    given = {field.name: value for field, value in message.ListFields()}
    for key, field, inner, required in _layout(kind, message.DESCRIPTOR):
        if (value := given.get(field.name)) is not None:
            data[key] = _plain_value(key, value, field, inner)
        elif required and field.is_repeated:
            data[key] = {} if _is_map(field) else []
        elif required and not field.has_presence and field.enum_type is None:
            # proto3 does not send a zero, a false or an empty text.
            data[key] = field.default_value
    return data


def _plain_value(key: str, value: Any, field: Any, inner: Any) -> object:
    if _is_map(field):
        entry = field.message_type.fields_by_name["value"]
        return {name: _plain_item(value[name], entry, inner) for name in sorted(value)}
    if not field.is_repeated:
        return _plain_item(value, field, inner)
    if field.message_type is not None and len(value) > BATCH_ITEMS:
        return schema.Records(_records(key, value, inner))
    return [_plain_item(item, field, inner) for item in value]


def _records(key: str, messages: Any, kind: Any) -> Iterator[Any]:
    """Reads a long list in batches, so that it is never all plain data, and a fault ends it."""
    for first in range(0, len(messages), BATCH_ITEMS):
        batch = messages[first : first + BATCH_ITEMS]
        with suppress(ValueError, InputError):
            yield from schema.read_columns(kind, _columns(batch, kind))
            continue
        rows = [_plain(message, kind) for message in batch]
        try:
            yield from schema.read(tuple[kind, ...], rows)
        except InputError as error:
            found = (
                Problem(each.cause, (key, first + int(each.path[0]), *each.path[1:]))
                for each in error.problems
            )
            raise InputError(*found) from None


def _columns(messages: list[Message], kind: Any) -> dict[str, list[Any]]:
    """As `_plain`, a field at a time, which is several times faster. None stands for unset."""
    merged, columns = type(messages[0])(), {}
    for message in messages:
        merged.MergeFrom(message)
    given = {field.name for field, _ in merged.ListFields()}
    for key, field, inner, required in _layout(kind, merged.DESCRIPTOR):
        if field.name not in given and not required:
            continue
        cells = list(map(attrgetter(field.name), messages))
        if field.has_presence:
            is_set = list(map(methodcaller("HasField", field.name), messages))
        else:
            is_set = [True] * len(cells) if required and not field.enum_type else cells
        if field.message_type or field.enum_type or field.is_repeated:
            cells = [_plain_value(key, cell, field, inner) for cell in cells]
        columns[key] = [cell if has else None for cell, has in zip(cells, is_set, strict=True)]
    return columns


def _plain_item(value: Any, field: Any, inner: Any) -> object:
    if field.message_type is not None:
        return _plain(value, inner)
    if field.enum_type is None:
        return value
    if (known := field.enum_type.values_by_number.get(value)) is None:
        raise InputError.at(cause=f"{value} is not a value of {field.enum_type.full_name}")
    name = known.name.removeprefix(_prefix(field.enum_type))
    return inner[name].value if name in inner.__members__ else name.lower()


@cache
def _layout(kind: Any, descriptor: Any) -> list[tuple[str, Any, Any, bool]]:
    """Per field: its name, its twin, the type of its items, and whether it has no default."""
    hints, twins = typing.get_type_hints(kind), mirror(kind, descriptor)
    required = schema.required_names(kind)
    return [(key, twin, _item_type(hints[key]), key in required) for key, twin in twins.items()]


def _item_type(hint: Any) -> Any:
    """What is inside any ``| None``, tuple and mapping."""
    if dataclasses.is_dataclass(hint) or not (arguments := typing.get_args(hint)):
        return hint
    return _item_type(arguments[1 if typing.get_origin(hint) is Mapping else 0])


def _is_map(field: Any) -> bool:
    return field.message_type is not None and field.message_type.GetOptions().map_entry


@cache
def _prefix(enum_type: Any) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "_", enum_type.name).upper() + "_"
