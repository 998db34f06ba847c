"""Placement against brute force on small cases, and its time at 16,384 GPUs.

python -m benchmarks.placement [bytes] [harm] [large]
"""

import random
import sys
import time
from dataclasses import replace
from itertools import product
from pathlib import Path

from aidc.formats import compact, load_job
from aidc.formats.document import parse
from aidc.placement import Constraints
from aidc_te.advice import cost
from aidc_te.placement import place
from aidc_te.traffic import expand
from aidc_te.traffic.longhaul import LongHaul
from aidc_te.traffic.timing import Stopwatch
from tests.support import brute_placement as brute
from tests.support.placement_cases import RING, fabric, job, placed, training

ROOT = Path(__file__).parent.parent

LARGE = ROOT / "examples" / "large"
HARM_CASES = 40


def collective(op, algorithm="ring"):
    return {"collectives": [{"op": op, "bytes": "1GB", "algorithm": algorithm}]}


JOBS = {
    "ring": RING,
    "tree": collective("all-reduce", "tree"),
    "hierarchical": collective("all-reduce", "hierarchical"),
    "all-to-all": collective("all-to-all"),
    "pp 2": training(pp=2),
    "pp 2, huge batch": training(batch=8192, pp=2),
    "pp 4, data parallelism last": training(pp=4, order="llama3"),
    "tp 2, pp 2": training(tp=2, pp=2),
}


def long_haul_bytes():
    """Jobs of 8 hosts, on every number of free hosts in three sites that makes them span sites."""
    topology = fabric()
    frees = [f for f in product(range(1, 8), repeat=3) if sum(f) >= 8 and list(f) == sorted(f)]
    for name, keys in JOBS.items():
        least, ratios = brute.least_bytes(topology, job(**keys), 8), []
        for free in frees:
            offered = [f"{site}-h[0-{n - 1}]" for site, n in zip("abc", free, strict=True)]
            found = placed(topology, job(**keys), count=8, free=offered).cost.long_haul_bytes
            ratios.append(found / brute.least_within(least, free))
        best = sum(ratio <= 1.01 for ratio in ratios)
        print(f"{name}: {best} of {len(ratios)} within 1% of the least, worst {max(ratios):.2f}")


def harm():
    """Four of six scattered hosts, beside two running rings: all 360 choices and orders."""
    topology, best, excess = fabric(leaves=4, hosts_per_leaf=2, spines=1), 0, 0.0
    for seed in range(HARM_CASES):
        hosts = [host.name for host in topology.hosts]
        random.Random(seed).shuffle(hosts)
        running = [job(sorted(hosts[n : n + 3]), f"old{n}") for n in (0, 3)]
        new, free = job(**(training(pp=2) if seed % 2 else RING)), hosts[6:12]
        size, least = brute.least_harm(topology, new, 4, free, running)
        found = placed(topology, new, running, count=4, free=free)
        best += found.cost.long_haul_bytes <= 1.01 * size and 1 + found.harm <= 1.01 * (1 + least)
        excess = max(excess, found.harm - least)
    print(f"harm: {best} of {HARM_CASES} within 1% of the least in both, worst +{excess:.0%}")


def large():
    """Llama 3 405B on 2,048 of the 4,096 hosts of four sites, where 16 jobs hold 1,024."""
    shape = parse((LARGE / "fabric.yaml").read_text(), "fabric.yaml")[0].read(compact.Fabric)
    sites = tuple(replace(shape.sites[0], name=name) for name in "abcd")
    links = tuple(replace(shape.long_links[0], between=tuple(p)) for p in ("ab", "bc", "cd", "da"))
    topology = compact.expand(replace(shape, sites=sites, long_links=links))
    hosts = [host.name for host in topology.hosts]
    racks = [hosts[start : start + 16] for start in range(0, len(hosts), 16)]
    random.Random(0).shuffle(racks)
    taken = [[host for rack in sorted(racks[n : n + 4]) for host in rack] for n in range(0, 64, 4)]
    running = [expand(topology, job(some, f"old{n}")) for n, some in enumerate(taken)]
    new = load_job(LARGE / "llama3-405b.yaml")

    def timed(what, given, constraints):
        start = time.process_time()
        found = place(topology, given, constraints, running)
        print(
            f"{what}: {time.process_time() - start:.1f} s of CPU, sites {dict(found.sites)}, "
            f"{found.cost.long_haul_bytes / 1e12:.2f} TB on the long haul, harm {found.harm:.2f}, "
            f"{len(found.added):,} added, {len(found.removed):,} removed"
        )
        return found.job

    chosen = timed("16,384 GPUs", new, Constraints())
    timed("replace one host", chosen, Constraints(without=chosen.hosts[100:101]))
    timed("shrink to half", chosen, Constraints(keep=True, count=1024))
    busy = {host for some in taken for host in some}
    first = replace(new, hosts=tuple(host for host in hosts if host not in busy)[:2048])
    size = cost(Stopwatch(LongHaul(topology)), first).long_haul_bytes
    print(f"the first free hosts, site by site: {size / 1e12:.2f} TB on the long haul")


if __name__ == "__main__":
    parts = {"bytes": long_haul_bytes, "harm": harm, "large": large}
    for part in sys.argv[1:] or parts:
        parts[part]()
