"""`aidc bypass`: go back to plain ECMP, or return from it."""

from typing import Annotated

import typer

from aidc_cli.connection import connect
from aidc_cli.options import CONFIRM_SECONDS, DEFAULT_SERVER, Format, Output, Server, WaitByDefault
from aidc_cli.output import print_json

app = typer.Typer()


@app.command()
def bypass(
    off: Annotated[bool, typer.Option("--off", help="Put the planned rules back.")] = False,
    wait: WaitByDefault = None,
    server: Server = DEFAULT_SERVER,
    output: Output = Format.TEXT,
) -> None:
    """Take the planned rules out of the switches, which leaves plain ECMP. Jobs are kept.

    Example: aidc bypass
    """
    with connect(server) as client:
        revision = client.set_bypass(not off)
        if wait != 0:
            client.wait_installed(wait or CONFIRM_SECONDS)
    if output is Format.JSON:
        print_json({"bypass": not off, "revision": revision})
    else:
        print("traffic follows the plan" if off else "traffic follows ECMP: end this with --off")
