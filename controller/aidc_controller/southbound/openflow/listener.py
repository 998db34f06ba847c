"""Accepting switches' connections, each served by a task of its own."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from aidc_controller.process.listening import bind_stream
from aidc_controller.southbound.device import SwitchEvents
from aidc_controller.southbound.openflow.observer import OpenFlowObservers
from aidc_controller.southbound.openflow.session import Session
from aidc_controller.southbound.openflow.switch import OpenFlowSwitch

Admit = Callable[[Mapping[str, Any] | None, int], Awaitable[None]]
"""Takes a peer's certificate and the datapath id that it claims. It raises to refuse the peer."""


@asynccontextmanager
async def accepting_switches(
    address: str,
    events: SwitchEvents,
    driver: Callable[[Session, SwitchEvents], OpenFlowSwitch] = OpenFlowSwitch,
    *,
    read_only: bool = False,
    tls: ssl.SSLContext | None = None,
    observers: OpenFlowObservers | None = None,
    admit: Admit | None = None,
) -> AsyncIterator[str]:
    """Gives the address that was bound. Leaving the block closes every connection."""
    serving: dict[Session, asyncio.Task[None]] = {}
    # Counting takes rules, so a controller that may not write has no observers.
    observed = observers.connections if observers and not read_only else []

    async def on_connection(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        session = Session(reader, writer, read_only=read_only)
        observed.append(switch := driver(session, events))
        admitting = partial(admit, writer.get_extra_info("peercert")) if admit else None
        serving[session] = asyncio.create_task(switch.serve(admitting))
        serving[session].add_done_callback(lambda _: serving.pop(session))
        serving[session].add_done_callback(lambda _: observed.remove(switch))

    listener, bound = await bind_stream(on_connection, address, tls)
    try:
        yield bound
    finally:
        listener.close()
        for session in serving:
            session.close()
        await asyncio.gather(*serving.values())
