"""The BGP messages that the speaker sends and reads, through os-ken's codec."""

import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator
from enum import Enum, IntEnum
from functools import lru_cache
from typing import NamedTuple

from os_ken.lib.packet import afi, bgp, safi

from aidc_controller.southbound.bgp.values import HostRoute

HEADER = struct.Struct("!16sHB")
MAX_MESSAGE_BYTES = 4096

_MARKER = b"\xff" * 16
_IPV4_UNICAST = afi.IP, safi.UNICAST
_RESTARTING, _FORWARDING_KEPT = 0x8, 0x80
"""The R and F flags of graceful restart (RFC 4724)."""
_PREFIXES_PER_UPDATE = 800
"""At five bytes each, these leave room for the attributes."""
_CACHED = 1 << 17


class Kind(IntEnum):
    OPEN = 1
    UPDATE = 2
    NOTIFICATION = 3
    KEEPALIVE = 4
    ROUTE_REFRESH = 5


_LENGTHS = {
    Kind.OPEN: range(29, MAX_MESSAGE_BYTES + 1),
    Kind.UPDATE: range(23, MAX_MESSAGE_BYTES + 1),
    Kind.NOTIFICATION: range(21, MAX_MESSAGE_BYTES + 1),
    Kind.KEEPALIVE: range(19, 20),
    Kind.ROUTE_REFRESH: range(23, 24),
}


class Code(Enum):
    """The code and subcode of a NOTIFICATION."""

    BAD_MARKER = 1, 1
    BAD_LENGTH = 1, 2
    BAD_TYPE = 1, 3
    MALFORMED_OPEN = 2, 0
    BAD_VERSION = 2, 1
    BAD_PEER_AS = 2, 2
    BAD_HOLD_TIME = 2, 6
    MISSING_CAPABILITY = 2, 7
    MALFORMED_UPDATE = 3, 1
    HOLD_TIMER_EXPIRED = 4, 0
    UNEXPECTED_MESSAGE = 5, 0
    TOO_MANY_PREFIXES = 6, 1
    PEER_DECONFIGURED = 6, 3


class ProtocolError(Exception):
    """The peer broke the protocol, and is to be told so before the connection is closed."""

    def __init__(self, code: Code, cause: str) -> None:
        super().__init__(cause)
        self.code = code


class Open(NamedTuple):
    """What the speaker needs of a peer's OPEN."""

    asn: int
    hold_seconds: int
    has_graceful_restart: bool


def take_message(received: bytearray) -> tuple[Kind, bytes] | None:
    """Remove the first message from a buffer, if all of it has arrived."""
    if len(received) < HEADER.size:
        return None
    marker, length, kind = HEADER.unpack_from(received)
    if marker != _MARKER:
        raise ProtocolError(Code.BAD_MARKER, "it sent something that is not BGP")
    if kind not in _LENGTHS:
        raise ProtocolError(Code.BAD_TYPE, f"it sent a message of the unknown type {kind}")
    if length not in _LENGTHS[kind]:
        raise ProtocolError(Code.BAD_LENGTH, f"its {Kind(kind).name} has a length of {length}")
    if len(received) < length:
        return None
    message = bytes(received[:length])
    del received[:length]
    return Kind(kind), message


def read_open(message: bytes) -> Open:
    try:
        parsed = bgp.BGPMessage.parser(message)[0]
    # os-ken's parsers meet garbage with errors of any type.
    except Exception:
        raise ProtocolError(Code.MALFORMED_OPEN, "its OPEN is malformed") from None
    if parsed.version != 4:
        raise ProtocolError(Code.BAD_VERSION, f"it speaks BGP version {parsed.version}")
    if parsed.hold_time in (1, 2):
        raise ProtocolError(Code.BAD_HOLD_TIME, f"it asks for a hold time of {parsed.hold_time} s")
    asn, families, has_graceful_restart = parsed.my_as, set(), False
    for option in parsed.opt_param:
        if isinstance(option, bgp.BGPOptParamCapabilityFourOctetAsNumber):
            asn = option.as_number
        elif isinstance(option, bgp.BGPOptParamCapabilityMultiprotocol):
            families.add((option.afi, option.safi))
        elif isinstance(option, bgp.BGPOptParamCapabilityGracefulRestart):
            has_graceful_restart = True
    if families and _IPV4_UNICAST not in families:
        raise ProtocolError(Code.MISSING_CAPABILITY, "IPv4 unicast is not active on its session")
    return Open(asn, parsed.hold_time, has_graceful_restart)


def check_update(message: bytes) -> None:
    """The speaker has no use for a switch's routes, so only the lengths of the parts must fit."""
    end = HEADER.size
    for _ in ("withdrawn routes", "path attributes"):
        end += 2 + int.from_bytes(message[end : end + 2])
    if end > len(message):
        raise ProtocolError(Code.MALFORMED_UPDATE, "its UPDATE is malformed")


def read_notification(message: bytes) -> str:
    """Why the peer is closing the session, in words."""
    parsed = bgp.BGPMessage.parser(message)[0]
    return str(parsed.reason or f"error {parsed.error_code}, subcode {parsed.error_subcode}")


def open_message(asn: int, identifier: str, hold_seconds: int, restart_seconds: int) -> bytes:
    """With no `restart_seconds`, graceful restart is not offered."""
    options = [
        bgp.BGPOptParamCapabilityMultiprotocol(*_IPV4_UNICAST),
        bgp.BGPOptParamCapabilityRouteRefresh(),
        bgp.BGPOptParamCapabilityFourOctetAsNumber(asn),
    ]
    if restart_seconds:
        # Every session may follow a restart, and the speaker has no forwarding state to lose.
        # RFC 8538's N flag stays clear, so that any NOTIFICATION removes the pins at once.
        families = [(*_IPV4_UNICAST, _FORWARDING_KEPT)]
        options.append(
            bgp.BGPOptParamCapabilityGracefulRestart(_RESTARTING, restart_seconds, families)
        )
    short_asn = asn if asn <= 0xFFFF else bgp.AS_TRANS
    message = bgp.BGPOpen(short_asn, identifier, opt_param=options, hold_time=hold_seconds)
    return bytes(message.serialize())


def notification(code: Code) -> bytes:
    return bytes(bgp.BGPNotification(*code.value).serialize())


def announcements(routes: Iterable[HostRoute], med: int | None) -> bytes:
    """As few UPDATEs as carry these routes."""
    by_next_hop = defaultdict(list)
    for route in routes:
        by_next_hop[route.next_hop].append(route.prefix)
    return b"".join(
        _update(b"", _attributes(next_hop, med), packed)
        for next_hop, prefixes in by_next_hop.items()
        for packed in _packed(prefixes)
    )


def withdrawals(prefixes: list[str]) -> bytes:
    return b"".join(_update(packed, b"", b"") for packed in _packed(prefixes))


def _update(withdrawn: bytes, attributes: bytes, announced: bytes) -> bytes:
    """os-ken encodes each prefix and each set of attributes once, and this joins the parts."""
    body = len(withdrawn).to_bytes(2) + withdrawn + len(attributes).to_bytes(2) + attributes
    length = HEADER.size + len(body) + len(announced)
    return HEADER.pack(_MARKER, length, Kind.UPDATE) + body + announced


def _packed(prefixes: list[str]) -> Iterator[bytes]:
    for start in range(0, len(prefixes), _PREFIXES_PER_UPDATE):
        yield b"".join(map(_prefix, prefixes[start : start + _PREFIXES_PER_UPDATE]))


@lru_cache(_CACHED)
def _prefix(prefix: str) -> bytes:
    address, length = prefix.split("/")
    return bytes(bgp.BGPNLRI(int(length), address).serialize())


@lru_cache(_CACHED)
def _attributes(next_hop: str, med: int | None) -> bytes:
    """The lowest preference lets the switch's own route to the very same prefix win."""
    attributes = [
        bgp.BGPPathAttributeOrigin(bgp.BGP_ATTR_ORIGIN_IGP),
        bgp.BGPPathAttributeAsPath([]),
        bgp.BGPPathAttributeNextHop(next_hop),
        *([] if med is None else [bgp.BGPPathAttributeMultiExitDisc(med)]),
        bgp.BGPPathAttributeLocalPref(0),
        bgp.BGPPathAttributeCommunities([bgp.BGPPathAttributeCommunities.NO_ADVERTISE]),
    ]
    return b"".join(attribute.serialize() for attribute in attributes)


KEEPALIVE = bytes(bgp.BGPKeepAlive().serialize())
END_OF_RIB = bytes(bgp.BGPUpdate().serialize())
