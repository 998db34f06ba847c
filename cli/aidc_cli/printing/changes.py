"""Prints what a command changed in the controller, or would change."""

from aidc_cli.options import Format
from aidc_cli.output import print_json


def print_change(what: str, revision: int, dry_run: bool, output: Format) -> None:
    if output is Format.JSON:
        print_json({"revision": revision})
    else:
        print(f"would {what}" if dry_run else f"{what} (revision {revision})")
