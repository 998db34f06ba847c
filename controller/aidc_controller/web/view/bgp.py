"""The BGP sessions, and what became of the pins that were sent over them."""

from collections.abc import Iterable, Iterator

from aidc.status import PinCounts, SwitchState, SwitchStatus
from aidc.topology import Driver, Node
from aidc_controller.web.view import parts
from aidc_controller.web.view.listing import Listing
from aidc_controller.web.view.parts import UNKNOWN, Cell
from aidc_controller.web.view.snapshot import Snapshot
from aidc_controller.web.view.tables import LINK_ROWS, node_cell

_COLUMNS = ("switch", "session", "pins sent", "installed", "fallen back", "missing")


def sessions(snapshot: Snapshot, nodes: Iterable[Node]) -> Listing:
    """Of the BGP switches among these, worst first."""
    names = (node.name for node in nodes if node.driver is Driver.BGP)
    found = sorted(filter(None, map(snapshot.switches.get, names)), key=_rank)
    note = ""
    if found[1:]:
        up = sum(_session(switch) == "up" for switch in found)
        note = f"{up:,} of {len(found):,} sessions are up."
    if any(switch.pins and switch.pins.unconfirmed for switch in found):
        note += " Only gNMI can show which pins a switch has installed."
    return Listing("BGP sessions and pins", _COLUMNS, found, _row, note.strip(), LINK_ROWS)


def pin_figures(pins: PinCounts | None) -> Iterator[tuple[str, Cell, str]]:
    """The fabric's total, as a name, a value and how it was come by."""
    if pins and pins.sent:
        if pins.unconfirmed == pins.sent:
            yield "pins sent", f"{pins.sent:,}", f"installed: {UNKNOWN}"
        else:
            said = f"{pins.installed:,} of {pins.sent:,}"
            how = "measured, at least" if pins.unconfirmed else "measured"
            yield "pins installed", parts.alarming(said, pins.fallen_back + pins.missing > 0), how


def _row(switch: SwitchStatus) -> list[Cell]:
    pins, counts = switch.pins, list[Cell]([UNKNOWN] * 3)
    if switch.out_of_touch or not pins:
        return [node_cell(switch.name), _session(switch), "", "", "", ""]
    if not pins.unconfirmed:
        lacking = (parts.alarming(f"{n:,}", n > 0) for n in (pins.fallen_back, pins.missing))
        counts = [f"{pins.installed:,}", *lacking]
    return [node_cell(switch.name), _session(switch), f"{pins.sent:,}", *counts]


def _session(switch: SwitchStatus) -> Cell:
    if switch.out_of_touch:
        return parts.alarming("out of touch")
    if switch.state is SwitchState.DISCONNECTED:
        return parts.alarming("down")
    # A controller that only observes dials no switch.
    return "up" if switch.pins or switch.graceful_restart is not None else "not opened"


def _rank(switch: SwitchStatus) -> tuple[bool, int, int]:
    pins = switch.pins or PinCounts()
    return _session(switch) == "up", -pins.fallen_back - pins.missing, -pins.sent
