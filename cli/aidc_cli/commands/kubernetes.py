"""`aidc kubernetes`. It reads and writes text, and leaves the cluster to kubectl."""

from collections import defaultdict
from pathlib import Path
from typing import Annotated

import typer

from aidc.errors import few
from aidc_cli.options import Format, Output, TopologyFile, read_topology
from aidc_cli.output import note, print_json

app = typer.Typer()
group = typer.Typer(help="Read Kubernetes jobs, and label nodes.", no_args_is_help=True)
app.add_typer(group, name="kubernetes")

Objects = Annotated[
    list[Path],
    typer.Argument(metavar="FILE...", help="The manifest and its pods, as YAML or JSON."),
]


@group.command()
def job(topology_file: TopologyFile, files: Objects, output: Output = Format.TEXT) -> None:
    """Write a job file from a PyTorchJob, TrainJob, JobSet, MPIJob or Volcano job, and its pods.

    Example: aidc kubernetes job examples/two-sites.yaml examples/kubernetes/*.yaml
    """
    from aidc.formats.exports.job import job_yaml
    from aidc.schedulers.kubernetes import read_job

    found, notes = read_job(read_topology(topology_file), *files)
    for remark in notes:
        note(f"{found.name}: {remark}")
    if output is Format.JSON:
        print_json(found)
    else:
        print(job_yaml(found), end="")


@group.command()
def labels(
    topology_file: TopologyFile,
    nodes_file: Annotated[
        Path | None,
        typer.Option(
            "--nodes",
            metavar="FILE",
            help="Use the names in this output of kubectl get nodes -o json.",
        ),
    ] = None,
    output: Output = Format.TEXT,
) -> None:
    """Write the kubectl commands that label each node with its site and switches.

    Example: aidc kubernetes labels examples/two-sites.yaml | sh
    """
    from aidc.schedulers.kubernetes import node_labels, node_names

    topology = read_topology(topology_file)
    names = node_names(topology, nodes_file) if nodes_file else None
    if names and (absent := [host.name for host in topology.hosts if host.name not in names]):
        note(f"{nodes_file}: these hosts are no nodes, and get no labels: {few(absent)}")
    by_node = node_labels(topology, names)
    if output is Format.JSON:
        print_json({"nodes": by_node})
        return
    alike = defaultdict(list)
    for node, found in by_node.items():
        alike[" ".join(f"{key}={value}" for key, value in found.items())].append(node)
    # Kubernetes allows no character in these names that a shell would read.
    for words, nodes in alike.items():
        print("kubectl label --overwrite nodes", *nodes, words)
