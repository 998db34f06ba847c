"""The rules and group ids that a version gives switches, as digests that a later one must match.

An upgrade that changed any of them would rewrite the switches of a running fabric.
"""

import hashlib
from dataclasses import replace
from random import Random

from aidc.client import Client
from aidc.formats import load_jobs, load_topology
from aidc.topology import Topology
from aidc_controller.embedded import EmbeddedController
from tests.support.cases import NARROW, SPLIT
from tests.support.fabrics import FABRICS, random_job, trunks

EXAMPLES = {
    "two-sites": ["copy", "train", "all-reduce", "checkpoint", "inference"],
    "long-haul": ["incast"],
    "spare-wavelengths": [],
}


def of_cases(release):
    """For each case, a digest of every switch's tables."""
    with EmbeddedController() as embedded, Client(embedded.address) as client:
        return {
            name: _digests(embedded, client, *case) for name, case in dict(_cases(release)).items()
        }


def _cases(release):
    """Each has a topology, jobs, and the links that are then cut, one after the other."""
    for name, examples in EXAMPLES.items():
        topology = load_topology(release / "topologies" / f"{name}.yaml")
        yield name, (topology, [], [])
        for example in examples:
            jobs = [source.job for source in load_jobs(release / "jobs" / f"{example}.yaml")]
            yield f"{name}, {example}", (topology, jobs, [])
            if name == "two-sites":
                yield f"{name}, {example}, damaged", (topology, jobs, ["a-l0:3", "b-gw0:1"])
    yield "split pairs", (NARROW, [SPLIT], [])
    for name, topology in FABRICS.items():
        random = Random(name)
        jobs = [random_job(random, topology, "x")]
        yield name, (topology, jobs, [])
        yield f"{name}, damaged", (topology, jobs, random.sample(trunks(topology), 2))
        yield f"{name}, few rules", (_with_max_rules(topology, 3), jobs, [])


def _with_max_rules(topology, most):
    nodes = (replace(n, max_rules=most) if n in topology.switches else n for n in topology.nodes)
    return Topology(tuple(nodes), topology.links)


def _digests(embedded, client, topology, jobs, cuts):
    client.apply_topology(topology)
    for job in jobs:
        client.wait_installed()
        client.submit_job(job)
    for port in cuts:
        client.wait_installed()
        embedded.set_link(port, up=False)
    client.wait_installed()
    found = {switch: _digest(tables) for switch, tables in embedded.tables().items()}
    for job in jobs:
        client.delete_job(job.name)
    for port in cuts:
        embedded.set_link(port, up=True)
    client.wait_installed()
    return found


def _digest(tables):
    rules = sorted(repr((int(r.table), int(r.priority), r.match, r.actions)) for r in tables.rules)
    groups = sorted((g.id, int(g.kind), g.ports, g.fallback, g.exit) for g in tables.groups)
    digest = hashlib.sha256(repr((rules, groups)).encode()).hexdigest()[:12]
    return f"{len(rules)} rules, {len(groups)} groups, {digest}"
