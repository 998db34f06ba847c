"""A flow's page: the path that `aidc trace` gives, the paths before it, and what each lost."""

from collections.abc import Iterator, Sequence

import numpy as np

from aidc.events import Event
from aidc.plan import PlannedFlow
from aidc.status import ControllerError
from aidc.telemetry import PathSource
from aidc.topology import node_of
from aidc.troubles import Severity
from aidc.units import SIZE
from aidc_controller.operations.doubt import doubt
from aidc_controller.telemetry.queries import present_path
from aidc_controller.web.view import flow_history, news, parts, tables
from aidc_controller.web.view.chosen import Chosen, Facts, MissingError
from aidc_controller.web.view.flow_history import LATE_SECONDS, Counts, Stay
from aidc_controller.web.view.indexed import Scene
from aidc_controller.web.view.listing import Listing
from aidc_controller.web.view.measured import Measured
from aidc_controller.web.view.parts import ARROW, UNKNOWN, Cell, Json, Ref
from aidc_controller.web.view.snapshot import Snapshot
from aidc_flowctl.accounting.figures import Key
from aidc_flowctl.accounting.marking import Pair
from aidc_te.flows import Ints

LOST_BETWEEN = "lost between switches"


def flow(snapshot: Snapshot, _: Scene, ref: Ref) -> Chosen:
    """All flows of a NIC pair, since they share a path unless the pair is split."""
    indexed, pair = snapshot.indexed, (ref["src"], ref.get("dst", ""))
    if pair[0] == pair[1] or not all(nic in indexed.topology.nic_index for nic in pair):
        raise MissingError(f"flow from {pair[0]} to {pair[1]}: it takes two NICs")
    number = indexed.pair_number(*pair)
    planned = [
        (plan.flows[row], plan.paths[row])
        for plan in snapshot.plans.values()
        for row in np.flatnonzero(plan.pairs == number).tolist()
    ]
    paths, facts = _paths(snapshot, pair, planned)
    is_pinned = not planned or planned[0][0].pinned
    stays = flow_history.stays(snapshot.measured, indexed.arc, number) if is_pinned else []
    is_on_plan = bool(planned) and is_pinned and not snapshot.operations.bypass
    now = stays[-1] if is_on_plan and stays and paths[:1] == [stays[-1].path] else None
    counted = flow_history.counts(snapshot.measured, lambda k: np.flatnonzero(k.pairs == number))
    if all(addresses := [indexed.address(nic) for nic in pair]):
        facts.append(("addresses", f" {ARROW} ".join(addresses)))
    if snapshot.is_live:
        facts.append((LOST_BETWEEN, parts.lost(counted.lost, counted.packets)))
        facts.append(lost_on_last_hops(snapshot.measured, np.array([indexed.arc[pair[1]] ^ 1])))
    if paths:
        delay = sum(indexed.topology.link[port].delay_seconds for port in paths[0])
        facts.append(("declared delay", parts.duration(delay)))
    passed = {name for path in paths for name in _subjects(snapshot, path)}
    shown = [
        news.troubles(snapshot, news.troubles_at(snapshot, passed)),
        *_hops(snapshot, paths, now if stays[1:] else None),
        *_earlier(snapshot, stays, now),
        _grants([each for each, _ in planned]),
        _others(snapshot, pair),
        news.events(snapshot, _events(snapshot, stays, passed, {f.job for f, _ in planned})),
    ]
    arcs = np.unique(np.array([indexed.arc[port] for path in paths for port in path], np.int64))
    return Chosen("flow", f"{pair[0]} {ARROW} {pair[1]}", arcs, facts, shown, flow_charts(counted))


def flow_charts(counted: Counts) -> list[Json]:
    return parts.charts(
        ("Traffic", "bit/s", {"sent": counted.traffic}),
        ("Loss", "packets/s", {"first switch to last": counted.loss}),
    )


def lost_on_last_hops(measured: Measured, arcs: Ints) -> tuple[str, Cell]:
    """A flow's own counts end at its last switch. From there on, only a port may count drops."""
    name, lost = "lost on the last hop", measured.lost[arcs]
    if np.isnan(lost).all():
        return name, UNKNOWN
    return name, [parts.lost(np.nansum(lost), 0, np.inf), " (drops at that port, of any flow)"]


def _paths(
    snapshot: Snapshot, pair: Pair, planned: Sequence[tuple[PlannedFlow, Key]]
) -> tuple[list[Key], Facts]:
    """The paths that packets take now, and how that is known."""
    topology, is_bypassed = snapshot.indexed.topology, snapshot.operations.bypass
    towards = [
        plan.flows[row]
        for plan in (() if is_bypassed else snapshot.plans.values())
        for row in np.flatnonzero(plan.dst == snapshot.indexed.arc[pair[1]]).tolist()
    ]
    try:
        path, source = present_path(topology, towards, snapshot.routes, snapshot.journeys, pair)
    except ControllerError as error:
        return [], [("path", parts.alarming(str(error)))]
    if source is PathSource.PLANNED:
        paths, said = list(dict.fromkeys(own for _, own in planned)), "planned"
    else:
        why = "a switch on its way has no pin for it" if planned else "no job has this flow"
        which = "the one that a timed packet took (measured)"
        if source is PathSource.DEFAULT:
            which = "one that it may choose (modelled)"
        paths = [path]
        said = f"ECMP, as {'bypass is on' if is_bypassed else why}. The path shown is {which}."
    facts: Facts = [("path", said)]
    if snapshot.is_live and (caveat := doubt(topology, path, snapshot.switches)):
        facts.append(("warning", parts.toned(caveat, Severity.WARNING)))
    return paths, facts


def _hops(snapshot: Snapshot, paths: Sequence[Key], since: Stay | None) -> Iterator[Listing]:
    """What a link lost before the flow came to it is not shown as the flow's."""
    measured, note = snapshot.measured, "Each hop's figures are for all of its traffic"
    if since:
        measured = measured.part(since.first, len(measured.entries))
    note += ", since the flow took this path." if since else " in the whole window."

    def row(port: str) -> list[Cell]:
        return tables.arc_row(snapshot, measured, snapshot.indexed.arc[port])

    for number, path in enumerate(paths, start=1):
        title = f"Path {number} of {len(paths)}" if paths[1:] else "Path, hop by hop"
        yield Listing(title, tables.ARC_COLUMNS, path, row, note if measured.entries else "")


def _earlier(snapshot: Snapshot, stays: Sequence[Stay], now: Stay | None) -> Iterator[Listing]:
    def row(stay: Stay) -> list[Cell]:
        way = " ".join(map(node_of, stay.path[1:]))
        if _was_bypassed(snapshot, stay):
            way = f"ECMP while bypass was on, else {way}"
        arcs = np.array([snapshot.indexed.arc[port] for port in stay.path])
        where: list[Cell] = []
        if stay.lost > 0:
            lost = snapshot.measured.part(stay.first, stay.stop).lost
            for arc in arcs[lost[arcs] > 0].tolist():
                where += [", " if where else "; lost on ", tables.arc_cell(snapshot, arc)]
        until = "now" if stay is now else parts.clock(stay.end)
        return [[way, *where], parts.clock(stay.start), until, parts.lost(stay.lost, stay.packets)]

    if stays:
        yield Listing("Paths over time", ["by", "from", "until", "lost"], stays[::-1], row)


def _was_bypassed(snapshot: Snapshot, stay: Stay) -> bool:
    """History holds the planned path even while no packet has to take it."""
    until = np.inf if snapshot.operations.bypass else None
    for event in reversed(snapshot.events_about.get("", ())):
        if event.kind == "bypassed_over":
            until = event.time
        elif event.kind == "bypassed":
            if event.time < stay.end and (until or 0) > stay.start:
                return True
            until = None
    return (until or 0) > stay.start


def _grants(flows: Sequence[PlannedFlow]) -> Listing:
    def row(flow: PlannedFlow) -> list[Cell]:
        phase = flow.phase if flow.queue_pair is None else f"{flow.phase} #{flow.queue_pair}"
        ceiling = "" if flow.ceiling_bps is None else parts.rate(flow.ceiling_bps)
        figures = SIZE.format(flow.bytes), parts.rate(flow.rate_bps), ceiling
        return [tables.job_cell(flow.job), phase, *figures]

    largest = sorted(flows, key=lambda flow: -flow.bytes)
    return Listing("Granted rates", ["job", "phase", "bytes", "granted", "ceiling"], largest, row)


def _others(snapshot: Snapshot, pair: Pair) -> Listing:
    """A search for two hosts leads to their first NICs, and this leads on to the rest."""
    indexed = snapshot.indexed
    near, far = ([indexed.arc[n] for n in indexed.topology.ports[node_of(nic)]] for nic in pair)
    wanted = {src << 32 | dst for src in near for dst in far} - {indexed.pair_number(*pair)}
    rows = (
        (name, np.flatnonzero(np.isin(plan.pairs, [*wanted])))
        for name, plan in snapshot.plans.items()
    )
    return tables.flows(snapshot, rows, "Other flows between these hosts")


def _events(
    snapshot: Snapshot, stays: Sequence[Stay], passed: set[str], jobs: set[str]
) -> Iterator[Event]:
    """What happened on each path while the flow had it.

    A flow that is not counted has no record of its paths, so its jobs' events stand in.
    """
    if not stays:
        yield from news.events_at(snapshot, passed)
        yield from (event for event in snapshot.events if not jobs.isdisjoint(event.jobs))
    for stay in stays:
        for event in news.events_at(snapshot, _subjects(snapshot, stay.path)):
            if stay.start <= event.time <= stay.end + LATE_SECONDS:
                yield event


def _subjects(snapshot: Snapshot, path: Key) -> set[str]:
    ports = {*path, *map(snapshot.indexed.topology.peer, path)}
    return ports | set(map(node_of, ports))
