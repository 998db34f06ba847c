"""`aidc backup`: save the controller's state in a file."""

import os
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from aidc.errors import AidcError
from aidc_cli.connection import connect
from aidc_cli.options import DEFAULT_SERVER, Format, Output, Server
from aidc_cli.output import print_json

app = typer.Typer()

BackupFile = Annotated[Path, typer.Argument(metavar="FILE", help="The backup.")]


@app.command()
def backup(file: BackupFile, server: Server = DEFAULT_SERVER, output: Output = Format.TEXT) -> None:
    """Save a running controller's topology, jobs and plan in a file.

    Example: aidc backup monday.aidc
    """
    with connect(server) as client:
        saved = client.backup()
    _write_privately(file, saved.archive)
    print_saved(f"saved in {file}", saved.revision, saved.jobs, output)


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


def print_saved(what: str, revision: int, jobs: int, output: Format) -> None:
    if output is Format.JSON:
        print_json({"revision": revision, "jobs": jobs})
    else:
        print(f"revision {revision}, with {jobs:,} {'job' if jobs == 1 else 'jobs'}, {what}")
