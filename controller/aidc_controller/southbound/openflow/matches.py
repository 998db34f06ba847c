"""The fields and matches of the rules that the OpenFlow backend makes."""

from functools import lru_cache

from aidc_controller.forwarding.intent import Pin
from aidc_controller.forwarding.prefixes import address_number
from aidc_controller.southbound.openflow.pipeline import FIRST_VLAN, IS_IPV4
from aidc_controller.southbound.openflow.values import (
    TAGGED,
    UDP,
    Field,
    Match,
)
from aidc_flowctl import notification
from aidc_flowctl.frames import ROCE_PORT

FieldMatch = tuple[int, int, int | None]

IS_UDP = (Field.IP_PROTO.value, UDP, None)
IS_ROCE = (Field.UDP_DST.value, ROCE_PORT, None)
IS_NOTIFICATION = (Field.UDP_DST.value, notification.UDP_PORT, None)
HAS_COLOUR = (Field.VLAN_VID.value, TAGGED | FIRST_VLAN, 0x1FFE)


@lru_cache(maxsize=2**17)
def source(prefix: str) -> FieldMatch:
    return Field.IPV4_SRC.value, *_masked(prefix)


@lru_cache(maxsize=2**18)
def destination(prefix: str) -> FieldMatch:
    return Field.IPV4_DST.value, *_masked(prefix)


def came_by(port: int) -> FieldMatch:
    return Field.IN_PORT.value, port, None


def marked(dscp: int) -> Match:
    return IS_IPV4, (Field.IP_DSCP.value, dscp, None)


def pinned(pin: Pin) -> Match:
    if pin.src is None:
        return IS_IPV4, destination(pin.dst)
    pair = source(pin.src), destination(pin.dst)
    if pin.source_port is None:
        return IS_IPV4, *pair
    return IS_IPV4, IS_UDP, *pair, (Field.UDP_SRC.value, pin.source_port, None)


def _masked(prefix: str) -> tuple[int, int | None]:
    """The value and mask of a prefix, or of a bare address."""
    address, _, length = prefix.partition("/")
    mask = None if length in ("", "32") else 2**32 - 2 ** (32 - int(length))
    return address_number(address), mask
