"""Keeps track of which planned NIC pairs each job uses. It has no clock and no I/O.

Silence counts against a pair only while its job sends on others, and something is watching it.
A modelled pair that was used once stays for good. One that was added stays while it is in use.
"""

from collections.abc import Callable, Set
from dataclasses import dataclass, field

from aidc.job import Job, Library
from aidc_controller.state.revision import Revision
from aidc_te.traffic.corrections import Pair

SILENT_SECONDS = 300.0
"""Jobs take minutes to start, and NCCL connects a pair only when it first needs it."""
SILENT_PERIODS = 3
_ASSUMED_PERIOD_SECONDS = 60.0


@dataclass
class _Record:
    etag: str
    seen: set[Pair] = field(default_factory=set)
    silent_since: dict[Pair, float] = field(default_factory=dict)


class Usage:
    def __init__(self) -> None:
        self._records: dict[str, _Record] = {}

    def seen(self, job: str) -> Set[Pair]:
        return self._records[job].seen if job in self._records else frozenset()

    def review(
        self, revision: Revision, used: Set[Pair], is_watched: Callable[[Pair], bool], now: float
    ) -> dict[str, frozenset[Pair]]:
        """Take the pairs used since the last review. Returns, by job, those that should leave."""
        old, records, found = self._records, {}, {}
        for name, job in revision.jobs.items():
            is_same = name in old and old[name].etag == job.record.etag
            record = records[name] = old[name] if is_same else _Record(job.record.etag)
            if not (used or record.seen):
                continue
            planned, added = {(f.src, f.dst) for f in job.share.flows}, job.corrections.added
            active = planned & used
            if active and job.job.library is Library.GLOO:
                active |= planned & {(dst, src) for src, dst in active}  # TCP's ACKs
            record.seen = record.seen | active
            doubtful = ((planned - record.seen) | added) - active if record.seen else ()
            since = {p: record.silent_since.get(p, now) for p in doubtful if is_watched(p)}
            record.silent_since, latest = since, now - _patience(job.job) if since else now
            if silent := frozenset(pair for pair, time in since.items() if time <= latest):
                found[name] = silent
        self._records = records
        return found


def _patience(job: Job) -> float:
    steps = job.training.sync_every or 1 if job.training else 1
    return max(SILENT_SECONDS, SILENT_PERIODS * steps * (job.period or _ASSUMED_PERIOD_SECONDS))
