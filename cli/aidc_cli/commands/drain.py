"""`aidc drain`: move traffic off a link or a switch."""

from typing import Annotated

import typer

from aidc.client import Client
from aidc.operations import OPERATOR, Drain, DrainStage
from aidc_cli.connection import connect
from aidc_cli.options import (
    CONFIRM_SECONDS,
    DEFAULT_SERVER,
    DryRun,
    Format,
    Output,
    Server,
    WaitByDefault,
)
from aidc_cli.output import note, print_json

app = typer.Typer()

Target = Annotated[
    str, typer.Argument(metavar="TARGET", help="A switch, or the port at either end of a link.")
]
Owner = Annotated[str, typer.Option(help="Whose drain it is. An owner lifts only its own.")]
Force = Annotated[
    bool, typer.Option("--force", help="Go on without switches that cannot be steered.")
]

QUIET_SECONDS = 3.0


def wait_and_explain(client: Client, seconds: float) -> tuple[Drain, ...]:
    """Wait for the drains. If they take more than a moment, say which switches hold them up."""
    if seconds > QUIET_SECONDS:
        drains = client.get_operations(QUIET_SECONDS).drains
        if any(drain.stage is not DrainStage.DRAINED for drain in drains):
            for trouble in client.get_status().troubles:
                if trouble.kind == "drain_waiting":
                    note(f"{trouble.subject}: {trouble.message}")
    return client.wait_drains(seconds)


@app.command()
def drain(
    target: Target,
    reason: Annotated[str, typer.Option(help="A note for whoever finds the drain later.")] = "",
    owner: Owner = OPERATOR,
    dry_run: DryRun = False,
    force: Force = False,
    wait: WaitByDefault = None,
    server: Server = DEFAULT_SERVER,
    output: Output = Format.TEXT,
) -> None:
    """Move all traffic off a link or a switch, without loss. It never takes a last path.

    Example: aidc drain a-s0 --reason "new optics"
    """
    with connect(server) as client:
        found = client.drain(target, reason, owner=owner, validate_only=dry_run, force=force)
        if wait != 0 and not dry_run:
            drains = wait_and_explain(client, wait or CONFIRM_SECONDS)
            found = next((d for d in drains if d.is_of(target, owner)), found)
    if output is Format.JSON:
        print_json(found)
    elif dry_run:
        print(f"{target} can be drained")
    elif found.suspended:
        print(f"{target} still carries traffic: failures have made it a last path")
    else:
        print(f"{target} is {found.stage.lower()}")
    if found.caveat:
        note(f"warning: {found.caveat}.")
