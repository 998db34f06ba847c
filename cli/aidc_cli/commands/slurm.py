"""`aidc slurm`: hooks that never hold up a job, and a sync that repairs what they missed."""

import os
import sys
import threading
from collections.abc import Callable
from contextvars import copy_context
from typing import TYPE_CHECKING, Annotated

import typer

from aidc.errors import AidcError
from aidc.units import DURATION
from aidc_cli.connection import connect
from aidc_cli.options import DEFAULT_SERVER, Format, Output, Server, quantity
from aidc_cli.output import note, print_json

if TYPE_CHECKING:
    from aidc.client import Client
    from aidc.schedulers.slurm import Allocation

app = typer.Typer()
group = typer.Typer(help="Register Slurm's jobs with the controller.", no_args_is_help=True)
app.add_typer(group, name="slurm")

_DURATION = quantity(DURATION)
Tenant = Annotated[
    str,
    typer.Option(
        envvar="AIDC_TENANT", help="A name for this cluster. Jobs are named TENANT-JOBID."
    ),
]
Ttl = Annotated[
    float | None,
    typer.Option(
        envvar="AIDC_TTL",
        parser=_DURATION,
        metavar="DURATION",
        help="A job is deleted once no sync has renewed it for this long.",
    ),
]
Timeout = Annotated[
    float, typer.Option(parser=_DURATION, metavar="DURATION", help="Give up after this long.")
]


@group.command()
def prolog(
    server: Server = DEFAULT_SERVER,
    tenant: Tenant = "slurm",
    ttl: Ttl = None,
    timeout: Timeout = "1s",  # type: ignore[assignment]
    output: Output = Format.TEXT,
) -> None:
    """Register the job in Slurm's environment, and exit 0 even if that fails.

    Its comment must hold `aidc:` and a description. See examples/slurm/hook.sh.

    Example: aidc slurm prolog --server 10.0.0.1:50051
    """

    def register(client: "Client", allocation: "Allocation") -> tuple[str, str]:
        from aidc.schedulers.slurm_cluster import Cluster

        # Only slurmctld sets this, so a run by hand asks no cluster.
        if "SLURM_SCRIPT_CONTEXT" in os.environ:
            allocation = Cluster().completed(allocation, "SLURM_HET_JOB_ID" in os.environ)
        client.update_job(allocation.job(tenant, ttl), allow_missing=True)
        return "registered", allocation.caveat

    _hook(register, server, tenant, timeout, output)


@group.command()
def epilog(
    server: Server = DEFAULT_SERVER,
    tenant: Tenant = "slurm",
    timeout: Timeout = "1s",  # type: ignore[assignment]
    output: Output = Format.TEXT,
) -> None:
    """Release the job in Slurm's environment, and exit 0 even if that fails.

    Example: aidc slurm epilog --server 10.0.0.1:50051
    """

    def release(client: "Client", allocation: "Allocation") -> tuple[str, str]:
        # On a requeue Slurm has already counted the next run, so only runs after that are safe.
        client.delete_job(allocation.name(tenant), attempt=allocation.restarts, allow_missing=True)
        return "released", ""

    _hook(release, server, tenant, timeout, output)


@group.command()
def sync(
    server: Server = DEFAULT_SERVER,
    tenant: Tenant = "slurm",
    ttl: Ttl = None,
    grace: Annotated[
        float,
        typer.Option(parser=_DURATION, metavar="DURATION", help="Spare jobs newer than this."),
    ] = "60s",  # type: ignore[assignment]
    output: Output = Format.TEXT,
) -> None:
    """Make the tenant's jobs those that squeue lists, and renew their leases.

    Example: aidc slurm sync --server 10.0.0.1:50051
    """
    from aidc.schedulers.slurm_cluster import Cluster
    from aidc.status import Reason

    ours = {each.name(tenant): each for each in Cluster().allocations()}
    registered, refused = [], {}
    with connect(server) as client:
        synced = client.sync_jobs(ours, tenant=tenant, grace_seconds=grace, allow_empty=True)
        known = {status.name: status.job for status in client.list_jobs()}
        for name, allocation in ours.items():
            try:
                if (job := allocation.job(tenant, ttl)) != known.get(name):
                    client.update_job(job, allow_missing=True)
                    registered.append(name)
                    if allocation.caveat:
                        note(f"{name}: {allocation.caveat}")
            except AidcError as error:
                if getattr(error, "reason", None) in (Reason.UNREACHABLE, Reason.TIMED_OUT):
                    raise
                refused[name] = _one_line(error)
    for name, cause in refused.items():
        note(f"{name}: refused: {cause}")
    if output is Format.JSON:
        print_json({"registered": registered, "released": synced.deleted, "refused": refused})
    else:
        for what, names in (("registered", registered), ("released", synced.deleted)):
            for name in names:
                print(f"{name}: {what}")


def _hook(
    act: Callable[["Client", "Allocation"], tuple[str, str]],
    server: str,
    tenant: str,
    timeout: float,
    output: Format,
) -> None:
    """Say in one line what became of the job, and end the process within the timeout.

    Slurm requeues a job whose prolog fails, so nothing here may fail, not even by a bug. The work
    has its own thread, because gRPC's deadline does not cover imports, parsing or closing.
    """
    report = {"job": tenant, "result": "failed", "cause": f"no answer in {timeout:g} s"}

    def work() -> None:
        from aidc.schedulers.slurm import Allocation

        try:
            allocation = Allocation.of_hook(os.environ)
            report["job"] = allocation.name(tenant)
            if allocation.description is None:
                report.update(result="skipped", cause="its comment has no 'aidc:'")
                return
            result, caveat = act(connect(server), allocation)
            report.update(result=result, cause=_one_line(AidcError(caveat)))
        except Exception as error:
            report["cause"] = _one_line(error)

    try:
        worker = threading.Thread(target=copy_context().run, args=(work,), daemon=True)
        worker.start()
        worker.join(timeout)
        if output is Format.JSON:
            print_json(report)
        else:
            note(": ".join(filter(None, report.values())))
        sys.stdout.flush()
    finally:
        os._exit(0)


def _one_line(error: Exception) -> str:
    """An error may quote a user's comment, which must not add lines or escapes to a log."""
    text = str(error).replace("\n", "; ") if isinstance(error, AidcError) else repr(error)
    return "".join(letter if letter.isprintable() else "?" for letter in text[:1000])
