"""The arguments and options that several commands share."""

import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from aidc.fields import LARGEST, SMALLEST, Range, duration
from aidc.units import DURATION, Dimension
from aidc_cli.output import note
from aidc_cli.overrides import given_overrides

if TYPE_CHECKING:
    from aidc.formats import JobSource
    from aidc.topology import Topology
    from aidc_te.flows import Traffic

DEFAULT_SERVER = "127.0.0.1:50051"


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


Output = Annotated[
    Format, typer.Option("--output", "-o", help="json prints one object, in base units.")
]
TopologyFile = Annotated[
    Path, typer.Argument(metavar="TOPOLOGY", help="A topology file in any supported format.")
]
JobFile = Annotated[Path, typer.Argument(metavar="JOB", help="A job file, YAML or JSON.")]
JobFiles = Annotated[list[Path], typer.Argument(metavar="JOB...", help="Job files, YAML or JSON.")]
HtmlFile = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Also write the console's view, as one offline page."),
]
Server = Annotated[
    str, typer.Option(envvar="AIDC_SERVER", help="The controller: HOST:PORT or unix:PATH.")
]


def quantity(dimension: Dimension) -> Callable[[str], float]:
    """A parser for an option that takes text such as ``20ms``. Zero is left to the command."""
    return in_range(Range(dimension.parse, SMALLEST, LARGEST, or_zero=True))


def in_range(numbers: Range[float]) -> Callable[[str], float]:
    """A parser for an option that takes these numbers."""

    def parse(text: str) -> float:
        try:
            return numbers(text)
        except ValueError as error:
            raise typer.BadParameter(str(error)) from None

    return parse


def read_topology(path: Path) -> "Topology":
    """Load a TOPOLOGY argument, and say what the reader assumed."""
    from aidc.formats import open_topology

    source = open_topology(path, given_overrides())
    for remark in source.notes:
        note(f"{path}: {remark}")
    return source.topology


def with_notes(source: "JobSource") -> "JobSource":
    """Say what the files that a job names hold, but the job does not."""
    for remark in source.notes:
        note(f"{source.document.file}: {source.job.name}: {remark}")
    return source


def read_jobs(topology: "Topology", files: list[Path]) -> tuple[list["JobSource"], list["Traffic"]]:
    """Load JOB arguments, and the traffic of each on the topology."""
    from aidc.formats import load_jobs
    from aidc_te.traffic import expand

    sources, traffic = list(map(with_notes, load_jobs(*files))), []
    for source in sources:
        with source.document.located():
            traffic.append(expand(topology, source.job))
    return sources, traffic


DryRun = Annotated[bool, typer.Option("--dry-run", help="Check and plan, but change nothing.")]

Wait = Annotated[
    float | None,
    typer.Option(
        parser=quantity(DURATION),
        metavar="DURATION",
        help="Wait up to this long, such as 30s, for the switches to confirm.",
    ),
]

WaitByDefault = Annotated[
    float | None,
    typer.Option(
        parser=quantity(DURATION),
        metavar="DURATION",
        help="How long to wait for the switches to confirm; 0s for not at all. Default: 60s.",
    ),
]

CONFIRM_SECONDS = 60.0


def _moment(text: str) -> float:
    with suppress(ValueError):
        return time.time() - duration(text.removesuffix(" ago"))
    today = f"{datetime.now():%Y-%m-%d} {text}"
    for spelling in (text, today):
        with suppress(ValueError, OverflowError):
            return datetime.fromisoformat(spelling).timestamp()
    raise typer.BadParameter("write how long ago, such as 90s, or 14:05:30, or an ISO 8601 time")


Last = Annotated[
    float,
    typer.Option(parser=quantity(DURATION), metavar="DURATION", help="How much time to cover."),
]

At = Annotated[
    float | None,
    typer.Option(
        parser=_moment,
        metavar="TIME",
        help="Look at an earlier time: 90s (ago), 14:05:30 or ISO 8601.",
    ),
]

OptionalFiles = Annotated[
    list[Path] | None,
    typer.Argument(
        metavar="[TOPOLOGY JOB...]", help="Answer from these files, and ask no controller."
    ),
]


def read_files(files: list[Path]) -> tuple["Topology", list["Traffic"]]:
    if not files[1:]:
        raise typer.BadParameter("give job files after the topology, or no files at all")
    topology = read_topology(files[0])
    return topology, read_jobs(topology, files[1:])[1]
