"""`aidc host`: the daemon on each server, and the wrapper that its programs load."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from aidc.errors import AidcError
from aidc_cli.connection import connect
from aidc_cli.options import DEFAULT_SERVER, Format, Output, Server
from aidc_cli.output import note, print_json, print_table

if TYPE_CHECKING:
    from aidc_flowctl.host.values import HostStatus

app = typer.Typer()
group = typer.Typer(
    help="Report a server's connections, and steer them by source port.", no_args_is_help=True
)
app.add_typer(group, name="host")

_ON_PLAN = {True: "yes", False: "no", None: "not probed"}


@group.command()
def run(
    host: Annotated[str, typer.Argument(metavar="HOST", help="Its name in the topology.")],
    path: Annotated[
        Path,
        typer.Option(
            "--socket", envvar="AIDC_HOST_SOCKET", help="The socket that the wrapper connects to."
        ),
    ] = Path("/run/aidc/host.sock"),
    server: Server = DEFAULT_SERVER,
    output: Output = Format.TEXT,
) -> None:
    """Run this server's daemon until stopped.

    It keeps the paths that it last had while the controller is away.

    Example: aidc host run a-h0
    """
    import asyncio
    import logging

    from aidc_flowctl.host.daemon import Daemon

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    report = asyncio.run(Daemon(connect(server), host).run(path))
    if output is Format.JSON:
        print_json(report)


@group.command()
def build(
    directory: Annotated[Path, typer.Argument(metavar="DIRECTORY", help="Where to write it.")],
    output: Output = Format.TEXT,
) -> None:
    """Compile the libibverbs wrapper, and print the variables that make programs load it.

    It needs a C compiler and libibverbs-dev. Run it again after upgrading libibverbs.

    Example: aidc host build /opt/aidc/verbs
    """
    import shlex

    from aidc_flowctl.host import wrapper

    library = wrapper.build(directory)
    if output is Format.JSON:
        print_json({"library": str(library)})
        return
    print(f"export NCCL_IBVERBS_LIB={shlex.quote(str(library))}")
    directories = shlex.quote(str(library.parent)) + "${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
    print(f"export LD_LIBRARY_PATH={directories}")


@group.command("list")
def list_attached(
    host: Annotated[
        str, typer.Argument(metavar="[HOST]", help="Show this one's connections and counters.")
    ] = "",
    server: Server = DEFAULT_SERVER,
    output: Output = Format.TEXT,
) -> None:
    """List the servers whose daemons are attached, with their paths and connections.

    Example: aidc host list a-h0
    """
    from aidc_flowctl.host.calls import list_hosts

    with connect(server) as client:
        found = list_hosts(client, host)
    if host and not found:
        raise AidcError(f"no daemon of a host named {host!r} is attached: see `aidc host list`")
    if output is Format.JSON:
        print_json({"hosts": found})
    elif not found:
        note("No host is attached. Start a daemon on each server with `aidc host run`.")
    else:
        print_table(
            ["host", "state", "paths", "with a port", "connections", "off plan", "problems"],
            (
                [
                    *(each.host, "settled" if each.settled else "waiting", each.path_count),
                    *(each.steered_path_count, each.connection_count, each.off_plan_count),
                    "; ".join(each.problems),
                ]
                for each in found
            ),
        )
        if host:
            _print_details(found[0])


def _print_details(host: "HostStatus") -> None:
    tables: dict[tuple[str, ...], list[list[object]]] = {
        ("path from", "to", "source port"): [
            [each.src, each.dst, each.source_port or each.problem or "searching"]
            for each in host.choices
        ],
        ("connection from", "queue pair", "to", "its queue pair", "source port", "on plan"): [
            [c.src, c.src_qp, c.dst, c.dst_qp, c.source_port, _ON_PLAN[c.on_plan]]
            for c in host.connections
        ],
        ("NIC", "counter", "count"): [[c.nic, c.name, c.value] for c in host.counters if c.value],
    }
    for header, rows in tables.items():
        if rows:
            print()
            print_table(list(header), rows)
