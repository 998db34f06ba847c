"""Expand Llama 3 405B on 16,384 GPUs and on ten times as many, and compare the times.

python -m benchmarks.traffic
"""

import gc
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from aidc.formats import compact, load_job
from aidc.formats.document import parse
from aidc.job import Flow, Job
from aidc.topology import Topology
from aidc_te.advice import advise
from aidc_te.traffic import expand

LARGE = Path(__file__).parent.parent / "examples" / "large"
MOST_SECONDS = 2.0
MOST_GROWTH = 12.0
RUNS = 5


def scaled(factor: int) -> tuple[Topology, Job]:
    """The large example with this many times the pods, and as many times the batch."""
    fabric = parse((LARGE / "fabric.yaml").read_text(), "fabric.yaml")[0].read(compact.Fabric)
    sites = tuple(replace(site, pods=site.pods * factor) for site in fabric.sites)
    topology = compact.expand(replace(fabric, sites=sites))
    job = load_job(LARGE / "llama3-405b.yaml")
    assert job.training
    training = replace(job.training, global_batch=job.training.global_batch * factor)
    hosts = tuple(host.name for host in topology.hosts)
    return topology, replace(job, hosts=hosts, training=training)


def seconds(action: Callable[[Topology, Job], object], topology: Topology, job: Job) -> float:
    gc.collect()
    start = time.perf_counter()
    action(topology, job)
    return time.perf_counter() - start


def main() -> None:
    cases = [scaled(1), scaled(10)]
    first = [seconds(expand, *case) for case in cases]
    # Taking turns gives both sizes the same share of whatever else the machine is doing.
    runs = [[seconds(expand, *case) for case in cases] for _ in range(RUNS)]
    best = [min(column) for column in zip(*runs, strict=True)]
    for case, cold, warm in zip(cases, first, best, strict=True):
        print(
            f"{len(case[0].nics):7,} GPUs, {len(expand(*case)):7,} flows: {warm:.3f} s "
            f"({cold:.3f} s the first time, which also indexes the topology)"
        )
    growth = best[1] / best[0]
    print(f"ten times the GPUs: {growth:.1f} times the time (at most {MOST_GROWTH:.0f})")

    print(f"advice on 16,384 GPUs: {seconds(advise, *cases[0]):.2f} s")
    nics = cases[1][0].nics
    bare = Job("bare", flows=tuple(Flow(nics[n], nics[n + 8], 10**9) for n in range(131_072)))
    print(f"131,072 bare flows: {seconds(expand, cases[1][0], bare):.3f} s")
    sys.exit(first[0] > MOST_SECONDS or growth > MOST_GROWTH)


if __name__ == "__main__":
    main()
