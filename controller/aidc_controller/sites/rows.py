"""All that a site is told, as the rows of a store. A change rewrites only the rows that it alters.

serial                      the format, and a number that rises with each change of the Intents
topology, layout            the `SiteTopology`
fixed/, routes/, pins/      the parts of each switch's Intent, as JSON arrays
policy/                     an AttachResponse for each switch that has had an agent
paths/                      an AttachHostResponse for each host that has paths
"""

import json
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from google.protobuf.message import DecodeError

from aidc import schema
from aidc.errors import AidcError, InputError
from aidc.fields import Port
from aidc.topology import Node, Topology
from aidc.v1 import topology_pb2
from aidc_controller.forwarding.intent import (
    Detour,
    DetourRoute,
    Fence,
    Intent,
    Interface,
    Pin,
    Route,
    Switch,
    Underlay,
    Watch,
)
from aidc_controller.sites.division import SiteTopology
from aidc_controller.state.stored import pack, unpack

FORMAT = 1
SERIAL, TOPOLOGY, LAYOUT = "serial", "topology", "layout"
POLICY, PATHS = "policy/", "paths/"
"""The row PATHS itself says that the hosts without a row have no paths."""
FIXED, ROUTES, PINS = INTENT_PARTS = "fixed/", "routes/", "pins/"

Rows = Mapping[str, bytes]

_FIELDS = {
    FIXED: ("switch", "fences", "detour_marks", "detour_routes"),
    ROUTES: ("routes",),
    PINS: ("pins", "watches", "lossy_ports"),
}
_UNREADABLE = (ValueError, TypeError, KeyError, AttributeError, DecodeError, InputError)


class UnreadableIntentError(AidcError):
    """The rows are damaged, or were written by another version."""


@dataclass(frozen=True)
class Published:
    """A site's rows, and what they say. Without a topology, the site is to do nothing."""

    rows: Rows = field(default_factory=dict)
    serial: int = 0
    site: SiteTopology | None = None
    intents: Mapping[str, Intent] = field(default_factory=dict)

    def followed_by(self, rows: Rows) -> "Published":
        """Decode only the rows that differ. All else stays the very same object."""
        changed = {key for key, row in rows.items() if self.rows.get(key) != row}
        try:
            serial, site, intents = serial_in(rows), self.site, {}
            if TOPOLOGY not in rows:
                return Published(rows, serial)
            if site is None or changed & {TOPOLOGY, LAYOUT}:
                layout = json.loads(rows[LAYOUT])
                topology = unpack(rows[TOPOLOGY], topology_pb2.Topology, Topology)
                site = SiteTopology(topology, frozenset(layout["switches"]), layout["is_anchored"])
            for name in names_in(rows, FIXED):
                old = self.intents.get(name)
                stale = [part for part in INTENT_PARTS if not old or part + name in changed]
                intents[name] = _decoded(rows, name, stale, old) if stale or not old else old
        except _UNREADABLE as error:
            raise UnreadableIntentError(f"its Intent cannot be read: {error!r:.200}") from None
        return Published(rows, serial, site, intents)


def names_in(rows: Rows, prefix: str) -> list[str]:
    return [key.removeprefix(prefix) for key in rows if key.startswith(prefix)]


def serial_row(serial: int) -> dict[str, bytes]:
    return {SERIAL: b"%d %d" % (FORMAT, serial)}


def serial_in(rows: Rows) -> int:
    version, serial = map(int, rows.get(SERIAL, serial_row(0)[SERIAL]).split())
    if version != FORMAT:
        raise UnreadableIntentError(
            f"its Intent has format {version}, and this aidc reads {FORMAT}: run the planner's aidc"
        )
    return serial


def topology_rows(site: SiteTopology) -> dict[str, bytes]:
    layout = {"switches": sorted(site.switches), "is_anchored": site.is_anchored}
    return {TOPOLOGY: pack(site.topology, topology_pb2.Topology), LAYOUT: _json(layout)}


def intent_rows(name: str, intent: Intent, old: Intent | None = None) -> dict[str, bytes]:
    """The rows of the parts in which it differs from `old`."""

    def values(of: Intent, part: str) -> list[object]:
        return [getattr(of, key) for key in _FIELDS[part]]

    parts = (p for p in INTENT_PARTS if not old or values(old, p) != values(intent, p))
    return {part + name: _json(values(intent, part)) for part in parts}


def intent_in(rows: Rows, name: str, likely: Intent) -> Intent | None:
    """The Intent that the rows hold. It is decoded only if it is not the likely one."""
    expected = intent_rows(name, likely)
    stale = [part for part in INTENT_PARTS if rows.get(part + name) != expected[part + name]]
    try:
        return _decoded(rows, name, stale, likely) if stale else likely
    except _UNREADABLE:
        return None


def _json(value: object) -> bytes:
    def plain(other: object) -> object:
        return dict(other) if isinstance(other, Mapping) else schema.plain(other)

    return json.dumps(value, separators=(",", ":"), default=plain).encode()


def _decoded(rows: Rows, name: str, parts: list[str], old: Intent | None) -> Intent:
    found = old._asdict() if old else {}
    for part in parts:
        values = _READERS[part](*json.loads(rows[part + name]))
        found.update(zip(_FIELDS[part], values, strict=True))
    return Intent(**found)


def _fixed(switch: Any, fences: Any, marks: Any, detours: Any) -> tuple[object, ...]:
    node, ports, prefixes = switch
    interfaces = {sys.intern(port): Interface(*each) for port, each in ports.items()}
    return (
        Switch(schema.read(Node, node), interfaces, _words(*prefixes)),
        tuple(Fence(port, _words(*barred)) for port, barred in fences),
        tuple(marks),
        tuple(DetourRoute(dscp, _words(*to), _words(*by)) for dscp, to, by in detours),
    )


def _routes(routes: Any) -> tuple[object, ...]:
    return (tuple(Route(_words(*to), _words(*by), _detour(last)) for to, by, last in routes),)


def _pins(pins: Any, watches: Any, lossy_ports: Any) -> tuple[object, ...]:
    def pin(
        src: Any, dst: str, source_port: Any, port: Port, others: Any, last: Any, underlay: Any
    ) -> Pin:
        backups = _words(*others), _detour(last)
        own = underlay and Underlay(*underlay)
        return Pin(src and sys.intern(src), sys.intern(dst), source_port, port, *backups, own)

    return tuple(pin(*each) for each in pins), tuple(Watch(*w) for w in watches), (*lossy_ports,)


def _detour(values: Any) -> Detour | None:
    return Detour(*values) if values else None


@lru_cache(maxsize=2**14)
def _words(*words: str) -> tuple[str, ...]:
    """Many pins and routes name the same ports or prefixes, and so share them."""
    return tuple(map(sys.intern, words))


_READERS: Mapping[str, Any] = {FIXED: _fixed, ROUTES: _routes, PINS: _pins}
