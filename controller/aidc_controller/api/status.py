"""StatusService."""

from typing import Any

import grpc

from aidc.v1 import status_pb2 as api
from aidc.v1 import status_pb2_grpc
from aidc.wire import to_message
from aidc_controller.api.calls import unary
from aidc_controller.status.monitor import Monitor


class StatusService:
    name = api.DESCRIPTOR.services_by_name["StatusService"].full_name

    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor

    def add_to(self, server: grpc.aio.Server) -> None:
        servicer: Any = self
        status_pb2_grpc.add_StatusServiceServicer_to_server(servicer, server)

    @unary
    async def GetStatus(self, _: api.GetStatusRequest) -> api.GetStatusResponse:
        return to_message((await self._monitor.look())[1], api.GetStatusResponse)
