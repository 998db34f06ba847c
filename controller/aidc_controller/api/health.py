"""gRPC's standard health service."""

import asyncio
from collections.abc import Iterable
from typing import NoReturn

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

from aidc_controller.planning.writer import Writer

_LOOK_SECONDS = 0.5


class Health:
    def __init__(self, is_serving: bool) -> None:
        self._checks, self._is_serving = health.aio.HealthServicer(), is_serving
        self._names: list[str] = []

    async def add_to(self, server: grpc.aio.Server, names: Iterable[str]) -> None:
        health_pb2_grpc.add_HealthServicer_to_server(self._checks, server)
        self._names = list(names)
        await self._set(self._names)

    async def follow(self, writer: Writer) -> NoReturn:
        """While the writer is stuck, neither a service nor the server as a whole is serving."""
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            if self._is_serving != (is_well := not writer.stuck):
                self._is_serving = is_well
                await self._set([health.OVERALL_HEALTH, *self._names])

    async def _set(self, names: Iterable[str]) -> None:
        status = health_pb2.HealthCheckResponse
        for name in names:
            await self._checks.set(name, status.SERVING if self._is_serving else status.NOT_SERVING)
