"""Logs each link that goes down or comes up, once for both of its ends."""

import asyncio
from collections.abc import AsyncIterator, Iterable

from aidc.fields import Port
from aidc.topology import Link
from aidc_controller.events import EventLog
from aidc_controller.state.revision import Revision, Revisions, Update
from aidc_controller.telemetry.affected import jobs_at


class LinkEvents:
    def __init__(self, revisions: Revisions, events: EventLog) -> None:
        self._events = events
        self._updates: asyncio.Queue[Update] = asyncio.Queue()
        revisions.subscribe(self._follow)

    async def failures(self) -> AsyncIterator[Link]:
        """Log the changes for ever, and yield each link that has gone down."""
        while update := await self._updates.get():
            for link in await self._log(update.before, update.after):
                yield link

    def _follow(self, update: Update) -> None:
        # What is down in the stored state was logged by an earlier controller.
        if update.ports and update.before.state.topology:
            self._updates.put_nowait(update)

    async def _log(self, before: Revision, after: Revision) -> list[Link]:
        links = (await after.read_topology()).link

        def down_in(revision: Revision) -> set[Port]:
            """A spare wavelength that is dark is down on purpose."""
            lit = revision.state.operations.lit_ports
            down = (links[port] for port in revision.state.down_ports if port in links)
            return {link.a for link in down if link.a in lit or not link.spare}

        was, now = down_in(before), down_in(after)
        for port in sorted(was - now):
            if not {port, links[port].b} & after.state.down_ports:
                self._events.add("link_up", port, f"the link to {links[port].b} is up")
        failed = sorted(now - was)
        for port, jobs in zip(failed, await asyncio.to_thread(_jobs, before, failed), strict=True):
            self._events.add("link_down", port, f"the link to {links[port].b} is down", jobs)
        return [links[port] for port in failed]


def _jobs(revision: Revision, ports: Iterable[Port]) -> list[set[str]]:
    return [jobs_at(revision, port) for port in ports]
