"""`aidc trace`: one NIC pair's path, with what was measured at each hop."""

import dataclasses
from typing import Annotated

import typer

from aidc_cli.connection import connect_telemetry
from aidc_cli.options import DEFAULT_SERVER, At, Format, Last, Output, Server
from aidc_cli.output import note, print_json, print_table
from aidc_cli.printing.measurements import NOTHING_MEASURED, clock, lost_text, timing_cells

app = typer.Typer()


@app.command()
def trace(
    src: Annotated[str, typer.Argument(metavar="SRC", help="A NIC, its address, or a host.")],
    dst: Annotated[str, typer.Argument(metavar="DST", help="The receiver, in the same way.")],
    last: Last = "60s",  # type: ignore[assignment]
    at: At = None,
    server: Server = DEFAULT_SERVER,
    output: Output = Format.TEXT,
) -> None:
    """Show the path from one NIC to another, now or earlier, with each hop's figures.

    Example: aidc trace a-h0 b-h1:eth1 --at 14:05:30
    """
    with connect_telemetry(server) as telemetry:
        found = telemetry.trace(src, dst, last, at)
    if output is Format.JSON:
        print_json(dataclasses.asdict(found))
        return
    how = {"default": "one of the paths that ECMP may choose (modelled)"}
    print(f"{found.src} to {found.dst}: {how.get(found.source, f'the {found.source} path')}.")
    if found.caveat:
        note(f"warning: {found.caveat}.")
    if not found.end_time:
        print(*(hop.link.port for hop in found.hops))
        note(NOTHING_MEASURED)
        return
    if flow := found.flow:
        print(f"The flow lost {lost_text(flow)} of {flow.packets:,} packets.")
    print(f"Measured from {clock(found.start_time)} to {clock(found.end_time)}:\n")
    ends = found.hops[0], found.hops[-1]
    columns = ["flow arrived", "flow lost before", "link packets", "link lost"]
    print_table(
        ["leaves by", *columns, "delay", "jitter"],
        (
            [
                hop.link.port,
                *(
                    "-" if n is None else f"{n:,}"
                    for n in (hop.flow_packets, hop.flow_lost_packets)
                ),
                f"{hop.link.packets:,}",
                "-" if hop in ends and "lost_packets" in hop.link.missing else lost_text(hop.link),
                *timing_cells(hop.link),
            ]
            for hop in found.hops
        ),
    )
