"""`aidc advise`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from aidc import schema
from aidc.errors import InputError, Problem
from aidc.units import DURATION, SIZE
from aidc_cli import conditions as flags
from aidc_cli.options import Format, JobFile, Output, TopologyFile, read_topology, with_notes
from aidc_cli.output import note, print_json, print_table, write_file

if TYPE_CHECKING:
    from aidc.advice import Advice, Launch

app = typer.Typer()

Folder = Annotated[
    Path | None,
    typer.Option(
        "--write", metavar="DIR", help="Write job.yaml, hostfile, nccl.env and megatron.args there."
    ),
]


@app.command()
def advise(
    topology_file: TopologyFile,
    job_file: JobFile,
    folder: Folder = None,
    search: Annotated[
        bool, typer.Option("--search", help="Also vary the degrees of parallelism, within memory.")
    ] = False,
    measured_step: flags.MeasuredStep = None,
    measured_in_one_site: flags.InOneSite = False,
    gpu_memory: flags.GpuMemory = None,
    gpu_link: flags.GpuLink = None,
    window: flags.Window = None,
    acknowledged: flags.Acknowledged = False,
    output: Output = Format.TEXT,
) -> None:
    """Choose a job's host order, the axis that crosses sites, and its algorithms.

    Example: aidc advise examples/two-sites.yaml examples/all-reduce.yaml --write advised
    """
    conditions = flags.read(locals())
    from aidc.formats.jobs import open_job
    from aidc_te import advice as adviser

    topology, source = read_topology(topology_file), with_notes(open_job(job_file))
    with source.document.located():
        advice = adviser.advise(
            topology,
            source.job,
            conditions if search else None,
            conditions=conditions,
            megatron_arguments=source.megatron_arguments,
        )
    if folder:
        _write(advice, folder)
    if output is Format.JSON:
        print_json(advice)
    else:
        _print_advice(advice)


def _settings(launch: "Launch") -> list[str]:
    return [f"export {key}={shlex.quote(value)}" for key, value in launch.environment.items()]


def _flags(launch: "Launch") -> list[str]:
    """Megatron's arguments as a shell reads them, with a line for each flag."""
    lines: list[list[str]] = []
    for word in launch.megatron_arguments:
        if word.startswith("--") or not lines:
            lines.append([])
        lines[-1].append(word)
    return [shlex.join(line) for line in lines]


def _write(advice: "Advice", folder: Path) -> None:
    from aidc.formats import to_yaml

    job = {key: value for key, value in schema.plain(advice.job).items() if value != []}
    files = {
        "job.yaml": to_yaml(job).splitlines(),
        "hostfile": advice.launch.host_file,
        "nccl.env": _settings(advice.launch),
    }
    if advice.launch.megatron_arguments:
        files["megatron.args"] = _flags(advice.launch)
    # The job that was given may be one of them.
    if taken := [name for name in files if (folder / name).exists()]:
        cause = "it exists already: remove it, or name another folder"
        raise InputError(Problem(cause, file=str(folder / taken[0])))
    for name, lines in files.items():
        write_file(folder / name, "".join(f"{line}\n" for line in lines))
    note(f"wrote {', '.join(files)} in {folder}")


def _print_advice(advice: "Advice") -> None:
    print(*advice.changes or ["Nothing tried is faster than the job as it is."], "", sep="\n")
    print_table(
        ["modelled", "communication", "long-haul bytes", "long-haul steps", "site crossings"],
        (
            [
                name,
                DURATION.format(cost.seconds),
                SIZE.format(cost.long_haul_bytes),
                f"{cost.long_haul_steps:,}",
                cost.site_crossings,
            ]
            for name, cost in (("before", advice.before), ("after", advice.after))
        ),
    )
    for name, found in (("Before", advice.predicted_before), ("After", advice.predicted_after)):
        if found and found.memory:
            fit = "fits" if found.memory.fits else "does not fit"
            print(
                f"{name}: an iteration takes {DURATION.format(found.iteration_seconds)} (modelled),"
                f" an efficiency of {found.efficiency:.1%}, and"
                f" {SIZE.format(found.memory.needed_bytes)} on a GPU {fit}."
            )
    launch = advice.launch
    hosts = list(launch.host_file)
    if len(hosts) > 8:
        hosts[4:-2] = [f"... {len(hosts) - 6:,} more: see --write"]
    torchrun = f"torchrun {shlex.join(launch.torchrun)} --node-rank=$NODE_RANK"
    for title, lines in (
        ("Host file", hosts),
        ("On each host, NODE_RANK being its line from 0", [torchrun] if launch.torchrun else []),
        ("Megatron-LM", _flags(launch)),
        ("Environment", _settings(launch)),
        ("Notes", launch.notes),
        ("Assumptions", advice.predicted_after.assumptions if advice.predicted_after else ()),
    ):
        if lines:
            print(f"\n{title}:", *lines, sep="\n  ")
