"""LLDP frames (IEEE 802.1AB) that name a switch and one of its ports, and probes."""

import re
import struct
from typing import NamedTuple

LLDP_ETHERTYPE = 0x88CC
PROBE_ETHERTYPE = 0x88B5
"""IEEE's first for local experiments."""

_ADDRESSES = bytes.fromhex("0180c200000e" + "02a1dc000000")
"""To the nearest bridge, which forwards it nowhere."""
_END, _CHASSIS, _PORT, _TIME_TO_LIVE = range(4)
_SYSTEM_NAME = 5
_INTERFACE_NAME, _LOCALLY_ASSIGNED = b"\x05", b"\x07"
_SMALLEST_FRAME = 60

PROBE = (_ADDRESSES + PROBE_ETHERTYPE.to_bytes(2)).ljust(_SMALLEST_FRAME, b"\0")


class End(NamedTuple):
    dpid: int
    port: int


def announcement(end: End) -> bytes:
    """It names an OpenFlow switch by datapath id, and the port by number."""
    chassis, port = b"dpid:%016x" % end.dpid, b"%d" % end.port
    return _frame(_LOCALLY_ASSIGNED + chassis, _LOCALLY_ASSIGNED + port, {})


def named_announcement(system: str, interface: str) -> bytes:
    name = system.encode()[:254]
    port = _INTERFACE_NAME + interface.encode()
    return _frame(_LOCALLY_ASSIGNED + name, port, {_SYSTEM_NAME: name})


def names_in(frame: bytes) -> tuple[str, str] | None:
    """The system and the interface of a `named_announcement`."""
    values = _values(frame)
    if _SYSTEM_NAME not in values or not values.get(_PORT, b"").startswith(_INTERFACE_NAME):
        return None
    return values[_SYSTEM_NAME].decode(errors="replace"), values[_PORT][1:].decode(errors="replace")


def sender(frame: bytes) -> End | None:
    """None for anything but an `announcement`, such as a host's own LLDP."""
    values = _values(frame)
    dpid = re.fullmatch(rb"\x07dpid:([0-9a-f]{16})", values.get(_CHASSIS, b""))
    port = re.fullmatch(rb"\x07(\d{1,9})", values.get(_PORT, b""))
    return End(int(dpid[1], 16), int(port[1])) if dpid and port else None


def _frame(chassis: bytes, port: bytes, optional: dict[int, bytes]) -> bytes:
    values = {
        _CHASSIS: chassis,
        _PORT: port,
        _TIME_TO_LIVE: (120).to_bytes(2),
        **optional,
        _END: b"",
    }
    body = b"".join(struct.pack("!H", kind << 9 | len(v)) + v for kind, v in values.items())
    return (_ADDRESSES + LLDP_ETHERTYPE.to_bytes(2) + body).ljust(_SMALLEST_FRAME, b"\0")


def _values(frame: bytes) -> dict[int, bytes]:
    """The whole values of an LLDP frame, by their types."""
    values, start = {}, 14
    while frame[12:14] == LLDP_ETHERTYPE.to_bytes(2):
        kind, length = divmod(int.from_bytes(frame[start : start + 2]), 1 << 9)
        if kind == _END or (start := start + 2 + length) > len(frame):
            break
        values[kind] = frame[start - length : start]
    return values
