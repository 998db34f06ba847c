"""The pages of a link, a node, and the bundles and groups that stand for many of them."""

from collections.abc import Sequence

import numpy as np

from aidc.topology import Node, Role, node_of
from aidc.units import LENGTH, count_of
from aidc_controller.web.view import bgp, news, parts, tables
from aidc_controller.web.view.chosen import Chosen, Facts, MissingError
from aidc_controller.web.view.indexed import Scene
from aidc_controller.web.view.link_state import link_state
from aidc_controller.web.view.listing import ROWS, Listing
from aidc_controller.web.view.parts import ARROW, Cell, Json, Ref
from aidc_controller.web.view.snapshot import Snapshot
from aidc_te.flows import Ints

BOTH_WAYS = "\N{LEFT RIGHT ARROW}"


def link(snapshot: Snapshot, _: Scene, ref: Ref) -> Chosen:
    port, indexed = ref["link"], snapshot.indexed
    if (cable := indexed.topology.link.get(port)) is None:
        raise MissingError(f"link at {port}")
    ends = port, cable.other_end(port)
    addresses = (f"{address} at {end}" for end in ends if (address := indexed.address(end)))
    facts: Facts = [
        *link_state(snapshot, port),
        ("ends", [tables.node_cell(node_of(ends[0])), ", ", tables.node_cell(node_of(ends[1]))]),
        ("address", ", ".join(addresses)),
        ("capacity", parts.rate(cable.capacity)),
        ("length", LENGTH.format(cable.length) if cable.length else ""),
        ("declared delay", parts.duration(cable.delay_seconds)),
        ("PFC", "on" if indexed.topology.has_pfc(cable) else "off"),
    ]
    out = np.array([indexed.arc[port]])
    shown = _tables(snapshot, out, [*ends, *map(node_of, ends)])
    title = f" {BOTH_WAYS} ".join(ends)
    return Chosen("link", title, _both(out), facts, shown, _charts_by_way(snapshot, ends, out))


def bundle(snapshot: Snapshot, scene: Scene, ref: Ref) -> Chosen:
    first, second = (_box_number(snapshot, scene, ref.get(key, "")) for key in ("from", "to"))
    graph = snapshot.indexed.graph
    out = np.flatnonzero((scene.box_of[graph.tail] == first) & (scene.box_of[graph.head] == second))
    names = [f"{b.label} {b.nodes[0].role}" for b in (scene.boxes[first], scene.boxes[second])]
    facts: Facts = [("links", f"{len(out):,}"), ("capacity", parts.rate(graph.capacity[out].sum()))]
    shown = _tables(snapshot, out, _ports(snapshot, out))
    title = f" {BOTH_WAYS} ".join(names)
    return Chosen("links", title, _both(out), facts, shown, _charts_by_way(snapshot, names, out))


def node(snapshot: Snapshot, _: Scene, ref: Ref) -> Chosen:
    name, topology = ref["node"], snapshot.indexed.topology
    if (one := topology.node.get(name)) is None:
        raise MissingError(f"node {name}")
    found = _around(snapshot, one.role, name, [one])
    found.facts.append(("site", one.site or ""))
    if one.role is Role.HOST:
        found.facts.append(("GPUs", str(topology.gpus(name))))
        found.tables.insert(1, _nics(snapshot, name))
    else:
        found.facts += [
            ("driver", one.effective_driver),
            ("management", one.management or ""),
            ("loopback", one.loopback or ""),
            ("AS", str(one.asn or "")),
        ]
    return found


def group(snapshot: Snapshot, scene: Scene, ref: Ref) -> Chosen:
    box = scene.boxes[_box_number(snapshot, scene, ref["group"])]
    kind = count_of(len(box.nodes), box.nodes[0].role)
    found = _around(snapshot, kind, box.label, box.nodes)
    found.facts.append(("unfold", parts.link(box.area.name or "fabric", {"open": box.area.name})))
    return found


def _around(snapshot: Snapshot, kind: str, title: str, nodes: Sequence[Node]) -> Chosen:
    graph, names = snapshot.indexed.graph, [each.name for each in nodes]
    out = np.flatnonzero(np.isin(graph.tail, [graph.number[name] for name in names]))
    (sent, lost, _), (received, *_) = map(snapshot.measured.series, (out, out ^ 1))
    charts = parts.charts(
        ("Traffic", "bit/s", {"out": sent, "in": received}), ("Loss", "packets/s", {"out": lost})
    )
    statuses = filter(None, map(snapshot.switches.get, names))
    sites = {each.site for each in nodes} | {status.out_of_touch for status in statuses}
    shown = _tables(snapshot, out, [*names, *_ports(snapshot, out), *filter(None, sites)], ROWS)
    shown.insert(1, bgp.sessions(snapshot, nodes))
    return Chosen(kind, title, _both(out), [("ports", f"{len(out):,}")], shown, charts)


def _tables(
    snapshot: Snapshot, out: Ints, subjects: Sequence[str], links_shown: int = tables.LINK_ROWS
) -> list[Listing]:
    """`subjects` are the names whose troubles and events belong on the page."""
    arcs, troubles = _both(out), news.troubles_at(snapshot, subjects)
    named = {job for each in troubles if each.kind != "site_out_of_touch" for job in each.jobs}
    return [
        news.troubles(snapshot, troubles),
        tables.links(snapshot, arcs, links_shown),
        tables.jobs_on(snapshot, arcs, named),
        news.events(snapshot, news.events_at(snapshot, subjects)),
        tables.flows_on(snapshot, arcs),
    ]


def _nics(snapshot: Snapshot, host: str) -> Listing:
    indexed = snapshot.indexed

    def row(nic: str) -> list[Cell]:
        return [parts.link(nic, {"link": nic}), indexed.address(nic), indexed.topology.peer(nic)]

    return Listing("NICs", ["NIC", "address", "cabled to"], indexed.topology.ports[host], row)


def _charts_by_way(snapshot: Snapshot, names: Sequence[str], out: Ints) -> list[Json]:
    ways = [f"{name} {ARROW}" for name in names]
    series = zip(*(snapshot.measured.series(way) for way in (out, out ^ 1)), strict=True)
    traffic, lost, delay = (dict(zip(ways, lines, strict=True)) for lines in series)
    return parts.charts(
        ("Traffic", "bit/s", traffic), ("Loss", "packets/s", lost), ("Delay", "s", delay)
    )


def _both(out: Ints) -> Ints:
    return np.union1d(out, out ^ 1)


def _ports(snapshot: Snapshot, out: Ints) -> list[str]:
    ports: list[str] = snapshot.indexed.graph.port_array[_both(out)].tolist()
    return ports


def _box_number(snapshot: Snapshot, scene: Scene, name: str) -> int:
    if (number := snapshot.indexed.graph.number.get(name)) is None:
        raise MissingError(f"node {name}")
    return int(scene.box_of[number])
