"""What experiments have in common: their input files, their progress and their results."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from aidc.units import RATE
from aidc_lab.lab import Lab

INPUTS = Path(__file__).parent / "inputs"


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


class Result(Protocol):
    """A dataclass, whose fields are the JSON output, in base units."""

    def sections(self) -> Iterator[str | Table]:
        """The same for people to read, as paragraphs and tables."""
        ...


def describe(lab: Lab) -> str:
    """A paragraph on the lab that some figures come from."""
    layout = lab.layout
    slower = f"{layout.scale:,.0f} times slower than" if layout.scale > 1 else "as fast as"
    return (
        f"Measured in Mininet, on {len(layout.topology.switches)} Open vSwitch switches under the"
        f" real controller. Links run {slower} declared (NICs at"
        f" {RATE.format(layout.settings.nic_rate)}); delays are real."
    ) + "".join(f" Note: {note}." for note in lab.notes)
