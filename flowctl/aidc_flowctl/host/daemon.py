"""Joins the daemon's parts: the controller's paths, the programs' socket, and the reports."""

import asyncio
import logging
import signal
import socket
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from aidc.client import Client
from aidc.errors import AidcError
from aidc.fields import Address
from aidc_flowctl.host.calls import attach
from aidc_flowctl.host.counters import read_counters
from aidc_flowctl.host.probes import probe
from aidc_flowctl.host.programs import Programs
from aidc_flowctl.host.steering import Steering
from aidc_flowctl.host.values import NicCounter, Report

log = logging.getLogger(__name__)

REPORT_SECONDS = 0.1
"""The least time between two reports."""
COUNTER_SECONDS = 10.0


class Daemon:
    def __init__(self, client: Client, host: str) -> None:
        self._client, self._host = client, host
        self._has_news = asyncio.Event()
        self._steering = Steering(probe, lambda: self._programs.connections(), self._has_news.set)
        self._programs: Programs = Programs(self._steering.next_port, self._connections_changed)
        self._counters: tuple[NicCounter, ...] = ()

    async def run(self, path: Path) -> Report:
        """Serve programs at this socket until SIGINT or SIGTERM. Returns the last report."""
        loop, is_stopped = asyncio.get_running_loop(), asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, is_stopped.set)
        server = await _listen(self._programs, path)
        log.info("listening at %s, and waiting for the paths of a host named %r", path, self._host)
        async with asyncio.TaskGroup() as group:
            parts = self._steering.run(), self._follow_controller(), self._follow_counters()
            tasks = [group.create_task(part) for part in parts]
            await is_stopped.wait()
            server.close()
            path.unlink(missing_ok=True)
            for task in tasks:
                task.cancel()
        return self._report()

    def _connections_changed(self, nic: Address) -> None:
        self._steering.connected(nic)
        self._has_news.set()

    async def _follow_controller(self) -> NoReturn:
        loop = asyncio.get_running_loop()

        def take() -> None:
            if (assignment := uplink.take()) and assignment != self._steering.assignment:
                log.info("the plan has %d paths to steer", len(assignment.paths))
                self._steering.assign(assignment)

        with closing(attach(self._client, self._host)) as uplink:
            loop.add_reader(uplink.fileno(), take)
            try:
                while True:
                    await self._has_news.wait()
                    self._has_news.clear()
                    uplink.send(self._report())
                    await asyncio.sleep(REPORT_SECONDS)
            finally:
                loop.remove_reader(uplink.fileno())

    async def _follow_counters(self) -> NoReturn:
        while True:
            # Some are read from the NIC's firmware, and a program must not wait for that.
            self._counters = await asyncio.to_thread(lambda: tuple(read_counters()))
            self._has_news.set()
            await asyncio.sleep(COUNTER_SECONDS)

    def _report(self) -> Report:
        steering, live = self._steering, self._programs.connections()
        connections = tuple(replace(each, on_plan=steering.is_on_plan(each)) for each in live)
        serial, choices = steering.assignment.serial, tuple(steering.choices())
        return Report(self._host, serial, connections, choices, self._counters)


async def _listen(programs: Programs, path: Path) -> asyncio.Server:
    with socket.socket(socket.AF_UNIX) as other, suppress(OSError):
        other.connect(str(path))
        raise AidcError(f"{path}: another daemon listens there; give this one its own --socket")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        server = await asyncio.start_unix_server(programs.serve, path)
        path.chmod(0o666)  # Jobs run as any user.
    except OSError as error:
        cause = error.strerror or str(error)
        raise AidcError(f"{path}: cannot listen there: {cause}; choose with --socket") from None
    return server
