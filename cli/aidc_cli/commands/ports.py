"""`aidc ports`: the state and counters of switch ports."""

from typing import Annotated

import typer

from aidc.units import SIZE
from aidc_cli.connection import connect_telemetry
from aidc_cli.options import DEFAULT_SERVER, Format, Output, Server
from aidc_cli.output import print_json, print_table

app = typer.Typer()


@app.command()
def ports(
    switch: Annotated[str, typer.Argument(metavar="SWITCH", help="Default: all.")] = "",
    server: Server = DEFAULT_SERVER,
    output: Output = Format.TEXT,
) -> None:
    """Show each switch port's state and its own counters.

    Example: aidc ports a-l0
    """
    with connect_telemetry(server) as telemetry:
        found = telemetry.ports(switch)
    if output is Format.JSON:
        print_json({"ports": found})
        return
    print_table(
        ["port", "state", "packets in", "packets out", "bytes in", "bytes out", "errors"],
        (
            [
                *(p.port, "up" if p.up else "down", f"{p.received_packets:,}"),
                *(f"{p.sent_packets:,}", SIZE.format(p.received_bytes), SIZE.format(p.sent_bytes)),
                f"{p.errors:,}",
            ]
            for p in found
        ),
    )
