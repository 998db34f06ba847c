"""`aidc topology`: read or generate a topology, and hand it to the controller."""

from collections import Counter
from typing import TYPE_CHECKING, Annotated

import typer

from aidc import schema
from aidc.units import DURATION, LENGTH, RATE, count_of
from aidc_cli.connection import connect
from aidc_cli.options import (
    DEFAULT_SERVER,
    DryRun,
    Format,
    Output,
    Server,
    TopologyFile,
    Wait,
    quantity,
    read_topology,
)
from aidc_cli.output import note, print_json, print_table
from aidc_cli.printing.changes import print_change

if TYPE_CHECKING:
    from aidc.topology import Topology

app = typer.Typer()
group = typer.Typer(
    help="Read or generate a topology file, or hand it to the controller.", no_args_is_help=True
)
app.add_typer(group, name="topology")

_IMPLAUSIBLY_SLOW = 10_000
"""In bit/s. Below this, a number was most likely meant as Gbit/s."""

Explicit = Annotated[bool, typer.Option("--explicit", help="Print every node and link, as YAML.")]


@group.command()
def show(file: TopologyFile, explicit: Explicit = False, output: Output = Format.TEXT) -> None:
    """Check a topology file and show what it holds.

    Example: aidc topology show examples/two-sites.yaml --explicit
    """
    topology = read_topology(file)
    print_topology(topology, output, explicit)
    if slow := next((k for k in topology.links if k.capacity < _IMPLAUSIBLY_SLOW), None):
        rate = RATE.format(slow.capacity)
        note(f"{file}: {slow.a} carries only {rate}; for Gbit/s, write {slow.capacity:g}G")


@group.command()
def generate(
    shape: Annotated[str, typer.Argument(metavar="SHAPE", help="draft, superpod, llama3 or hpn.")],
    sites: Annotated[
        int, typer.Option(min=1, help="How many sites. They are joined in a full mesh.")
    ] = 2,
    size: Annotated[
        int | None,
        typer.Option(
            min=1,
            help="Per site: leaves (draft), scalable units (superpod), pods (llama3) or segments"
            " (hpn). By default, as published.",
        ),
    ] = None,
    length: Annotated[
        float,
        typer.Option(
            parser=quantity(LENGTH), metavar="LENGTH", help="The length of each long link."
        ),
    ] = "100km",  # type: ignore[assignment]
    long_links: Annotated[
        int, typer.Option(min=1, help="400G links from each top switch to each other site.")
    ] = 2,
    output: Output = Format.TEXT,
) -> None:
    """Write a published fabric as a compact topology file, to use or to edit.

    Example: aidc topology generate superpod --sites 3 --length 120km > fabric.yaml
    """
    from aidc.formats import compact, shapes, to_yaml
    from aidc.formats.exports.own import as_written

    between = compact.LongLinks(links=long_links, length=length)
    fabric = shapes.generate(schema.read(shapes.Shape, shape), sites, size, between)
    if output is Format.JSON:
        print_json(fabric)
    else:
        print(to_yaml(as_written(fabric)), end="")


@group.command()
def apply(
    file: TopologyFile,
    dry_run: DryRun = False,
    wait: Wait = None,
    server: Server = DEFAULT_SERVER,
    output: Output = Format.TEXT,
) -> None:
    """Give the controller its topology, or a new version of it.

    Example: aidc topology apply examples/two-sites.yaml --wait 30s
    """
    fabric = read_topology(file)
    with connect(server) as client:
        revision = client.apply_topology(fabric, validate_only=dry_run)
        if wait is not None and not dry_run:
            client.wait_installed(wait)
    counts = f"{count_of(len(fabric.hosts), 'host')} and {count_of(len(fabric.switches), 'switch')}"
    print_change(f"apply {counts}" if dry_run else f"applied {counts}", revision, dry_run, output)


@group.command("get")
def get_topology(
    explicit: Explicit = False,
    server: Server = DEFAULT_SERVER,
    output: Output = Format.TEXT,
) -> None:
    """Show the controller's topology.

    Example: aidc topology get --explicit
    """
    with connect(server) as client:
        print_topology(client.get_topology(), output, explicit)


def print_topology(topology: "Topology", output: Format, explicit: bool = False) -> None:
    if output is Format.JSON:
        print_json(topology.filled())
    elif explicit:
        from aidc.formats import to_yaml

        print(to_yaml(schema.plain(topology.filled())), end="")
    else:
        _print_overview(topology)
        _print_inventory(topology)


def _print_overview(topology: "Topology") -> None:
    from aidc.topology import Role, node_of

    nodes = Counter((node.site or "-", node.role) for node in topology.nodes)
    roles = [role for role in Role if any(role is used for _, used in nodes)]
    sites = dict.fromkeys(site for site, _ in nodes)
    print_table(["site", *roles], ([site, *(nodes[site, r] for r in roles)] for site in sites))

    gpus = sum(topology.gpus(host.name) for host in topology.hosts)
    down = sum(not (link.up or link.spare) for link in topology.links)
    spare = f", {len(topology.spare_links)} spare" if topology.spare_links else ""
    links = f"{len(topology.links):,} links ({down} down{spare})"
    print(f"\n{gpus:,} GPUs, {len(topology.nics):,} NICs, {links}")

    long_links: dict[tuple[str, float], list[float]] = {}
    for link in topology.links:
        if link.up and topology.is_long(link):
            ends = [topology.node[node_of(port)] for port in (link.a, link.b)]
            between = " - ".join(sorted(end.site or end.name for end in ends))
            long_links.setdefault((between, link.delay_seconds), []).append(link.capacity)
    if long_links:
        print()
        print_table(
            ["long links", "count", "capacity", "delay"],
            (
                [between, len(capacities), RATE.format(sum(capacities)), DURATION.format(delay)]
                for (between, delay), capacities in long_links.items()
            ),
        )


def _print_inventory(topology: "Topology") -> None:
    """How many switches of each driver have what BGP and gNMI need, and how many ports do."""
    from aidc.topology import Driver

    keys = ["management", "asn", "loopback", "anchor"]
    if any(getattr(switch, key) for switch in topology.switches for key in ("driver", *keys)):
        groups = {d: [s for s in topology.switches if s.effective_driver is d] for d in Driver}
        print()
        print_table(
            ["driver", "switches", *(f"with {key}" for key in keys)],
            (
                [driver, len(own), *(sum(bool(getattr(s, key)) for s in own) for key in keys)]
                for driver, own in groups.items()
                if own
            ),
        )
    if topology.addressed_links:
        nics = len(topology.nics) - len(topology.unaddressed_nics)
        ports = len(topology.given_address) - nics
        given = f"{count_of(nics, 'NIC')} and {count_of(ports, 'switch port')}"
        print(f"\nAddresses are given for {given}.")
