"""`aidc status`."""

import os
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from aidc.units import count_of
from aidc_cli.connection import connect
from aidc_cli.options import DEFAULT_SERVER, Format, Output, Server
from aidc_cli.output import print_json

if TYPE_CHECKING:
    from aidc.troubles import SiteStatus, Status, Trouble

app = typer.Typer()

TROUBLES_SHOWN = 6
"""At three lines each, they fit a terminal of 24."""
OF_ONE_KIND = 2
JOBS_NAMED = 4

_COLOURS = {"fault": "red", "warning": "yellow"}


@app.command()
def status(
    show_all: Annotated[
        bool, typer.Option("--all", help="List every trouble and job, beyond one screen.")
    ] = False,
    server: Server = DEFAULT_SERVER,
    output: Output = Format.TEXT,
) -> None:
    """Say what is wrong, since when, and who is hurt.

    Example: aidc status
    """
    from aidc import schema

    with connect(server) as client:
        found = client.get_status()
        if output is Format.JSON:
            print_json(schema.given_fields(found) | schema.given_fields(client.get_operations()))
        else:
            print(*lines(found, show_all), sep="\n")


def lines(status: "Status", show_all: bool = False) -> Iterator[str]:
    if not status.revision:
        yield "The controller is running, and has no topology yet."
        yield "Give it one: aidc topology apply examples/two-sites.yaml"
        return
    yield f"{status.verdict.capitalize()} at revision {status.revision}."
    installed = f"{status.installed_switches:,} of {count_of(status.switches, 'switch')}"
    if not status.switches:
        yield f"No switch has a driver; counters are read from {status.counting_switches:,}."
    elif status.jobs:
        installed += f" and {status.installed_jobs:,} of {count_of(status.jobs, 'job')}"
        yield f"{installed} are installed; max load {status.max_load:.2f} (modelled)."
    else:
        yield f"{installed} are installed. There are no jobs: aidc job submit JOB"
    yield from _site_lines([site for site in status.sites if site.switches])
    if status.pins:
        yield f"BGP pins: {status.pins}."
    if show_all:
        for feature in status.missing_features:
            name = feature.name.replace("_", " ")
            yield f"Missing on {count_of(feature.switches, 'switch')}: {name}, so {feature.effect}."
    elif names := ", ".join(f.name.replace("_", " ") for f in status.missing_features):
        yield f"Missing on some switches (see --all): {names}."
    if not status.counting:
        yield "No switch is counting packets, so loss would not show."
    shown = status.troubles if show_all else _selection(status.troubles)
    if shown:
        yield ""
    for trouble in shown:
        yield from _trouble_lines(trouble, status.time, None if show_all else JOBS_NAMED)
    if left := Counter(t.kind for t in status.troubles) - Counter(t.kind for t in shown):
        kinds = ", ".join(f"{n:,} {kind.replace('_', ' ')}" for kind, n in left.items())
        yield f"--all also lists: {kinds}"


def _site_lines(sites: Sequence["SiteStatus"]) -> Iterator[str]:
    def silence(age: float | None) -> str:
        return "has not reported yet" if age is None else f"was last heard {age:,.0f} s ago"

    if sites:
        away = "".join(f"; {s.name} {silence(s.age_seconds)}" for s in sites if not s.in_touch)
        yield f"{sum(site.in_touch for site in sites)} of {len(sites)} sites are in touch{away}."


def _selection(troubles: Sequence["Trouble"]) -> Sequence["Trouble"]:
    """A hundred of one kind must not hide the one of another."""
    if len(troubles) <= TROUBLES_SHOWN:
        return troubles
    seen: Counter[str] = Counter()
    kept = []
    for trouble in troubles:
        seen[trouble.kind] += 1
        if seen[trouble.kind] <= OF_ONE_KIND:
            kept.append(trouble)
    return kept[:TROUBLES_SHOWN]


def _trouble_lines(trouble: "Trouble", now: float, most_jobs: int | None) -> Iterator[str]:
    severity = f"{trouble.severity.upper():9}"
    if sys.stdout.isatty() and not os.environ.get("NO_COLOR"):
        severity = typer.style(severity, _COLOURS.get(trouble.severity), bold=True)
    title = f"{trouble.kind.replace('_', ' ')} {trouble.subject}".rstrip()
    yield f"{severity}{title}, since {_since(trouble.since_time, now)}"
    yield f"{'':9}{trouble.message}"
    if named := trouble.jobs[:most_jobs]:
        more = len(trouble.jobs) - len(named)
        yield f"{'':9}affects {', '.join(named)}{f' and {more:,} more' if more else ''}"


def _since(then: float | None, now: float) -> str:
    if then is None:
        return "before the controller started"
    age = max(now - then, 0)
    units = ((86400, "d"), (3600, "h"), (60, "min"))
    size, unit = next((each for each in units if age >= each[0]), (1, "s"))
    clock = time.strftime("%Y-%m-%d %H:%M" if unit == "d" else "%H:%M:%S", time.localtime(then))
    return f"{clock} ({age // size:.0f} {unit})"
