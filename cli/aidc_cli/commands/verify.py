"""`aidc verify`: compare the switches' tables with the wanted ones."""

from typing import Annotated

import typer

from aidc_cli.connection import connect
from aidc_cli.options import DEFAULT_SERVER, Format, Output, Server
from aidc_cli.output import print_json

app = typer.Typer()


@app.command()
def verify(
    repair: Annotated[bool, typer.Option("--repair", help="Also put right what differs.")] = False,
    server: Server = DEFAULT_SERVER,
    output: Output = Format.TEXT,
) -> None:
    """Read every switch's tables and compare them with the wanted ones. Exits 1 if any differs.

    Example: aidc verify
    """
    with connect(server) as client:
        found = client.verify(repair=repair)
    if output is Format.JSON:
        print_json(found)
    else:
        for difference in found.differences:
            print(f"{difference.switch}: {difference}", *difference.examples, sep="\n  ")
        right = found.switches - len(found.differences)
        print(f"{right:,} of {found.switches:,} switches hold exactly the wanted rules")
        if found.pins:
            print(f"BGP pins: {found.pins}")
    raise typer.Exit(bool(found.differences))
