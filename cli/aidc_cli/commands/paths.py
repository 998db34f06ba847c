"""`aidc paths`: the controller's live plan."""

from typing import Annotated

import typer

from aidc_cli.connection import connect
from aidc_cli.options import DEFAULT_SERVER, Format, Output, Server
from aidc_cli.printing.plans import print_plan

app = typer.Typer()


@app.command()
def paths(
    name: Annotated[str | None, typer.Option("--job", help="Only this job's flows.")] = None,
    server: Server = DEFAULT_SERVER,
    output: Output = Format.TEXT,
) -> None:
    """Show the controller's live plan.

    Example: aidc paths --job llama -o json
    """
    with connect(server) as client:
        print_plan(client.get_plan(name), output)
