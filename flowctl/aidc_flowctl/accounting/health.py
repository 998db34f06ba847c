"""What each interval's figures say is wrong. A trouble is reported once, when it begins."""

from collections import defaultdict, deque
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from statistics import median
from typing import NamedTuple

import numpy as np

from aidc.fields import Port
from aidc.topology import Topology
from aidc.units import DURATION, count_of
from aidc_flowctl.accounting.figures import Column, Figures, Key, Kind, PortColumn, Table
from aidc_flowctl.accounting.marking import Pair, Route

LOSS_THRESHOLD = 0.001
LEAST_LOST = 3
"""A link is faulty past both: a stray packet is told, but is no reason to move a job."""
MEMORY_INTERVALS = 30
"""Loss is summed over this many intervals, and a trouble that stays away for as many is over."""
ADDED_DELAY_SECONDS = 0.002
ADDED_DELAY_SHARE = 0.2
ADDED_DELAY_INTERVALS = 3
STRAGGLER_INTERVALS = 10
STRAGGLER_SHARE = 0.5
STRAGGLER_LEAST_PACKETS = 1000

_BY_QUEUE = "were dropped by its full queue"
_DAMAGED = "were damaged on the way to {peer}"


class Finding(NamedTuple):
    kind: str
    subject: str
    message: str


@dataclass
class Verdict:
    findings: list[Finding] = field(default_factory=list)
    faulty: dict[Port, str] = field(default_factory=dict)
    """The links that are past the threshold, and by how much."""
    ongoing: tuple[Finding, ...] = ()
    """Each trouble that is not over, as it was last seen."""


class Health:
    def __init__(self, topology: Topology) -> None:
        self._topology = topology
        self._interval = 0
        self._last_seen: dict[tuple[str, str], tuple[int, Finding]] = {}
        self._losses: dict[Port, deque[tuple[int, int]]] = {}
        self._slow: dict[Port, int] = {}
        self._flows: Table | None = None
        self._senders: _Senders | None = None

    def judge(
        self,
        figures: Figures,
        routes: Mapping[Pair, Route],
        rerouting: Collection[str] = (),
        joining: Collection[Port] = (),
    ) -> Verdict:
        """`rerouting` are the switches that have just lost a link, which explains their drops.

        `joining` are the NICs whose unannounced packets may be about to join their job's plan.
        """
        excused = {"switch_loss": rerouting, "unannounced_traffic": joining}
        self._interval += 1
        self._last_seen = {
            key: seen
            for key, seen in self._last_seen.items()
            if self._interval - seen[0] < MEMORY_INTERVALS
        }
        links, verdict = figures.tables[Kind.LINKS], Verdict()
        verdict.faulty.update(self._faulty(links))
        for finding in (
            *self._counted(figures.tables),
            *self._delayed(links),
            *self._stragglers(figures.tables[Kind.FLOWS], routes),
        ):
            if finding.subject in excused.get(finding.kind, ()):
                continue
            if finding[:2] not in self._last_seen:
                verdict.findings.append(finding)
            self._last_seen[finding.kind, finding.subject] = self._interval, finding
        verdict.ongoing = tuple(finding for _, finding in self._last_seen.values())
        return verdict

    def _counted(self, tables: Mapping[Kind, Table]) -> Iterator[Finding]:
        peer = self._topology.peer
        for kind, table, column, what in (
            ("silent_loss", Kind.LINKS, Column.SILENT, "vanished on the way to {peer}"),
            ("congestion", Kind.LINKS, Column.CONGESTION, _BY_QUEUE),
            ("congestion", Kind.EDGES, Column.CONGESTION, _BY_QUEUE),
            ("link_errors", Kind.LINKS, PortColumn.ERRORS, _DAMAGED),
            ("link_errors", Kind.EDGES, PortColumn.ERRORS, _DAMAGED),
            ("switch_loss", Kind.SWITCHES, Column.LOST, "came in and never left"),
            ("unannounced_traffic", Kind.EDGES, Column.UNANNOUNCED, "belong to no job"),
        ):
            for (subject,), row in tables[table].having(column):
                said = what if table is Kind.SWITCHES else what.format(peer=peer(subject))
                share = f"in one interval, {row[column]:,} of {row[Column.PACKETS]:,} packets"
                if row[column] > row[Column.PACKETS] or (
                    column is Column.SILENT and row[PortColumn.BOUNDED]
                ):
                    # Ports' counters may show a loss later than the traffic that had it.
                    share = f"at least {count_of(row[column], 'packet')}"
                yield Finding(kind, subject, f"{share} {said}")

    def _faulty(self, links: Table) -> Iterator[tuple[Port, str]]:
        for (port,), _ in (*links.having(Column.SILENT), *links.having(PortColumn.ERRORS)):
            self._losses.setdefault(port, deque(maxlen=MEMORY_INTERVALS))
        watched = [
            i for i, key in enumerate(links.keys if self._losses else ()) if key[0] in self._losses
        ]
        for (port,), row in links.rows(watched):
            if not row[Column.KNOWN]:
                continue
            now = row[Column.SILENT] + row[PortColumn.ERRORS]
            self._losses[port].append((row[Column.PACKETS], now))
            sent, lost = map(sum, zip(*self._losses[port], strict=True))
            if not lost:
                del self._losses[port]
            elif now and lost >= max(LEAST_LOST, LOSS_THRESHOLD * sent):
                how = "lost" if row[PortColumn.ERRORS] else "silently lost"
                least = " at least" * row[PortColumn.FROM_PORTS]
                yield port, f"{port} {how}{least} {lost:,} of {max(sent, lost):,} packets"

    def _delayed(self, links: Table) -> Iterator[Finding]:
        for (port,), _ in links.having(Column.IMPOSSIBLE):
            cause = f"its clock and that of {self._topology.peer(port)} disagree"
            yield Finding("clock_offset", port, f"packets seem to outrun light: {cause}")
        for (port,), row in links.having(Column.TIMED):
            delay, declared = row[Column.DELAY_NS] / 1e9, self._topology.link[port].delay_seconds
            if delay - declared <= max(ADDED_DELAY_SECONDS, ADDED_DELAY_SHARE * declared):
                self._slow.pop(port, None)
                continue
            self._slow[port] = self._slow.get(port, 0) + 1
            if self._slow[port] >= ADDED_DELAY_INTERVALS:
                said = f"{DURATION.format(delay)}, where {DURATION.format(declared)} is declared"
                yield Finding("added_delay", port, f"packets take {said}")

    def _stragglers(self, flows: Table, routes: Mapping[Pair, Route]) -> Iterator[Finding]:
        """NICs that got through far fewer iterations' worth of bytes than most in their job."""
        is_same = self._flows is not None and self._flows.keys is flows.keys
        self._flows = total = self._flows + flows if self._flows and is_same else flows
        if self._interval % STRAGGLER_INTERVALS or not is_same:
            return
        self._flows = None
        if total.values[Column.PACKETS].sum() < STRAGGLER_LEAST_PACKETS:
            return
        if self._senders is None or not self._senders.are_of(total.keys, routes):
            self._senders = _Senders(total.keys, routes)
        progress = self._senders.progress(total)
        for job, nics in progress.items():
            usual = median(nics.values())
            for nic, done in nics.items():
                if len(nics) > 2 and done < STRAGGLER_SHARE * usual:
                    said = f"it sends at {done / usual:.0%} of the usual pace in job {job}"
                    yield Finding("straggler", nic, said)


class _Senders:
    """Each flow's job and NIC, worked out once for as long as the plan stands."""

    def __init__(self, keys: tuple[Key, ...], routes: Mapping[Pair, Route]) -> None:
        self._keys, self._routes = keys, routes
        self._place: dict[tuple[str, Port], int] = {}
        places = (self._place.setdefault((key[2], key[0]), len(self._place)) for key in keys)
        self._sender = np.fromiter(places, np.int64)
        found = (routes.get((key[0], key[1])) for key in keys)
        self._planned = np.fromiter((route.bytes if route else 0 for route in found), float)

    def are_of(self, keys: tuple[Key, ...], routes: Mapping[Pair, Route]) -> bool:
        return keys is self._keys and routes is self._routes

    def progress(self, flows: Table) -> dict[str, dict[Port, float]]:
        """By job and NIC: the bytes sent, in iterations."""
        counts = (flows.values[Column.KNOWN] > STRAGGLER_INTERVALS / 2) & (self._planned > 0)
        sent, planned = (
            np.bincount(self._sender, sizes * counts).tolist()
            for sizes in (flows.values[Column.BYTES], self._planned)
        )
        progress: dict[str, dict[Port, float]] = defaultdict(dict)
        for (job, nic), done, size in zip(self._place, sent, planned, strict=True):
            if size:
                progress[job][nic] = done / size
        return progress
