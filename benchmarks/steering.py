"""What it costs to pin by destination, beside pinning by NIC pair.

python benchmarks/steering.py [patterns|examples|damaged]...

Loads are modelled. Each line gives max_load, with the CPU time of the plan.
"""

import random
import sys
from itertools import permutations

import planning_cases as cases
from planning import DAMAGED, ROOT, timed, traffic_of

from aidc.abilities import Abilities
from aidc.formats import load_job, load_topology
from aidc.job import Flow, Job
from aidc.topology import Driver, Role
from aidc_te.compare import baselines
from aidc_te.planning import plan, without
from aidc_te.planning.demand import gather
from aidc_te.routing import Routes

SEEDS = 10


def both_ways(name, topology, jobs, most_ratio):
    traffic = traffic_of(topology, jobs)
    routes, words, loads = Routes(topology), [], []
    flows = gather(routes, traffic)[0]
    ecmp = sum(baselines.ecmp(flows, routes, 1, seed).max() for seed in range(SEEDS)) / SEEDS
    for how, can in (("destination", Driver.BGP.abilities), ("pair", Abilities())):
        abilities = {switch.name: can for switch in topology.switches}
        made, seconds = timed(plan, topology, traffic, abilities=abilities)
        summary = made.summary
        words.append(
            f"by {how} {summary.max_load:.3f} (bound {summary.lower_bound:.3f}, fullest link"
            f" between switches {max(t.max_load for t in summary.tiers[1:]):.3f}, {seconds:.1f} s)"
        )
        loads.append(summary.max_load)
    return f"{name}: ECMP {ecmp:.3f}; {'; '.join(words)}", loads[0] <= loads[1] * most_ratio + 1e-6


def patterns():
    """On 256 NICs of a leaf-spine fabric, with ranks placed at random; then with 8 spines."""
    topology, rng = cases.fabric(leaves=16, width=16), random.Random(0)
    halved = without(topology, [s.name for s in topology.switches if s.role is Role.SPINE][8:])
    nics = rng.sample(topology.nics, len(topology.nics))
    groups = [nics[first : first + 32] for first in range(0, len(nics), 32)]
    pairs = [pair for group in groups for pair in permutations(group, 2)]
    halving = [
        Flow(nic, nics[rank ^ 1 << step], 2**30 >> step, f"step{step}")
        for step in range(8)
        for rank, nic in enumerate(nics)
    ]
    for name, flows, most_ratio in (
        ("rings", [Flow(g[i - 1], g[i], 10**9) for g in groups for i in range(len(g))], 1),
        ("even all-to-all", [Flow(*pair, 10**8) for pair in pairs], 1),
        ("skewed all-to-all", [Flow(*p, int(10**7 * rng.paretovariate(2))) for p in pairs], 1.32),
        ("halving-doubling", halving, 1.67),
        ("its steps all at once", [Flow(flow.src, flow.dst, flow.bytes) for flow in halving], 1.67),
    ):
        jobs = [Job("job", flows=tuple(flows))]
        yield both_ways(name, topology, jobs, most_ratio)
        yield both_ways(f"{name}, 2:1", halved, jobs, most_ratio)


def examples():
    for fabric, job in (
        ("two-sites", "train"),
        ("large/fabric", "large/deepseek-v3"),
        ("large/fabric", "large/llama3-405b"),
    ):
        topology = load_topology(ROOT / "examples" / f"{fabric}.yaml")
        yield both_ways(job, topology, [load_job(ROOT / "examples" / f"{job}.yaml")], 1)


def damaged():
    """In a full mesh of sites, the best plan may need a third site, which BGP does not offer."""
    for name, (shape, share, jobs) in DAMAGED.items():
        if shape.get("sites", 1) < 3:
            more = {"leaves": 16, "gateways": 2} if "sites" in shape else {}
            topology = cases.damaged(cases.fabric(rails=8, **shape, **more), share)
            yield both_ways(name, topology, cases.planted(topology, 0.9, jobs=jobs), 1)


def main():
    parts = {part.__name__: part for part in (patterns, examples, damaged)}
    missed = 0
    for name in sys.argv[1:] or parts:
        for line, met in parts[name]():
            print("ok  " if met else "MISS", line, flush=True)
            missed += not met
    sys.exit(bool(missed))


if __name__ == "__main__":
    main()
