"""Lists of troubles and of events, each with its time and the jobs that it names."""

from collections.abc import Collection, Iterable, Sequence

from aidc.events import Event
from aidc.troubles import Trouble
from aidc_controller.web.view import parts
from aidc_controller.web.view.listing import Listing
from aidc_controller.web.view.parts import Cell, Json, Ref
from aidc_controller.web.view.snapshot import Snapshot
from aidc_controller.web.view.tables import JOBS_AFFECTED, job_cell

JOBS_NAMED = 5
FEW = 6
"""The page of a job, flow, link or node begins with so many of its troubles and events."""


def troubles(snapshot: Snapshot, found: Sequence[Trouble], shown: int = FEW) -> Listing:
    def row(trouble: Trouble) -> Json:
        told = {"severity": trouble.severity, "time": trouble.since_time}
        return _about(snapshot, trouble) | told

    return Listing("What is wrong", None, found, row, shown=shown)


def events(snapshot: Snapshot, found: Iterable[Event], shown: int = FEW) -> Listing:
    def row(event: Event) -> Json:
        return _about(snapshot, event) | {"number": event.number, "time": event.time}

    newest_first = sorted(set(found), key=lambda event: -event.number)

    return Listing("Events", None, newest_first, row, shown=shown)


def troubles_at(snapshot: Snapshot, subjects: Collection[str]) -> list[Trouble]:
    """Those of some ports, nodes or sites. A job may have the same name as one."""
    wanted = set(subjects)
    found = (each for each in snapshot.status.troubles if each.subject in wanted)
    return [trouble for trouble in found if not is_of_job(trouble)]


def events_at(snapshot: Snapshot, subjects: Iterable[str]) -> list[Event]:
    return [event for subject in subjects for event in snapshot.events_about.get(subject, ())]


def _about(snapshot: Snapshot, news: Trouble | Event) -> Json:
    ref = _subject_ref(snapshot, news)
    jobs: list[Cell] = [job_cell(j) if j in snapshot.plans else j for j in news.jobs[:JOBS_NAMED]]
    if more := len(news.jobs) - len(jobs):
        every = {**ref, "table": JOBS_AFFECTED} if ref and "job" not in ref else {"table": "Jobs"}
        jobs.append(parts.link(f"and {more:,} more", every))
    return {
        "kind": news.kind.replace("_", " "),
        "subject": parts.link(news.subject, ref) if ref else news.subject,
        "message": news.message,
        "jobs": jobs,
    }


def _subject_ref(snapshot: Snapshot, news: Trouble | Event) -> Ref | None:
    subject = news.subject
    if is_of_job(news):
        return {"job": subject} if subject in snapshot.plans else None
    if subject in snapshot.indexed.arc:
        return {"link": subject}
    return {"node": subject} if subject in snapshot.indexed.topology.node else None


def is_of_job(news: Trouble | Event) -> bool:
    return news.kind.startswith(("job_", "storage_"))
