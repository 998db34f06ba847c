"""JSON Schemas for editors, derived from the dataclasses that the readers follow.

They describe the usual spelling. The readers also take other letter case in keys and choices, and
check what no schema can, such as that a link's ends exist.
"""

import ast
import dataclasses
import inspect
import types
import typing
from collections.abc import Mapping
from enum import Enum
from itertools import pairwise
from typing import Annotated, Any

from aidc import addressing, fields, schema
from aidc.formats.compact import Fabric
from aidc.formats.jobs import FILE_KEYS
from aidc.job import Job, Lifetime, MinRate, Period
from aidc.topology import Topology

Schema = dict[str, Any]

_DIALECT = "https://json-schema.org/draft/2020-12/schema"
_TEXT: Schema = {"type": ["string", "number"]}
"""An editor takes the name ``0010`` for a number."""
_SCALARS: dict[object, Schema] = {
    str: _TEXT,
    bool: {"type": "boolean"},
    int: {"type": "integer"},
    float: {"type": "number"},
}


def _quantity(example: str) -> Schema:
    pattern = r"^\s*\+?\.?[0-9]"
    return {"type": ["number", "string"], "minimum": 0, "pattern": pattern, "examples": [example]}


def _ipv4(length: str, example: str) -> Schema:
    pattern = rf"^[0-9]{{1,3}}(\.[0-9]{{1,3}}){{3}}{length}$"
    return {"type": "string", "pattern": pattern, "examples": [example]}


_FIELD_TYPES: dict[object, Schema] = {
    **dict.fromkeys((fields.BitsPerSecond, MinRate), _quantity("400Gbps")),
    fields.Bytes: _quantity("64MB"),
    **dict.fromkeys((fields.Seconds, Period, Lifetime), _quantity("20ms")),
    fields.Metres: _quantity("120km"),
    fields.Count: {"type": "integer", "minimum": 1},
    fields.Whole: {"type": "integer", "minimum": 0},
    fields.Name: _TEXT | {"pattern": r"^[^\s:,\[\]]+$"},
    fields.Port: _TEXT | {"pattern": "^[^:]+:.+$", "examples": ["a-h0:eth0"]},
    fields.Address: {"type": "string", "format": "ipv4"},
    addressing.InterfaceAddress: _ipv4("(/[0-9.]+)?", "10.10.0.0/31"),
    addressing.HostRoute: _ipv4("(/32)?", "10.255.0.1"),
    addressing.FirstAnchor: _ipv4("/[0-9.]+", "10.254.0.7/24"),
    addressing.Asn: {"type": "integer", "minimum": 1, "maximum": 2**32 - 2},
    addressing.TcpPort: {"type": "integer", "minimum": 1, "maximum": 2**16 - 1},
    fields.Hosts: {"type": ["string", "array"], "items": _TEXT, "examples": ["a-h[0-63]"]},
}


def topology_schema() -> Schema:
    definitions: dict[str, Schema] = {}
    forms = {"then": _describe(Fabric, definitions), "else": _describe(Topology, definitions)}
    top = {"$schema": _DIALECT, "title": "aidc topology", "if": {"required": ["sites"]}}
    return top | forms | {"$defs": definitions}


def job_schema() -> Schema:
    definitions: dict[str, Schema] = {}
    job = _describe(Job, definitions)
    # In a file these may be paths or arguments, which `aidc.formats.jobs` resolves.
    properties = definitions["Job"]["properties"]
    for key in ("model", "observed"):
        properties[key] = {"anyOf": [properties[key], _list_of(_TEXT)]}
    for key, description in FILE_KEYS.items():
        properties[key] = {"type": "object", "description": description}
    return {"$schema": _DIALECT, "title": "aidc job", **_list_of(job), "$defs": definitions}


def _list_of(item: Schema) -> Schema:
    """The readers take a single item for a list of one."""
    return {"if": {"type": "array"}, "then": {"items": item}, "else": item}


def _describe(kind: Any, definitions: dict[str, Schema]) -> Schema:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is Annotated:
        return _FIELD_TYPES.get(kind) or _describe(arguments[0], definitions)
    if origin in (typing.Union, types.UnionType):
        return _describe(arguments[0], definitions)
    if origin is tuple:
        return _list_of(_describe(arguments[0], definitions))
    if origin is Mapping:
        return {"type": "object", "additionalProperties": _describe(arguments[1], definitions)}
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        if kind.__name__ not in definitions:
            definitions[kind.__name__] = _record(kind, definitions)
        return {"$ref": f"#/$defs/{kind.__name__}"}
    if issubclass(kind, Enum):
        return {"enum": [member.value for member in kind]}
    return _SCALARS[kind]


def _record(kind: Any, definitions: dict[str, Schema]) -> Schema:
    hints, comments = typing.get_type_hints(kind, include_extras=True), _field_comments(kind)
    properties = {}
    for field in dataclasses.fields(kind):
        found = dict(_describe(hints[field.name], definitions))
        if field.name in comments:
            found["description"] = comments[field.name]
        if isinstance(field.default, str | int | float):
            found["default"] = schema.plain(field.default)
        properties[field.name] = found
    return {
        "type": "object",
        "properties": properties,
        "required": list(schema.required_names(kind)),
        "additionalProperties": False,
    }


def _field_comments(kind: type) -> dict[str, str]:
    """The text under each field, which Python keeps only in the source."""
    (declaration,) = ast.parse(inspect.getsource(kind)).body
    found = {}
    for field, below in pairwise(typing.cast(ast.ClassDef, declaration).body):
        match field, below:
            case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                found[name] = " ".join(text.split())
    return found
