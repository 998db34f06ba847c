"""OperationsService: drains, bypass and verify."""

from typing import Any

import grpc

from aidc.operations import OPERATOR
from aidc.v1 import operations_pb2 as api
from aidc.v1 import operations_pb2_grpc
from aidc.wire import to_message
from aidc_controller.api.controller import unary, wait_of
from aidc_controller.controller import Controller


class OperationsService:
    name = api.DESCRIPTOR.services_by_name["OperationsService"].full_name

    def __init__(self, controller: Controller) -> None:
        self._controller = controller

    def add_to(self, server: grpc.aio.Server) -> None:
        servicer: Any = self
        operations_pb2_grpc.add_OperationsServiceServicer_to_server(servicer, server)

    @unary
    async def Drain(self, request: api.DrainRequest) -> api.DrainResponse:
        drain = await self._controller.drains.drain(
            request.target,
            request.reason,
            request.owner or OPERATOR,
            validate_only=request.validate_only,
        )
        return api.DrainResponse(drain=to_message(drain, api.Drain))

    @unary
    async def Undrain(self, request: api.UndrainRequest) -> api.UndrainResponse:
        await self._controller.drains.undrain(
            request.target, request.owner or OPERATOR, allow_missing=request.allow_missing
        )
        return api.UndrainResponse()

    @unary
    async def GetOperations(self, request: api.GetOperationsRequest) -> api.GetOperationsResponse:
        await self._controller.drains.settled(wait_of(request))
        return to_message(self._controller.state.operations, api.GetOperationsResponse)

    @unary
    async def SetBypass(self, request: api.SetBypassRequest) -> api.SetBypassResponse:
        state = await self._controller.set_bypass(request.bypass)
        return api.SetBypassResponse(revision=state.revision)

    @unary
    async def Verify(self, request: api.VerifyRequest) -> api.VerifyResponse:
        return to_message(await self._controller.verify(repair=request.repair), api.VerifyResponse)
