"""`aidc discover`: the cables that LLDP finds, beside the declared ones."""

from pathlib import Path
from typing import Annotated

import typer

from aidc.errors import AidcError
from aidc.units import RATE
from aidc_cli.connection import connect_telemetry
from aidc_cli.options import DEFAULT_SERVER, Format, Output, Server, quantity
from aidc_cli.output import note, print_json, print_table, write_file

app = typer.Typer()


@app.command()
def discover(
    write: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the switches as a topology, in YAML.")
    ] = None,
    capacity: Annotated[
        float,
        typer.Option(
            parser=quantity(RATE),
            metavar="RATE",
            help="The capacity of links that are not declared.",
        ),
    ] = "400Gbps",  # type: ignore[assignment]
    server: Server = DEFAULT_SERVER,
    output: Output = Format.TEXT,
) -> None:
    """Find the cables between the connected switches by LLDP, and compare them with the topology.

    Example: aidc discover --write switches.yaml
    """
    import yaml

    from aidc.formats.exports.own import as_written

    with connect_telemetry(server) as telemetry:
        found = telemetry.discover(capacity)
    if found.topology is None:
        raise AidcError("the controller reaches no switch: connect one, or serve with --gnmi")
    if write:
        write_file(write, yaml.safe_dump(as_written(found.topology), sort_keys=False))
        note(f"Wrote {write}. Add the hosts, and check the roles and sites.")
    if output is Format.JSON:
        print_json(found)
        return
    print_table(
        ["port", "is cabled to", "declared"],
        (
            [c.a, c.b, "yes" if c.as_declared else f"no: {c.declared_peer or 'none'}"]
            for c in found.cables
        ),
    )
