"""What it costs to pin by destination, or only the long haul, beside pinning by NIC pair.

python -m benchmarks.steering [patterns|long_haul|examples|damaged]...

Loads are modelled. Each line gives max_load, with the CPU time of the plan.
"""

import random
from dataclasses import replace
from itertools import permutations

from aidc.abilities import Abilities
from aidc.formats import load_job, load_topology
from aidc.formats.compact import Fabric, LongLinks, Site, Uplinks, expand
from aidc.job import Flow, Job
from aidc.topology import Driver, Role, Topology
from aidc_te.compare import compare
from aidc_te.planning import baselines, plan
from aidc_te.planning.demand import gather
from aidc_te.routing import Routes
from benchmarks import planning_cases as cases
from benchmarks.planning import DAMAGED, ROOT, main, timed, traffic_of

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
    """On 256 NICs with ranks placed at random: in one non-blocking site, and in two at 2:1."""
    one_site = cases.fabric(leaves=16, width=16)
    two_sites = cases.fabric(leaves=8, width=8, pods=2, gateways=2, sites=2, waves=2)
    for where, topology in (("one site", one_site), ("two sites", two_sites)):
        for name, flows, most_ratio in _patterns(topology.nics):
            jobs = [Job("job", flows=tuple(flows))]
            yield both_ways(f"{name}, {where}", topology, jobs, most_ratio)


def _patterns(nics):
    rng = random.Random(0)
    nics = rng.sample(nics, len(nics))
    groups = [nics[first : first + 32] for first in range(0, len(nics), 32)]
    pairs = [pair for group in groups for pair in permutations(group, 2)]
    halving = [
        Flow(nic, nics[rank ^ 1 << step], 2**30 >> step, f"step{step}")
        for step in range(8)
        for rank, nic in enumerate(nics)
    ]
    yield "rings", [Flow(g[i - 1], g[i], 10**9) for g in groups for i in range(len(g))], 1
    yield "even all-to-all", [Flow(*pair, 10**8) for pair in pairs], 1.02
    yield "skewed all-to-all", [Flow(*p, int(10**7 * rng.paretovariate(2))) for p in pairs], 1.32
    yield "halving-doubling", halving, 1.67


def long_haul():
    """Only gateways take pins. 32 flows cross 16 long links, and the other switches hash them."""
    for gateways in (1, 2, 4):
        site = Site("a", 8, 4, spines=16, gateways=gateways, spine_uplinks=Uplinks(8))
        sites = site, replace(site, name="b")
        whole = expand(
            Fabric(sites, cases.LINE_RATE, (LongLinks(links=16 // gateways, length=1e5),))
        )
        nodes = (
            replace(node, driver=Driver.BGP if node.role is Role.GATEWAY else Driver.NONE)
            for node in whole.switches
        )
        topology = Topology((*whole.hosts, *nodes), whole.links)
        pairs = zip(topology.nics[:32], topology.nics[32:], strict=True)
        traffic = traffic_of(topology, [Job("job", flows=tuple(Flow(*p, 10**9) for p in pairs))])
        made, (pinned, ecmp, *_) = compare(topology, traffic, seeds=100, queue_pairs=[1])
        yield (
            f"{gateways} gateway(s) in each site: ECMP {ecmp.max_load:.2f}; pinned"
            f" {pinned.max_load:.2f}, or {made.summary.max_load:g} if spread evenly",
            pinned.max_load <= ecmp.max_load and not made.summary.gap,
        )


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


if __name__ == "__main__":
    main(patterns, long_haul, examples, damaged)
