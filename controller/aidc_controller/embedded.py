"""The real controller over the model fabric, in a thread of the calling program."""

import asyncio
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack
from pathlib import Path
from typing import Self, TypeVar

from aidc.fields import Port
from aidc_controller.server import Server, Settings, running
from aidc_controller.southbound.openflow.model import ModelFabric, Walk
from aidc_controller.southbound.openflow.values import Tables

T = TypeVar("T")


class EmbeddedController:
    address: str
    """For `aidc.client.Client`, on loopback."""

    def __init__(self, state: Path | None = None) -> None:
        """Without a state directory, it uses a temporary one."""
        self._state = state
        self._stop = asyncio.Event()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            state = self._state or Path(stack.enter_context(tempfile.TemporaryDirectory()))
            started: Future[Server] = Future()
            serving = self._serve(Settings(state, model_fabric=True), started)
            thread = threading.Thread(target=asyncio.run, args=(serving,), daemon=True)
            thread.start()
            self._server = started.result()
            self.address = self._server.address
            stack.callback(thread.join)
            stack.callback(self._loop.call_soon_threadsafe, self._stop.set)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def walk(self, src: Port, dst: Port, source_port: int = 49152) -> Walk:
        """Send one packet from a NIC to a NIC through the switches' rules."""
        return self._on_fabric(lambda fabric: fabric.walk(src, dst, source_port))

    def set_link(self, port: Port, *, up: bool) -> None:
        """Cut or mend the link at a port."""
        self._on_fabric(lambda fabric: fabric.set_link(port, up=up))

    def tables(self) -> dict[str, Tables]:
        """What each switch holds now."""
        return self._on_fabric(lambda fabric: {n: s.tables for n, s in fabric.switches.items()})

    async def _serve(self, settings: Settings, started: Future[Server]) -> None:
        self._loop = asyncio.get_running_loop()
        try:
            async with running(settings) as server:
                started.set_result(server)
                await self._stop.wait()
        except Exception as error:
            if started.done():
                raise
            started.set_exception(error)

    def _on_fabric(self, function: Callable[[ModelFabric], T]) -> T:
        async def call() -> T:
            assert self._server.model
            return function(self._server.model)

        return asyncio.run_coroutine_threadsafe(call(), self._loop).result()
