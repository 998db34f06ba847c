"""Addresses to listen on, ``HOST:PORT`` or ``unix:PATH``, and binding them."""

import asyncio
import os
import socket
import ssl
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

import grpc

from aidc.errors import AidcError

_UNIX = "unix:"

OnConnection = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]


def bind_grpc(
    server: grpc.aio.Server, address: str, tls: grpc.ServerCredentials | None = None
) -> str:
    """Returns what was bound, in which port 0 has become a real one."""
    place = _free_place(address)
    try:
        if isinstance(place, Path):
            server.add_insecure_port(bound := f"{_UNIX}{place}")
            return bound
        # gRPC would only log the cause of a failure.
        family, *_, socket_address = socket.getaddrinfo(*place)[0]
        socket.create_server(socket_address, family=family).close()
        port = server.add_secure_port(address, tls) if tls else server.add_insecure_port(address)
        return _with_port(address, port)
    except (OSError, RuntimeError) as error:
        raise _unusable(address, error) from None


async def bind_stream(
    on_connection: OnConnection, address: str, tls: ssl.SSLContext | None = None
) -> tuple[asyncio.Server, str]:
    def protocol() -> asyncio.BaseProtocol:
        return asyncio.StreamReaderProtocol(asyncio.StreamReader(), on_connection)

    return await bind_protocol(protocol, address, tls)


async def bind_protocol(
    protocol: Callable[[], asyncio.BaseProtocol], address: str, tls: ssl.SSLContext | None
) -> tuple[asyncio.Server, str]:
    place, loop = _free_place(address), asyncio.get_running_loop()
    try:
        if isinstance(place, Path):
            server = await loop.create_unix_server(protocol, place, backlog=1024)
            return server, f"{_UNIX}{place}"
        server = await loop.create_server(protocol, *place, backlog=1024, ssl=tls)
        return server, _with_port(address, server.sockets[0].getsockname()[1])
    except OSError as error:
        raise _unusable(address, error) from None


def place_of(address: str) -> Path | tuple[str, int]:
    if address.startswith(_UNIX):
        return Path(address.removeprefix(_UNIX).removeprefix("//")).absolute()
    host, _, port = address.rpartition(":")
    if not host or not port.isdecimal() or len(port) > 5 or int(port) >= 2**16:
        raise AidcError(f"{address!r} is not an address: write HOST:PORT or unix:PATH")
    return host.strip("[]"), int(port)


def reachable(address: str) -> str:
    """What others can connect to: on all interfaces, that is the machine's name."""
    if isinstance(place := place_of(address), tuple) and place[0] in ("0.0.0.0", "::"):
        return f"{socket.gethostname()}:{place[1]}"
    return address


def _free_place(address: str) -> Path | tuple[str, int]:
    if isinstance(place := place_of(address), Path):
        # Both libraries would replace the socket of a live server.
        with socket.socket(socket.AF_UNIX) as probe, suppress(OSError):
            probe.connect(str(place))
            raise AidcError(f"cannot listen on {address}: another server is using it")
    return place


def _with_port(address: str, port: int) -> str:
    return f"{address.rpartition(':')[0]}:{port}"


def _unusable(address: str, error: Exception) -> AidcError:
    number = getattr(error, "errno", None) or 0
    return AidcError(f"cannot listen on {address}: {os.strerror(number) if number > 0 else error}")
