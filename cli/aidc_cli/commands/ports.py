"""`aidc ports`: the state and counters of switch ports."""

from typing import Annotated

import typer

from aidc_cli.connection import connect_telemetry
from aidc_cli.options import DEFAULT_SERVER, Format, Output, Server
from aidc_cli.output import print_json, print_table
from aidc_cli.printing.measurements import count_text

app = typer.Typer()

_COLUMNS = {
    "packets in": "received_packets",
    "packets out": "sent_packets",
    "bytes in": "received_bytes",
    "bytes out": "sent_bytes",
    "errors": "errors",
    "discards in": "received_discards",
    "discards out": "sent_discards",
    "queue drops": "queue_drops",
    "PFC in": "received_pauses",
    "PFC out": "sent_pauses",
}
"""A column that no switch has is left out."""


@app.command()
def ports(
    switch: Annotated[str, typer.Argument(metavar="SWITCH", help="Only this switch.")] = "",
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
    columns = {
        title: field
        for title, field in _COLUMNS.items()
        if not found or any(field not in port.missing for port in found)
    }
    print_table(
        ["port", "state", *columns],
        (
            [p.port, "up" if p.up else "down", *(count_text(p, f) for f in columns.values())]
            for p in found
        ),
    )
