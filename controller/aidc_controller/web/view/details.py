"""What the page shows of the job, flow, link, node, group or bundle that a ref chooses."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from aidc.plan import PlannedFlow
from aidc.topology import Role, node_of
from aidc.troubles import Trouble
from aidc.units import LENGTH, SIZE
from aidc_controller.web.view import parts, tables
from aidc_controller.web.view.indexed import Scene
from aidc_controller.web.view.measured import Point, rates
from aidc_controller.web.view.parts import ARROW, ROWS, Cell, Json, Ref
from aidc_controller.web.view.snapshot import Snapshot
from aidc_controller.web.view.throttling import throttling
from aidc_flowctl.accounting.figures import Column, Key, Kind
from aidc_te.flows import Ints

PATHS_SHOWN = 8
TROUBLES_SHOWN = 6
BOTH_WAYS = "\N{LEFT RIGHT ARROW}"


class _MissingError(LookupError):
    """What was chosen has gone, or never was."""


@dataclass
class _Detail:
    kind: str
    title: str
    arcs: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    """To mark on the map."""
    facts: list[tuple[str, Cell]] = field(default_factory=list)
    tables: list[Json] = field(default_factory=list)
    charts: list[Json] = field(default_factory=list)


def detail(snapshot: Snapshot, scene: Scene, ref: Ref) -> Json | None:
    build = next((build for key, build in _BUILDERS.items() if key in ref), None)
    if build is None:
        return None
    try:
        found = build(snapshot, scene, ref)
    except _MissingError as error:
        found = _Detail("not found", f"There is no {error}")
    if len(found.arcs):
        table, charts = throttling(snapshot, tables.switches_of(snapshot, found.arcs))
        found.tables.insert(2, table)
        found.charts += charts
    graph = snapshot.indexed.graph
    ends = np.concatenate([graph.tail[found.arcs], graph.head[found.arcs]])
    return {
        "kind": found.kind,
        "title": found.title,
        "facts": found.facts,
        "tables": found.tables,
        "charts": found.charts,
        "lanes": np.flatnonzero(scene.count(found.arcs)).tolist(),
        "boxes": np.unique(scene.box_of[ends]).tolist(),
    }


def _job(snapshot: Snapshot, _: Scene, ref: Ref) -> _Detail:
    name = ref["job"]
    if (plan := snapshot.plans.get(name)) is None:
        raise _MissingError(f"job {name}")
    facts = [
        ("state", tables.state_cell(snapshot, name)),
        ("flows", f"{len(plan.flows):,} in {parts.counted(len(plan.phases), 'phase')}"),
    ]
    if plan.flows:
        least, most = parts.rate(plan.rate.min()), parts.rate(plan.rate.max())
        facts.append(("granted", least if least == most else f"{least} to {most}"))
    lost, charts = _end_to_end(snapshot, lambda key: name in key[2].split(","))
    facts.append(("lost", lost))
    facts += _trouble_facts(t for t in snapshot.status.troubles if name in t.jobs)
    shown = [
        tables.flows(snapshot, [(name, np.arange(len(plan.flows)))]),
        tables.links(snapshot, plan.arcs),
    ]
    return _Detail("job", name, plan.arcs, facts, shown, charts)


def _flow(snapshot: Snapshot, _: Scene, ref: Ref) -> _Detail:
    """All flows of a NIC pair, since they share a path unless the pair is split."""
    arc, pair = snapshot.indexed.arc, (ref["src"], ref.get("dst", ""))
    found = [
        (plan.flows[row], plan.paths[row])
        for plan in snapshot.plans.values()
        for row in plan.between(*(arc.get(nic, -1) for nic in pair)).tolist()
    ]
    if not found:
        raise _MissingError(f"planned flow from {pair[0]} to {pair[1]}")
    paths = list(dict.fromkeys(path for _, path in found))
    hops = [
        parts.table(
            f"Path {number} of {len(paths)}" if paths[1:] else "Path, hop by hop",
            tables.ARC_COLUMNS,
            (tables.arc_row(snapshot, arc[port]) for port in path),
            note="Each hop's figures are for all of its traffic.",
        )
        for number, path in enumerate(paths[:PATHS_SHOWN], start=1)
    ]
    columns = ["job", "phase", "bytes", "granted", "ceiling"]
    grants = parts.table("Granted rates", columns, (_grant(f) for f, _ in found[:ROWS]), len(found))
    lost, charts = _end_to_end(snapshot, lambda key: key[:2] == pair)
    delay = sum(snapshot.indexed.topology.link[port].delay_seconds for port in paths[0])
    facts = [("lost", lost), ("declared delay", parts.duration(delay))]
    if not all(flow.pinned for flow, _ in found):
        facts.append(("path", "left to ECMP for lack of rules: this is one that it may pick"))
    arcs = np.unique([arc[port] for path in paths for port in path])
    title = f"{pair[0]} {ARROW} {pair[1]}"
    return _Detail("flow", title, arcs, facts, [hops[0], grants, *hops[1:]], charts)


def _grant(flow: PlannedFlow) -> list[Cell]:
    phase = flow.phase if flow.queue_pair is None else f"{flow.phase} #{flow.queue_pair}"
    figures = SIZE.format(flow.bytes), parts.rate(flow.rate_bps), parts.rate(flow.ceiling_bps)
    return [tables.job_cell(flow.job), phase, *figures]


def _end_to_end(snapshot: Snapshot, is_wanted: Callable[[Key], bool]) -> tuple[Cell, list[Json]]:
    """What some flows lost between their first switch and their last, and their charts."""
    traffic: list[Point] = []
    loss: list[Point] = []
    known = packets = lost = 0
    keys, wanted = None, []
    for entry in snapshot.measured.entries:
        table = entry.tables[Kind.FLOWS]
        if table.keys is not keys:
            keys, wanted = table.keys, [i for i, key in enumerate(table.keys) if is_wanted(key)]
        values = table.values[:, wanted]
        for line, value in zip((traffic, loss), rates(entry, values), strict=True):
            line.append((entry.end, value))
        known += int(values[Column.KNOWN].sum())
        packets += int(values[Column.PACKETS].sum())
        lost += int(values[Column.LOST].sum())
    charts = parts.charts(
        ("Traffic", "bit/s", {"sent": traffic}), ("Loss", "packets/s", {"end to end": loss})
    )
    return parts.lost(lost if known else np.nan, packets), charts


def _link(snapshot: Snapshot, _: Scene, ref: Ref) -> _Detail:
    port, topology = ref["link"], snapshot.indexed.topology
    if (link := topology.link.get(port)) is None:
        raise _MissingError(f"link at {port}")
    ends = port, link.other_end(port)
    facts: list[tuple[str, Cell]] = [("capacity", parts.rate(link.capacity))]
    if link.length:
        facts.append(("length", LENGTH.format(link.length)))
    facts.append(("declared delay", parts.duration(link.delay_seconds)))
    facts.append(("PFC", "on" if topology.has_pfc(link) else "off"))
    out = np.array([snapshot.indexed.arc[port]])
    found = _two_ways(snapshot, "link", ends, out)
    found.facts = facts + _troubles_at(snapshot, [*ends, *map(node_of, ends)])
    return found


def _bundle(snapshot: Snapshot, scene: Scene, ref: Ref) -> _Detail:
    first, second = (_box_number(snapshot, scene, ref.get(key, "")) for key in ("from", "to"))
    graph = snapshot.indexed.graph
    out = np.flatnonzero((scene.box_of[graph.tail] == first) & (scene.box_of[graph.head] == second))
    names = [f"{b.label} {b.nodes[0].role}" for b in (scene.boxes[first], scene.boxes[second])]
    found = _two_ways(snapshot, "links", names, out)
    found.facts = [("links", f"{len(out):,}"), ("capacity", parts.rate(graph.capacity[out].sum()))]
    return found


def _two_ways(snapshot: Snapshot, kind: str, names: Sequence[str], out: Ints) -> _Detail:
    arcs = np.union1d(out, out ^ 1)
    ways = [f"{name} {ARROW}" for name in names]
    series = zip(*(snapshot.measured.series(way) for way in (out, out ^ 1)), strict=True)
    traffic, lost, delay = (dict(zip(ways, lines, strict=True)) for lines in series)
    charts = parts.charts(
        ("Traffic", "bit/s", traffic), ("Loss", "packets/s", lost), ("Delay", "s", delay)
    )
    shown = [f(snapshot, arcs) for f in (tables.links, tables.jobs_on, tables.flows_on)]
    return _Detail(kind, f" {BOTH_WAYS} ".join(names), arcs, [], shown, charts)


def _node(snapshot: Snapshot, _: Scene, ref: Ref) -> _Detail:
    name, indexed = ref["node"], snapshot.indexed
    if (node := indexed.topology.node.get(name)) is None:
        raise _MissingError(f"node {name}")
    found = _around(snapshot, node.role, name, [name])
    found.facts += [("site", node.site)] if node.site else []
    if node.role is Role.HOST:
        found.facts.append(("GPUs", str(indexed.topology.gpus(name))))
    found.facts += _troubles_at(snapshot, [name, *indexed.topology.ports[name]])
    return found


def _group(snapshot: Snapshot, scene: Scene, ref: Ref) -> _Detail:
    box = scene.boxes[_box_number(snapshot, scene, ref["group"])]
    names = [node.name for node in box.nodes]
    found = _around(snapshot, parts.counted(len(names), box.nodes[0].role), box.label, names)
    found.facts.append(("unfold", parts.link(box.area.name or "fabric", {"open": box.area.name})))
    found.facts += _troubles_at(snapshot, names)
    return found


def _around(snapshot: Snapshot, kind: str, title: str, nodes: Sequence[str]) -> _Detail:
    graph = snapshot.indexed.graph
    out = np.flatnonzero(np.isin(graph.tail, [graph.number[name] for name in nodes]))
    arcs = np.union1d(out, out ^ 1)
    (sent, lost, _), (received, *_) = map(snapshot.measured.series, (out, out ^ 1))
    charts = parts.charts(
        ("Traffic", "bit/s", {"out": sent, "in": received}), ("Loss", "packets/s", {"out": lost})
    )
    shown = [
        tables.links(snapshot, arcs, ROWS),
        tables.jobs_on(snapshot, arcs),
        tables.flows_on(snapshot, arcs),
    ]
    return _Detail(kind, title, arcs, [("ports", f"{len(out):,}")], shown, charts)


def _found(snapshot: Snapshot, _: Scene, ref: Ref) -> _Detail:
    wanted = ref["find"].casefold()
    names = [(kind, name) for kind, name in _names(snapshot) if wanted in name.casefold()]
    names.sort(key=lambda each: each[1].casefold() != wanted)
    rows = ([parts.link(name, {kind: name}), kind] for kind, name in names[:ROWS])
    note = "" if names else "No job, node or port has that in its name."
    matches = parts.table("Matches", ["name", "kind"], rows, len(names), note)
    return _Detail("search", ref["find"], tables=[matches])


def _names(snapshot: Snapshot) -> Iterator[tuple[str, str]]:
    yield from (("job", name) for name in snapshot.plans)
    yield from (("node", name) for name in snapshot.indexed.topology.node)
    yield from (("link", port) for port in snapshot.indexed.arc)


def _box_number(snapshot: Snapshot, scene: Scene, node: str) -> int:
    if (number := snapshot.indexed.graph.number.get(node)) is None:
        raise _MissingError(f"node {node}")
    return int(scene.box_of[number])


def _troubles_at(snapshot: Snapshot, subjects: Sequence[str]) -> list[tuple[str, Cell]]:
    wanted = set(subjects)
    found = [trouble for trouble in snapshot.status.troubles if trouble.subject in wanted]
    # Those that have been moved away are in no table of what passes here.
    jobs = sorted({job for trouble in found for job in trouble.jobs})
    return _trouble_facts(found) + [("affects", tables.job_cell(j)) for j in jobs[:TROUBLES_SHOWN]]


def _trouble_facts(troubles: Iterable[Trouble]) -> list[tuple[str, Cell]]:
    return [
        (t.kind.replace("_", " "), parts.toned(f"{t.subject}: {t.message}", t.severity))
        for t in islice(troubles, TROUBLES_SHOWN)
    ]


_BUILDERS: dict[str, Callable[[Snapshot, Scene, Ref], _Detail]] = {
    "job": _job,
    "src": _flow,
    "link": _link,
    "from": _bundle,
    "node": _node,
    "group": _group,
    "find": _found,
}
