"""Small fabrics and jobs, drawn at random or written in a line, and the optimum by brute force."""

import random
from collections import Counter
from dataclasses import replace
from itertools import combinations, pairwise, product

from aidc.formats.compact import Fabric, LongLinks, Site, expand
from aidc.job import Flow, Job
from aidc.topology import Driver, Link, Node, Role, Topology, node_of
from aidc_te import traffic
from aidc_te.planning import plan
from tests.support import plan_checks

LINE = 400e9
GB = 10**9
_ROLES = {"h": "host", "l": "leaf", "s": "spine", "c": "core", "g": "gateway", "o": "otn"}


def wired(cables, max_rules=None):
    """From cables such as ``a-l0/a-s0*2@100``, two links of 100 Gbit/s. `r0` is a router."""
    links, used, nodes = [], Counter(), {}
    for cable in cables.split():
        cable, _, speed = cable.partition("@")
        cable, _, count = cable.partition("*")
        for name in cable.split("/"):
            site, _, stem = name.rpartition("-")
            role = Role(_ROLES.get(stem[0], "router"))
            budget = None if role is Role.HOST else max_rules
            nodes[name] = Node(name, role, site or None, max_rules=budget)
        for _ in range(int(count or 1)):
            used.update(cable.split("/"))
            a, b = (f"{name}:{used[name]}" for name in cable.split("/"))
            links.append(Link(a, b, float(speed or 400) * 1e9))
    return Topology(tuple(nodes.values()), tuple(links))


def clos(leaves, width, spines=None, max_rules=None, **more):
    site = Site("a", leaves, width, spines=width if spines is None else spines, **more)
    return expand(Fabric((site,), LINE, max_rules=max_rules))


def sites(names, long_links=1, **shape):
    made = tuple(Site(name, **shape) for name in names)
    return expand(Fabric(made, LINE, (LongLinks(links=long_links, length=1e5),)))


def driven(topology, driver):
    """`driver` is one for all switches, or a function from a switch to its own."""
    choose = driver if callable(driver) else lambda _: driver
    nodes = (
        node if node.role is Role.HOST else replace(node, driver=Driver(choose(node)))
        for node in topology.nodes
    )
    return Topology(tuple(nodes), topology.links)


def job(pairs, name="job", **options):
    """A pair is (src, dst), and then bytes and a phase if wanted."""
    flows = tuple(Flow(src, dst, *(rest or [GB])) for src, dst, *rest in pairs)
    return Job(name, flows=flows, **options)


def permutation(nics, seed=0):
    receivers = random.Random(seed).sample(nics, len(nics))
    return [(a, b) for a, b in zip(nics, receivers, strict=True) if node_of(a) != node_of(b)]


def planned(topology, *jobs, **options):
    """The plan, once the independent checks have accepted it."""
    flows = [traffic.expand(topology, one) for one in jobs]
    made = plan(topology, flows, **options)
    plan_checks.check_plan(topology, made, flows)
    return made


def paths(made):
    return {(f.src, f.dst, f.queue_pair): f.path for f in made.flows}


def moved(before, after):
    old, new = paths(before), paths(after)
    return {key for key in old.keys() & new.keys() if old[key] != new[key]}


def random_fabric(rng, max_rules=None):
    """Irregular on purpose: missing and parallel links, mixed speeds, skipped tiers and rings."""
    cables, tops = [], []

    def maybe(a, b, chance):
        if rng.random() < chance:
            cables.append(f"{a}/{b}*{rng.choice((1, 1, 1, 2))}@{rng.choice((400, 400, 400, 200))}")

    for site in "abc"[: rng.choice((1, 1, 2, 3))]:
        stems = ["l", *(stem for stem in "sg" if rng.random() < 0.7)]
        tiers = [[f"{site}-{stem}{i}" for i in range(rng.randint(1, 3))] for stem in stems]
        for index, leaf in enumerate(tiers[0] * 2):
            cables.append(f"{site}-h{index}/{leaf}@{rng.choice((400, 400, 400, 100))}")
        for (low, lower), (high, upper) in combinations(enumerate(tiers), 2):
            for a, b in product(lower, upper):
                maybe(a, b, 0.8 if high == low + 1 else 0.1)
        for tier in tiers:
            for a, b in combinations(tier, 2):
                maybe(a, b, 0.5 if tier is tiers[-1] else 0.15)
        tops.append(tiers[-1])
    for a, b, chance in _wide_area(rng, tops) if len(tops) > 1 else ():
        maybe(a, b, chance)
    topology = wired(" ".join(cables), max_rules)
    return topology.with_links_down([link.a for link in topology.links if rng.random() < 0.05])


def _wide_area(rng, tops):
    routers = [f"r{i}" for i in range(rng.choice((0, 1, 5)))]
    for a, b in pairwise(routers + routers[:1] if len(routers) > 1 else ()):
        yield a, b, 0.9
    for top in tops if routers else ():
        yield rng.choice(top), rng.choice(routers), 1
    for near, far in combinations(tops, 2):
        yield rng.choice(near), rng.choice(far), 0.7


def random_jobs(rng, topology, flows, receivers=None, **options):
    """Jobs with unequal flows in several phases, which may share NICs and NIC pairs."""
    pairs = {}
    for _ in range(flows):
        src, dst = rng.sample(topology.nics, 2)
        if receivers:
            dst = rng.choice([nic for nic in receivers if nic != src])
        flow = src, dst, rng.choice((1, 1, 2, 3)) * GB, rng.choice("xxy")
        pairs.setdefault(rng.choice("jkm"), []).append(flow)
    return [job(own, name, weight=rng.choice((1, 2)), **options) for name, own in pairs.items()]


def legal_paths(topology, src, dst):
    """Every path up, across and down without a loop, whatever it would do to PFC."""

    def onward(path, way):
        arrival = topology.peer(path[-1])
        here = topology.node[node_of(arrival)]
        if arrival == dst:
            yield path
        elif here.role is not Role.HOST and here.name not in map(node_of, path):
            for port in topology.ports[here.name]:
                rise = topology.node[node_of(topology.peer(port))].role.tier - here.role.tier
                if topology.link[port].up and (step := (rise > 0) - (rise < 0)) <= way:
                    yield from onward((*path, port), step)

    return list(onward((src,), 1)) if topology.link[src].up else []


def least_max_load(topology, flows, options):
    """Over every choice of one of its `options` for each NIC pair."""
    demand = plan_checks.demands(topology, flows)

    def max_load(choice):
        path = dict(zip(options, choice, strict=True))
        chosen = [path[flow.src, flow.dst] for flow in flows]
        return max(plan_checks.loads(topology, flows, demand, chosen).values(), default=0)

    return min(map(max_load, product(*options.values())))
