"""OperationsService: drains, bypass, one switch's Intent, and verify."""

from typing import Any

import grpc

from aidc.operations import OPERATOR
from aidc.v1 import intent_pb2, operations_pb2_grpc
from aidc.v1 import operations_pb2 as api
from aidc.wire import to_message
from aidc_controller.api.calls import unary, wait_of
from aidc_controller.operations.commands import Operator
from aidc_controller.operations.drains import Drains
from aidc_controller.operations.requests import SetBypass
from aidc_controller.planning.writer import Writer


class OperationsService:
    name = api.DESCRIPTOR.services_by_name["OperationsService"].full_name

    def __init__(self, writer: Writer, drains: Drains, operator: Operator) -> None:
        self._writer, self._drains, self._operator = writer, drains, operator

    def add_to(self, server: grpc.aio.Server) -> None:
        servicer: Any = self
        operations_pb2_grpc.add_OperationsServiceServicer_to_server(servicer, server)

    @unary
    async def Drain(self, request: api.DrainRequest) -> api.DrainResponse:
        drain = await self._drains.drain(
            request.target,
            request.reason,
            request.owner or OPERATOR,
            validate_only=request.validate_only,
            force=request.force,
        )
        return api.DrainResponse(drain=to_message(drain, api.Drain))

    @unary
    async def Undrain(self, request: api.UndrainRequest) -> api.UndrainResponse:
        await self._drains.undrain(
            request.target,
            request.owner or OPERATOR,
            allow_missing=request.allow_missing,
            force=request.force,
        )
        return api.UndrainResponse()

    @unary
    async def GetOperations(self, request: api.GetOperationsRequest) -> api.GetOperationsResponse:
        await self._drains.settled(wait_of(request))
        return to_message(self._writer.state.operations, api.GetOperationsResponse)

    @unary
    async def SetBypass(self, request: api.SetBypassRequest) -> api.SetBypassResponse:
        result = await self._writer.submit(SetBypass(request.bypass))
        return api.SetBypassResponse(revision=result.after.revision)

    @unary
    async def GetIntent(self, request: api.GetIntentRequest) -> api.GetIntentResponse:
        intent = self._operator.intent(request.switch)
        fields = intent_pb2.Intent.DESCRIPTOR.fields_by_name
        parts = {name: _as_arguments(getattr(intent, name)) for name in fields}
        return api.GetIntentResponse(intent=intent_pb2.Intent(**parts))

    @unary
    async def Verify(self, request: api.VerifyRequest) -> api.VerifyResponse:
        return to_message(await self._operator.verify(repair=request.repair), api.VerifyResponse)


def _as_arguments(value: Any) -> Any:
    """A part of an Intent as the dicts and lists from which protobuf builds its message."""
    if hasattr(value, "_asdict"):
        return {name: _as_arguments(item) for name, item in value._asdict().items()}
    return list(map(_as_arguments, value)) if isinstance(value, tuple) else value
