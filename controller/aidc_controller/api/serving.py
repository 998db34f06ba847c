"""Builds a gRPC server around some services, with access checks, health and reflection."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Protocol

import grpc
from grpc_health.v1 import health
from grpc_reflection.v1alpha import reflection

from aidc.keepalive import keepalive
from aidc_controller.access.gate import Gate
from aidc_controller.api.health import Health
from aidc_controller.api.interceptor import GateInterceptor
from aidc_controller.process.listening import bind_grpc

_GRACE_SECONDS = 0.5
_OPTIONS = (
    # Else a second controller could bind the same port, and get half of the calls.
    ("grpc.so_reuseport", 0),
    # Clients of replicas ping during a call, to notice a leader that has frozen.
    ("grpc.http2.min_ping_interval_without_data_ms", 1000),
    *keepalive(),
)


class Service(Protocol):
    """A gRPC service. Health and reflection list it by its full name."""

    @property
    def name(self) -> str: ...

    def add_to(self, server: grpc.aio.Server) -> None: ...


async def bound_server(
    address: str, gate: Gate, services: Sequence[Service], checks: Health
) -> tuple[grpc.aio.Server, str]:
    """A server that has not started yet, and the address that it has bound."""
    longest = ("grpc.max_receive_message_length", gate.security.limits.message_bytes)
    server = grpc.aio.server(interceptors=[GateInterceptor(gate)], options=(*_OPTIONS, longest))
    for service in services:
        service.add_to(server)
    await checks.add_to(server, (service.name for service in services))
    names = [*(service.name for service in services), health.SERVICE_NAME, reflection.SERVICE_NAME]
    reflection.enable_server_reflection(names, server)
    return server, bind_grpc(server, address, gate.grpc_tls(address))


@asynccontextmanager
async def started(server: grpc.aio.Server) -> AsyncIterator[None]:
    """Answer calls until the block ends, and then give those under way a moment to finish."""
    await server.start()
    try:
        yield
    finally:
        await server.stop(_GRACE_SECONDS)
