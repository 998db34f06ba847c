"""`aidc delay`: measured one-way delay and jitter."""

import dataclasses
from typing import TYPE_CHECKING, Annotated

import typer

from aidc_cli.connection import connect_telemetry
from aidc_cli.options import DEFAULT_SERVER, At, Format, Last, Output, Server
from aidc_cli.output import note, print_json, print_table
from aidc_cli.printing.measurements import timing_cells

if TYPE_CHECKING:
    from aidc.telemetry import Delay

app = typer.Typer()

_NO_TIMES = "No packet was timed. That takes traffic, and `aidc agent` on both switches."


@app.command()
def delay(
    first: Annotated[
        str | None, typer.Argument(metavar="FROM", help="A switch, host, NIC or address.")
    ] = None,
    second: Annotated[
        str | None, typer.Argument(metavar="TO", help="The node at the other end.")
    ] = None,
    last: Last = "600s",  # type: ignore[assignment]
    at: At = None,
    server: Server = DEFAULT_SERVER,
    output: Output = Format.TEXT,
) -> None:
    """Show one-way delay and jitter: of every link, or between two nodes on a path.

    Example: aidc delay a-l0 b-l1
    """
    if first and not second:
        raise typer.BadParameter("give both FROM and TO, or neither")
    with connect_telemetry(server) as telemetry:
        if first and second:
            _print_delay(telemetry.delay(first, second, last, at), output)
            return
        links = telemetry.loss(last, at).links
    timed = [link for link in links if link.delay_seconds is not None or link.clock_offset]
    if output is Format.JSON:
        print_json({"links": [dataclasses.asdict(link) for link in timed]})
    elif timed:
        print_table(
            ["port", "to", "delay", "jitter"], ([k.port, k.peer, *timing_cells(k)] for k in timed)
        )
    else:
        note(_NO_TIMES)


def _print_delay(found: "Delay", output: Format) -> None:
    if output is Format.JSON:
        print_json(dataclasses.asdict(found))
    elif found.packets:
        row = [found.from_switch, found.to_switch, *timing_cells(found), found.packets]
        print_table(["from", "to", "delay", "jitter", "packets timed"], [row])
    else:
        note(_NO_TIMES)
