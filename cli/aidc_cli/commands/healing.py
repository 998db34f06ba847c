"""`aidc healing`: the automatic quarantine of links that lose packets."""

from enum import StrEnum
from typing import Annotated

import typer

from aidc_cli.connection import connect_telemetry
from aidc_cli.options import DEFAULT_SERVER, Format, Output, Server
from aidc_cli.output import print_json

app = typer.Typer()


class Setting(StrEnum):
    ON = "on"
    OFF = "off"


@app.command()
def healing(
    setting: Annotated[
        Setting | None, typer.Argument(help="Leave it out to see the present setting.")
    ] = None,
    server: Server = DEFAULT_SERVER,
    output: Output = Format.TEXT,
) -> None:
    """Show what is counted and quarantined, or turn automatic quarantine on or off.

    Example: aidc healing off
    """
    with connect_telemetry(server) as telemetry:
        found = telemetry.set_healing(setting is Setting.ON) if setting else telemetry.accounting()
    if output is Format.JSON:
        print_json(found)
        return
    uncounted = ", ".join(found.uncounted_switches) or "any switch"
    print(f"Healing is {'on' if found.healing else 'off'}.")
    print(f"In quarantine: {', '.join(found.quarantined) or 'no link'}.")
    print("Every switch is counting." if found.counting else f"No counts from {uncounted}.")
    print(f"Flows counted: {found.counted_flows:,}; without room: {found.uncounted_flows:,}.")
