"""`aidc agents`: the switch agents that are attached to the controller."""

import typer

from aidc_cli.connection import connect
from aidc_cli.options import DEFAULT_SERVER, Format, Output, Server
from aidc_cli.output import note, print_json, print_table

app = typer.Typer()


@app.command()
def agents(server: Server = DEFAULT_SERVER, output: Output = Format.TEXT) -> None:
    """List the switch agents that are attached, and what they have sent and dropped.

    Example: aidc agents
    """
    from aidc_flowctl.agent.uplink import list_agents

    with connect(server) as client:
        found = list_agents(client)
    if output is Format.JSON:
        print_json({"agents": found})
    elif not found:
        note("No agent is attached. Start one on each switch with `aidc agent`.")
    else:
        names = sorted({name for each in found for name in each.counters})
        print_table(
            ["switch", "policy", *(name.replace("_", " ") for name in names)],
            (
                [each.switch, "current" if each.current else "behind"]
                + [each.counters.get(name, 0) for name in names]
                for each in found
            ),
        )
