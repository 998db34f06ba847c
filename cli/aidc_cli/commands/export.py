"""`aidc export`: topologies, plans and schemas for other tools."""

import json
from collections.abc import Mapping
from enum import StrEnum
from ipaddress import IPv4Address, IPv4Network
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import quote

import typer

from aidc.errors import AidcError, InputError
from aidc.units import count_of
from aidc_cli.options import Format, JobFiles, Output, TopologyFile, read_jobs, read_topology
from aidc_cli.output import note, print_json, write_file
from aidc_cli.switch_configs import SwitchConfigs, read_switch_configs

if TYPE_CHECKING:
    from aidc.abilities import Abilities
    from aidc.plan import Plan
    from aidc.topology import Topology
    from aidc_controller.southbound.exports.static import StaticExport

app = typer.Typer()
group = typer.Typer(help="Write a topology or a plan for another tool.", no_args_is_help=True)
app.add_typer(group, name="export")

Folder = Annotated[
    Path,
    typer.Option("--write", metavar="DIR", help="Write a file for each switch into this folder."),
]
LinkNetwork = Annotated[
    IPv4Network | None,
    typer.Option(
        parser=IPv4Network,
        metavar="PREFIX",
        help="If the topology has no addresses, each link gets a /31 out of this."
        " Default: 100.64.0.0/10.",
    ),
]


class Schema(StrEnum):
    TOPOLOGY = "topology"
    JOB = "job"


@group.command("yaml")
def export_yaml(
    file: TopologyFile,
    anchors: Annotated[
        IPv4Network | None,
        typer.Option(
            parser=IPv4Network,
            metavar="PREFIX",
            help="Give the leaves BGP anchors from this unused prefix.",
        ),
    ] = None,
    output: Output = Format.TEXT,
) -> None:
    """Write the explicit form, to keep and correct what was inferred.

    Example: aidc export yaml examples/two-sites.yaml > explicit.yaml
    """
    from aidc.anchors import with_anchors
    from aidc.formats import to_yaml
    from aidc.formats.exports.own import as_written

    topology = read_topology(file)
    if anchors:
        try:
            topology = with_anchors(topology, anchors)
        except InputError as error:
            raise AidcError(f"--anchors: {file}: {error}") from None
    if output is Format.JSON:
        print_json(topology)
    else:
        print(to_yaml(as_written(topology)), end="")


@group.command()
def dot(file: TopologyFile, output: Output = Format.TEXT) -> None:
    """Write Graphviz DOT, which also reads back as the same topology.

    Example: aidc export dot examples/two-sites.yaml | dot -Tsvg > fabric.svg
    """
    from aidc.formats.exports.dot import to_dot

    _print_text(to_dot(read_topology(file)), output)


@group.command()
def slurm(file: TopologyFile, output: Output = Format.TEXT) -> None:
    """Write Slurm's topology.conf.

    Example: aidc export slurm examples/two-sites.yaml > topology.conf
    """
    from aidc.formats.exports.slurm import to_slurm

    _print_text(to_slurm(read_topology(file)), output)


@group.command()
def paths(file: TopologyFile, jobs: JobFiles, output: Output = Format.TEXT) -> None:
    """Plan jobs, and write each flow's path and rate as CSV.

    Example: aidc export paths examples/two-sites.yaml examples/train.yaml > paths.csv
    """
    from aidc.formats.exports.paths import to_csv

    _print_text(to_csv(_plan(read_topology(file), jobs)), output)


@group.command()
def frr(
    file: TopologyFile,
    jobs: JobFiles,
    folder: Folder,
    link_network: LinkNetwork = None,
    output: Output = Format.TEXT,
) -> None:
    """Plan jobs, and write each switch's pins as policy routes for FRR.

    Example: aidc export frr examples/routed.yaml examples/all-reduce.yaml --write frr
    """
    from aidc_controller.southbound.exports.frr import FrrExport

    _write_plan(FrrExport(read_topology(file), link_network), jobs, folder, output)


@group.command()
def sonic(
    file: TopologyFile,
    jobs: JobFiles,
    folder: Folder,
    switch_config: SwitchConfigs = None,
    link_network: LinkNetwork = None,
    output: Output = Format.TEXT,
) -> None:
    """Plan jobs, and write each switch's pins as static routes for SONiC. Never run on SONiC.

    Example: aidc export sonic examples/routed.yaml examples/all-reduce.yaml --write sonic
    """
    from aidc_controller.southbound.exports.sonic import SonicExport

    topology = read_topology(file)
    configs = read_switch_configs(topology, switch_config)
    _write_plan(SonicExport(topology, link_network, configs), jobs, folder, output)


@group.command()
def underlay(
    file: TopologyFile,
    running: Annotated[
        Path,
        typer.Option(
            metavar="DIR", help="A folder of SWITCH.conf: `show running-config` before aidc."
        ),
    ],
    controller: Annotated[
        list[IPv4Address],
        typer.Option(
            parser=IPv4Address,
            metavar="ADDRESS",
            help="The controller's address, as switches see it. One for each replica.",
        ),
    ],
    folder: Folder,
    password_file: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A file with the sessions' TCP-MD5 password."),
    ] = None,
    output: Output = Format.TEXT,
) -> None:
    """Write the one-time change that lets aidc steer FRR routers by BGP, and its undoing.

    Example: aidc export underlay fabric.yaml --running before --controller 192.0.2.1 --write change
    """
    from aidc.formats.text import read_text
    from aidc_controller.southbound.bgp.backend import limitations
    from aidc_controller.southbound.exports.underlay import Peering, Underlay

    topology = read_topology(file)
    password = read_text(password_file).strip() if password_file else None
    export = Underlay(topology, Peering(controller, password))
    if not export.switches:
        raise AidcError(f"{file}: no switch has `driver: bgp`, and watching needs no change")
    if folder.resolve() == running.resolve():
        raise AidcError(f"--write {folder} would overwrite the files of --running")
    changes = {}
    for switch in export.switches:
        config = read_text(path := _file_of(switch, running, ".conf"))
        try:
            changes[switch] = export.change(switch, config)
        except AidcError as error:
            raise AidcError(f"{path}: {error}") from None
    for switch, change in changes.items():
        write_file(_file_of(switch, folder / "undo", ".conf"), change.undo)
    if password:
        folder.chmod(0o700)
    _write(folder, {switch: change.apply for switch, change in changes.items()}, ".conf", output)
    note(f"Load each with `vtysh -f`. The files in {folder / 'undo'} take the change back.")
    for limitation in limitations(topology):
        note(f"warning: {limitation.subject}: {limitation.message}.")


@group.command()
def schema(kind: Schema, output: Output = Format.TEXT) -> None:
    """Write the JSON Schema of topology or job files, for an editor.

    Example: aidc export schema topology > topology.schema.json
    """
    from aidc.formats.json_schema import job_schema, topology_schema

    found = topology_schema() if kind is Schema.TOPOLOGY else job_schema()
    print(json.dumps(found, indent=None if output is Format.JSON else 2))


def _plan(
    topology: "Topology", jobs: list[Path], abilities: Mapping[str, "Abilities"] | None = None
) -> "Plan":
    from aidc_te import planning

    plan = planning.plan(topology, read_jobs(topology, jobs)[1], abilities=abilities)
    if plan.shortfalls:
        raise AidcError("\n".join(map(str, plan.shortfalls)))
    if plan.unrouted:
        first = plan.unrouted[0]
        note(f"{len(plan.unrouted):,} NIC pair(s) have no path, such as {first.src} to {first.dst}")
    return plan


def _print_text(text: str, output: Format) -> None:
    if output is Format.JSON:
        print_json({"text": text})
    else:
        print(text, end="")


def _write_plan(export: "StaticExport", jobs: list[Path], folder: Path, output: Format) -> None:
    plan = _plan(export.topology, jobs, export.abilities)
    _write(folder, export.files(plan), export.suffix, output)
    for message in export.notes:
        note(f"warning: {message}")
    if left := plan.summary.unpinned_flows:
        note(f"warning: {left:,} flow(s) pass a switch that has no pin for them, and follow ECMP")


def _file_of(switch: str, folder: Path, suffix: str) -> Path:
    return folder / f"{quote(switch, safe='')}{suffix}"


def _write(folder: Path, configs: Mapping[str, str], suffix: str, output: Format) -> None:
    files = {switch: _file_of(switch, folder, suffix) for switch in configs}
    for switch, path in files.items():
        write_file(path, configs[switch])
    if others := sorted(set(folder.glob(f"*{suffix}")).difference(files.values())):
        note(
            f"warning: {folder} holds {len(others):,} file(s) that this export did not write,"
            f" such as {others[0].name}"
        )
    if output is Format.JSON:
        print_json({"files": {switch: str(path) for switch, path in files.items()}})
    else:
        print(f"wrote {count_of(len(files), 'file')} in {folder}")
