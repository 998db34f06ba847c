"""From a ref to what the page shows of the job, flow, link, node or table that it chooses."""

from collections.abc import Callable

import numpy as np

from aidc.troubles import Severity
from aidc_controller.web.view import equipment, overview, parts, tables
from aidc_controller.web.view.chosen import Chosen, MissingError
from aidc_controller.web.view.flow import flow
from aidc_controller.web.view.indexed import Scene
from aidc_controller.web.view.job import job
from aidc_controller.web.view.parts import Json, Ref
from aidc_controller.web.view.snapshot import Snapshot
from aidc_controller.web.view.throttling import throttling

_PAGING = ("table", "row")
"""With these, a ref chooses some rows of one table on a page."""
_BYPASS = "on: traffic follows ECMP, so the loads and the jobs' paths here are only the plan's"


def detail(snapshot: Snapshot, scene: Scene, ref: Ref) -> Json | None:
    build = next((build for key, build in _BUILDERS.items() if key in ref), None)
    if build is None:
        return None
    whole = {key: value for key, value in ref.items() if key not in _PAGING}
    try:
        found = build(snapshot, scene, ref)
    except MissingError as error:
        found = Chosen("not found", f"There is no {error}")
    if len(found.arcs):
        table, charts = throttling(snapshot, set(tables.switches_of(snapshot, found.arcs)))
        found.tables.append(table)
        found.charts += charts
        if snapshot.operations.bypass:
            found.facts.append(("bypass", parts.toned(_BYPASS, Severity.WARNING)))
    if one := next((each for each in found.tables if each.title == ref.get("table")), None):
        row = ref.get("row", "")[:12]
        found.facts = [("back to", parts.link(found.title, whole))]
        shown = [one.page(whole, int(row) if row.isdecimal() else 0)]
    else:
        shown = [each.top(whole) for each in found.tables if len(each.items) or each.note]
    graph = snapshot.indexed.graph
    ends = np.concatenate([graph.tail[found.arcs], graph.head[found.arcs]])
    return {
        "kind": found.kind,
        "title": found.title,
        "facts": [(name, value) for name, value in found.facts if value],
        "tables": shown,
        "charts": found.charts,
        "lanes": np.flatnonzero(scene.count(found.arcs)).tolist(),
        "boxes": np.unique(scene.box_of[ends]).tolist(),
    }


def _fabric(snapshot: Snapshot, _: Scene, __: Ref) -> Chosen:
    return Chosen("overview", "The whole fabric", tables=overview.listings(snapshot))


_BUILDERS: dict[str, Callable[[Snapshot, Scene, Ref], Chosen]] = {
    "job": job,
    "src": flow,
    "link": equipment.link,
    "from": equipment.bundle,
    "node": equipment.node,
    "group": equipment.group,
    "table": _fabric,
}
