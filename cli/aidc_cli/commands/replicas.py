"""Outliving failures: the leader, backups, and jobs whose scheduler has died."""

import os
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from aidc.errors import AidcError
from aidc.units import DURATION
from aidc_cli.commands import job
from aidc_cli.commands.live import DryRun
from aidc_cli.commands.serve import (
    DEFAULT_STATE,
    StateDirectory,
    StoreCa,
    StoreCertificate,
    StoreKey,
    StoreUrl,
    store_credentials,
)
from aidc_cli.connection import connect
from aidc_cli.options import DEFAULT_SERVER, Format, Output, Server, quantity
from aidc_cli.output import note, print_json

if TYPE_CHECKING:
    from collections.abc import Sequence

app = typer.Typer()

BackupFile = Annotated[Path, typer.Argument(metavar="FILE", help="The backup.")]


@app.command()
def leader(server: Server = DEFAULT_SERVER, output: Output = Format.TEXT) -> None:
    """Print the address of the replica that leads.

    Example: aidc leader --server ctl1:50051,ctl2:50051
    """
    with connect(server) as client:
        address = client.leader()
    if output is Format.JSON:
        print_json({"leader": address})
    else:
        print(address)


@app.command()
def backup(file: BackupFile, server: Server = DEFAULT_SERVER, output: Output = Format.TEXT) -> None:
    """Save a running controller's topology, jobs and plan in a file.

    Example: aidc backup monday.aidc
    """
    with connect(server) as client:
        saved = client.backup()
    _write_privately(file, saved.archive)
    _print_saved(f"saved in {file}", saved.revision, saved.jobs, output)


@app.command()
def restore(
    file: BackupFile,
    state: StateDirectory = DEFAULT_STATE,
    store: StoreUrl = None,
    store_ca: StoreCa = None,
    store_certificate: StoreCertificate = None,
    store_key: StoreKey = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Discard what the store holds now.")
    ] = False,
    output: Output = Format.TEXT,
) -> None:
    """Put a backup into a store that no controller is using. Then start `aidc serve` on it.

    Example: aidc restore monday.aidc --state /var/lib/aidc
    """
    from aidc_controller.state.backup import read_backup, restore_backup

    credentials = store_credentials(store, store_ca, store_certificate, store_key)
    saved = read_backup(file)
    restore_backup(saved, store or state, credentials, replace=replace)
    _print_saved(f"restored to {store or state}", saved.revision, len(saved.jobs), output)


@job.group.command()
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


@job.group.command()
def sync(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="NAME...", help="All of the tenant's live jobs.")
    ] = None,
    tenant: Annotated[str, typer.Option(help="No other tenant's jobs are touched.")] = "default",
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
        for name in synced.deleted:
            print(f"would delete {name}" if dry_run else f"deleted {name}")
    _note_missing(synced.missing)


def _write_privately(file: Path, content: bytes) -> None:
    """Only its owner can read it, and a failure leaves the backup that was there before."""
    if file.exists() and not file.is_file():
        raise AidcError(f"{file}: cannot write it: it is not a plain file")
    try:
        with tempfile.TemporaryDirectory(dir=file.parent) as folder:
            (draft := Path(folder) / "backup").touch(mode=0o600)
            with draft.open("wb") as stream:
                stream.write(content)
                stream.flush()
                os.fsync(stream.fileno())
            draft.replace(file)
    except OSError as error:
        raise AidcError(f"{file}: cannot write it: {error.strerror}") from None


def _note_missing(names: "Sequence[str]") -> None:
    for name in names:
        note(f"there is no job named {name!r}: submit it again if it is running")


def _print_saved(what: str, revision: int, jobs: int, output: Format) -> None:
    if output is Format.JSON:
        print_json({"revision": revision, "jobs": jobs})
    else:
        print(f"revision {revision}, with {jobs:,} {'job' if jobs == 1 else 'jobs'}, {what}")
