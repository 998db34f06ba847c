"""Puts every gRPC call through the gate, whichever service it is for.

Each method is served as if it took a stream of bytes, which on the wire it does. So a caller is
known and allowed before a request is read, and a request is counted before it is parsed.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool
from google.protobuf.message import DecodeError

from aidc.errors import InputError
from aidc.status import ControllerError, Reason
from aidc_controller.access import rules
from aidc_controller.access.audit import Entry
from aidc_controller.access.gate import Gate
from aidc_controller.access.limits import hold, in_turn
from aidc_controller.access.settings import User
from aidc_controller.access.tenancy import acting_as
from aidc_controller.access.tls import grpc_peer_names
from aidc_controller.api.counting import SMALL_REQUEST_BYTES, check_counts
from aidc_controller.api.errors import refusals

_DENIALS = (
    grpc.StatusCode.UNAUTHENTICATED.name,
    grpc.StatusCode.PERMISSION_DENIED.name,
)


class GateInterceptor(grpc.aio.ServerInterceptor):
    def __init__(self, gate: Gate) -> None:
        self._gate = gate

    async def intercept_service(
        self, continuation: Callable[[Any], Awaitable[Any]], handler_call_details: Any
    ) -> Any:
        method = handler_call_details.method.removeprefix("/")
        handler = await continuation(handler_call_details)
        if handler is None:
            return None
        if method in rules.PUBLIC:
            return _for_small_requests(handler)
        call = _Call(self._gate, method, handler)
        if handler.response_streaming:
            return grpc.stream_stream_rpc_method_handler(
                call.stream, response_serializer=handler.response_serializer
            )
        return grpc.stream_unary_rpc_method_handler(
            call.unary, response_serializer=handler.response_serializer
        )


class _Call:
    def __init__(self, gate: Gate, method: str, handler: Any) -> None:
        self._gate, self._handler = gate, handler
        self._entry = Entry(method, peer="")

    async def unary(self, data: AsyncIterator[bytes], context: Any) -> Any:
        async with self._admitted(data, context) as request:
            return await (self._handler.unary_unary or self._handler.stream_unary)(request, context)

    async def stream(self, data: AsyncIterator[bytes], context: Any) -> None:
        async with self._admitted(data, context) as request:
            answers = (self._handler.unary_stream or self._handler.stream_stream)(request, context)
            if asyncio.iscoroutine(answers):
                await answers
                return
            async with aclosing(answers):
                async for answer in answers:
                    await context.write(answer)

    @asynccontextmanager
    async def _admitted(self, data: AsyncIterator[bytes], context: Any) -> AsyncIterator[Any]:
        """Gives the request, or the stream of them."""
        entry, is_admitted = self._entry, False
        entry.peer = context.peer()
        try:
            async with refusals(context):
                user = self._user(context)
                allowance = self._gate.allowances[user.name]
                with allowance.open_call(), acting_as(user, self._gate.security):
                    is_admitted = True
                    requests = self._requests(user, data)
                    yield requests if self._handler.request_streaming else await _first(requests)
        except BaseException as error:
            # A caller that hangs up may still have made its change.
            unexplained = "CANCELLED" if isinstance(error, asyncio.CancelledError) else "UNKNOWN"
            entry.outcome = getattr(context.code(), "name", unexplained)
            raise
        finally:
            if not is_admitted or entry.outcome in _DENIALS:
                self._gate.audit.denied(entry)
            elif _is_audited(entry.call):
                self._gate.audit.record(entry)

    def _user(self, context: Any) -> User:
        authorization = dict(context.invocation_metadata()).get("authorization", "")
        names = grpc_peer_names(context.auth_context())
        return self._gate.admit(
            self._entry, rules.roles_for(self._entry.call), authorization, names
        )

    async def _requests(self, user: User, data: AsyncIterator[bytes]) -> AsyncIterator[Any]:
        """gRPC warns of a stream that is opened and not read, and a standby reads none."""
        async for message in data:
            yield await self._request(user, message)

    async def _request(self, user: User, data: bytes) -> Any:
        self._gate.allowances[user.name].check_size(len(data))
        if not self._handler.request_streaming:
            hold(len(data))
        try:
            if len(data) > SMALL_REQUEST_BYTES and (method := _method(self._entry.call)):
                await in_turn(lambda: check_counts(data, method.input_type))
            request: Any = (self._handler.request_deserializer or bytes)(data)
        except DecodeError:
            raise InputError.at(cause=f"that is no request for {self._entry.call}") from None
        self._entry.target = _target(request) or self._entry.target
        self._entry.dry_run = getattr(request, "validate_only", None)
        if user.switches and getattr(request, "switch", user.switches[0]) not in user.switches:
            message = f"{user.name} may not speak for switch {request.switch!r:.260}"
            raise ControllerError(Reason.PERMISSION_DENIED, message)
        return request


def _for_small_requests(handler: Any) -> Any:
    """The unary handler, for anyone to call. It parses only a small request."""

    async def answer(data: bytes, context: Any) -> Any:
        async with refusals(context):
            if len(data) <= SMALL_REQUEST_BYTES:
                with suppress(DecodeError):
                    return await handler.unary_unary(handler.request_deserializer(data), context)
            raise InputError.at(cause="the request is malformed, or too long for this call")

    return grpc.unary_unary_rpc_method_handler(
        answer, response_serializer=handler.response_serializer
    )


async def _first(requests: AsyncIterator[Any]) -> Any:
    if (request := await anext(requests, None)) is None:
        raise InputError.at(cause="the call has no request")
    return request


def _target(request: Any) -> str | None:
    job = getattr(request, "job", None)
    keys = ("name", "target", "switch", "host", "tenant")
    fields = (getattr(request, key, None) for key in keys)
    names = (getattr(job, "name", job), *fields)
    return next((name for name in names if name and isinstance(name, str)), None)


def _is_audited(method: str) -> bool:
    if method in rules.SENSITIVE:
        return True
    if not method.startswith("aidc.") or method in rules.ROUTINE or not (found := _method(method)):
        return False
    level = found.GetOptions().idempotency_level
    return bool(level != descriptor_pb2.MethodOptions.NO_SIDE_EFFECTS)


def _method(name: str) -> Any:
    """The method's descriptor, or None: a standby answers to any name."""
    try:
        return descriptor_pool.Default().FindMethodByName(name.replace("/", "."))
    except KeyError:
        return None
