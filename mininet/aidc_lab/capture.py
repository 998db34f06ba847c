"""Packet capture in a lab, at no cost while it runs: frames wait in the kernel until the end."""

import socket
import struct
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from aidc.fields import Port, listed
from aidc.topology import node_of
from aidc_flowctl.agent import tap
from aidc_lab.lab import Lab

Captured = tuple[int, bytes]
"""Nanoseconds since 1970, and a frame."""

_LARGEST_FRAME = 65_535
_NANOSECOND_MAGIC, _ETHERNET = 0xA1B23C4D, 1


@contextmanager
def capture(lab: Lab, ports: Iterable[Port]) -> Iterator[list[Captured]]:
    """A list that holds, once the block has ended, what passed these ports in both directions."""
    found: list[Captured] = []
    with ExitStack() as stack:
        sockets = []
        for port in listed(ports):
            raw = lab.open_socket(node_of(port), socket.AF_PACKET, socket.SOCK_RAW)
            sockets.append(stack.enter_context(raw))
            tap.ask_for_timestamps(raw)
            raw.bind((lab.layout.interface(port), tap.ALL_PROTOCOLS))
        yield found
        buffer = bytearray(_LARGEST_FRAME)
        for raw in sockets:
            with suppress(BlockingIOError):
                while True:
                    size, time_ns, _, _ = tap.receive(raw, buffer)
                    found.append((time_ns, bytes(buffer[:size])))
    found.sort()


def pcap(captured: Iterable[Captured]) -> bytes:
    header = struct.pack("<IHH8xII", _NANOSECOND_MAGIC, 2, 4, _LARGEST_FRAME, _ETHERNET)
    return header + b"".join(
        struct.pack("<4I", *divmod(time_ns, 10**9), len(frame), len(frame)) + frame
        for time_ns, frame in captured
    )
