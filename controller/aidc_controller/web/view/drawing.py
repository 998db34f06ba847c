"""The map: boxes by site and layer, and the bundles between them with their readings."""

from collections.abc import Iterable

import numpy as np

from aidc.topology import node_of
from aidc.troubles import Severity
from aidc.units import count_of
from aidc_controller.web.view import parts
from aidc_controller.web.view.areas import Box
from aidc_controller.web.view.indexed import Scene
from aidc_controller.web.view.parts import Json, Ref
from aidc_controller.web.view.snapshot import Snapshot


def drawing(snapshot: Snapshot, scene: Scene) -> Json:
    indexed, measured = snapshot.indexed, snapshot.measured
    arcs = np.arange(len(indexed.arc))
    readings = {"load": snapshot.load, "traffic": measured.traffic, "loss": measured.loss}
    states = {
        "down": snapshot.is_down,
        "quarantined": snapshot.is_quarantined,
        "drained": snapshot.is_drained,
        "dark": snapshot.is_dark,
    }
    counts = {"links": arcs} | {name: arcs[is_so] for name, is_so in states.items()}
    ports = np.zeros(2 * len(scene.ends) + 1, np.int64)
    ports[scene.lane_of] = arcs
    columns = {name: scene.count(found)[::2].tolist() for name, found in counts.items()}
    by_lane = {
        name: [parts.short(value) for value in scene.worst(values).tolist()]
        for name, values in readings.items()
    }
    graph, bundles = indexed.graph, []
    losing = scene.count(arcs[snapshot.is_losing]).tolist()
    long_haul = scene.total(graph.capacity * (graph.long & ~snapshot.is_out_of_use))[::2]
    for index, (first, second) in enumerate(scene.ends.tolist()):
        ref = {"from": scene.boxes[first].key, "to": scene.boxes[second].key}
        if columns["links"][index] == 1:
            ref = {"link": graph.ports[ports[2 * index]]}
        bundles.append(
            {"ends": [first, second], "ref": ref}
            | {"label": parts.rate(long_haul[index]) if long_haul[index] else ""}
            | {"losing": losing[2 * index : 2 * index + 2]}
            | {name: values[index] for name, values in columns.items()}
            | {name: values[2 * index : 2 * index + 2] for name, values in by_lane.items()}
        )
    tones = dict(_tones(snapshot, scene))
    return {
        "trail": [parts.link(a.label, {"open": a.name}) for a in indexed.areas.trail[scene.opened]],
        "sites": indexed.topology.sites,
        "out_of_touch": [site.name for site in snapshot.status.sites if not site.in_touch],
        "is_exact": measured.is_exact,
        "boxes": [_box(box, tones.get(index)) for index, box in enumerate(scene.boxes)],
        "bundles": bundles,
    }


def box_ref(box: Box) -> Ref:
    return {"node" if len(box.nodes) == 1 else "group": box.key}


def _box(box: Box, tone: Severity | None) -> Json:
    first, is_group = box.nodes[0], len(box.nodes) > 1
    return {
        "label": box.label,
        "holds": count_of(len(box.nodes), first.role) if is_group else "",
        "site": first.site,
        "role": first.role,
        "tier": first.role.tier,
        "ref": box_ref(box),
        "opens": box.area.name if is_group else None,
        "tone": tone,
    }


def _tones(snapshot: Snapshot, scene: Scene) -> Iterable[tuple[int, Severity]]:
    """The worst comes last. A link's trouble shows on its bundle, unless a box hides the link."""
    indexed = snapshot.indexed
    for trouble in reversed(snapshot.status.troubles):
        subject = trouble.subject
        if trouble.kind == "site_out_of_touch":
            own = (index for index, box in enumerate(scene.boxes) if box.nodes[0].site == subject)
            yield from ((index, trouble.severity) for index in own)
        is_hidden = subject in indexed.arc and scene.lane_of[indexed.arc[subject]] < 0
        if is_hidden or (subject in indexed.topology.node and not trouble.kind.startswith("job_")):
            yield int(scene.box_of[indexed.graph.number[node_of(subject)]]), trouble.severity
