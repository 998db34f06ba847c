"""Accepting switches' connections, each served by a task of its own."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from aidc_controller.process.listening import bind_stream
from aidc_controller.southbound.driver import SwitchEvents
from aidc_controller.southbound.openflow.session import Session
from aidc_controller.southbound.openflow.switch import OpenFlowSwitch


@asynccontextmanager
async def accepting_switches(
    address: str,
    events: SwitchEvents,
    driver: Callable[[Session, SwitchEvents], OpenFlowSwitch] = OpenFlowSwitch,
    *,
    read_only: bool = False,
    tls: ssl.SSLContext | None = None,
) -> AsyncIterator[str]:
    """Gives the address that was bound. Leaving the block closes every connection."""
    serving: dict[Session, asyncio.Task[None]] = {}

    async def on_connection(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        session = Session(reader, writer, read_only=read_only)
        serving[session] = asyncio.create_task(driver(session, events).serve())
        serving[session].add_done_callback(lambda _: serving.pop(session))

    listener, bound = await bind_stream(on_connection, address, tls)
    try:
        yield bound
    finally:
        listener.close()
        for session in serving:
            session.close()
        await asyncio.gather(*serving.values())
