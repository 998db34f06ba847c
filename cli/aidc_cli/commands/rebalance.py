"""`aidc rebalance`: plan all of the controller's jobs afresh."""

import typer

from aidc.units import count_of
from aidc_cli.connection import connect
from aidc_cli.options import DEFAULT_SERVER, DryRun, Format, Output, Server
from aidc_cli.output import print_json

app = typer.Typer()


@app.command()
def rebalance(
    dry_run: DryRun = False, server: Server = DEFAULT_SERVER, output: Output = Format.TEXT
) -> None:
    """Plan all jobs afresh, and move flows if that lowers the load.

    Example: aidc rebalance --dry-run
    """
    with connect(server) as client:
        result = client.rebalance(validate_only=dry_run)
    before, after = result.before.max_load, result.after.max_load
    if output is Format.JSON:
        print_json(result)
    elif result.moved_flows:
        verb = "would move" if dry_run else "moved"
        flows = count_of(result.moved_flows, "flow")
        print(f"{verb} {flows}: modelled max_load {before:.3f} to {after:.3f}")
    else:
        print(f"a fresh plan is no better: modelled max_load stays {before:.3f}")
