"""`aidc predict`: a job's modelled iteration time, memory and efficiency."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from aidc import fields
from aidc.errors import AidcError
from aidc.units import DURATION, LENGTH, RATE, SIZE
from aidc_cli import conditions as flags
from aidc_cli.options import Format, JobFile, Output, TopologyFile, read_topology, with_notes
from aidc_cli.output import (
    check_targets,
    note,
    print_assumptions,
    print_json,
    print_table,
    write_file,
)
from aidc_cli.printing.plans import planning_gain

if TYPE_CHECKING:
    from aidc.prediction import Memory, Prediction, Serving
    from aidc_te.prediction.sweep import Sweep

app = typer.Typer()

_SWEPT: dict[str, tuple[Callable[[object], float], Callable[[float], str]]] = {
    "distance": (fields.length, LENGTH.format),
    "bandwidth": (fields.rate, RATE.format),
    "gpus": (fields.whole_number(1, 2**31), "{:,.0f}".format),
}


@app.command()
def predict(
    topology_file: TopologyFile,
    job_file: JobFile,
    sweep: Annotated[
        str | None,
        typer.Option(
            metavar="AXIS[=A,B...]", help="Vary distance, bandwidth or gpus: distance=0km,500km."
        ),
    ] = None,
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Plot the sweep.")] = None,
    paths: flags.Paths = None,
    queue_pairs: flags.QueuePairs = None,
    seeds: flags.Seeds = None,
    beside: Annotated[
        list[Path] | None, typer.Option(metavar="JOB", help="A file of jobs that share the fabric.")
    ] = None,
    measured_step: flags.MeasuredStep = None,
    measured_in_one_site: flags.InOneSite = False,
    gpu_memory: flags.GpuMemory = None,
    gpu_link: flags.GpuLink = None,
    window: flags.Window = None,
    send_window: flags.SendWindow = None,
    acknowledged: flags.Acknowledged = False,
    prefill_tflops: flags.PrefillTflops = None,
    memory_bandwidth: flags.MemoryBandwidth = None,
    decode_batch: flags.DecodeBatch = None,
    first_token_limit: flags.FirstTokenLimit = None,
    token_limit: flags.TokenLimit = None,
    output: Output = Format.TEXT,
) -> None:
    """Predict a job's iteration time, and its efficiency against one ideal site.

    Example: aidc predict examples/two-sites.yaml examples/train.yaml --sweep distance
    """
    conditions = flags.read(locals())
    from aidc.formats.jobs import load_jobs, open_job
    from aidc_te import prediction
    from aidc_te.prediction import sweep as sweeps
    from aidc_te.traffic import expand

    if plot and not sweep:
        raise AidcError("--plot draws a sweep: add --sweep distance, bandwidth or gpus")
    check_targets(plot, None, [topology_file, job_file, *(beside or ())])
    axis, values = _read_sweep(sweep) if sweep else (None, [])
    topology, source = read_topology(topology_file), with_notes(open_job(job_file))
    others = list(map(with_notes, load_jobs(job_file, *beside)[1:])) if beside else []
    for other in others:
        with other.document.located():
            expand(topology, other.job)
    neighbours = [other.job for other in others]
    if not axis:
        with source.document.located():
            found = prediction.predict(topology, source.job, conditions, neighbours)
        print_json(found) if output is Format.JSON else _print_prediction(found)
        return
    with source.document.located():
        swept = sweeps.sweep(
            topology, source.job, conditions, sweeps.Axis(axis), values, neighbours
        )
    if plot:
        write_file(plot, sweeps.to_plot(swept, plot.suffix[1:].lower()))
        note(f"wrote {plot}")
    print_json(swept) if output is Format.JSON else _print_sweep(swept)


def _read_sweep(text: str) -> tuple[str, list[float]]:
    axis, _, listed = (part.strip() for part in text.partition("="))
    if axis not in _SWEPT:
        raise AidcError(f"--sweep: cannot vary {axis!r:.60}; choose {', '.join(_SWEPT)}")
    try:
        return axis, [_SWEPT[axis][0](value) for value in listed.split(",") if listed]
    except ValueError as error:
        raise AidcError(f"--sweep: {error}") from None


def _print_prediction(found: "Prediction") -> None:
    time = DURATION.format
    print(
        f"An iteration takes {time(found.iteration_seconds)} (modelled): an efficiency of"
        f" {found.efficiency:.1%} against {time(found.ideal_seconds)} in one ideal site.\n"
    )
    rest = (("compute", found.compute_seconds), ("pipeline bubble", found.bubble_seconds))
    print_table(
        ["part", "takes", "adds"],
        [[name, time(seconds), time(seconds)] for name, seconds in rest if seconds]
        + [[p.phase, time(p.seconds), time(p.exposed_seconds)] for p in found.phases],
    )
    _print_routing(found)
    if found.memory:
        print(f"\nA GPU does {found.overall_tflops:.4g} TFLOP/s over the whole iteration.")
        _print_memory(found.memory)
    if found.serving:
        _print_serving(found.serving)
    print_assumptions(found.assumptions)


def _print_routing(found: "Prediction") -> None:
    time = DURATION.format
    if found.best_seconds and found.worst_seconds:
        print(
            f"\nOver the seeds, it takes {time(found.best_seconds)} to {time(found.worst_seconds)}."
        )
    if found.planned_seconds:
        print(f"\n{planning_gain(found.planned_seconds, found.iteration_seconds, 'these paths')}")
    if found.alone_seconds is not None:
        print(f"\nAlone, it takes {time(found.alone_seconds)}.")
    for other in found.neighbours:
        if other.active_share:
            print(
                f"For {other.active_share:.2%} of the time {other.job} sends, and an iteration"
                f" then takes {time(other.iteration_seconds)}."
            )
        else:
            print(f"{other.job} does not slow it.")


def _print_memory(memory: "Memory") -> None:
    state = memory.needed_bytes - memory.activation_bytes
    print(
        f"The fullest GPU needs {SIZE.format(memory.needed_bytes)} of a usable"
        f" {SIZE.format(memory.usable_bytes)}: {SIZE.format(state)} of state and"
        f" {SIZE.format(memory.activation_bytes)} of activations."
    )
    if not memory.fits:
        print(f"The job does not fit as it is; {memory.remedy}.")


def _print_serving(serving: "Serving") -> None:
    print()
    print_table(
        ["placement", "first token", "network", "token", "network", "load", "limits"],
        (
            [
                p.name,
                *(DURATION.format(p.first_token_seconds), f"{p.first_token_network_share:.1%}"),
                *(DURATION.format(p.token_seconds), f"{p.token_network_share:.1%}"),
                *(f"{p.load:.2f}", "; ".join(p.misses) or "met"),
            ]
            for p in serving.placements
        ),
    )
    if serving.remedy:
        print(f"\nThe job misses its limits as it is; {serving.remedy}.")


def _print_sweep(swept: "Sweep") -> None:
    print_table(
        [swept.axis, "iteration (modelled)", "efficiency", ""],
        (
            [
                _SWEPT[swept.axis][1](p.value),
                "-" if p.iteration_seconds is None else DURATION.format(p.iteration_seconds),
                "-" if p.efficiency is None else f"{p.efficiency:.1%}",
                p.remark or "",
            ]
            for p in swept.points
        ),
    )
    print_assumptions(swept.assumptions)
