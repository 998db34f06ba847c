"""`aidc restore`: load a backup into a store."""

from typing import Annotated

import typer

from aidc_cli.commands.backup import BackupFile, print_saved
from aidc_cli.commands.serve import (
    DEFAULT_STATE,
    StateDirectory,
    StoreCa,
    StoreCertificate,
    StoreKey,
    StoreLoginFile,
    StoreUrl,
    store_credentials,
)
from aidc_cli.options import Format, Output

app = typer.Typer()


@app.command()
def restore(
    file: BackupFile,
    state: StateDirectory = DEFAULT_STATE,
    store: StoreUrl = None,
    store_ca: StoreCa = None,
    store_certificate: StoreCertificate = None,
    store_key: StoreKey = None,
    store_login_file: StoreLoginFile = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Discard what the store holds now.")
    ] = False,
    output: Output = Format.TEXT,
) -> None:
    """Put a backup into a store that no controller is using. Then start `aidc serve` on it.

    Example: aidc restore monday.aidc --state /var/lib/aidc
    """
    from aidc_controller.state.backup import read_backup, restore_backup

    credentials = store_credentials(store, store_login_file, store_ca, store_certificate, store_key)
    saved = read_backup(file)
    restore_backup(saved, store or state, credentials, replace=replace)
    print_saved(f"restored to {store or state}", saved.revision, len(saved.jobs), output)
