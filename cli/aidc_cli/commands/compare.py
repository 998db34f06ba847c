"""`aidc compare`: the plan beside ECMP and other ways to choose paths."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

import typer

from aidc.errors import AidcError
from aidc.units import DURATION, count_of
from aidc_cli.commands.plan import TimeLimit, refuse_what_is_unmet
from aidc_cli.options import Format, JobFiles, Output, TopologyFile, read_jobs, read_topology
from aidc_cli.output import check_targets, print_json, print_table, progress, write_file
from aidc_cli.printing.plans import planning_gain

if TYPE_CHECKING:
    from aidc_te.compare import PathChooser

app = typer.Typer()


@app.command()
def compare(
    topology_file: TopologyFile,
    job_files: JobFiles,
    seeds: Annotated[
        int, typer.Option(min=1, max=1000, help="How many hash seeds to try for ECMP.")
    ] = 20,
    planner: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE.py:FUNCTION", help="Run a planner of your own as well."),
    ] = None,
    time_limit: TimeLimit = None,
    plot: Annotated[Path | None, typer.Option(help="Plot the loads: PNG, SVG or PDF.")] = None,
    csv: Annotated[Path | None, typer.Option(help="Write the table as CSV.")] = None,
    output: Output = Format.TEXT,
) -> None:
    """Compare the plan with ECMP, least-loaded greedy and ideal spraying.

    Example: aidc compare examples/two-sites.yaml examples/train.yaml --plot loads.png
    """
    from aidc.prediction import Conditions
    from aidc_te.compare import compare as run
    from aidc_te.compare import export

    check_targets(plot, csv, [topology_file, *job_files])
    topology = read_topology(topology_file)
    sources, traffic = read_jobs(topology, job_files)
    own = {name: _load_planner(name) for name in planner or ()}
    with progress() as report:
        made, results = run(
            topology,
            traffic,
            seeds=seeds,
            planners=own,
            time_limit=time_limit,
            progress=report,
            conditions=Conditions(),
        )
    bound = made.summary.lower_bound
    if output is Format.JSON:
        print_json({"basis": "modelled", "seeds": seeds, "lower_bound": bound, "schemes": results})
    else:
        print_table(
            ["scheme", "max load", "best", "worst", "links over 1", "iteration", "seconds"],
            (
                [
                    r.scheme,
                    *(f"{load:.3f}" for load in (r.max_load, r.best_max_load, r.worst_max_load)),
                    f"{r.overloaded_links:.1f}",
                    DURATION.format(r.iteration_seconds) if r.iteration_seconds else "-",
                    f"{r.seconds:.3f}",
                ]
                for r in results
            ),
        )
        drawn = count_of(seeds, "seed")
        print(f"\nModelled loads; ECMP over {drawn}. The plan's lower bound is {bound:.4g}.")
        if len(sources) > 1:
            print(f"The iteration is that of {sources[0].job.name}, beside the other jobs.")
        planned, hashed = (result.iteration_seconds for result in results[:2])
        if planned and hashed:
            print(planning_gain(planned, hashed, "ECMP with 1 queue pair"))
    if csv:
        write_file(csv, export.to_csv(results))
    if plot:
        write_file(plot, export.to_plot(results, bound, plot.suffix[1:].lower()))
    refuse_what_is_unmet(made, sources)


def _load_planner(name: str) -> "PathChooser":
    """Errors inside the user's own code keep their traceback."""
    import runpy

    file, _, function = name.rpartition(":")
    if not file:
        raise AidcError(f"--planner: {name!r} is not like mine.py:choose")
    if not Path(file).is_file():
        raise AidcError(f"--planner: {file}: there is no such file")
    if not callable(chooser := runpy.run_path(file).get(function)):
        raise AidcError(f"--planner: {file} has no function named {function!r}")
    return cast("PathChooser", chooser)
