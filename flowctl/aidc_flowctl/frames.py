"""RoCEv2 and PFC frames: build them and parse them, fast enough for every packet.

`frame_layers` defines the same frames with scapy, and the tests hold the two to the same bytes.
This module does without scapy, which takes about a second to import and a millisecond a frame.
"""

import math
import struct
import zlib
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from socket import inet_aton, inet_ntoa

ROCE_PORT = 4791
DATA_DSCP = 26
CNP_DSCP = 48
DATA_PRIORITY = 3
PSN_MODULUS = 2**24

ECN_CAPABLE = 0b10
ECN_CONGESTED = 0b11

IPV4_ETHERTYPE = 0x0800
PFC_ETHERTYPE = 0x8808
PFC_MAC = "01:80:c2:00:00:01"
QUANTUM_BITS = 512
MAX_QUANTA = 0xFFFF

ACK_SYNDROME = 0x1F
"""An ACK that gives no credit count."""
NAK_SYNDROME = 0x60
"""A NAK for a PSN sequence error."""

DATA_OVERHEAD = 58
"""Bytes around a payload: Ethernet 14, IPv4 20, UDP 8, BTH 12 and ICRC 4."""

_VLAN_ETHERTYPE = 0x8100
_PFC_OPCODE = 0x0101
_UDP = 17
_DONT_FRAGMENT = 0x4000
_TTL = 64
_BECN = 1 << 30
_ACK_REQUEST = 1 << 31
_SHORTEST_FRAME = 60

_IP = struct.Struct("!BBHHHBBH4s4s")
_UDP_BTH = struct.Struct("!HHHHBBHII")
_HEADERS = _IP.size + _UDP_BTH.size
_PFC = struct.Struct("!HH8H")
_ICRC_SEED = zlib.crc32(b"\xff" * 8)


class Opcode(IntEnum):
    """The transport opcodes in use here, all of a reliable connection."""

    SEND_FIRST = 0x00
    SEND_MIDDLE = 0x01
    SEND_LAST = 0x02
    SEND_ONLY = 0x04
    ACKNOWLEDGE = 0x11
    CNP = 0x81


DATA_OPCODES = frozenset(
    (
        *range(0x0C),  # reliable sends and writes
        *range(0x0D, 0x11),  # READ responses
        *(0x16, 0x17),  # sends that invalidate a key
        *range(0x20, 0x2C),  # UC sends and writes
        *(0x64, 0x65),  # UD sends
        *(*range(0xA0, 0xAC), *range(0xAD, 0xB1), 0xB6, 0xB7),  # XRC, as for RC
    )
)
READ_REQUESTS, FIRST_READ_RESPONSES = (0x0C, 0xAC), (0x0D, 0x10, 0xAD, 0xB0)
ACKS = (0x11, 0xB1)
CONTROL_OPCODES = frozenset((*READ_REQUESTS, *ACKS, 0x12, 0x13, 0x14, Opcode.CNP))
"""Short packets that ask for data or answer it. 0x12 to 0x14 are the atomic operations."""


def priority_of(dscp: int) -> int:
    """The priority that a NIC gives a DSCP unless it is told otherwise."""
    return dscp >> 3


class FrameError(ValueError):
    """The bytes are not a whole and undamaged RoCEv2 or PFC frame."""


@dataclass(frozen=True)
class Channel:
    """One direction of a queue pair. Make it once, then ask it for frames."""

    src_mac: str
    dst_mac: str
    src_ip: str
    dst_ip: str
    source_port: int
    dst_qp: int
    """The queue pair that receives these frames: for an ACK or a CNP, the data's sender."""
    dscp: int = DATA_DSCP

    def data(
        self, psn: int, payload: bytes, opcode: int = Opcode.SEND_ONLY, ack_request: bool = False
    ) -> bytes:
        """A data packet. Like every `psn` here, this one wraps at 24 bits."""
        sequence = psn % PSN_MODULUS | (_ACK_REQUEST if ack_request else 0)
        return self._frame(opcode, self.dscp, self.dst_qp, sequence, payload)

    def ack(self, psn: int) -> bytes:
        """Everything up to and including `psn` has arrived."""
        return self._acknowledge(ACK_SYNDROME, psn)

    def nak(self, psn: int) -> bytes:
        """`psn` is missing: send again from there."""
        return self._acknowledge(NAK_SYNDROME, psn)

    def cnp(self, ip_id: int = 0) -> bytes:
        """A congestion notification packet."""
        return self._frame(Opcode.CNP, CNP_DSCP, self.dst_qp | _BECN, 0, bytes(16), ip_id)

    @cached_property
    def _ethernet(self) -> bytes:
        return _mac(self.dst_mac) + _mac(self.src_mac) + IPV4_ETHERTYPE.to_bytes(2)

    @cached_property
    def _addresses(self) -> tuple[bytes, bytes]:
        return inet_aton(self.src_ip), inet_aton(self.dst_ip)

    def _acknowledge(self, syndrome: int, psn: int) -> bytes:
        aeth = bytes((syndrome, 0, 0, 0))
        return self._frame(Opcode.ACKNOWLEDGE, self.dscp, self.dst_qp, psn % PSN_MODULUS, aeth)

    def _frame(
        self, opcode: int, dscp: int, target: int, sequence: int, body: bytes, ip_id: int = 0
    ) -> bytes:
        pad = -len(body) % 4
        length = _HEADERS + len(body) + pad + 4
        start = (0x45, dscp << 2 | ECN_CAPABLE, length, ip_id, _DONT_FRAGMENT, _TTL, _UDP)
        checksum = _checksum(_IP.pack(*start, 0, *self._addresses))
        udp = (self.source_port, ROCE_PORT, length - _IP.size, 0)
        packet = (
            _IP.pack(*start, checksum, *self._addresses)
            + _UDP_BTH.pack(*udp, opcode, pad << 4, 0xFFFF, target, sequence)
            + body
            + bytes(pad)
        )
        return self._ethernet + packet + _icrc(packet)


def pause(src_mac: str, quanta: int, priority: int = DATA_PRIORITY) -> bytes:
    """A PFC frame that stops one priority for `quanta`. Zero resumes it."""
    times = (quanta if each == priority else 0 for each in range(8))
    ethernet = _mac(PFC_MAC) + _mac(src_mac) + PFC_ETHERTYPE.to_bytes(2)
    return (ethernet + _PFC.pack(_PFC_OPCODE, 1 << priority, *times)).ljust(_SHORTEST_FRAME, b"\0")


def pause_quanta(seconds: float, line_rate: float) -> int:
    """The quanta that cover `seconds` on a link of this rate, as far as one frame can."""
    return math.ceil(min(max(seconds, 0.0) * line_rate / QUANTUM_BITS, MAX_QUANTA))


@dataclass(frozen=True, slots=True)
class Roce:
    """A RoCEv2 packet whose ICRC was right."""

    src_mac: str
    dst_mac: str
    src_ip: str
    dst_ip: str
    dscp: int
    ecn: int
    source_port: int
    opcode: int
    dst_qp: int
    psn: int
    ack_request: bool
    payload: bytes
    """All that follows the base transport header, without padding."""

    @property
    def is_data(self) -> bool:
        """A send, an RDMA write or a READ response."""
        return self.opcode in DATA_OPCODES

    @property
    def is_cnp(self) -> bool:
        return self.opcode == Opcode.CNP

    @property
    def is_ack(self) -> bool:
        return self.opcode == Opcode.ACKNOWLEDGE and self.payload[0] < 0x20

    @property
    def is_nak(self) -> bool:
        return self.opcode == Opcode.ACKNOWLEDGE and self.payload[0] == NAK_SYNDROME


@dataclass(frozen=True, slots=True)
class Pause:
    """A PFC frame."""

    src_mac: str
    quanta: tuple[int | None, ...]
    """By priority; None where the frame leaves a priority as it is."""

    def seconds(self, line_rate: float, priority: int = DATA_PRIORITY) -> float | None:
        quanta = self.quanta[priority]
        return None if quanta is None else quanta * QUANTUM_BITS / line_rate


def parse(frame: bytes) -> Roce | Pause:
    """Read an Ethernet frame, with or without a VLAN tag. Raises FrameError, and nothing else."""
    start = 18 if int.from_bytes(frame[12:14]) == _VLAN_ETHERTYPE else 14
    if len(frame) < start:
        raise FrameError("the Ethernet header is cut short")
    ethertype = int.from_bytes(frame[start - 2 : start])
    if ethertype == IPV4_ETHERTYPE:
        return _parse_roce(frame, frame[start:])
    if ethertype == PFC_ETHERTYPE:
        return _parse_pause(frame, frame[start:])
    raise FrameError(f"EtherType {ethertype:#06x} is neither IPv4 nor MAC control")


def _parse_roce(frame: bytes, packet: bytes) -> Roce:
    if len(packet) < _HEADERS:
        raise FrameError("too short for RoCEv2")
    version, tos, length, _, fragment, _, protocol, _, src, dst = _IP.unpack_from(packet)
    source_port, port, _, _, opcode, flags, _, target, sequence = _UDP_BTH.unpack_from(
        packet, _IP.size
    )
    # RoCEv2 allows neither IP options nor fragments.
    if (version, protocol, port) != (0x45, _UDP, ROCE_PORT) or fragment & ~_DONT_FRAGMENT:
        raise FrameError("not RoCEv2")
    end = length - 4 - (flags >> 4 & 3)
    if length > len(packet) or end < _HEADERS + (4 if opcode == Opcode.ACKNOWLEDGE else 0):
        raise FrameError("the packet is cut short")
    if _icrc(packet[: length - 4]) != packet[length - 4 : length]:
        raise FrameError("the ICRC is wrong")
    return Roce(
        src_mac=frame[6:12].hex(":"),
        dst_mac=frame[:6].hex(":"),
        src_ip=inet_ntoa(src),
        dst_ip=inet_ntoa(dst),
        dscp=tos >> 2,
        ecn=tos & 3,
        source_port=source_port,
        opcode=opcode,
        dst_qp=target & 0xFFFFFF,
        psn=sequence % PSN_MODULUS,
        ack_request=bool(sequence & _ACK_REQUEST),
        payload=packet[_HEADERS:end],
    )


def _parse_pause(frame: bytes, body: bytes) -> Pause:
    if len(body) < _PFC.size:
        raise FrameError("the MAC control frame is cut short")
    opcode, enabled, *times = _PFC.unpack_from(body)
    if opcode != _PFC_OPCODE or frame[:6].hex(":") != PFC_MAC:
        raise FrameError("not PFC")
    quanta = (time if enabled >> priority & 1 else None for priority, time in enumerate(times))
    return Pause(frame[6:12].hex(":"), tuple(quanta))


def _mac(text: str) -> bytes:
    return bytes.fromhex(text.replace(":", ""))


def _checksum(header: bytes) -> int:
    # The one's complement sum of 16-bit words is the whole number modulo 0xFFFF.
    return -int.from_bytes(header) % 0xFFFF


def _icrc(packet: bytes) -> bytes:
    """The invariant CRC of an IP packet: fields that switches may rewrite count as all ones."""
    masked = bytearray(packet)
    for offset in (1, 8, 10, 11, 26, 27, 32):  # TOS, TTL, both checksums, FECN and BECN
        masked[offset] = 0xFF
    return zlib.crc32(masked, _ICRC_SEED).to_bytes(4, "little")
