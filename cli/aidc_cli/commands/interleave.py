"""`aidc interleave`: start offsets that let periodic jobs take turns on long links."""

from typing import TYPE_CHECKING

import typer

from aidc.units import DURATION
from aidc_cli.connection import connect
from aidc_cli.options import DEFAULT_SERVER, Format, OptionalFiles, Output, Server, read_files
from aidc_cli.output import note, print_json, print_table

if TYPE_CHECKING:
    from aidc.interleaving import Interleaving

app = typer.Typer()


@app.command()
def interleave(
    files: OptionalFiles = None, server: Server = DEFAULT_SERVER, output: Output = Format.TEXT
) -> None:
    """Give periodic jobs start offsets, so that their bursts take turns on long links.

    Example: aidc interleave examples/spare-wavelengths.yaml examples/turns.yaml
    """
    if files:
        topology, traffic = read_files(files)
        from aidc_te import interleaving

        found = interleaving.interleave(topology, [one.job for one in traffic])
    else:
        with connect(server) as client:
            found = client.interleave()
    if output is Format.JSON:
        print_json(found)
    else:
        _print_turns(found)


def _print_turns(found: "Interleaving") -> None:
    for rotation in found.rotations:
        rows = (
            (t.job, t.offset_seconds, t.period_seconds, t.own_period_seconds, t.burst_seconds)
            for t in rotation.turns
        )
        print_table(
            ["job", "offset", "period", "own period", "burst"],
            ([job, *map(DURATION.format, times)] for job, *times in rows),
        )
        print(
            f"\nModelled: {rotation.excess:.0%} of their long-haul bytes find the link full,"
            f" against {rotation.excess_together:.0%} if their bursts start together.\n"
        )
    for each in found.left_out:
        print(f"{each.job} may start at any time: {each.reason}")
    if found.rotations:
        print("Assumptions:", *found.assumptions, sep="\n  ")
    elif not found.left_out:
        note("there are no jobs")
