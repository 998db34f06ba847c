"""Cabling sheets, with a row per cable: SONiC's link files, NetBox's, and from/to lists."""

import re
from collections.abc import Iterator
from itertools import product
from operator import itemgetter
from pathlib import Path

from aidc.errors import suggestion
from aidc.formats.cabling import QUANTITY_KEYS, SITE_KEYS, Cable, Cabling, Device, Spellings
from aidc.formats.readers import passive
from aidc.formats.readers.table import Table, squashed
from aidc.formats.text import read_text

_SIDES = {
    "a": "a sidea aside aend enda from source src start local near left 1",
    "b": "b z sideb sidez bside zside bend zend endb endz to destination dest dst target end"
    " remote peer neighbor neighbour far right 2",
}
_OWNERS = ("device", "node", "host", "server", "switch", "hca", "nic")
_PLACES = ("leaf", "port", "interface", "link", "p2p")
_IP_WORDS = ("ip", "ipv4", "ipaddress", "ipv4address", "ipaddr", "address")
_OF_PORT, _OF_DEVICE = ("address",), ("management", "loopback", "asn")
_PARTS = {
    "device": "device devicename node nodename host hostname server switch switchname system"
    " endpoint",
    "port": "port portname portid interface interfacename intf iface if "
    + " ".join(map("".join, product(_OWNERS, ("port", "interface")))),
    "termination": "termination",
    "type": "type nodetype",
    "name": "name",
    "site": " ".join(SITE_KEYS),
    "role": "role devicerole function",
    "address": " ".join(map("".join, product(("", *_OWNERS, *_PLACES), _IP_WORDS))),
    "management": " ".join(map("".join, product(("mgmt", "management", "oob"), ("", *_IP_WORDS)))),
    "loopback": " ".join(map("".join, product(("loopback", "loopback0", "lo0"), ("", *_IP_WORDS)))),
    "asn": "asn as bgpasn bgpas",
}
_COLUMNS = {
    **{word: part for part, words in _PARTS.items() for word in words.split()},
    **{word: f"{side} device" for side, words in _SIDES.items() for word in words.split()[:-1]},
    **{
        spelling: f"{side} {part}"
        for (side, ends), (part, words) in product(_SIDES.items(), _PARTS.items())
        for end, word in product(ends.split(), words.split())
        for spelling in (end + word, word + end)
    },
    **{
        prefix + word: quantity
        for prefix in ("", "link", "port", "cable", "fibre", "fiber")
        for word, quantity in QUANTITY_KEYS.items()
    },
    **dict.fromkeys(("status", "state", "up", "enabled", "nodeinterfaceenabled"), "status"),
    "lengthunit": "length unit",
}
"""What a squashed heading means."""
_UNIT = re.compile(r"(.+?)(?:in)?([kmgt](?:bps|bits?|bs|be?)|bps|g|[nuµμm]?s|k?m|ft)")
_DOWN = frozenset(("down", "no", "false", "0", "disabled", "planned", "decommissioning", "failed"))
_NO_TRAFFIC = re.compile(r"power(port|outlet|feed|\b)|console|mgmt|management", re.I)
_PORT_NAME = re.compile(
    r"(eth(ernet)?|swp|en[ops]\w*?|ib|mlx5_|[a-z]*gig(abit)?e(thernet)?|gi|te|hu|[gx]e-|et-?|port|mgmt"
    r"|front|rear) ?\d[\d/.:-]*",
    re.I,
)
_END = ("device", "port", "site", "role", "type")
_SONIC = ("startdevice", "bandwidth")

_End = tuple[str, str, str, str, str]
"""The cells of one end of a cable, as in `_END`."""


def is_header(cells: list[str]) -> bool:
    return {"a device", "b device"} <= _columns(cells).keys()


def lacks_an_end(cells: list[str]) -> bool:
    return {"a port", "b port"} <= _columns(cells).keys() and not is_header(cells)


def is_device_list(cells: list[str]) -> bool:
    return {"hostname", "type"} <= set(map(squashed, cells))


def read(table: Table) -> Cabling:
    cabling = Cabling(table.file)
    columns = _columns(table.header)
    _read_header(table, columns, cabling)
    # The last cell of a row is empty, and stands in for the columns that the sheet lacks.
    a_end, b_end = (itemgetter(*(columns.get(f"{side} {p}", -1) for p in _END)) for side in "ab")
    keys = ("capacity", "length", "length unit", "delay", "status")
    details = itemgetter(*(columns.get(key, -1) for key in keys))
    ends = _Ends(cabling)
    numbering = _Numbering(cabling, columns)
    loose, idle, fanned = [], [], []
    for line, cells in table.rows():
        a, b = _with_circuit(a_end(cells)), _with_circuit(b_end(cells))
        if not (a[0] and b[0]):
            loose.append(f"line {line}")
        elif any(cells[len(table.header) :]):
            cause = "more cells than the header has; put quotes around a number with a comma"
            cabling.fault(line, cause)
        elif (types := f"{a[-1]} {b[-1]}".strip()) and _NO_TRAFFIC.search(types):
            idle.append(f"line {line}")
        else:
            capacity, length, unit, delay, status = details(cells)
            length, up = length and length + unit, status.lower() not in _DOWN
            pairs = _branches(cabling, line, a, b) if "," in a[1] or "," in b[1] else [(a, b)]
            fanned += [f"line {line}"] if pairs[1:] else []
            for near, far in pairs:
                both = *ends.add(line, *near), *ends.add(line, *far)
                numbering.add(cable := Cable(line, *both, capacity, length, delay, up), cells)
                cabling.cables.append(cable)
    if sum(map(bool, map(_PORT_NAME.fullmatch, cabling.devices))) * 2 > len(cabling.devices):
        cause = "its rows name ports but no devices: add Device A and Device B to the export"
        raise cabling.refusal(table.header_line, cause)
    if sum(cable.a != cable.b for cable in cabling.cables) <= len(cabling.cables) // 10:
        raise cabling.refusal(table.header_line, "not cabling: its rows do not join two devices")
    cabling.note("ignored {} row(s) without two devices", loose)
    cabling.note("dropped {} power, console or management cable(s)", idle)
    cabling.note("split {} breakout cable(s) into links that each have the cable's speed", fanned)
    ends.names.note(cabling)
    _read_device_list(cabling)
    passive.trace_through(cabling)
    return cabling


def _with_circuit(end: _End) -> _End:
    if end[0] or not (circuit := passive.CIRCUIT.fullmatch(end[1])):
        return end
    return *passive.circuit_end(circuit[1], circuit[2]), "", "", ""


def _branches(cabling: Cabling, line: int, a: _End, b: _End) -> list[tuple[_End, _End]]:
    try:
        pairs = passive.paired(passive.branches(*a[:2]), passive.branches(*b[:2]))
    except ValueError as error:
        cabling.fault(line, f"a cable with several ends: {error}")
        return []
    return [((*near, *a[2:]), (*far, *b[2:])) for near, far in pairs]


def _meaning(heading: str) -> tuple[str | None, str]:
    """A heading's column, and the unit that it states."""
    word = squashed(heading)
    if word in _COLUMNS:
        return _COLUMNS[word], ""
    if (match := _UNIT.fullmatch(word)) and _COLUMNS.get(match[1]) in QUANTITY_KEYS.values():
        # Bits or bytes is a matter of case, which only the heading as written still has.
        is_bytes = re.search(r"[KMGT]B(ps|/s)", heading)
        unit = re.sub(r"(?<=.)(bits?|bs)$", "bps", match[2])
        return _COLUMNS[match[1]], is_bytes[0] if is_bytes else unit
    return None, ""


def _columns(header: list[str]) -> dict[str, int]:
    """The index of each column. Those of no side go to the first end that lacks them."""
    meanings = [(index, _meaning(heading)[0]) for index, heading in enumerate(header)]
    columns = {name: index for index, name in reversed(meanings) if name and name not in _PARTS}
    for index, name in sorted(meanings, key=lambda meaning: meaning[1] != "device"):
        # A lone `Type` is the cable's.
        if name == "type" and "b type" not in columns:
            continue
        if name in _PARTS and (free := [s for s in "ab" if f"{s} {name}" not in columns]):
            # `Switch Port` goes with `Switch`, wherever it stands.
            ends = ((s, columns[f"{s} device"]) for s in free if f"{s} device" in columns)
            own = [s for s, at in ends if squashed(header[index]).startswith(squashed(header[at]))]
            # A lone `IP` after both devices could be that of either.
            is_lone = len(free) == 2 and sum(name == other for _, other in meanings) == 1
            is_last = all(index > columns.get(f"{side} device", index) for side in "ab")
            if own or not (name in _OF_PORT + _OF_DEVICE and is_lone and is_last):
                columns[f"{(own or free)[0]} {name}"] = index
    for side, word in product("ab", ("name", "termination")):
        # NetBox's side_a_name is the port of side_a_device.
        if (index := columns.pop(f"{side} {word}", -1)) >= 0:
            part = "port" if f"{side} device" in columns else "device"
            columns.setdefault(f"{side} {part}", index)
    return columns


def _read_header(table: Table, columns: dict[str, int], cabling: Cabling) -> None:
    if set(map(squashed, table.header)).issuperset(_SONIC):
        cabling.units["capacity"] = "Mbps"
    for quantity in columns.keys() & QUANTITY_KEYS.values():
        if unit := _meaning(table.header[columns[quantity]])[1]:
            cabling.units[quantity] = unit
    unused = [h for i, h in enumerate(table.header) if h and i not in columns.values()]
    cabling.note("ignored {} column(s)", unused)
    for heading in unused[:20]:
        word = squashed(heading)
        if _COLUMNS.get(word) in _OF_PORT + _OF_DEVICE:
            cabling.notes.append(f"the column {heading!r:.60} names no end: add `A` or `B` to it")
        elif hint := suggestion(word, (key for key in QUANTITY_KEYS if key[:2] == word[:2])):
            cabling.notes.append(f"the column {heading!r:.60} is unknown{hint}")


class _Ends:
    """Declares the devices that rows name."""

    def __init__(self, cabling: Cabling) -> None:
        self._cabling = cabling
        self.names = Spellings()

    def add(
        self, line: int, written: str, port: str, site: str, role: str, kind: str
    ) -> tuple[str, str]:
        if side := passive.PANEL_TYPE.search(kind):
            role, port = (
                side[0],
                port
                if port.lower().startswith(("front", "rear"))
                else f"{side[1] or ''} {port}".strip(),
            )
        role = role or ("" if "." in kind else kind)  # NetBox's dcim.interface is the port's type
        if not port:
            written, _, port = (part.strip() for part in written.partition(":"))
        elif port.endswith(".0") and port[:-2].isdigit():
            port = port[:-2]  # a spreadsheet took the column for numbers
        name = self.names.of(written)
        if (device := self._cabling.devices.get(name)) is None:
            device = self._cabling.devices[name] = Device(line, role=role, site=site)
        elif site and device.site and site.lower() != device.site.lower():
            cause = f"{name!r:.60} is in {site!r:.60} here, but in {device.site!r:.60} above"
            self._cabling.fault(line, cause)
        device.role, device.site = device.role or role, device.site or site
        return name, port


class _Numbering:
    """Copies a row's addresses and ASNs to its cable and its devices."""

    def __init__(self, cabling: Cabling, columns: dict[str, int]) -> None:
        self._cabling = cabling
        self._columns = [
            (side, part, columns[f"{side} {part}"])
            for side, part in product("ab", _OF_PORT + _OF_DEVICE)
            if f"{side} {part}" in columns
        ]

    def add(self, cable: Cable, cells: list[str]) -> None:
        for side, part, index in self._columns:
            if (text := cells[index]) and part in _OF_PORT:
                cable.addresses = (cable.addresses or {}) | {f"{side}_{part}": text}
            elif text:
                self._describe(cable.a if side == "a" else cable.b, part, cable.place, text)

    def _describe(self, name: str, key: str, line: int, text: str) -> None:
        device = self._cabling.devices[name]
        device.inventory = device.inventory or {}
        if (known := device.inventory.setdefault(key, (line, text))[1]) != text:
            cause = f"the {key} of {name!r:.60} is {text!r:.60} here, but {known!r:.60} above"
            self._cabling.fault(line, cause)


def _read_device_list(cabling: Cabling) -> None:
    """SONiC keeps the devices of ``X_links.csv`` in ``X_devices.csv``."""
    links = Path(cabling.file)
    if not links.name.endswith("_links.csv"):
        return
    path = links.with_name(links.name.removesuffix("links.csv") + "devices.csv")
    if path.is_file() and (table := Table.find(read_text(path), str(path), is_device_list)):
        for name, kind in _device_types(table):
            if name in cabling.devices:
                cabling.devices[name].role = kind
        cabling.notes.append(f"read device types from {path.name}")


def _device_types(table: Table) -> Iterator[tuple[str, str]]:
    header = [squashed(heading) for heading in table.header]
    return ((row[header.index("hostname")], row[header.index("type")]) for _, row in table.rows())
