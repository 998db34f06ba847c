"""`aidc demo`: one training job across two sites, under ECMP and under the plan."""

from enum import StrEnum
from functools import partial
from typing import Annotated

import typer

from aidc_cli.options import Format, HtmlFile, Output
from aidc_cli.output import note, progress, write_file
from aidc_cli.printing.experiments import print_result

app = typer.Typer()


class Backend(StrEnum):
    AUTO = "auto"
    MININET = "mininet"
    MODEL = "model"


@app.command()
def demo(
    backend: Annotated[
        Backend,
        typer.Option(help="Where to run. auto uses Mininet if it can, or else model switches."),
    ] = Backend.AUTO,
    html: HtmlFile = None,
    output: Output = Format.TEXT,
) -> None:
    """Run a training job across two sites, under ECMP and under the plan.

    Example: aidc demo --html demo.html
    """
    from aidc_lab.doctor import obstacle
    from aidc_lab.experiments import balance

    if backend is Backend.AUTO and (reason := obstacle()):
        note(f"The lab cannot run here ({reason}); `aidc lab doctor` says what to do.")
        note("Using the controller's model fabric instead.\n")
        backend = Backend.MODEL
    with progress() as report:
        compare = balance.model if backend is Backend.MODEL else balance.run
        result = compare(report, on_page=partial(write_file, html) if html else None)
    print_result(result, output)
