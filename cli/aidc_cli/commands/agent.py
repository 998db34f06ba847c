"""`aidc agent`: run flow control on a Linux switch."""

import re
from typing import Annotated

import typer

from aidc.fields import LARGEST, Range, number
from aidc.units import DURATION, SIZE
from aidc_cli.connection import connect
from aidc_cli.options import DEFAULT_SERVER, Format, Output, Server, in_range, quantity
from aidc_cli.output import print_json, print_table

app = typer.Typer()


@app.command()
def agent(
    switch: Annotated[str, typer.Argument(metavar="SWITCH", help="Its name in the topology.")],
    server: Server = DEFAULT_SERVER,
    interfaces: Annotated[
        str,
        typer.Option(
            metavar="PATTERN", help="The name of a port's interface, with {label} or {number}."
        ),
    ] = "{label}",
    period: Annotated[
        float,
        typer.Option(
            parser=quantity(DURATION),
            metavar="DURATION",
            help="How often limits are sent. The same on all switches.",
        ),
    ] = "4ms",  # type: ignore[assignment]
    slowdown: Annotated[
        float,
        typer.Option(
            parser=in_range(Range(number, 1.0, LARGEST)),
            metavar="FACTOR",
            help="In a lab: how much slower the links run.",
        ),
    ] = 1.0,
    buffer: Annotated[
        float | None,
        typer.Option(
            parser=quantity(SIZE), metavar="SIZE", help="In a lab: what a queue really holds."
        ),
    ] = None,
    priority: Annotated[
        list[str] | None,
        typer.Option(
            metavar="DSCP=N", help="Pause this DSCP at priority N. Default: its top three bits."
        ),
    ] = None,
    output: Output = Format.TEXT,
) -> None:
    """Run flow control on this Linux switch until stopped, then print its counters.

    It takes its policy from the controller, and keeps the last one while the controller is away.
    The lab starts one on every switch.

    Example: aidc agent a-l0 --server 10.0.0.1:50051 --interfaces 'swp{number}'
    """
    import logging

    from aidc_flowctl.agent import process

    size, priorities = round(buffer or 0) or None, dict(map(_priority, priority or ()))
    settings = process.Settings(switch, period, interfaces, slowdown, size, priorities)
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    counters = dict(sorted(process.run(connect(server), settings).items()))
    if output is Format.JSON:
        print_json({"switch": switch, "counters": counters})
    else:
        print_table(["counter", "count"], counters.items())


def _priority(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d\d?)=([0-7])", text, re.ASCII)
    if not found or int(found[1]) > 63:
        cause = f"{text!r:.40} is not like 26=3: a DSCP up to 63, and a priority up to 7"
        raise typer.BadParameter(cause, param_hint="--priority")
    return int(found[1]), int(found[2])
