"""The flags that correct what a topology reader assumes, for every command with a TOPOLOGY."""

import functools
import typing
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import typer

from aidc import fields, schema
from aidc.errors import AidcError, InputError
from aidc.units import RATE
from aidc_cli.flags import SharedFlags, parameters_of

if TYPE_CHECKING:
    from aidc.formats import Overrides


def _flag(kind: object, metavar: str, text: str) -> object:
    return Annotated[kind, typer.Option(metavar=metavar, help=text)]


def _takes_topology(function: Callable[..., Any]) -> bool:
    parameters = parameters_of(function).values()
    marks = (mark for found in parameters for mark in typing.get_args(found.annotation))
    return any("TOPOLOGY" in (getattr(mark, "metavar", None) or "") for mark in marks)


READER_FLAGS = SharedFlags(
    _takes_topology,
    link_speed=_flag(str | None, "RATE", "TOPOLOGY: the speed of links that state none."),
    long_haul_length=_flag(str | None, "LENGTH", "TOPOLOGY: the length of every long link."),
    site_pattern=_flag(
        list[str] | None, "GLOB=SITE", "TOPOLOGY: put the nodes that match in a site. Repeatable."
    ),
    role_pattern=_flag(
        list[str] | None,
        "GLOB=ROLE",
        "TOPOLOGY: give the nodes that match a role, or `drop` them. Repeatable.",
    ),
    driver_pattern=_flag(
        list[str] | None,
        "GLOB=DRIVER",
        "TOPOLOGY: give the switches that match a driver: openflow, bgp, hosts or none.",
    ),
)


def given_overrides() -> "Overrides":
    """What the running command's flags say."""
    from aidc.formats import Overrides
    from aidc.topology import Driver, Role

    def role(word: str) -> Role | None:
        return None if word.lower() == "drop" else schema.read(Role, word)

    driver = functools.partial(schema.read, Driver)
    return Overrides(
        link_speed=_value("link_speed", _speed),
        long_haul_length=_value("long_haul_length", fields.length),
        sites=_value("site_pattern", functools.partial(_patterns, fields.name)) or {},
        roles=_value("role_pattern", functools.partial(_patterns, role)) or {},
        drivers=_value("driver_pattern", functools.partial(_patterns, driver)) or {},
    )


def _value(name: str, parse: Callable[[Any], Any]) -> Any:
    try:
        return parse(text) if (text := READER_FLAGS.given(name)) else None
    except (ValueError, InputError) as error:
        raise AidcError(f"--{name.replace('_', '-')}: {error}") from None


def _speed(text: str) -> float:
    if (speed := fields.rate(text)) < 1000:
        raise ValueError(f"{text!r} is {RATE.format(speed)}; give a unit, as in 400Gbps")
    return speed


def _patterns(parse: Callable[[str], object], entries: list[str]) -> dict[str, object]:
    found: dict[str, object] = {}
    for entry in entries:
        pattern, _, value = entry.rpartition("=")
        if not pattern:
            raise ValueError(f"expected a pattern, = and a value, got {entry!r}")
        found.setdefault(pattern, parse(value))
    return found
