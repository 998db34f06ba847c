"""The little that an agent reads of each frame. It is called for every one, so it checks no CRC."""

import struct
from typing import NamedTuple

from aidc_flowctl import frames, notification
from aidc_flowctl.notification import FlowId

HEAD_BYTES = 128
"""As much of a frame as is ever needed."""

_VLAN = b"\x81\x00"
_HEADERS = struct.Struct("!HBBxxxxHxBxx4s4sHHHxx")
"""From the EtherType to the end of UDP's header."""
_BTH = struct.Struct("!BxxxII")


class Sighting(NamedTuple):
    """A frame as it came in by a port or left by it."""

    port: int
    leaving: bool
    size: int
    head: bytes
    time_ns: int
    """Since 1970, taken by the kernel."""


class Data(NamedTuple):
    """A RoCEv2 data packet."""

    flow: FlowId
    dst_qp: int
    psn: int
    dscp: int
    is_read_response: bool
    """Whether it is the first packet of one."""


class Reverse(NamedTuple):
    """An ACK or a READ request. It goes against the data, and so names the data's sender."""

    flow: FlowId
    dst_qp: int
    psn: int
    is_request: bool


class Claim(NamedTuple):
    """A datagram to the notification port, as yet unchecked."""

    dst: bytes
    payload: bytes


def classify(head: bytes) -> Data | Reverse | Claim | None:
    start = 16 if head[12:14] == _VLAN else 12
    end = start + _HEADERS.size
    if len(head) < end:
        return None
    ethertype, version, tos, fragment, protocol, src, dst, source_port, port, length = (
        _HEADERS.unpack_from(head, start)
    )
    if (ethertype, version, protocol) != (frames.IPV4_ETHERTYPE, 0x45, 17) or fragment & 0x3FFF:
        return None
    if port == notification.UDP_PORT:
        return Claim(dst, head[end : end + max(length - 8, 0)])
    if port == frames.ROCE_PORT and len(head) >= end + _BTH.size:
        opcode, target, sequence = _BTH.unpack_from(head, end)
        fields = FlowId(src, dst, source_port), target & 0xFFFFFF, sequence & 0xFFFFFF
        if opcode in frames.DATA_OPCODES:
            return Data(*fields, tos >> 2, opcode in frames.FIRST_READ_RESPONSES)
        if opcode in frames.ACKS or opcode in frames.READ_REQUESTS:
            return Reverse(*fields, opcode in frames.READ_REQUESTS)
    return None
