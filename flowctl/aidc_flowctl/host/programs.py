"""Serves the programs on this host that have loaded the wrapper. wrapper.c has the other side."""

import asyncio
import socket
import struct
from collections.abc import Callable
from contextlib import closing, suppress
from enum import IntEnum

from aidc.fields import Address
from aidc_flowctl.host.labels import label_for, source_port_of
from aidc_flowctl.host.values import HostConnection

MAX_CONNECTIONS = 16_384
VERSION = 1
MESSAGE = struct.Struct("!BB2x4s4sIII")
"""Version, kind, the two addresses, the two queue pairs, and the flow label."""


class Kind(IntEnum):
    ASK = 1
    """Which flow label should this queue pair have? The answer is the message, with the label."""
    OPENED = 2
    CLOSED = 3


class Programs:
    def __init__(
        self,
        next_port: Callable[[Address, Address], int | None],
        on_change: Callable[[Address], None],
    ) -> None:
        """`on_change` is given the NIC at which a connection has opened or closed."""
        self._next_port, self._on_change = next_port, on_change
        self._open: dict[tuple[object, Address, int], HostConnection] = {}
        """By program, NIC and queue pair."""

    def connections(self) -> list[HostConnection]:
        return list(self._open.values())

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """One program. Its connections end when it does, however it ends."""
        with closing(writer), suppress(asyncio.IncompleteReadError, OSError, ValueError):
            while True:
                writer.write(self._answer(reader, await reader.readexactly(MESSAGE.size)))
                await writer.drain()
        for key in [key for key in self._open if key[0] is reader]:
            self._on_change(self._open.pop(key).src)

    def _answer(self, program: object, message: bytes) -> bytes:
        """Raises ValueError for a message that no wrapper sends."""
        version, kind, near, far, src_qp, dst_qp, label = MESSAGE.unpack(message)
        if version != VERSION:
            raise ValueError(version)
        src, dst = socket.inet_ntoa(near), socket.inet_ntoa(far)
        match Kind(kind):
            case Kind.ASK:
                label = label_for(self._next_port(src, dst) or 0)
                return MESSAGE.pack(version, kind, near, far, src_qp, dst_qp, label)
            case Kind.OPENED if len(self._open) < MAX_CONNECTIONS:
                port = source_port_of(label, src_qp, dst_qp)
                self._open[program, src, src_qp] = HostConnection(src, dst, src_qp, dst_qp, port)
            case Kind.CLOSED:
                self._open.pop((program, src, src_qp), None)
        self._on_change(src)
        return b""
