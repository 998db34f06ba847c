"""Cables as a sheet lists them, made into links from one device to another.

A link may pass patch panels and a carrier's circuit, and one port may fan out to several.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from aidc.errors import few
from aidc.formats.cabling import Cable, Cabling
from aidc.formats.inference.words import is_device_word

CIRCUIT = re.compile(r"(.+): Termination ([AZ])", re.I)
"""How NetBox names an end of a circuit, which has no device."""
PANEL_TYPE = re.compile(r"(front|rear).?port|patch.?panel", re.I)

_PANEL_NAME = re.compile(r"(?<![a-z])(patch|panel|patchpanel|odf|pp)(?![a-z])", re.I)
_PANEL_PORT = re.compile(
    r"(?:(front|rear|f|r)[ _-]?)?(?:port[ _-]?)?(\d*)[ _(-]*(front|rear|f|r)?\)?", re.I
)
_CIRCUIT_PORTS = {"A": "circuit end A", "Z": "circuit end Z"}
_DEAD_END = "it ends at a patch panel, past {}: list the link from device to device"

_End = tuple[str, str]


def circuit_end(name: str, side: str) -> _End:
    return f"circuit {name}", _CIRCUIT_PORTS[side.upper()]


def branches(written: str, ports: str) -> list[_End]:
    """NetBox joins the ports at one end of a cable with commas, and their devices too."""
    labels = [label.strip() for label in ports.split(",")]
    devices = [device.strip() for device in written.split(",")]
    if len(labels) == 1 or len(devices) == 1:
        return [(written, label) for label in labels]
    if len(devices) != len(labels) or len(set(labels)) > 1:
        raise ValueError("its ports and devices are listed in no order: give each branch a row")
    return list(zip(devices, labels, strict=True))


def paired(a: list[_End], b: list[_End]) -> list[tuple[_End, _End]]:
    """The port that fans out becomes PORT/1, PORT/2 and so on."""
    if len(a) > 1 and len(b) > 1:
        raise ValueError("it has several ports at both ends: give each link a row")
    count = max(len(a), len(b))

    def fanned(ends: list[_End]) -> list[_End]:
        (device, port), *others = ends
        return ends if others or count == 1 else [(device, f"{port}/{n + 1}") for n in range(count)]

    return list(zip(fanned(a), fanned(b), strict=True))


def _panel_port(label: str) -> tuple[str, str]:
    """``f`` or ``r`` and the number, from ``Front 1``, ``Port 1 Rear`` or ``1F``. Else no side."""
    named = _PANEL_PORT.fullmatch(label)
    return (
        ((named[1] or named[3] or " ")[0].lower().strip(), named[2].lstrip("0"))
        if named
        else ("", "")
    )


def trace_through(cabling: Cabling) -> None:
    """Replace the cables that end at panels and circuits by the links that they add up to."""
    passive = {
        name: None for name, device in cabling.devices.items() if _is_panel(name, device.role)
    }
    for cable in cabling.cables:
        for name, port in ((cable.a, cable.a_port), (cable.b, cable.b_port)):
            if port in _CIRCUIT_PORTS.values() or ("ear" in port.lower() and _panel_port(port)[0]):
                passive[name] = None
    if not passive:
        return
    cabling.cables = list(_Tracer(cabling, passive).links())
    cabling.devices = {name: d for name, d in cabling.devices.items() if name not in passive}
    circuits = [name for name in passive if name.startswith("circuit ")]
    cabling.note("took {} circuit(s) for long links", [name.partition(" ")[2] for name in circuits])
    cabling.note(
        "traced links through {} patch panel(s), where front port n leads to rear port n, or else"
        " to position n of the only rear port",
        [name for name in passive if not name.startswith("circuit ")],
    )


def _is_panel(name: str, role: str) -> bool:
    return bool(
        PANEL_TYPE.search(role) if role else _PANEL_NAME.search(name) and not is_device_word(name)
    )


class _Tracer:
    def __init__(self, cabling: Cabling, passive: dict[str, None]) -> None:
        self._cabling, self._passive = cabling, passive
        self._cable_at: dict[_End, Cable] = {}
        self._sides: dict[_End, dict[str, str]] = defaultdict(dict)
        """For each side of a panel: the ports with cables, by their numbers."""
        for cable in cabling.cables:
            for end in ((cable.a, cable.a_port), (cable.b, cable.b_port)):
                if end[0] in passive and self._cable_at.setdefault(end, cable) is not cable:
                    cabling.fault(cable.place, f"{':'.join(end)!r:.90} has two cables")
                if end[0] in passive:
                    side, number = _panel_port(end[1])
                    self._sides[end[0], side][number] = end[1]

    def links(self) -> Iterator[Cable]:
        arrived, dead_ends = set[int](), list[str]()
        for cable in self._cabling.cables:
            inside = cable.a in self._passive, cable.b in self._passive
            if not any(inside):
                yield cable
            elif not all(inside) and id(cable) not in arrived:
                first = _turned(cable) if inside[0] else cable
                try:
                    last, link = self._trace(first)
                except LookupError as error:
                    if error.args[0].startswith("circuit "):
                        dead_ends.append(f"{first.a}:{first.a_port}")
                    else:
                        self._cabling.fault(cable.place, _DEAD_END.format(few(error.args)))
                    continue
                arrived.add(id(last))
                yield link
        self._cabling.note("dropped {} cable(s) to a circuit that has no other end", dead_ends)

    def _trace(self, link: Cable) -> tuple[Cable, Cable]:
        """The last cable on the way from a device, and the whole link."""
        positions: list[str] = []
        for _ in range(64):
            device, port = self._other_side(link.b, link.b_port, positions)
            if not (cable := self._cable_at.get((device, port))):
                break
            onward = cable if (cable.a, cable.a_port) == (device, port) else _turned(cable)
            addresses = {k: v for k, v in (link.addresses or {}).items() if k == "a_address"}
            addresses |= {k: v for k, v in (onward.addresses or {}).items() if k == "b_address"}
            link = replace(
                link,
                b=onward.b,
                b_port=onward.b_port,
                capacity=link.capacity or onward.capacity,
                up=link.up and onward.up,
                addresses=addresses or None,
                onward=(*link.onward, onward),
                has_circuit=link.has_circuit or port in _CIRCUIT_PORTS.values(),
            )
            if link.b not in self._passive:
                return cable, link
        raise LookupError(f"{link.b}:{link.b_port}")

    def _other_side(self, device: str, port: str, positions: list[str]) -> _End:
        """`positions` has those that the link holds in the trunks that it is inside of."""
        if port in _CIRCUIT_PORTS.values():
            return device, next(other for other in _CIRCUIT_PORTS.values() if other != port)
        side, number = _panel_port(port)
        fronts, rears = self._sides[device, "f"], self._sides[device, "r"]
        # With several rear ports and more front ports, no export says which belong together.
        if not side or (len(rears) > 1 and not fronts.keys() <= rears.keys()):
            return device, ""
        is_trunk = len(rears) == 1 and fronts.keys() != rears.keys()
        if side == "r":
            return device, fronts.get(positions.pop() if is_trunk and positions else number, "")
        positions += [number] * is_trunk
        return device, next(iter(rears.values())) if is_trunk else rears.get(number, "")


def _turned(cable: Cable) -> Cable:
    other = {"a_address": "b_address", "b_address": "a_address"}
    addresses = {other[key]: text for key, text in (cable.addresses or {}).items()}
    return replace(
        cable, a=cable.b, a_port=cable.b_port, b=cable.a, b_port=cable.a_port, addresses=addresses
    )
