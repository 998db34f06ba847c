"""The process of `aidc serve`: it runs a server until a signal comes, as a replica term by term."""

import asyncio
import logging
import signal
from contextlib import suppress
from dataclasses import replace

from aidc.status import ControllerError
from aidc_controller.process import systemd
from aidc_controller.server import OnReady, Settings, running
from aidc_controller.site_server import running_site

# Programs that read the JSON log find the "serving on" line by this name.
log = logging.getLogger("aidc_controller.server")

_REJOIN_SECONDS = 1.0


async def serve(settings: Settings, on_ready: OnReady) -> None:
    """Run until SIGINT or SIGTERM."""
    is_stopping = asyncio.Event()

    def ready(address: str, openflow: str | None, http: str | None) -> None:
        bound = {"address": address, "openflow": openflow, "http": http}
        log.info("serving on %s", address, extra=bound)
        on_ready(address, openflow, http)
        systemd.notify("READY=1")

    def stop(number: signal.Signals) -> None:
        # A second signal must not cut the first one's tidying short.
        if not is_stopping.is_set():
            is_stopping.set()
            log.info("stopping on %s; switches keep their rules", number.name)
            systemd.notify("STOPPING=1")
            serving.cancel()

    serving = asyncio.create_task((_replicate if settings.store else _run)(settings, ready))
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop, number)
    with suppress(asyncio.CancelledError):
        await serving


async def _run(settings: Settings, on_ready: OnReady) -> None:
    async with running(settings) as server:
        on_ready(server.address, server.openflow, server.http)
        await asyncio.Future()


async def _replicate(settings: Settings, on_ready: OnReady) -> None:
    """Each term gets a new controller and new connections, so nothing of an old one lingers."""
    is_announced = False

    def on_standby(address: str, openflow: str | None, http: str | None) -> None:
        nonlocal settings, is_announced
        if not is_announced:
            is_announced = True
            settings = replace(
                settings, listen=address, openflow=openflow, http=[http] if http else []
            )
            on_ready(address, openflow, http)

    while True:
        try:
            async with (running_site if settings.site else running)(settings, on_standby):
                await asyncio.Future()
        except ControllerError as error:
            log.warning("standing by again: %s", error)
            await asyncio.sleep(_REJOIN_SECONDS)
