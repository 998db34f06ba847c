"""What the page shows whatever is chosen: the headline, troubles, jobs, events and totals."""

from collections.abc import Iterator

import numpy as np

from aidc.troubles import SiteStatus
from aidc.units import count_of
from aidc_controller.web.view import bgp, news, parts
from aidc_controller.web.view.listing import ROWS, Listing
from aidc_controller.web.view.parts import Cell, Json
from aidc_controller.web.view.snapshot import Snapshot
from aidc_controller.web.view.tables import job_cell, state_cell


def overview(snapshot: Snapshot) -> Json:
    indexed, status = snapshot.indexed, snapshot.status
    sizes = {
        "site": max(len(indexed.topology.sites), 1),
        "GPU": indexed.gpus,
        "switch": len(indexed.topology.switches),
        "job": len(snapshot.plans),
    }
    troubles, *tables = (listing.top({}) for listing in listings(snapshot))
    return {
        "time": status.time or None,
        "size": ", ".join(count_of(number, noun) for noun, number in sizes.items()),
        "figures": list(_figures(snapshot)),
        "verdict": status.verdict,
        "severity": status.troubles[0].severity if status.troubles else None,
        "is_measured": bool(snapshot.measured.entries),
        "troubles": troubles,
        "tables": tables,
        "charts": _totals(snapshot),
    }


def listings(snapshot: Snapshot) -> list[Listing]:
    """The troubles come first."""
    return [
        news.troubles(snapshot, snapshot.status.troubles, ROWS),
        _jobs(snapshot),
        _sites(snapshot),
        bgp.sessions(snapshot, snapshot.indexed.topology.switches),
        _tiers(snapshot),
        news.events(snapshot, snapshot.events, ROWS),
    ]


def _figures(snapshot: Snapshot) -> Iterator[tuple[str, Cell, str]]:
    """Each is a name, a value, and how it was come by."""
    measured, summary = snapshot.measured, snapshot.summary
    if snapshot.plans:
        how = "planned, not in force" if snapshot.operations.bypass else "modelled"
        yield "max load", parts.load(summary.max_load), how
    if measured.entries:
        sent = measured.traffic[snapshot.indexed.graph.nic_arc]
        now = None if np.isnan(sent).all() else float(np.nansum(sent))
        yield "NICs send", parts.rate(now), "" if now is None else "measured"
        lost = np.nansum(measured.lost) + measured.lost_in_switches
        if np.isnan(measured.lost).all() and not lost:
            yield "lost packets", parts.UNKNOWN, ""
        else:
            how = "measured" if measured.is_exact else "measured, at least"
            yield "lost packets", parts.alarming(f"{lost:,.0f}", bool(lost)), how
    elif snapshot.plans:
        yield "lower bound", f"{summary.lower_bound:.2f}", "proven"
        yield "flows", f"{sum(len(plan.flows) for plan in snapshot.plans.values()):,}", "planned"
    yield from bgp.pin_figures(snapshot.status.pins)


def _jobs(snapshot: Snapshot) -> Listing:
    """Those that a trouble names come first, then the largest."""
    plans, hurt = snapshot.plans, {job for each in snapshot.status.troubles for job in each.jobs}
    names = sorted(plans, key=lambda name: (name not in hurt, -len(plans[name].flows), name))

    def row(name: str) -> list[Cell]:
        load = parts.load(snapshot.load[plans[name].arcs].max(initial=0))
        return [job_cell(name), state_cell(snapshot, name), f"{len(plans[name].flows):,}", load]

    note = "" if names else "None yet. Hand one over with: aidc job submit JOB"
    return Listing("Jobs", ["job", "state", "flows", "max load"], names, row, note)


def _sites(snapshot: Snapshot) -> Listing:
    def row(site: SiteStatus) -> list[Cell]:
        age = "" if site.age_seconds is None else f" for {site.age_seconds:,.0f} s"
        state = "in touch" if site.in_touch else parts.alarming(f"out of touch{age}")
        return [site.name, state, f"{site.switches:,}", site.address]

    sites = sorted(snapshot.status.sites, key=lambda site: site.in_touch)
    return Listing("Site processes", ["site", "state", "switches", "address"], sites, row)


def _tiers(snapshot: Snapshot) -> Listing:
    rows = [
        [t.tier, parts.load(t.max_load), parts.link(t.busiest, {"link": t.busiest})]
        for t in (snapshot.summary.tiers if snapshot.plans else ())
    ]
    return Listing("Planned load by tier", ["links", "max load", "busiest"], rows)


def _totals(snapshot: Snapshot) -> list[Json]:
    graph, series = snapshot.indexed.graph, snapshot.measured.series
    sent, long = series(graph.nic_arc)[0], series(np.flatnonzero(graph.long))[0]
    return parts.charts(
        ("Traffic", "bit/s", {"from all NICs": sent, "on long links": long}),
        ("Loss", "packets/s", {"on all links": series(np.flatnonzero(graph.inner))[1]}),
    )
