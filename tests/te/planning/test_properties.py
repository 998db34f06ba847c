"""Random irregular fabrics, against the independent checks and against brute force."""

import math
import random

import networkx as nx
import pytest

from aidc.topology import node_of
from aidc_te.routing import Routes
from tests.support import plan_checks
from tests.support import planning_cases as cases
from tests.support.pin_walking import check_pins


def has_pausing_ring(topology):
    def is_level(link):
        a, b = (topology.node[node_of(port)] for port in (link.a, link.b))
        return a.role.tier == b.role.tier and a.site == b.site

    level = nx.Graph((node_of(k.a), node_of(k.b)) for k in topology.links if k.up and is_level(k))
    return bool(nx.cycle_basis(level))


def permitted_paths(topology, src, dst):
    """A pair in one site stays there, unless its default route leaves."""

    def is_local(path):
        return not any(topology.is_long(topology.link[port]) for port in path)

    options = cases.legal_paths(topology, src, dst)
    return [path for path in options if is_local(path)] or options


@pytest.mark.parametrize("seed", range(60))
def test_small_cases_reach_the_optimum_and_the_bound_is_not_above_it(seed):
    rng = random.Random(seed)
    while True:
        topology = cases.random_fabric(rng)
        jobs = cases.random_jobs(rng, topology, rng.randint(2, 6))
        pairs = sorted({(flow.src, flow.dst) for job in jobs for flow in job.flows})
        options = {pair: found for pair in pairs if (found := permitted_paths(topology, *pair))}
        if 1 < math.prod(map(len, options.values())) < 1000 and not has_pausing_ring(topology):
            break
    plan = cases.planned(topology, *jobs)
    best = cases.least_max_load(topology, plan.flows, options)
    assert {(pair.src, pair.dst) for pair in plan.unrouted} == set(pairs) - options.keys()
    assert plan.summary.lower_bound <= best + 1e-9
    assert plan.summary.max_load == pytest.approx(best)
    assert plan.summary.optimal


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(40))
def test_plans_stay_valid_and_installable_through_changes(seed):
    rng = random.Random(seed)
    topology = cases.random_fabric(rng, max_rules=rng.choice((None, None, 0, 3, 8)))
    ports = rng.choice(((), (50000, 50001, 50002)))
    jobs = cases.random_jobs(rng, topology, 14, queue_pairs=3, source_ports=ports)
    plan = cases.planned(topology, *jobs[:-1])
    for live, running in (
        (topology, jobs),
        (topology.with_links_down([rng.choice(topology.links).a]), jobs),
        (topology, jobs[1:]),
    ):
        plan = cases.planned(live, *running, previous=plan)
        tables = check_pins(live, plan)
        everything = {p for a in live.nics for b in live.nics if a != b for p in tables.paths(a, b)}
        plan_checks.check_no_wait_cycle(live, everything | {flow.path for flow in plan.flows})


@pytest.mark.parametrize("seed", range(40))
def test_default_routes_are_legal_and_join_all_that_can_be_joined(seed):
    topology = cases.random_fabric(random.Random(seed))
    routes = Routes(topology)
    for src in topology.nics:
        for dst in set(topology.nics) - {src}:
            path = routes.ecmp_path(src, dst, seed)
            assert (path is not None) == bool(cases.legal_paths(topology, src, dst))
            if path:
                plan_checks.check_path(topology, src, dst, path)
    for switch in topology.switches:
        by_nic = {nic: hops for hops, nics in routes.table(switch.name).items() for nic in nics}
        assert all(by_nic.get(n, ()) == routes.next_hops(switch.name, n) for n in topology.nics)
