"""What a replica that does not lead answers to every call."""

from collections.abc import Callable
from typing import Any

import grpc

from aidc.errors import AidcError
from aidc_controller.api.controller import ControllerService
from aidc_controller.api.errors import refusals


class StandbyService(grpc.GenericRpcHandler):
    name = ControllerService.name

    def __init__(self, refusal: Callable[[], AidcError]) -> None:
        self._refusal = refusal

    def add_to(self, server: grpc.aio.Server) -> None:
        server.add_generic_rpc_handlers([self])

    def service(self, handler_call_details: grpc.HandlerCallDetails) -> Any:
        if not handler_call_details.method.startswith("/aidc."):
            return None
        # On the wire, every kind of call is a stream in each direction.
        return grpc.stream_stream_rpc_method_handler(self._refuse)

    async def _refuse(self, requests: object, context: Any) -> None:
        async with refusals(context):
            raise self._refusal().with_traceback(None)
