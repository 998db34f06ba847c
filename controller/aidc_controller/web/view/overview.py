"""What the page shows whatever is chosen: the headline, troubles, jobs, events and totals."""

from collections.abc import Iterator, Sequence

import numpy as np

from aidc.events import Event
from aidc.troubles import Trouble
from aidc_controller.web.view import parts
from aidc_controller.web.view.parts import ROWS, Cell, Json, Ref
from aidc_controller.web.view.snapshot import Snapshot
from aidc_controller.web.view.tables import job_cell, state_cell

JOB_ROWS = 200
JOBS_NAMED = 5


def overview(snapshot: Snapshot) -> Json:
    indexed, status = snapshot.indexed, snapshot.status
    sizes = {
        "site": max(len(indexed.topology.sites), 1),
        "GPU": indexed.gpus,
        "switch": len(indexed.topology.switches),
        "job": len(snapshot.plans),
    }
    return {
        "time": status.time or None,
        "size": ", ".join(parts.counted(number, noun) for noun, number in sizes.items()),
        "figures": list(_figures(snapshot)),
        "verdict": status.verdict,
        "severity": status.troubles[0].severity if status.troubles else None,
        "is_measured": bool(snapshot.measured.entries),
        "troubles": [_trouble(snapshot, trouble) for trouble in status.troubles[:ROWS]],
        "more_troubles": max(len(status.troubles) - ROWS, 0),
        "tables": [_jobs(snapshot), _tiers(snapshot)],
        "charts": _totals(snapshot),
        "events": [_event(snapshot, event) for event in snapshot.events[::-1][:ROWS]],
    }


def _figures(snapshot: Snapshot) -> Iterator[tuple[str, Cell, str]]:
    """Each is a name, a value, and how it was come by."""
    measured, summary = snapshot.measured, snapshot.summary
    if snapshot.plans:
        yield "max load", parts.load(summary.max_load), "modelled"
    if measured.entries:
        sent = measured.traffic[snapshot.indexed.graph.nic_arc]
        now = None if np.isnan(sent).all() else float(np.nansum(sent))
        yield "NICs send", parts.rate(now), "measured"
        lost = np.nansum(measured.lost) + measured.lost_in_switches
        if np.isnan(measured.lost).all() and not lost:
            yield "lost packets", parts.UNKNOWN, "not measured"
        else:
            how = "measured" if measured.is_exact else "measured, at least"
            yield "lost packets", parts.alarming(f"{lost:,.0f}", bool(lost)), how
    elif snapshot.plans:
        yield "lower bound", f"{summary.lower_bound:.2f}", "proven"
        yield "flows", f"{sum(len(plan.flows) for plan in snapshot.plans.values()):,}", "planned"


def _jobs(snapshot: Snapshot) -> Json:
    hurt = {job for trouble in snapshot.status.troubles for job in trouble.jobs}
    names = sorted(snapshot.plans, key=lambda name: (name not in hurt, name))
    rows = (
        [
            job_cell(name),
            state_cell(snapshot, name),
            f"{len(snapshot.plans[name].flows):,}",
            parts.load(snapshot.load[snapshot.plans[name].arcs].max(initial=0)),
        ]
        for name in names[:JOB_ROWS]
    )
    note = "" if names else "None yet. Hand one over with: aidc job submit JOB"
    return parts.table("Jobs", ["job", "state", "flows", "max load"], rows, len(names), note)


def _tiers(snapshot: Snapshot) -> Json:
    rows = (
        [t.tier, parts.load(t.max_load), parts.link(t.busiest, {"link": t.busiest})]
        for t in (snapshot.summary.tiers if snapshot.plans else ())
    )
    return parts.table("Planned load by tier", ["links", "max load", "busiest"], rows)


def _totals(snapshot: Snapshot) -> list[Json]:
    graph, series = snapshot.indexed.graph, snapshot.measured.series
    sent, long = series(graph.nic_arc)[0], series(np.flatnonzero(graph.long))[0]
    return parts.charts(
        ("Traffic", "bit/s", {"from all NICs": sent, "on long links": long}),
        ("Loss", "packets/s", {"on all links": series(np.flatnonzero(graph.inner))[1]}),
    )


def _trouble(snapshot: Snapshot, trouble: Trouble) -> Json:
    return _about(snapshot, trouble) | {"severity": trouble.severity, "time": trouble.since_time}


def _event(snapshot: Snapshot, event: Event) -> Json:
    return _about(snapshot, event) | {"time": event.time}


def _about(snapshot: Snapshot, news: Trouble | Event) -> Json:
    ref = _subject_ref(snapshot, news.kind, news.subject)
    jobs: Sequence[str] = news.jobs[:JOBS_NAMED]
    return {
        "kind": news.kind.replace("_", " "),
        "subject": parts.link(news.subject, ref) if ref else news.subject,
        "message": news.message,
        "jobs": [job_cell(job) if job in snapshot.plans else job for job in jobs],
        "more_jobs": len(news.jobs) - len(jobs),
    }


def _subject_ref(snapshot: Snapshot, kind: str, subject: str) -> Ref | None:
    if kind.startswith("job_"):
        return {"job": subject} if subject in snapshot.plans else None
    if subject in snapshot.indexed.arc:
        return {"link": subject}
    return {"node": subject} if subject in snapshot.indexed.topology.node else None
