"""The cells and tables that several pages share."""

from collections.abc import Collection, Iterable, Sequence

import numpy as np

from aidc.status import JobState
from aidc.topology import node_of
from aidc.troubles import Severity
from aidc.units import SIZE
from aidc_controller.web.view import parts
from aidc_controller.web.view.listing import Listing
from aidc_controller.web.view.measured import Measured
from aidc_controller.web.view.parts import ARROW, Cell
from aidc_controller.web.view.snapshot import Snapshot
from aidc_te.flows import Ints

ARC_COLUMNS = ("link", "load", "traffic", "lost", "delay")
LINK_ROWS = 16
JOBS_AFFECTED = "Jobs affected"


def job_cell(name: str) -> Cell:
    return parts.link(name, {"job": name})


def node_cell(name: str) -> Cell:
    return parts.link(name, {"node": name})


def state_cell(snapshot: Snapshot, job: str) -> Cell:
    state = snapshot.states.get(job)
    return parts.alarming(state.lower(), state is JobState.DEGRADED) if state else ""


def arc_cell(snapshot: Snapshot, arc: int) -> Cell:
    ports = snapshot.indexed.graph.ports
    return parts.link(f"{ports[arc]} {ARROW} {node_of(ports[arc ^ 1])}", {"link": ports[arc]})


def lost_cell(measured: Measured, arc: int) -> Cell:
    return parts.lost(measured.lost[arc], measured.packets[arc], measured.most_lost[arc])


def why_unused(snapshot: Snapshot, arc: int) -> tuple[str, Severity] | None:
    """The word for a link that carries no traffic, and how bad that is."""
    states = (
        ("down", Severity.FAULT, snapshot.is_down),
        ("quarantined", Severity.WARNING, snapshot.is_quarantined),
        ("drained", Severity.WARNING, snapshot.is_drained),
        ("dark", Severity.NOTICE, snapshot.is_dark),
    )
    return next(((word, tone) for word, tone, is_so in states if is_so[arc]), None)


def arc_row(snapshot: Snapshot, measured: Measured, arc: int) -> list[Cell]:
    unused = why_unused(snapshot, arc)
    return [
        arc_cell(snapshot, arc),
        parts.toned(*unused) if unused else parts.load(snapshot.load[arc]),
        parts.rate(measured.traffic[arc]),
        lost_cell(measured, arc),
        parts.duration(measured.delay[arc]),
    ]


def links(snapshot: Snapshot, arcs: Ints, shown: int = LINK_ROWS) -> Listing:
    def row(arc: int) -> list[Cell]:
        return arc_row(snapshot, snapshot.measured, arc)

    return Listing("Links, worst first", ARC_COLUMNS, snapshot.worst_first(arcs), row, shown=shown)


def jobs_on(snapshot: Snapshot, arcs: Ints, moved: Collection[str] = ()) -> Listing:
    """`granted` and `load` are the job's own, on the arc where it has most.

    `moved` are the jobs that a trouble here names. Those that no longer pass here had to move.
    """
    found: list[tuple[float, str, float | None]] = []
    for name, plan in snapshot.plans.items():
        if (here := np.isin(plan.arcs, arcs)).any():
            load = plan.demand[here] / snapshot.indexed.graph.capacity[plan.arcs[here]]
            found.append((load.max(), name, plan.granted[here].max()))
        elif name in moved:
            found.append((np.inf, name, None))
    found.sort(key=lambda each: (-each[0], each[1]))

    def row(each: tuple[float, str, float | None]) -> list[Cell]:
        load, name, granted = each
        here: list[Cell] = ["no longer passes here", "", ""]
        if granted is not None:
            here = ["passes here" if moved else "", parts.rate(granted), parts.load(load)]
        return [job_cell(name), state_cell(snapshot, name), *here]

    note = "" if found else "No job's path passes here."
    return Listing(JOBS_AFFECTED, ["job", "state", "path", "granted", "load"], found, row, note)


def flows(snapshot: Snapshot, chosen: Iterable[tuple[str, Ints]], title: str = "Flows") -> Listing:
    """Those that lost most come first, then the largest, and among equals the slowest.

    A flow is judged by its own counts. Only one that has none is judged by the links that it takes.
    """
    plans = [(snapshot.plans[name], rows) for name, rows in chosen if len(rows)]
    if not plans:
        return Listing(title, [], [])
    owner = np.repeat(np.arange(len(plans)), [len(rows) for _, rows in plans])
    place = np.concatenate([rows for _, rows in plans])
    size = np.concatenate([plan.bytes[rows] for plan, rows in plans])
    rate = np.concatenate([plan.rate[rows] for plan, rows in plans])
    lost, packets = snapshot.flow_totals.of(np.concatenate([p.pairs[rows] for p, rows in plans]))
    is_suspect = np.zeros(len(place), bool)
    if len(losing := np.flatnonzero(snapshot.is_losing)) and not snapshot.operations.bypass:
        passes = np.concatenate([np.isin(rows, plan.crossing(losing)) for plan, rows in plans])
        is_suspect = passes & np.isnan(lost)

    def row(index: int) -> list[Cell]:
        flow = plans[owner[index]][0].flows[place[index]]
        path: Cell = "" if flow.pinned and not snapshot.operations.bypass else "ECMP"
        return [
            parts.link(f"{flow.src} {ARROW} {flow.dst}", {"src": flow.src, "dst": flow.dst}),
            flow.phase,
            SIZE.format(float(f"{flow.bytes:.3g}")),
            parts.rate(flow.rate_bps),
            parts.lost(lost[index], packets[index]),
            path or (parts.alarming("loses packets") if is_suspect[index] else ""),
        ]

    order = np.lexsort((rate, -size, ~is_suspect, -np.nan_to_num(lost)))
    return Listing(title, ["flow", "phase", "bytes", "granted", "lost", "path"], order, row)


def flows_on(snapshot: Snapshot, arcs: Ints) -> Listing:
    return flows(snapshot, ((name, plan.crossing(arcs)) for name, plan in snapshot.plans.items()))


def switches_of(snapshot: Snapshot, arcs: Ints) -> Sequence[str]:
    graph = snapshot.indexed.graph
    numbers = np.unique(graph.tail[arcs])
    return [graph.nodes[number].name for number in numbers[numbers < graph.switches].tolist()]
