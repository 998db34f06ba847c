"""`aidc plan`: compute paths and rates from files."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from aidc.errors import AidcError, InputError, Problem, refuse_if_any
from aidc.units import DURATION
from aidc_cli.options import (
    Format,
    HtmlFile,
    JobFiles,
    Output,
    TopologyFile,
    quantity,
    read_jobs,
    read_topology,
)
from aidc_cli.output import check_targets, progress, write_file
from aidc_cli.printing.plans import print_diff, print_plan

if TYPE_CHECKING:
    from aidc.formats import JobSource
    from aidc.plan import Plan

app = typer.Typer()

TimeLimit = Annotated[
    float | None,
    typer.Option(
        parser=quantity(DURATION),
        metavar="DURATION",
        help="Stop after this long, with the best plan so far.",
    ),
]


@app.command()
def plan(
    topology_file: TopologyFile,
    job_files: JobFiles,
    diff: Annotated[
        Path | None,
        typer.Option(
            metavar="PLAN",
            help="Start from this output of `plan -o json`, move few flows, and show the changes.",
        ),
    ] = None,
    fail: Annotated[
        list[str] | None,
        typer.Option(metavar="PORT|SWITCH", help="What if this link or switch went down?"),
    ] = None,
    time_limit: TimeLimit = None,
    html: HtmlFile = None,
    output: Output = Format.TEXT,
) -> None:
    """Plan the paths and rates of jobs, without a controller.

    Example: aidc plan examples/two-sites.yaml examples/train.yaml --fail a-gw0
    """
    from aidc_te import planning

    check_targets(None, html, [topology_file, *job_files, *filter(None, [diff])])
    topology = read_topology(topology_file)
    sources, traffic = read_jobs(topology, job_files)
    before = _read_plan(diff) if diff else None
    try:
        live = planning.without(topology, fail) if fail else topology
    except InputError as error:
        raise AidcError(f"--fail: {topology_file}: {error}") from None

    with progress() as report:
        if fail and before is None:
            before = planning.plan(topology, traffic, time_limit=time_limit, progress=report)
        made = planning.plan(live, traffic, previous=before, time_limit=time_limit, progress=report)
        if html:
            from aidc_controller.web.export import plan_page

            report("drawing")
            write_file(html, plan_page(live, made, fail or (), before))
    if before is None:
        print_plan(made, output)
    else:
        print_diff(made, planning.diff(before, made), output)
    refuse_what_is_unmet(made, sources)


def _read_plan(path: Path) -> "Plan":
    from aidc.formats.document import parse
    from aidc.formats.text import read_text
    from aidc.plan import Plan

    documents = parse(read_text(path), str(path))
    if len(documents) != 1 or not isinstance(data := documents[0].data, dict):
        raise AidcError(f"{path}: expected one plan, as `aidc plan -o json` prints it")
    data.pop("diff", None)
    return documents[0].read(Plan)


def refuse_what_is_unmet(made: "Plan", sources: list["JobSource"]) -> None:
    """After the plan is printed, since the other flows are planned all the same."""
    file = {source.job.name: source.document.file for source in sources}
    counts = Counter(pair.job for pair in made.unrouted)
    problems = [Problem(str(lack), file=file[lack.job]) for lack in made.shortfalls]
    for pair in made.unrouted:
        if count := counts.pop(pair.job, 0):
            others = f", nor for {count - 1:,} more of its NIC pairs" if count > 1 else ""
            cause = f"job {pair.job}: no route from {pair.src} to {pair.dst}{others}"
            problems.append(Problem(cause, file=file[pair.job]))
    refuse_if_any(problems)
