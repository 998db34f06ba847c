"""`aidc paths`: the controller's live plan."""

from typing import Annotated

import typer

from aidc.errors import AidcError
from aidc_cli.connection import connect
from aidc_cli.options import DEFAULT_SERVER, Format, Output, Server
from aidc_cli.printing.intents import print_intent
from aidc_cli.printing.plans import print_plan

app = typer.Typer()


@app.command()
def paths(
    name: Annotated[str | None, typer.Option("--job", help="Only this job's flows.")] = None,
    switch: Annotated[
        str | None, typer.Option(help="Show this switch's routes, pins and fences instead.")
    ] = None,
    server: Server = DEFAULT_SERVER,
    output: Output = Format.TEXT,
) -> None:
    """Show the controller's live plan.

    Example: aidc paths --job llama -o json
    """
    if name and switch:
        raise AidcError("give --job or --switch, not both: a switch's rules serve all jobs")
    with connect(server) as client:
        if switch is None:
            print_plan(client.get_plan(name), output)
        else:
            print_intent(client.get_intent(switch), output)
