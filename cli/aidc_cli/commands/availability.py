"""`aidc availability`: a training job's goodput under simulated failures."""

from pathlib import Path
from typing import Annotated

import typer

from aidc.errors import AidcError
from aidc.units import DURATION
from aidc_cli import conditions as flags
from aidc_cli.options import (
    Format,
    JobFile,
    Output,
    TopologyFile,
    quantity,
    read_topology,
    with_notes,
)
from aidc_cli.output import print_assumptions, print_json, print_table

app = typer.Typer()


@app.command()
def availability(
    topology_file: TopologyFile,
    job_file: JobFile,
    failures_file: Annotated[
        Path | None,
        typer.Option("--failures", metavar="FILE", help="Failure rates and recovery times."),
    ] = None,
    duration: Annotated[
        float | None,
        typer.Option(
            parser=quantity(DURATION),
            metavar="DURATION",
            help="How long to simulate. Default: until 30,000 faults.",
        ),
    ] = None,
    seed: int = 1,
    measured_step: flags.MeasuredStep = None,
    measured_in_one_site: flags.InOneSite = False,
    gpu_link: flags.GpuLink = None,
    window: flags.Window = None,
    acknowledged: flags.Acknowledged = False,
    output: Output = Format.TEXT,
) -> None:
    """Simulate failures and repairs: a training job's goodput, and which part costs most.

    Example: aidc availability examples/two-sites.yaml examples/train.yaml
    """
    conditions = flags.read(locals())
    from aidc.formats.jobs import open_job
    from aidc_sim import availability as model
    from aidc_sim.availability.failures import load_failures

    if duration is not None and duration < 1:
        raise AidcError("--duration: must be a second or more")
    failures = load_failures(failures_file) if failures_file else model.Failures()
    topology, source = read_topology(topology_file), with_notes(open_job(job_file))
    with source.document.located():
        found = model.availability(topology, source.job, failures, conditions, duration, seed)
    if output is Format.JSON:
        print_json(found)
        return
    low, high = found.confidence_interval
    print(f"Goodput {found.goodput:.3%} (modelled; 95% interval {low:.3%} to {high:.3%}).")
    print(f"A checkpoint every {found.checkpoint_interval_seconds / 60:,.1f} min.")
    print(f"The part that costs most: {found.costliest_part or 'none'}.\n")
    print_table(
        ["cause", "time lost", "parts", "failures a year"],
        ([x.cause, f"{x.share:.3%}", x.parts, f"{x.failures_per_year:,.2f}"] for x in found.losses),
    )
    print_assumptions(found.assumptions)
