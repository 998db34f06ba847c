"""The console as one HTML file, which holds the answers that a server would give."""

import base64
import hashlib
import json
import re
from collections import defaultdict, deque
from collections.abc import Iterator

from aidc.plan import Plan, PlannedFlow
from aidc.topology import Topology
from aidc.troubles import Severity, Status, Trouble
from aidc_controller.status.troubles import plan_troubles
from aidc_controller.web.assets import assets, content_policy
from aidc_controller.web.view.details import detail
from aidc_controller.web.view.drawing import drawing
from aidc_controller.web.view.indexed import IndexedTopology
from aidc_controller.web.view.measured import Arcs, Measured
from aidc_controller.web.view.overview import overview
from aidc_controller.web.view.parts import Ref
from aidc_controller.web.view.planned import JobPlan
from aidc_controller.web.view.snapshot import Snapshot

MAX_BYTES = 6_000_000
"""Of answers. Those that take the most clicks to reach are left out."""

_IMPORT = re.compile(r'^import \{[^}]*\} from "\./(.+)";\n', re.MULTILINE)


def plan_page(topology: Topology, plan: Plan) -> str:
    """Of a plan that no controller runs."""
    return page(plan_snapshot(topology, plan))


def plan_snapshot(topology: Topology, plan: Plan) -> Snapshot:
    indexed = IndexedTopology(topology)
    flows: dict[str, list[PlannedFlow]] = defaultdict(list)
    for flow in plan.flows:
        flows[flow.job].append(flow)
    faults = {lack.job: str(lack) for lack in plan.shortfalls}
    faults |= {p.job: f"no route from {p.src} to {p.dst}" for p in reversed(plan.unrouted)}
    plans = {job: JobPlan(indexed, flows[job], is_live=False) for job in [*flows, *faults]}
    degraded = (Trouble(Severity.FAULT, "job_degraded", *fault) for fault in faults.items())
    status = Status(troubles=(*degraded, *plan_troubles(plan.summary)))
    return Snapshot(indexed, plans, plan.summary, status, Measured(Arcs(indexed)))


def page(snapshot: Snapshot, max_bytes: int = MAX_BYTES) -> str:
    script, style = _script("main.js", set()), assets()["console.css"]
    policy = content_policy(script=_digest(script), style=_digest(style), connect="'none'")
    # Without a "<", no name can end the element that holds it.
    answers = f"[{','.join(_answers(snapshot, max_bytes))}]".replace("<", "\\u003c")
    top, rest = assets()["index.html"].split('<link rel="stylesheet" href="console.css">')
    middle, bottom = rest.split('<script type="module" src="main.js"></script>')
    return (
        f'{top}<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        f"<style>{style}</style>{middle}"
        f'<script type="application/json" id="answers">{answers}</script>\n'
        f'<script type="module">{script}</script>{bottom}'
    )


def _answers(snapshot: Snapshot, max_bytes: int) -> Iterator[str]:
    """Follow every ref, nearest first. Each answer is an area, a ref, and what they show."""
    first = overview(snapshot)
    yield json.dumps([None, {}, first])
    waiting: deque[tuple[str, Ref]] = deque([("", {}), *(("", ref) for ref in _refs(first))])
    seen = set()
    while waiting and max_bytes > 0:
        opened, ref = waiting.popleft()
        opened, ref = (ref["open"], {}) if "open" in ref else (opened, ref)
        if (key := (opened, *ref.items())) in seen:
            continue
        seen.add(key)
        scene = snapshot.indexed.scene(opened)
        answer = detail(snapshot, scene, ref) or drawing(snapshot, scene)
        found = [(opened, inner) for inner in _refs(answer)]
        # A job's flows are what most readers come for.
        waiting.extendleft(reversed(found)) if "job" in ref else waiting.extend(found)
        text = json.dumps([opened, ref, answer], separators=(",", ":"))
        max_bytes -= len(text)
        yield text


def _refs(value: object) -> Iterator[Ref]:
    if isinstance(value, dict):
        if value.get("opens") is not None:
            yield {"open": value["opens"]}
        if "ref" in value:
            yield value["ref"]
        elif "points" not in value:
            yield from _refs(list(value.values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _refs(item)


def _script(name: str, included: set[str]) -> str:
    """A module after those that it imports. They come to share one scope."""
    if name in included:
        return ""
    included.add(name)
    text = assets()[name]
    imported = "".join(_script(module, included) for module in _IMPORT.findall(text))
    return imported + _IMPORT.sub("", text)


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
