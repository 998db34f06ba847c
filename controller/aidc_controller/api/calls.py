"""What the services share: the form of a handler, and the reading of common request fields."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager
from functools import wraps
from typing import Any, TypeVar

from google.protobuf.message import Message

from aidc.errors import InputError
from aidc.topology import Topology
from aidc.wire import from_message
from aidc_controller.access.limits import hold, in_turn
from aidc_controller.api.errors import refusals
from aidc_controller.state.stored import State, pack

Q = TypeVar("Q")
A = TypeVar("A")

MAX_WAIT_SECONDS = 3600


def unary(
    method: Callable[[Any, Q], Awaitable[A]],
) -> Callable[[Any, Q, Any], Coroutine[Any, Any, A]]:
    """Make a handler of a method that takes a request, and refuses by raising AidcError."""

    @wraps(method)
    async def handler(self: Any, request: Q, context: Any) -> A:
        async with refusals(context):
            return await method(self, request)

    return handler


@asynccontextmanager
async def sending(
    context: Any, send: Callable[[], Coroutine[Any, Any, None]]
) -> AsyncIterator[None]:
    """Let `send` write a stream's answers while the block reads its requests."""
    # The headers go first. If a cancelled write had carried them, gRPC would send them again with
    # the status, fail, and leave the caller waiting.
    await context.send_initial_metadata(())
    sender = asyncio.create_task(send())
    try:
        yield
    finally:
        sender.cancel()
        await asyncio.gather(sender, return_exceptions=True)


async def checked(message: Message, kind: type) -> bytes:
    """The message with its defaults written out, so that equal values are equal bytes."""
    return await packed(lambda: pack(from_message(message, kind), type(message)))


async def packed(work: Callable[[], bytes]) -> bytes:
    """Count the result against the caller's limit: a few bytes may stand for a million hosts."""
    hold(len(data := await in_turn(work)))
    return data


async def topology_of(request: Any) -> bytes | None:
    """The caller's own topology, if any. An empty one is refused, or it would mean the live one."""
    if not request.HasField("topology"):
        return None
    if not (topology := await checked(request.topology, Topology)):
        raise InputError.at("topology", cause="is empty")
    return topology


def wait_of(request: Any) -> float:
    if not 0 <= request.wait_seconds <= MAX_WAIT_SECONDS:
        raise InputError.at("wait_seconds", cause=f"must be from 0 to {MAX_WAIT_SECONDS}")
    return float(request.wait_seconds)


def subject(topology: bytes | None, live: State) -> State:
    """What a question is about: the caller's own topology if it gave one, or the live fabric."""
    state = State(topology=topology) if topology else live
    state.require_topology()
    return state
