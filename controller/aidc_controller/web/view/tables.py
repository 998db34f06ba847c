"""The tables that several details share."""

from collections.abc import Collection, Iterable

import numpy as np

from aidc.status import JobState
from aidc.topology import node_of
from aidc.troubles import Severity
from aidc_controller.web.view import parts
from aidc_controller.web.view.parts import ARROW, ROWS, UNKNOWN, Cell, Json
from aidc_controller.web.view.snapshot import Snapshot
from aidc_te.flows import Ints

ARC_COLUMNS = ("link", "load", "traffic", "lost", "delay")
LINK_ROWS = 16


def job_cell(name: str) -> Cell:
    return parts.link(name, {"job": name})


def state_cell(snapshot: Snapshot, job: str) -> Cell:
    state = snapshot.states.get(job)
    return parts.alarming(state.lower(), state is JobState.DEGRADED) if state else UNKNOWN


def arc_row(snapshot: Snapshot, arc: int) -> list[Cell]:
    ports, measured = snapshot.indexed.graph.ports, snapshot.measured
    load = parts.load(snapshot.load[arc])
    if snapshot.is_down[arc]:
        load = parts.alarming("down")
    elif snapshot.is_drained[arc]:
        load = parts.toned("drained", Severity.WARNING)
    elif snapshot.is_dark[arc]:
        load = "dark"
    return [
        parts.link(f"{ports[arc]} {ARROW} {node_of(ports[arc ^ 1])}", {"link": ports[arc]}),
        load,
        parts.rate(measured.traffic[arc]),
        parts.lost(measured.lost[arc], measured.packets[arc]),
        parts.duration(measured.delay[arc]),
    ]


def links(snapshot: Snapshot, arcs: Ints, most: int = LINK_ROWS) -> Json:
    rows = (arc_row(snapshot, arc) for arc in snapshot.worst_first(arcs)[:most].tolist())
    return parts.table("Links, worst first", ARC_COLUMNS, rows, len(arcs))


def jobs_on(snapshot: Snapshot, arcs: Ints) -> Json:
    """`granted` and `load` are the job's own, on the arc where it has most."""
    found = []
    for name, plan in snapshot.plans.items():
        if (here := np.isin(plan.arcs, arcs)).any():
            load = plan.demand[here] / snapshot.indexed.graph.capacity[plan.arcs[here]]
            found.append((load.max(), name, plan.granted[here].max()))
    rows = (
        [job_cell(name), state_cell(snapshot, name), parts.rate(granted), parts.load(load)]
        for load, name, granted in sorted(found, key=lambda each: (-each[0], each[1]))[:ROWS]
    )
    note = "" if found else "No job's path passes here."
    return parts.table("Jobs affected", ["job", "state", "granted", "load"], rows, len(found), note)


def flows(snapshot: Snapshot, chosen: Iterable[tuple[str, Ints]]) -> Json:
    """Those with a lossy link on their path come first, then those with the fullest link."""
    found, count = [], 0
    for name, rows in chosen:
        plan, count = snapshot.plans[name], count + len(rows)
        if len(rows):
            loss = plan.worst_on_path(snapshot.measured.loss)
            load = plan.worst_on_path(snapshot.load).round(2)
            first = rows[np.lexsort((-load[rows], -loss[rows]))[:ROWS]].tolist()
            found += [(float(loss[row]), float(load[row]), plan.flows[row]) for row in first]
    found.sort(key=lambda each: (-each[0], -each[1]))
    cells = (
        [
            parts.link(f"{flow.src} {ARROW} {flow.dst}", {"src": flow.src, "dst": flow.dst}),
            flow.phase,
            parts.rate(flow.rate_bps),
            parts.alarming("lossy") if loss else "" if flow.pinned else "ECMP",
        ]
        for loss, _, flow in found[:ROWS]
    )
    return parts.table("Flows", ["flow", "phase", "granted", "path"], cells, count)


def flows_on(snapshot: Snapshot, arcs: Ints) -> Json:
    return flows(snapshot, ((name, plan.crossing(arcs)) for name, plan in snapshot.plans.items()))


def switches_of(snapshot: Snapshot, arcs: Ints) -> Collection[str]:
    graph = snapshot.indexed.graph
    numbers = np.unique(graph.tail[arcs])
    return {graph.nodes[number].name for number in numbers[numbers < graph.switches].tolist()}
