"""Hands the connections that hosts report to the writer, as the switches' sampled packets are."""

import asyncio
import time
from collections.abc import Iterator
from typing import NoReturn

from aidc.topology import Topology
from aidc.v1 import host_pb2 as api
from aidc_controller.hosts.sessions import Heard, Hosts, Session
from aidc_controller.planning.reports import RecordSamples
from aidc_controller.planning.writer import Writer
from aidc_controller.southbound.device import Sample

QUIET_SECONDS = 0.5
LONGEST_WAIT_SECONDS = 3.0
"""A batch closes once no host has reported new connections for QUIET_SECONDS, or after this long.

So the thousands of hosts of a starting job cost a few replans, and not one each.
"""
_LARGEST_PORT = 2**16 - 1


class ReportedConnections:
    def __init__(self, writer: Writer, hosts: Hosts) -> None:
        self.batches = 0
        """How many have gone to the writer."""
        self._writer, self._hosts = writer, hosts
        self._before: dict[Session, Heard] = {}
        """For each session with news, the report that the writer has been told of."""
        self._has_news, self._latest_news = asyncio.Event(), 0.0

    def hear(self, session: Session, report: api.AttachHostRequest) -> None:
        before, session.heard = session.heard, Heard(report)
        if report.connections and report.connections != before.report.connections:
            self._before.setdefault(session, before)
            self._latest_news = time.monotonic()
            self._has_news.set()

    def live(self, topology: Topology, host: str) -> set[Sample]:
        """The connections that the host has now, for a caller who missed their batches."""
        session = self._hosts.sessions.get(host)
        return set(_samples(topology, host, session.heard)) if session else set()

    async def run(self) -> NoReturn:
        while True:
            await self._has_news.wait()
            deadline = time.monotonic() + LONGEST_WAIT_SECONDS
            while (wait := min(self._latest_news + QUIET_SECONDS, deadline) - time.monotonic()) > 0:
                await asyncio.sleep(wait)
            self._has_news.clear()
            if samples := await self._new_samples():
                self.batches += 1
                await self._writer.attempt(RecordSamples(samples))

    async def _new_samples(self) -> set[Sample]:
        news, self._before, found = self._before, {}, set[Sample]()
        if (revision := self._writer.revisions.current).state.topology:
            topology = await revision.read_topology()
            await asyncio.to_thread(getattr, topology, "address")  # It is slow the first time.
            for session, before in news.items():
                now = set(_samples(topology, session.host, session.heard))
                found |= now.difference(_samples(topology, session.host, before))
                await asyncio.sleep(0)  # Let the server answer calls in between.
        return found


def _samples(topology: Topology, host: str, heard: Heard) -> Iterator[Sample]:
    """A host speaks only for the connections that start at its own NICs."""
    own = {topology.address.get(port) for port in topology.ports.get(host, ())}
    for each in heard.report.connections:
        if each.src in own and each.source_port <= _LARGEST_PORT:
            yield Sample(each.src, each.dst, each.source_port)
