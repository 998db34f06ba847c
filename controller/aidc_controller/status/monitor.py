"""Looks at the controller each second, to know when each trouble began and whom it moved."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NoReturn

from aidc.errors import AidcError
from aidc.status import JobState, PinCounts, SwitchState
from aidc.troubles import MissingFeature, Severity, SiteStatus, Status, Trouble
from aidc_controller.events import EventLog
from aidc_controller.hosts.hosts import Hosts
from aidc_controller.jobs.feed import JobFeed
from aidc_controller.planning.rollout import Rollout
from aidc_controller.planning.writer import Writer
from aidc_controller.state.revision import Revision, Update
from aidc_controller.status.features import missing_features
from aidc_controller.status.news import News
from aidc_controller.status.onsets import Key, Onset, inherited, pack
from aidc_controller.status.troubles import Moment, troubles
from aidc_controller.telemetry.affected import jobs_at
from aidc_controller.telemetry.telemetry import Telemetry
from aidc_flowctl.accounting.health import Finding

log = logging.getLogger(__name__)

LOOK_SECONDS = 1.0
_REVISIONS_KEPT = 8
_ABSENT = SwitchState.DISCONNECTED
_STORE_KEY = "onsets"


class Monitor:
    def __init__(
        self,
        writer: Writer,
        rollout: Rollout,
        feed: JobFeed,
        events: EventLog,
        telemetry: Telemetry,
        hosts: Hosts,
        *,
        has_link_state: Callable[[], bool],
        sites: Callable[[], Sequence[SiteStatus]] = tuple,
        site_findings: Callable[[], Iterable[Finding]] = tuple,
    ) -> None:
        """`has_link_state` is whether anything reports the ports of BGP and undriven switches."""
        self._has_link_state, self._sites = has_link_state, sites
        self._site_findings = site_findings
        self._missing: tuple[MissingFeature, ...] = ()
        self._writer, self._rollout, self._feed = writer, rollout, feed
        self._events, self._telemetry, self._hosts = events, telemetry, hosts
        self._turn = asyncio.Lock()
        self._moment = Moment(writer.revisions.current)
        self._troubles: tuple[Trouble, ...] = ()
        self._onsets: dict[Key, Onset] | None = None
        self._stored: bytes | None = None
        self._news = News()
        self._between: deque[Revision] = deque(maxlen=_REVISIONS_KEPT)
        """The revisions since the last look."""
        writer.revisions.subscribe(self._follow)

    async def run(self) -> NoReturn:
        while True:
            await asyncio.sleep(LOOK_SECONDS)
            try:
                await self.look()
                await self._store(self._onsets or {})
            except Exception:
                # Forwarding must not depend on this.
                log.exception("cannot work out the status")

    async def look(self) -> tuple[Moment, Status]:
        """Work out the status now, and log the troubles that have begun or ended."""
        async with self._turn:
            now, fabric, telemetry = time.time(), await self._rollout.status(), self._telemetry
            jobs, writer = tuple(self._feed.jobs.values()), self._writer
            findings = *telemetry.findings(), *self._hosts.findings(), *self._site_findings()
            revision, isolated = writer.revisions.current, writer.settings.isolated
            moment = Moment(
                revision, fabric.switches, jobs, findings, writer.stuck, isolated, self._sites()
            )
            earlier = [self._moment.revision, *self._between]
            self._between.clear()
            if self._onsets is None:
                self._onsets = await self._inherited()
            elif moment == self._moment:
                return self._moment, self._status(now)
            found = await asyncio.to_thread(_dated, earlier, moment, self._onsets, now)
            self._missing = await asyncio.to_thread(self._missing_features, moment)
            connected = {s.name for s in self._moment.switches if s.state is not _ABSENT}
            self._moment, (self._troubles, self._onsets) = moment, found
            for news in self._news.of(self._troubles, now, connected):
                self._events.add(news.kind, news.subject, news.message, news.jobs)
            return moment, self._status(now)

    async def store_latest(self) -> None:
        """As the controller stops, store what has begun since the last look."""
        seen, current = self._moment.revision, self._writer.revisions.current
        states = [(each.state.operations, each.state.down_ports) for each in (seen, current)]
        if states[0] != states[1]:
            known = await self._inherited() if self._onsets is None else self._onsets
            earlier, now = [seen, *self._between], time.time()
            _, new = await asyncio.to_thread(_dated, earlier, Moment(current), known, now)
            self._onsets = known | new
        if self._onsets is not None:
            await self._store(self._onsets)

    async def _inherited(self) -> dict[Key, Onset]:
        self._stored = self._writer.kept.get(_STORE_KEY)
        found = ((trouble.kind, trouble.subject) for trouble in troubles(self._moment))
        return await asyncio.to_thread(inherited, found, self._stored, self._events.after(0))

    async def _store(self, onsets: Mapping[Key, Onset]) -> None:
        if (packed := pack(onsets)) != self._stored:
            try:
                await self._writer.keep({_STORE_KEY: packed})
                self._stored = packed
            except AidcError as error:
                log.warning("cannot store when the troubles began: %s", error)

    def _follow(self, update: Update) -> None:
        self._between.append(update.after)
        if not update.before.state.topology:
            self._moment = Moment(update.after)

    def _missing_features(self, moment: Moment) -> tuple[MissingFeature, ...]:
        if not moment.state.topology:
            return ()
        topology = moment.revision.topology
        return missing_features(topology, moment.switches, has_link_state=self._has_link_state())

    def _status(self, now: float) -> Status:
        moment = self._moment
        return Status(
            time=now,
            revision=moment.state.revision,
            switches=len(moment.switches),
            installed_switches=sum(s.state is SwitchState.INSTALLED for s in moment.switches),
            jobs=len(moment.jobs),
            installed_jobs=sum(job.state is JobState.INSTALLED for job in moment.jobs),
            max_load=moment.revision.summary.max_load,
            counting=bool(self._telemetry.source.counting),
            counting_switches=len(self._telemetry.source.counting),
            troubles=self._troubles,
            pins=PinCounts.total(moment.switches),
            missing_features=self._missing,
            sites=tuple(site.aged(now) for site in moment.sites),
        )


def _dated(
    earlier: Sequence[Revision], moment: Moment, known: Mapping[Key, Onset], now: float
) -> tuple[tuple[Trouble, ...], dict[Key, Onset]]:
    """The troubles with their times and jobs, worst first, and the onsets for the next look."""
    onsets: dict[Key, Onset] = {}
    etag = moment.state.topology_etag
    recent = [each for each in (*earlier, moment.revision) if each.state.topology_etag == etag]
    told = {subject: onset.jobs for (_, subject), onset in known.items() if onset.jobs}

    def moved(subject: str) -> set[str]:
        """One trouble may follow another: by the time a drain is done, its jobs are long gone."""
        return set(told.get(subject, ())).union(*(jobs_at(each, subject) for each in recent))

    def completed() -> Iterator[Trouble]:
        for trouble in troubles(moment):
            key, subject = (trouble.kind, trouble.subject), trouble.subject
            onsets[key] = known.get(key) or Onset(now, moved(subject))
            jobs = set(trouble.jobs) or jobs_at(moment.revision, subject) | onsets[key].jobs
            hurt = tuple(sorted(jobs & moment.state.jobs.keys()))
            yield replace(trouble, since_time=onsets[key].time, jobs=hurt)

    worst_first = list(Severity)
    found = sorted(completed(), key=lambda t: (worst_first.index(t.severity), t.since_time or 0))
    return tuple(found), onsets
