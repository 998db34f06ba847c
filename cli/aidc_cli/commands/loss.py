"""`aidc loss`: the packets that links, switches and flows have lost."""

import dataclasses
from typing import TYPE_CHECKING, Annotated

import typer

from aidc.units import SIZE, count_of
from aidc_cli.connection import connect_telemetry
from aidc_cli.options import DEFAULT_SERVER, At, Format, Last, Output, Server
from aidc_cli.output import note, print_json, print_table
from aidc_cli.printing.measurements import (
    NOTHING_MEASURED,
    clock,
    count_text,
    lost_text,
    silent_text,
    timing_cells,
)

if TYPE_CHECKING:
    from aidc.telemetry import Loss

app = typer.Typer()


@app.command()
def loss(
    job: Annotated[
        str, typer.Option(metavar="NAME", help="Only this job's flows and their links.")
    ] = "",
    last: Last = "600s",  # type: ignore[assignment]
    at: At = None,
    wait: Annotated[
        bool, typer.Option(help="First wait a few intervals, for the packets sent just now.")
    ] = True,
    server: Server = DEFAULT_SERVER,
    output: Output = Format.TEXT,
) -> None:
    """Show the packets that each link, switch and flow has lost, and why.

    Example: aidc loss --last 60s --job llama
    """
    with connect_telemetry(server) as telemetry:
        found = telemetry.loss(last, at, job=job, wait=wait)
    if output is Format.JSON:
        print_json(dataclasses.asdict(found))  # what was not measured is null, and not left out
    elif not found.end_time:
        note(NOTHING_MEASURED)
    else:
        _print_loss(found)


def _print_loss(found: "Loss") -> None:
    lost = sum(link.lost_packets for link in found.links)
    print(f"Measured from {clock(found.start_time)} to {clock(found.end_time)}:", end=" ")
    if found.links and all("lost_packets" in link.missing for link in found.links):
        print("loss on links between switches is unknown.")
    else:
        is_range = any(link.max_silent_packets > link.silent_packets for link in found.links)
        verb = "known to be lost" if is_range else "lost"
        print(f"{count_of(lost, 'packet')} {verb} on links between switches.")
    shown = [k for k in found.links if k.packets or k.lost_packets or not k.known_periods]
    shown += (edge for edge in found.edges if edge.lost_packets)
    if shown:
        print()
        columns = ["packets", "traffic", "lost", "silent", "congestion", "errors", "since", "delay"]
        print_table(
            ["port", "to", *columns, "unknown intervals"],
            (
                [
                    *(k.port, k.peer, f"{k.packets:,}", SIZE.format(k.bytes), lost_text(k)),
                    silent_text(k),
                    *(count_text(k, "congestion_packets"), count_text(k, "error_packets")),
                    *(clock(k.first_loss_time), timing_cells(k)[0], k.unknown_periods),
                ]
                for k in sorted(shown, key=lambda link: -link.lost_packets)
            ),
        )
    if found.switches:
        print()
        print_table(
            ["switch", "packets", "lost inside"],
            ([s.switch, f"{s.packets:,}", f"{s.lost_packets:,}"] for s in found.switches),
        )
    if flows := [flow for flow in found.flows if flow.lost_packets]:
        print()
        print_table(
            ["job", "src", "dst", "packets", "lost"],
            ([",".join(f.jobs), f.src, f.dst, f"{f.packets:,}", lost_text(f)] for f in flows),
        )
