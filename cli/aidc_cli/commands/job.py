"""`aidc job`: explain a job from its file, and submit, follow and delete the controller's jobs."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from aidc import schema
from aidc.units import DURATION
from aidc_cli.connection import connect
from aidc_cli.options import (
    DEFAULT_SERVER,
    DryRun,
    Format,
    JobFile,
    Output,
    Server,
    TopologyFile,
    Wait,
    quantity,
    read_topology,
    with_notes,
)
from aidc_cli.output import note, print_json, print_table
from aidc_cli.printing.changes import print_change
from aidc_cli.printing.explanations import print_explanation

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from aidc.client import Client
    from aidc.status import JobStatus

app = typer.Typer()
group = typer.Typer(help="Explain, submit and follow jobs.", no_args_is_help=True)
app.add_typer(group, name="job")

Logs = Annotated[
    list[Path] | None,
    typer.Argument(metavar="[LOG...]", help="NCCL_DEBUG=INFO logs to compare the job with."),
]
Name = Annotated[str, typer.Argument(metavar="NAME", help="The job's name.")]
Etag = Annotated[str, typer.Option(help="Refuse unless this is the job's current etag.")]


@group.command()
def explain(
    topology_file: TopologyFile,
    job_file: JobFile,
    logs: Logs = None,
    live: Annotated[
        bool, typer.Option("--live", help="Compare with what the running job was seen to use.")
    ] = False,
    server: Server = DEFAULT_SERVER,
    output: Output = Format.TEXT,
) -> None:
    """Show a job's groups, its bytes per phase, what crosses sites, and each assumption.

    Example: aidc job explain examples/two-sites.yaml examples/train.yaml
    """
    from aidc.formats.jobs import open_job
    from aidc.formats.nccl import read_logs
    from aidc_te.traffic import explain as traffic

    topology, source = read_topology(topology_file), open_job(job_file)
    job, notes = source.job, list(source.notes)
    if logs:
        pairs, left_out = read_logs(logs, source.host_names)
        job, notes = replace(job, observed=pairs), notes + left_out
    seen = None
    if live:
        from aidc_flowctl.host.calls import seen_pairs

        with connect(server) as client:
            seen, unused = seen_pairs(client, job.name)
        if unused:
            notes.append(f"{len(unused):,} modelled pairs were never used, and take no capacity.")
    with source.document.located():
        explanation = traffic.explain(topology, job, seen)
    explanation = replace(explanation, assumptions=explanation.assumptions + notes)
    if output is Format.JSON:
        print_json(explanation)
    else:
        print_explanation(explanation, is_live=live)


@group.command()
def submit(
    file: JobFile,
    dry_run: DryRun = False,
    wait: Wait = None,
    server: Server = DEFAULT_SERVER,
    output: Output = Format.TEXT,
) -> None:
    """Hand the jobs in a file to the controller. Submitting a job again changes nothing.

    Example: aidc job submit examples/copy.yaml --wait 30s
    """
    with connect(server) as client:
        jobs = _put_jobs(client, file, client.submit_job, dry_run, wait)
    _print_jobs(jobs, output)


@group.command()
def update(
    file: JobFile,
    etag: Etag = "",
    dry_run: DryRun = False,
    wait: Wait = None,
    server: Server = DEFAULT_SERVER,
    output: Output = Format.TEXT,
) -> None:
    """Replace running jobs with those in a file, as after swapping a host.

    Example: aidc job update examples/copy.yaml
    """
    from functools import partial

    with connect(server) as client:
        jobs = _put_jobs(client, file, partial(client.update_job, etag=etag), dry_run, wait)
    _print_jobs(jobs, output)


@group.command("get")
def get_job(name: Name, server: Server = DEFAULT_SERVER, output: Output = Format.TEXT) -> None:
    """Show a job and its state.

    Example: aidc job get copy
    """
    from aidc.formats import to_yaml

    with connect(server) as client:
        status = client.get_job(name)
    if output is Format.JSON:
        print_json(status)
    else:
        print(to_yaml(schema.plain(status)), end="")


@group.command("list")
def list_jobs(server: Server = DEFAULT_SERVER, output: Output = Format.TEXT) -> None:
    """List the controller's jobs.

    Example: aidc job list -o json
    """
    with connect(server) as client:
        _print_jobs(client.list_jobs(), output)


@group.command()
def delete(
    name: Name,
    missing_ok: Annotated[
        bool, typer.Option("--missing-ok", help="Succeed if there is no such job.")
    ] = False,
    attempt: Annotated[
        int | None,
        typer.Option(min=0, max=2**32 - 1, help="Leave a later attempt of the job alone."),
    ] = None,
    etag: Etag = "",
    dry_run: DryRun = False,
    wait: Wait = None,
    server: Server = DEFAULT_SERVER,
    output: Output = Format.TEXT,
) -> None:
    """Delete a job, and with it its rules.

    Example: aidc job delete copy --missing-ok
    """
    with connect(server) as client:
        revision = client.delete_job(
            name, etag=etag, attempt=attempt, allow_missing=missing_ok, validate_only=dry_run
        )
        if wait is not None and not dry_run:
            client.wait_installed(wait)
    what = name if attempt is None else f"attempt {attempt} of {name}"
    print_change(f"delete {what}" if dry_run else f"{what} is gone", revision, dry_run, output)


@group.command()
def watch(
    name: Annotated[
        str, typer.Argument(metavar="[NAME]", help="The job to watch. Default: all.")
    ] = "",
    server: Server = DEFAULT_SERVER,
    output: Output = Format.TEXT,
) -> None:
    """Print each job's state, then every change until Ctrl-C. JSON is one object per event.

    Example: aidc job watch copy
    """
    from aidc.status import EventKind

    with connect(server) as client:
        for event in client.watch_jobs(name):
            if output is Format.JSON:
                print_json(event)
            elif event.status is None:
                note("watching for changes")
            elif event.kind is EventKind.DELETED:
                print(event.status.name, event.kind)
            else:
                print(f"{event.status.name} {event.status.state} {event.status.reason}".rstrip())
            sys.stdout.flush()


@group.command()
def renew(
    names: Annotated[list[str], typer.Argument(metavar="NAME...", help="The jobs.")],
    server: Server = DEFAULT_SERVER,
    output: Output = Format.TEXT,
) -> None:
    """Give jobs their whole ttl again. Fails if any is gone, after renewing the others.

    Example: aidc job renew llama copy
    """
    with connect(server) as client:
        missing = client.renew_jobs(names)
    if output is Format.JSON:
        print_json({"missing": missing})
    _note_missing(missing)
    raise typer.Exit(bool(missing))


@group.command()
def sync(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="NAME...", help="All of the tenant's live jobs.")
    ] = None,
    tenant: Annotated[
        str, typer.Option(help="Whose jobs to sync. No others are touched.")
    ] = "default",
    grace: Annotated[
        float,
        typer.Option(
            parser=quantity(DURATION),
            metavar="DURATION",
            help="Spare the jobs submitted within this time, which the list may not know yet.",
        ),
    ] = "60s",  # type: ignore[assignment]
    allow_empty: Annotated[
        bool, typer.Option("--allow-empty", help="Take no names to mean that no job is live.")
    ] = False,
    dry_run: DryRun = False,
    server: Server = DEFAULT_SERVER,
    output: Output = Format.TEXT,
) -> None:
    """Renew the jobs that are named, and delete the tenant's others.

    For Slurm's jobs, use `aidc slurm sync`.

    Example: aidc job sync llama copy --dry-run
    """
    if not names and not allow_empty:
        raise typer.BadParameter("name the live jobs, or pass --allow-empty to delete them all")
    with connect(server) as client:
        synced = client.sync_jobs(
            names or (),
            tenant=tenant,
            grace_seconds=grace,
            allow_empty=allow_empty,
            validate_only=dry_run,
        )
    if output is Format.JSON:
        print_json({"deleted": synced.deleted, "missing": synced.missing})
    else:
        for name in synced.deleted or ["no job"]:
            print(f"would delete {name}" if dry_run else f"deleted {name}")
    _note_missing(synced.missing)


def _put_jobs(
    client: "Client",
    file: Path,
    put: "Callable[..., JobStatus]",
    dry_run: bool,
    wait: float | None,
) -> "list[JobStatus]":
    """Several jobs are all checked first, so that a fault in the last does not leave the first."""
    from aidc.errors import InputError
    from aidc.formats import JobSource, load_jobs
    from aidc.status import ControllerError, Reason

    def send(source: JobSource, validate_only: bool) -> "JobStatus":
        with source.document.located():
            try:
                return put(source.job, validate_only=validate_only)
            except ControllerError as error:
                if error.reason in (
                    Reason.NO_ROUTE,
                    Reason.NOT_ADMITTED,
                    Reason.JOB_EXISTS,
                    Reason.STALE_ATTEMPT,
                ):
                    raise InputError.at(cause=str(error)) from None
                raise

    sources = list(map(with_notes, load_jobs(file)))
    checked = [send(source, True) for source in sources if dry_run or sources[1:]]
    if dry_run:
        note("dry run: nothing was changed")
        return checked
    jobs = []
    for source in sources:
        jobs.append(send(source, False))
        if sources[1:]:
            note(f"accepted {source.job.name}")
    return jobs if wait is None else [client.wait_job(status.name, wait) for status in jobs]


def _print_jobs(jobs: "Sequence[JobStatus]", output: Format) -> None:
    if output is Format.JSON:
        print_json({"jobs": jobs})
    else:
        print_table(
            ["name", "tenant", "state", "flows", "reason"],
            ([j.name, j.job.tenant, j.state, j.flows, j.reason] for j in jobs),
        )


def _note_missing(names: "Sequence[str]") -> None:
    for name in names:
        note(f"there is no job named {name!r}: submit it again if it is running")
