"""`aidc undrain`: put a drained link or switch back to work."""

import typer

from aidc.operations import OPERATOR
from aidc_cli.commands.drain import Force, Owner, Target, wait_and_explain
from aidc_cli.connection import connect
from aidc_cli.options import CONFIRM_SECONDS, DEFAULT_SERVER, Format, Output, Server, WaitByDefault
from aidc_cli.output import print_json

app = typer.Typer()


@app.command()
def undrain(
    target: Target,
    owner: Owner = OPERATOR,
    force: Force = False,
    wait: WaitByDefault = None,
    server: Server = DEFAULT_SERVER,
    output: Output = Format.TEXT,
) -> None:
    """Let a drained link or switch carry traffic again.

    Example: aidc undrain a-s0
    """
    with connect(server) as client:
        client.undrain(target, owner=owner, force=force)
        if wait != 0:
            wait_and_explain(client, wait or CONFIRM_SECONDS)
        drains = client.get_operations().drains
    if output is Format.JSON:
        print_json({"drains": drains})
    elif others := [d.owner for d in drains if d.owner != owner and d.is_of(target, d.owner)]:
        print(f"{target} stays drained by {', '.join(others)}")
    else:
        print(f"{target} is {'returning' if wait == 0 else 'back in use'}")
