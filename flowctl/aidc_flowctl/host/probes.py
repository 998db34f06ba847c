"""Sends a probe: a RoCEv2 packet whose TTL ends at a switch, which then names itself by ICMP.

It needs no privilege, as Linux hands a UDP socket the ICMP errors that its datagrams cause.
"""

import asyncio
import socket
import struct

from aidc.fields import Address
from aidc_flowctl import frames

PROBES_PER_SECOND = 20
"""For each NIC, which has one under way at a time."""
ANSWER_SECONDS = 1.0
"""After this long, a switch that limits ICMP as Linux does will answer again."""

_IP_RECVERR, _FROM_ICMP, _TIME_EXCEEDED = 11, 2, 11
_ERROR = struct.Struct("@4xBB10x4x4s")
"""A sock_extended_err and the address that follows it: the origin, ICMP's type, and the sender."""
_ANCILLARY_BYTES = 256
_BTH = struct.Struct("!BxHII4x")


async def probe(src: Address, dst: Address, source_port: int, ttl: int, qp: int) -> Address | None:
    """The address that answered, or None if none did. Raises OSError if it cannot be sent."""
    await asyncio.sleep(1 / PROBES_PER_SECOND)
    loop, has_answer = asyncio.get_running_loop(), asyncio.Event()
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as udp:
        udp.setsockopt(socket.IPPROTO_IP, _IP_RECVERR, 1)
        udp.setsockopt(socket.IPPROTO_IP, socket.IP_TTL, ttl)
        udp.setsockopt(socket.IPPROTO_IP, socket.IP_TOS, frames.DATA_DSCP << 2)
        udp.bind((src, source_port))
        udp.connect((dst, frames.ROCE_PORT))
        # Its ICRC is wrong, so a NIC that it should ever reach discards it.
        udp.send(_BTH.pack(frames.Opcode.ACKNOWLEDGE, 0xFFFF, qp, 0))
        loop.add_reader(udp, has_answer.set)
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                await has_answer.wait()
            _, [(_, _, error)], _, _ = udp.recvmsg(0, _ANCILLARY_BYTES, socket.MSG_ERRQUEUE)
        except (TimeoutError, BlockingIOError):
            return None
        finally:
            loop.remove_reader(udp)
    origin, kind, sender = _ERROR.unpack_from(error)
    return socket.inet_ntoa(sender) if (origin, kind) == (_FROM_ICMP, _TIME_EXCEEDED) else None
