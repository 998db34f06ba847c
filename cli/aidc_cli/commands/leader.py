"""`aidc leader`: which of the controller's replicas leads."""

import typer

from aidc_cli.connection import connect
from aidc_cli.options import DEFAULT_SERVER, Format, Output, Server
from aidc_cli.output import print_json

app = typer.Typer()


@app.command()
def leader(server: Server = DEFAULT_SERVER, output: Output = Format.TEXT) -> None:
    """Print the address of the replica that leads.

    Example: aidc leader --server ctl1:50051,ctl2:50051
    """
    with connect(server) as client:
        address = client.leader()
    if output is Format.JSON:
        print_json({"leader": address})
    else:
        print(address)
