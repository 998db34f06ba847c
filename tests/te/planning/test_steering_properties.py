"""Random fabrics whose switches have all three drivers, against walked packets and brute force."""

import math
import random
from itertools import product

import pytest

from aidc.topology import node_of
from aidc_te.pins import Pin
from aidc_te.planning import Planner, drain_obstacle
from aidc_te.traffic import expand
from tests.support import plan_checks
from tests.support import planning_cases as cases
from tests.support.pin_walking import check_pins, check_spread, shortest_next_hops

MIXES = ("bgp", "bgp none", "bgp openflow", "bgp none openflow", "none openflow openflow openflow")


def mixed_fabric(rng, drivers, max_rules=None):
    return cases.driven(cases.random_fabric(rng, max_rules), lambda _: rng.choice(drivers.split()))


@pytest.mark.parametrize("seed", range(40))
def test_packets_go_where_the_plan_says_through_changes(seed):
    rng, planner, plan = random.Random(seed), Planner(), None
    topology = mixed_fabric(rng, MIXES[seed % len(MIXES)])
    jobs = cases.random_jobs(rng, topology, 16, queue_pairs=2, source_ports=(50000, 50001))
    traffic = [expand(topology, job) for job in jobs]
    damaged = topology.with_links_down([rng.choice(topology.links).a])
    for live, running in (
        (topology, traffic[:-1]),
        (topology, traffic),
        (damaged, traffic),
        (topology, traffic[1:]),
    ):
        plan = planner.plan(live, running, previous=plan)
        plan_checks.check_carries(live, plan, running)
        check_spread(live, plan)
        assert plan.summary.unpinned_flows == plan.summary.unsteered_flows


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(15))
def test_pins_fit_the_switches_and_no_subset_of_them_loops(seed):
    rng = random.Random(seed)
    topology = mixed_fabric(rng, MIXES[seed % 2], max_rules=rng.choice((None, 0, 1, 3)))
    traffic = [expand(topology, job) for job in cases.random_jobs(rng, topology, 24)]
    tables = check_pins(topology, Planner().plan(topology, traffic))
    tables.pins = {s: [pin for pin in own if rng.random() < 0.5] for s, own in tables.pins.items()}
    for src, dst in product(topology.nics, repeat=2):
        for path in tables.paths(src, dst) if src != dst else ():
            assert len(set(map(node_of, path))) == len(path)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(15))
def test_a_drain_is_avoided_exactly_where_there_is_another_shortest_path(seed):
    rng, planner = random.Random(seed), Planner()
    while True:
        topology = cases.driven(cases.sites("ab", **random_shape(rng)), "bgp")
        traffic = [expand(topology, job) for job in cases.random_jobs(rng, topology, 10)]
        before = planner.plan(topology, traffic)
        port = rng.choice([port for flow in before.flows for port in flow.path[1:-1]])
        live = topology.with_links_down([port])
        if not (after := planner.plan(live, traffic, undrained=topology, previous=before)).unrouted:
            break
    check_spread(live, after, topology)
    ends, stuck = {port, topology.peer(port)}, False
    for flow in after.flows:
        has_way = any(map(ends.isdisjoint, shortest_paths(topology, flow.src, flow.dst)))
        assert ends.isdisjoint(flow.path) == has_way
        stuck |= not has_way
    assert bool(drain_obstacle(live, after)) == stuck


def random_shape(rng):
    counts = {name: rng.randint(1, 2) for name in ("spines", "gateways", "long_links")}
    return {"leaves": 2, "hosts_per_leaf": 2, **counts}


def shortest_paths(topology, src, dst):
    next_hops, found, walks = shortest_next_hops(topology), [], [(src,)]
    while walks:
        if (arrival := topology.peer((path := walks.pop())[-1])) == dst:
            found.append(path)
        else:
            walks += [(*path, port) for port in next_hops(node_of(arrival), dst)]
    return found


def open_paths(topology, src, dst):
    """The shortest paths that are legal, if any is."""
    shortest, legal = shortest_paths(topology, src, dst), cases.legal_paths(topology, src, dst)
    return [path for path in shortest if path in legal] or shortest


def least_max_load_by_destination(topology, flows, options):
    """Over every choice of paths in which each switch has one way to each NIC."""
    demand, best = plan_checks.demands(topology, flows), math.inf
    for choice in product(*options.values()):
        path, table = dict(zip(options, choice, strict=True)), {}
        hops = [(dst, port) for (_, dst), ports in path.items() for port in ports[1:]]
        if all(table.setdefault((node_of(port), dst), port) == port for dst, port in hops):
            chosen = [path[flow.src, flow.dst] for flow in flows]
            best = min(best, max(plan_checks.loads(topology, flows, demand, chosen).values()))
    return best


@pytest.mark.parametrize("seed", range(40))
def test_small_cases_reach_the_optimum_by_destination_and_the_bound_is_not_above_it(seed):
    rng = random.Random(seed)
    while True:
        topology = cases.driven(cases.random_fabric(rng), "bgp")
        receivers = rng.sample(topology.nics, min(3, len(topology.nics)))
        jobs = cases.random_jobs(rng, topology, rng.randint(3, 7), receivers=receivers)
        pairs = {(flow.src, flow.dst) for job in jobs for flow in job.flows}
        if all(cases.legal_paths(topology, *pair) for pair in pairs):
            options = {pair: open_paths(topology, *pair) for pair in sorted(pairs)}
            if 1 < math.prod(map(len, options.values())) < 1000:
                break
    plan = Planner().plan(topology, [expand(topology, job) for job in jobs])
    best = least_max_load_by_destination(topology, plan.flows, options)
    assert plan.summary.lower_bound <= best + 1e-9
    assert plan.summary.max_load == pytest.approx(best)


@pytest.mark.parametrize("seed", range(20))
def test_no_pins_give_an_expected_load_below_the_bound(seed):
    rng = random.Random(seed)
    while True:
        whole = cases.sites("ab", **random_shape(rng))
        damaged = whole.with_links_down([rng.choice(whole.links).a])
        topology = cases.driven(damaged, lambda _: rng.choice(("bgp", "none")))
        jobs = cases.random_jobs(rng, topology, 5, receivers=rng.sample(topology.nics, 2))
        plan = Planner().plan(topology, [expand(topology, job) for job in jobs])
        tables = check_pins(topology, plan)
        options = [
            [Pin(None, dst, None, port) for port in ports]
            for dst in sorted({flow.dst for flow in plan.flows})
            for switch in topology.switches
            if switch.driver == "bgp" and len(ports := tables.own_routes(switch.name, dst)) > 1
        ]
        if plan.summary.unsteered_flows and 1 < math.prod(map(len, options)) <= 64:
            break
    demand, best = plan_checks.demands(topology, plan.flows), math.inf
    for choice in product(*options):
        tables.pins = {
            s.name: [p for p in choice if node_of(p.out) == s.name] for s in topology.switches
        }
        best = min(best, max(tables.loads(plan.flows, demand).values()))
    assert plan.summary.lower_bound <= best + 1e-9
    assert plan.summary.max_load == pytest.approx(best)
