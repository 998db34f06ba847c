"""`aidc metrics`: the controller's Prometheus metrics."""

import typer

from aidc_cli.connection import connect_telemetry
from aidc_cli.options import DEFAULT_SERVER, Format, Output, Server
from aidc_cli.output import print_json

app = typer.Typer()


@app.command()
def metrics(server: Server = DEFAULT_SERVER, output: Output = Format.TEXT) -> None:
    """Print the Prometheus metrics, which the controller also serves over HTTP at /metrics.

    Example: aidc metrics
    """
    with connect_telemetry(server) as telemetry:
        text = telemetry.metrics()
    if output is Format.JSON:
        print_json({"text": text})
    else:
        print(text, end="")
