"""Gathers what switches and hosts see of the jobs' traffic, and hands it to the writer in batches.

So the thousands of hosts of a starting job cost a few replans, and not one each.
"""

import asyncio
import time
from collections.abc import Mapping, Set
from dataclasses import dataclass
from typing import NoReturn

from aidc.topology import Topology
from aidc_controller.planning.edits import Edit, Seen
from aidc_controller.planning.requests import Request
from aidc_controller.planning.usage import Usage
from aidc_controller.planning.writer import Writer
from aidc_controller.southbound.device import Sample
from aidc_controller.state.revision import Revision, Update
from aidc_controller.state.stored import State
from aidc_flowctl.accounting.figures import Column, Table
from aidc_flowctl.accounting.loss import ANSWER_BYTES
from aidc_te.traffic.corrections import Pair

QUIET_SECONDS = 0.2
LONGEST_WAIT_SECONDS = 2.0
"""A batch closes once nothing new has been seen for QUIET_SECONDS, or after this long."""
PAUSE_SECONDS = 0.5
"""After a batch, the writer is left alone for this long, or for as long as the batch took."""
REVIEW_SECONDS = 30.0
FRESH_SECONDS = 3.0
"""A question brings the review forward, but must leave it some counts to go by."""
MAX_SAMPLES = 200_000
"""Of the switches' samples, so many are remembered."""


@dataclass(frozen=True)
class RecordSamples(Request):
    """Add the NIC pairs of these packets to their jobs, and bind flows to their source ports."""

    samples: frozenset[Seen]

    def edit(self, state: State) -> Edit:
        return Edit(samples=self.samples) if state.jobs else Edit()


@dataclass(frozen=True)
class RecordSilence(Request):
    """Take NIC pairs out of their jobs' plans, unless those have changed since `reviewed`."""

    reviewed: State
    silent: Mapping[str, frozenset[Pair]]

    def edit(self, state: State) -> Edit:
        old, new = self.reviewed.jobs, state.jobs
        return Edit(silent={n: pairs for n, pairs in self.silent.items() if new.get(n) is old[n]})


class Sightings:
    def __init__(self, writer: Writer) -> None:
        self._writer, self._usage, self._reviewing = writer, Usage(), asyncio.Lock()
        self._reported: dict[str, Set[Seen]] = {}
        """The connections that each host has now."""
        self._told: set[Seen] = set()
        """The switches' samples since the jobs last changed. A repeat is no news."""
        self._news: set[Seen] = set()
        self._new_jobs: set[str] = set()
        self._has_news, self._news_at = asyncio.Event(), 0.0
        self._reviewed_at = 0.0
        self._recent: set[Seen] = set()
        self._counted: Table | None = None
        """These two hold what has been seen since the last review."""
        writer.revisions.subscribe(self._follow)

    def sampled(self, sample: Sample) -> None:
        seen = sample.src, sample.dst, sample.source_port
        if sample.is_data and seen not in self._told:
            if len(self._told) >= MAX_SAMPLES:
                self._told.clear()
            self._told.add(seen)
            self._add({seen})

    def reported(self, host: str, connections: Set[Seen]) -> None:
        """Take all of a host's connections."""
        self._add(connections - self._reported.pop(host, frozenset()))
        if connections:
            self._reported[host] = connections

    async def counted(self, flows: Table) -> None:
        """Take an interval's counts of the planned flows."""
        earlier = self._counted
        self._counted = await asyncio.to_thread(earlier.__add__, flows) if earlier else flows

    async def seen(self, job: str) -> Set[Pair]:
        """The NIC pairs of its plan that a job has used."""
        await self.refresh()
        return self.seen_so_far(job)

    def seen_so_far(self, job: str) -> Set[Pair]:
        """The same, as of the last review. Any thread may read the answer."""
        return self._usage.seen(job)

    async def refresh(self) -> None:
        """Review now, unless that was done a moment ago."""
        if time.monotonic() > self._reviewed_at + FRESH_SECONDS:
            await self.review()

    async def review(self) -> None:
        """Note which pairs are in use, and take out those that have been silent for too long."""
        async with self._reviewing:
            revision, counted = self._writer.revisions.current, self._counted
            recent, live = self._recent, list(self._reported.values())
            self._recent, self._counted, self._reviewed_at = set(), None, time.monotonic()
            if not revision.jobs:
                return
            silent = await asyncio.to_thread(self._silent, revision, recent, live, counted)
            if silent:
                await self._writer.attempt(RecordSilence(revision.state, silent))

    async def run(self) -> NoReturn:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._tell_writer())
            while True:
                await asyncio.sleep(REVIEW_SECONDS)
                await self.review()

    def _add(self, samples: Set[Seen]) -> None:
        if samples and len(self._news) < MAX_SAMPLES:
            self._news |= samples
            self._news_at = time.monotonic()
            self._has_news.set()

    def _follow(self, update: Update) -> None:
        """A job may be submitted, or updated, after its connections have opened."""
        old, new = update.before.state.jobs, update.after.state.jobs
        if update.jobs:
            self._told.clear()
        for name in update.jobs & new.keys() if self._reported else ():
            if name not in old or old[name].etag != new[name].etag:
                self._new_jobs.add(name)
                self._has_news.set()

    async def _tell_writer(self) -> None:
        while await self._has_news.wait():
            deadline = time.monotonic() + LONGEST_WAIT_SECONDS
            while (wait := min(self._news_at + QUIET_SECONDS, deadline) - time.monotonic()) > 0:
                await asyncio.sleep(wait)
            self._has_news.clear()
            began, news, self._news = time.monotonic(), self._news, set()
            names, self._new_jobs = self._new_jobs, set()
            for job in filter(None, map(self._writer.revisions.current.jobs.get, names)):
                hosts = await asyncio.to_thread(getattr, job, "hosts")
                news.update(*(self._reported.get(host, ()) for host in hosts))
            if news:
                if len(self._recent) < MAX_SAMPLES:
                    self._recent |= news
                await self._writer.attempt(RecordSamples(frozenset(news)))
                await asyncio.sleep(max(PAUSE_SECONDS, time.monotonic() - began))

    def _silent(
        self, revision: Revision, recent: Set[Seen], live: list[Set[Seen]], counts: Table | None
    ) -> dict[str, frozenset[Pair]]:
        """A pair is watched if switches count it, or if its sender reports any connection."""
        connected = {pair for some in live for pair in _pairs(revision.topology, some)}
        used, senders = connected | _pairs(revision.topology, recent), {s for s, _ in connected}
        counted = set()
        for (src, dst, *_), row in counts.having(Column.KNOWN) if counts else ():
            counted.add((src, dst))
            if row[Column.BYTES] > ANSWER_BYTES * row[Column.PACKETS]:
                used.add((src, dst))
        return self._usage.review(
            revision, used, lambda pair: pair in counted or pair[0] in senders, time.monotonic()
        )


def _pairs(topology: Topology, samples: Set[Seen]) -> set[Pair]:
    nic_at = topology.nic_at
    return {(nic_at[a], nic_at[b]) for a, b, _ in samples if a in nic_at and b in nic_at}
