"""The device for a switch that runs BGP: one TCP connection, and the session on it."""

import asyncio
import math
import socket
import struct
from collections.abc import Sequence
from typing import cast

from aidc.fields import Port
from aidc_controller.forwarding.intent import Switch
from aidc_controller.southbound.backend import Entries, Entry
from aidc_controller.southbound.bgp.session import Session, State, Terms
from aidc_controller.southbound.bgp.settings import BgpSettings

CONNECT_SECONDS = 5.0
LINGER_SECONDS = 2.0
"""How long a peer has to read a NOTIFICATION and hang up."""

_TCP_MD5SIG = 14
_MD5_KEY = struct.Struct("=H2x4s120x2xH4x80s")
"""Linux's `struct tcp_md5sig`: the peer's family and address, and the key with its length."""


class BgpSwitch(asyncio.Protocol):
    """A `Device`. BGP acknowledges nothing, so it holds what it has been sent."""

    def __init__(self, name: str, terms: Terms, identifier: str) -> None:
        self._loop = asyncio.get_running_loop()
        self.id, self.session = name, Session(terms, identifier, self._loop.time())
        self._is_opened, self._is_lost = asyncio.Event(), asyncio.Event()
        self._is_flushed = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None

    def __str__(self) -> str:
        return f"the BGP session with {self.id}"

    async def established(self) -> bool:
        """Wait for the exchange of OPENs. Returns False if the session has closed instead."""
        await self._is_opened.wait()
        return self.session.state is State.ESTABLISHED

    async def lost(self) -> None:
        await self._is_lost.wait()

    def cease(self) -> None:
        """End the session, and have the switch drop its pins."""
        self._send(self.session.cease())

    def hang_up(self) -> None:
        """End the connection with no NOTIFICATION, so that graceful restart keeps the pins."""
        self._transport.abort()

    # What the reconciler calls.

    def port_states(self, switch: Switch) -> dict[Port, bool]:
        return {}

    async def read(self) -> Entries:
        self.session.require_established()
        return {prefix: Entry(prefix, route) for prefix, route in self.session.routes.items()}

    async def apply(self, put: Sequence[Entry], delete: Sequence[Entry]) -> None:
        """Returns once the kernel has taken the UPDATEs."""
        self._send(self.session.update([e.value for e in put], [e.value.prefix for e in delete]))
        await self._is_flushed.wait()
        self.session.require_established()

    def caught_up(self) -> None:
        self._send(self.session.end_of_rib())

    # What asyncio calls.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._transport.set_write_buffer_limits(0)
        self._is_flushed.set()
        self._send(self.session.start())

    def data_received(self, data: bytes) -> None:
        if self.session.state is not State.CLOSED:
            self._send(self.session.receive(data, self._loop.time()))

    def pause_writing(self) -> None:
        """A peer that does not read is not heard either, so its hold timer ends the session."""
        self._is_flushed.clear()
        self._transport.pause_reading()

    def resume_writing(self) -> None:
        self._is_flushed.set()
        self._transport.resume_reading()

    def connection_lost(self, exc: Exception | None) -> None:
        self.session.close("it hung up")
        if self._timer:
            self._timer.cancel()
        for event in (self._is_opened, self._is_flushed, self._is_lost):
            event.set()

    def _send(self, data: bytes) -> None:
        """Send what the session has answered, and set the timer that its new state needs."""
        if self._transport.is_closing():
            return
        self._transport.write(data)
        state = self.session.state
        if state is State.CLOSED and not data:
            self._transport.close()
        if state is State.ESTABLISHED:
            self._is_opened.set()
        if self._timer:
            self._timer.cancel()
        if state is State.CLOSED:
            # A peer that met the end of the stream first might take it for a graceful restart.
            self._timer = self._loop.call_later(LINGER_SECONDS, self.hang_up)
        elif (deadline := self.session.deadline) < math.inf:
            self._timer = self._loop.call_at(deadline, self._tick)

    def _tick(self) -> None:
        self._send(self.session.tick(self._loop.time()))


async def dial(
    name: str, address: str, port: int, terms: Terms, settings: BgpSettings
) -> BgpSwitch:
    """Connect to a switch, and begin a session. Raises OSError, or its subclass TimeoutError."""
    loop, connection = asyncio.get_running_loop(), socket.socket()
    try:
        connection.setblocking(False)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        if settings.password:
            sign_with(connection, address, settings.password)
        if settings.source:
            connection.bind((settings.source, 0))
        async with asyncio.timeout(CONNECT_SECONDS):
            await loop.sock_connect(connection, (address, port))
        switch = BgpSwitch(name, terms, identifier=connection.getsockname()[0])
        await loop.create_connection(lambda: switch, sock=connection)
    except BaseException:
        connection.close()
        raise
    return switch


def sign_with(connection: socket.socket, peer: str, password: str) -> None:
    """Have the kernel sign every segment to a peer, and drop those not so signed (RFC 2385)."""
    key = password.encode()
    option = _MD5_KEY.pack(socket.AF_INET, socket.inet_aton(peer), len(key), key)
    connection.setsockopt(socket.IPPROTO_TCP, _TCP_MD5SIG, option)
