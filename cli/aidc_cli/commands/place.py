"""`aidc place`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from aidc import hostlist, schema
from aidc.errors import AidcError, InputError
from aidc.units import DURATION, SIZE
from aidc_cli.connection import connect
from aidc_cli.options import (
    DEFAULT_SERVER,
    Format,
    JobFile,
    Output,
    Server,
    read_jobs,
    read_topology,
    with_notes,
)
from aidc_cli.output import note, print_json

if TYPE_CHECKING:
    from aidc.job import Job
    from aidc.placement import Constraints, Placed

app = typer.Typer()

Offline = Annotated[
    Path | None,
    typer.Option("--topology", metavar="TOPOLOGY", help="Use this file, and no controller."),
]
Running = Annotated[
    list[Path] | None,
    typer.Option(metavar="JOB", help="With --topology, a file of running jobs. May be repeated."),
]
Free = Annotated[
    str | None,
    typer.Option(metavar="HOSTS", help="Choose from these. Default: all that no job uses."),
]
Count = Annotated[
    int | None, typer.Option(help="How many hosts. Default: as many as the job lists.")
]
Keep = Annotated[
    bool, typer.Option("--keep", help="The job is running: change as few hosts as possible.")
]
Without = Annotated[
    str | None, typer.Option(metavar="HOSTS", help="Give up these hosts. Implies --keep.")
]


@app.command()
def place(
    job_file: JobFile,
    free: Free = None,
    count: Count = None,
    keep: Keep = False,
    without: Without = None,
    topology_file: Offline = None,
    running: Running = None,
    server: Server = DEFAULT_SERVER,
    output: Output = Format.TEXT,
) -> None:
    """Pick and order a job's hosts, for the least long-haul traffic and harm to running jobs.

    Example: aidc place examples/train.yaml --topology examples/two-sites.yaml
    --free 'a-h[1-3],b-h[1-3]' > placed.yaml
    """
    from aidc.formats.exports.job import job_yaml
    from aidc.formats.jobs import open_job
    from aidc.placement import UNPLACED, Constraints

    if running and not topology_file:
        raise AidcError("--running needs --topology: a controller knows its own jobs")
    source = with_notes(open_job(job_file, hosts=UNPLACED))
    try:
        constraints = schema.read(
            Constraints, {"free": free, "count": count, "keep": keep, "without": without}
        )
    except InputError as error:
        raise AidcError(f"--{error}") from None
    if free is not None and not constraints.free:
        raise AidcError("--free names no host")  # as when sinfo finds none; it must not mean all
    with source.document.located():
        try:
            placement = _place(source.job, constraints, topology_file, running or [], server)
        except InputError as error:
            if (first := error.problems[0]).path[:1] != ("constraints",):
                raise
            is_given = first.path[1] != "free" or free is not None
            raise AidcError(f"--{first.path[1]}: " * is_given + first.cause) from None
    if output is Format.JSON:
        print_json(placement)
    else:
        print(job_yaml(placement.job), end="")
        _explain(placement)


def _place(
    job: "Job",
    constraints: "Constraints",
    topology_file: Path | None,
    running: list[Path],
    server: str,
) -> "Placed":
    if topology_file:
        from aidc_te import placement

        topology = read_topology(topology_file)
        return placement.place(topology, job, constraints, read_jobs(topology, running)[1])
    with connect(server) as client:
        return client.place(job, constraints)


def _explain(placement: "Placed") -> None:
    """On stderr, since stdout is a job file."""
    cost = placement.cost
    lines = {
        "sites": ", ".join(f"{count:,} in {site}" for site, count in placement.sites.items()),
        "added": hostlist.fold(placement.added),
        "removed": hostlist.fold(placement.removed),
        "modelled": f"{SIZE.format(cost.long_haul_bytes)} on the long haul and "
        f"{DURATION.format(cost.seconds)} of communication per iteration; "
        f"harm to running jobs {placement.harm:.0%}",
    }
    for line in (*(f"{key}: {text}" for key, text in lines.items() if text), *placement.notes):
        note(line)
