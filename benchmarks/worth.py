"""What planned paths are worth in step time and wavelengths. Every figure is modelled.

python -m benchmarks.worth [table] [plot]

`plot` draws docs/guide-build.png.
"""

import sys
from collections.abc import Iterator
from dataclasses import replace

from aidc.formats import load_job, load_topology
from aidc.job import Job
from aidc.prediction import Conditions, Paths
from aidc.topology import Topology
from aidc_te.advice import advise
from aidc_te.prediction import predict
from aidc_te.prediction.outline import with_link_counts
from aidc_te.prediction.sizing import size
from benchmarks.prediction_cases import EXAMPLES, fabric, job

TARGET = 0.99
ROUTINGS = {
    "plan": Conditions(),
    "ECMP, 1 queue pair": Conditions(paths=Paths.ECMP, seeds=20),
    "ECMP, 16 queue pairs": Conditions(paths=Paths.ECMP, seeds=20, queue_pairs=16),
    "spraying": Conditions(paths=Paths.SPRAY),
}


def two_sites(km: int) -> Topology:
    """512 GPUs on 8 rails, and 8 wavelengths of 800 Gbit/s."""
    site = {"leaves": 16, "hosts_per_leaf": 16, "rails": 8, "spines": 16, "gateways": 4}
    sites = [{"name": name, **site, "spine_uplinks": {"links": 2}} for name in "ab"]
    long_link = {"links": 2, "capacity": "800Gbps", "length": f"{km}km"}
    return fabric(sites, capacity="400Gbps", long_links=[long_link])


def jobs() -> Iterator[tuple[str, Job]]:
    batch = {"global_batch": 1024, "sequence": 8192, "sharding": "zero1", "overlap": True}
    for name, model, parallelism, training in (
        (
            "Llama 3 70B, gradients cross",
            "llama3-70b",
            {"tp": 8, "pp": 4, "order": "llama3"},
            {"virtual_stages": 4, "replicas": 2},
        ),
        ("Llama 3 70B, the pipeline crosses", "llama3-70b", {"tp": 8, "pp": 8}, {}),
        (
            "Llama 3 8B, gradients cross",
            "llama3-8b",
            {"tp": 2},
            {"replicas": 2, "global_batch": 4096},
        ),
    ):
        described = {"model": model, "parallelism": parallelism, "training": batch | training}
        yield name, job(hosts="a-h[0-31],b-h[0-31]", **described)


def table() -> None:
    print("| job | km |", " | ".join(ROUTINGS), "|")
    for name, training in jobs():
        for km in (100, 1000):
            topology, cells = two_sites(km), []
            for conditions in ROUTINGS.values():
                seconds = predict(topology, training, conditions).iteration_seconds
                links = size(topology, training, TARGET, conditions).site_pairs[0].links
                cells.append(f"{seconds:.2f} s, {links or 'none'}")
            print(f"| {name} | {km:,} |", " | ".join(cells), "|", flush=True)


def plot() -> None:
    from matplotlib.figure import Figure

    topology = load_topology(EXAMPLES / "build" / "sites.yaml")
    advised = advise(topology, load_job(EXAMPLES / "build" / "llama3-70b.yaml")).job
    counts = (1, 2, 3, 4, 6, 8, 12, 16)
    fabrics = [
        with_link_counts(topology, {("east", "west"): count, ("east", "north"): count})
        for count in counts
    ]
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for (name, conditions), style in zip(ROUTINGS.items(), ("o-", "s-", "^-", "k:"), strict=True):
        few = replace(conditions, seeds=10)
        shares = [100 * predict(each, advised, few).efficiency for each in fabrics]
        axes.plot(counts, shares, style, label=name)
    axes.set(xlabel="wavelengths from east to each other site", xticks=counts)
    axes.set(ylabel="efficiency (% of one ideal site, modelled)", ylim=(None, 100.5))
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(EXAMPLES.parent / "docs" / "guide-build.png", dpi=90)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["table"]:
        {"table": table, "plot": plot}[part]()
