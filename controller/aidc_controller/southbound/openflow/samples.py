"""Reads the start of a packet that a switch has copied to the controller."""

import struct
from socket import inet_ntoa

from aidc_controller.southbound.device import Sample
from aidc_controller.southbound.openflow.values import IPV4, UDP
from aidc_flowctl.frames import CONTROL_OPCODES, ROCE_PORT

LEAST_DATA_BYTES = 1000
"""Outside RoCEv2, a shorter packet is taken for a control message, such as a barrier's."""

_VLAN = b"\x81\x00"
_HEADERS = struct.Struct("!HBxH5xB2x4s4sHH4x")
"""From the EtherType to the end of UDP's header."""
_IPV4_WITHOUT_OPTIONS = 0x45


def sample_of(frame: bytes) -> Sample | None:
    """None if it is no IPv4 packet."""
    start = 16 if frame[12:14] == _VLAN else 12
    if len(frame) < (end := start + _HEADERS.size):
        return None
    kind, version, length, protocol, src, dst, source_port, port = _HEADERS.unpack_from(
        frame, start
    )
    if (kind, version) != (IPV4, _IPV4_WITHOUT_OPTIONS):
        return None
    if (protocol, port) == (UDP, ROCE_PORT):
        is_data = CONTROL_OPCODES.isdisjoint(frame[end : end + 1]) or length >= LEAST_DATA_BYTES
        return Sample(inet_ntoa(src), inet_ntoa(dst), source_port, is_data)
    return Sample(inet_ntoa(src), inet_ntoa(dst), 0, length >= LEAST_DATA_BYTES)
