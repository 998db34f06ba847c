"""Printing: data on stdout, messages on stderr, and users' text always as plain text."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from aidc import schema
from aidc.errors import AidcError
from aidc.progress import Progress, silent

PLOT_FORMATS = (".png", ".svg", ".pdf")


def note(message: str) -> None:
    print(message, file=sys.stderr)


def check_targets(plot: Path | None, other: Path | None, inputs: list[Path]) -> None:
    """Refuse bad names for a plot and another output, before a run that may take minutes."""
    if plot and plot.suffix.lower() not in PLOT_FORMATS:
        raise AidcError(f"{plot}: a plot's name must end in {', '.join(PLOT_FORMATS)}")
    taken = {path.resolve() for path in inputs}
    for path in filter(None, (plot, other)):
        if path.resolve() in taken:
            raise AidcError(f"{path}: this would overwrite another of the command's files")
        taken.add(path.resolve())


def write_file(path: Path, content: str | bytes) -> None:
    """Write a file that the user asked for, making its folder if need be."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    except OSError as error:
        raise AidcError(f"{path}: cannot write it: {error.strerror}") from None


def print_json(value: object) -> None:
    """One object on one line. Dataclasses are written field by field."""
    print(json.dumps(value, default=schema.given_fields, allow_nan=False, check_circular=False))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns that `grep` and `awk` can read; those of numbers are set to the right."""
    cells = [[str(cell) for cell in row] for row in rows]
    columns = list(zip(header, *cells, strict=True))
    widths = [max(map(len, column)) for column in columns]
    numeric = [all(c[:1].isdigit() or c in ("", "-") for c in column[1:]) for column in columns]
    for row in (header, *cells):
        aligned = (
            cell.rjust(width) if right else cell.ljust(width)
            for cell, width, right in zip(row, widths, numeric, strict=True)
        )
        print("  ".join(aligned).rstrip())


@contextmanager
def progress() -> Iterator[Progress]:
    """A function that shows what long work is doing, on a terminal only."""
    if not sys.stderr.isatty():
        yield silent
        return

    from rich.console import Console
    from rich.progress import BarColumn, TextColumn, TimeElapsedColumn
    from rich.progress import Progress as Bar

    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn())
    with Bar(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=None)

        def report(what: str, share_done: float | None = None) -> None:
            total = None if share_done is None else 1
            bar.update(task, description=what, completed=share_done, total=total)

        yield report


def print_assumptions(assumptions: Sequence[str]) -> None:
    print("\nAssumptions:", *assumptions, sep="\n  ")
