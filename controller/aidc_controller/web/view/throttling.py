"""What flow control has done, from the agents' counters. They count by switch, not by flow."""

from collections import Counter
from collections.abc import Collection, Mapping
from itertools import pairwise

from aidc_controller.web.view import parts
from aidc_controller.web.view.listing import Listing
from aidc_controller.web.view.measured import Point
from aidc_controller.web.view.parts import Cell, Json
from aidc_controller.web.view.snapshot import Snapshot
from aidc_controller.web.view.tables import LINK_ROWS, node_cell

COUNTERS = {"notifications_sent": "notifications", "cnps_sent": "CNPs", "pauses_sent": "pauses"}


def throttling(snapshot: Snapshot, switches: Collection[str]) -> tuple[Listing, list[Json]]:
    """A table by switch and, if any sender was slowed, a chart."""
    totals: Counter[tuple[str, str]] = Counter()
    lines: dict[str, list[Point]] = {name: [] for name in COUNTERS.values()}
    for (before, old), (time, new) in pairwise(snapshot.agent_counts):
        step: Counter[str] = Counter()
        for switch in (s for s, counts in new.items() if s in switches and counts != old.get(s)):
            for counter, name in COUNTERS.items():
                grown = _growth(old.get(switch, new[switch]), new[switch], counter)
                totals[switch, name] += grown
                step[name] += grown
        for name, line in lines.items():
            line.append((time, step[name] / (time - before)))
    busy = list(dict.fromkeys(switch for (switch, _), count in totals.most_common() if count))

    def row(switch: str) -> list[Cell]:
        return [node_cell(switch), *(f"{totals[switch, name]:,}" for name in lines)]

    if not snapshot.is_live:
        note = ""
    elif busy:
        note = "For all flows through each switch. Congested ones notify; first hops slow senders."
    elif any(s in switches for _, attached in snapshot.agent_counts[-1:] for s in attached):
        note = "No sender has been slowed."
    else:
        note = "No switch here has an agent attached."
    table = Listing("Throttling", ["switch", *lines], busy, row, note, LINK_ROWS)
    return table, parts.charts(("Throttling", "frames/s", lines)) if busy else []


def _growth(old: Mapping[str, int], new: Mapping[str, int], counter: str) -> int:
    """A counter that has fallen is that of an agent that started again."""
    before, after = old.get(counter, 0), new.get(counter, 0)
    return after - before if after >= before else after
