"""The console as one HTML file, which holds the answers that a server would give."""

import base64
import hashlib
import json
import re
from collections import deque
from collections.abc import Iterator, Mapping, Sequence

from aidc.plan import Plan
from aidc.topology import Topology
from aidc_controller.web.assets import assets, content_policy
from aidc_controller.web.plan_snapshot import plan_snapshot
from aidc_controller.web.view.details import detail
from aidc_controller.web.view.drawing import drawing
from aidc_controller.web.view.names import names
from aidc_controller.web.view.overview import overview
from aidc_controller.web.view.parts import Ref
from aidc_controller.web.view.snapshot import Snapshot

MAX_BYTES = 6_000_000
"""Of answers. Those that take the most clicks to reach are left out."""

_SETTINGS = ("open", "colour", "seconds")
"""The parts of a view's address that are not its ref."""
_IMPORT = re.compile(r'^import \{[^}]*\} from "\./(.+)";\n', re.MULTILINE)


def plan_page(
    topology: Topology, plan: Plan, failed: Sequence[str] = (), before: Plan | None = None
) -> str:
    """Of a plan that no controller runs. `plan_snapshot` explains the arguments."""
    return page(plan_snapshot(topology, plan, failed, before))


def page(
    snapshot: Snapshot, view: Mapping[str, str] | None = None, max_bytes: int = MAX_BYTES
) -> str:
    """The file opens at `view`, which holds the parameters of an address in the console."""
    script, style = _script("main.js", set()), assets()["console.css"]
    policy = content_policy(script=_digest(script), style=_digest(style), connect="'none'")
    # Without a "<", no name can end the element that holds it.
    answers = f"[{','.join(_answers(snapshot, view or {}, max_bytes))}]".replace("<", "\\u003c")
    top, rest = assets()["index.html"].split('<link rel="stylesheet" href="console.css">')
    middle, bottom = rest.split('<script type="module" src="main.js"></script>')
    return (
        f'{top}<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        f"<style>{style}</style>{middle}"
        f'<script type="application/json" id="answers">{answers}</script>\n'
        f'<script type="module">{script}</script>{bottom}'
    )


def _answers(snapshot: Snapshot, view: Mapping[str, str], max_bytes: int) -> Iterator[str]:
    """Follow every ref, nearest first. Each answer is an area, a ref, and what they show.

    The first belongs to no area, and holds what every view needs.
    """
    first, area = overview(snapshot), view.get("open", "")
    common = {"overview": first, "names": names(snapshot.indexed), "jobs": [*snapshot.plans]}
    yield json.dumps([None, {}, common | {"start": view}], separators=(",", ":"))
    chosen = {key: value for key, value in view.items() if key not in _SETTINGS}
    needed: list[tuple[str, Ref]] = [("", {}), (area, {}), (area, chosen)]
    waiting, seen = deque([*needed, *(("", ref) for ref in _refs(first))]), set()
    while waiting and (max_bytes > 0 or waiting[0] in needed):
        opened, ref = waiting.popleft()
        opened, ref = (ref["open"], {}) if "open" in ref else (opened, ref)
        if (key := (opened, *sorted(ref.items()))) in seen:
            continue
        seen.add(key)
        scene = snapshot.indexed.scene(opened)
        if not (answer := detail(snapshot, scene, ref) if ref else drawing(snapshot, scene)):
            continue
        found = [(opened, inner) for inner in _refs(answer)]
        # Most readers come for what was on the screen, or for a job's flows.
        is_wanted = ref == chosen if chosen else ref.keys() == {"job"}
        waiting.extendleft(reversed(found)) if is_wanted else waiting.extend(found)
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
