"""`aidc events`: what the controller has noticed and done."""

import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from aidc_cli.connection import connect_telemetry
from aidc_cli.options import DEFAULT_SERVER, Format, Output, Server
from aidc_cli.output import print_json
from aidc_cli.printing.measurements import clock

if TYPE_CHECKING:
    from aidc.events import Event

app = typer.Typer()


@app.command()
def events(
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Keep printing, one event a line.")
    ] = False,
    job: Annotated[
        str, typer.Option(metavar="NAME", help="Only the events that affect this job.")
    ] = "",
    server: Server = DEFAULT_SERVER,
    output: Output = Format.TEXT,
) -> None:
    """Show what the controller has noticed and done: which link, since when, and which jobs.

    Example: aidc events --follow
    """
    with connect_telemetry(server) as telemetry, suppress(KeyboardInterrupt):
        found = telemetry.watch_events() if follow else telemetry.events()
        wanted = (event for event in found if job in ("", event.subject, *event.jobs))
        if output is Format.JSON and not follow:
            print_json({"events": list(wanted)})
            return
        for event in wanted:
            if output is Format.JSON:
                print_json(event)
            else:
                print(_line(event))
            sys.stdout.flush()


def _line(event: "Event") -> str:
    jobs = f" (jobs: {', '.join(event.jobs)})" if event.jobs else ""
    return f"{clock(event.time)}  {event.kind}  {event.subject}: {event.message}{jobs}"
