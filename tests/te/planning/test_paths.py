"""Paths and bounds on fabrics whose optimum is known."""

import random
from collections import Counter
from dataclasses import replace
from itertools import count

import numpy as np
import pytest

from aidc.topology import Topology, node_of
from aidc_te.planning.bounds import Bound
from aidc_te.planning.demand import gather
from aidc_te.planning.paths import choose, repair, trunks
from aidc_te.planning.paths.halving import colour_edges
from aidc_te.routing import Routes
from aidc_te.traffic import expand
from benchmarks import planning_cases
from tests.support.planning_cases import (
    GB,
    LINE,
    clos,
    job,
    paths,
    permutation,
    planned,
    random_fabric,
    sites,
    wired,
)


def tier(plan, name):
    return next(one for one in plan.summary.tiers if one.tier == name)


@pytest.mark.parametrize("colours", [2, 3, 7, 12])
def test_halving_gives_no_vertex_a_colour_twice(colours):
    rng = np.random.default_rng(colours)
    left = np.repeat(np.arange(30), colours)
    present = rng.random(len(left)) < 0.9
    left, right = left[present], rng.permutation(left)[present]
    colour = colour_edges([left], [right], colours)
    assert colour.max() == colours - 1
    for side in (left, right):
        assert len(set(zip(side, colour, strict=True))) == len(side)


@pytest.mark.parametrize(
    "shape",
    [
        {"leaves": 16, "width": 16},
        {"leaves": 8, "width": 7, "rails": 4},
        {"leaves": 4, "width": 4, "pods": 3, "cores": 16, "planes": 4},
        {"leaves": 3, "width": 3, "pods": 3, "cores": 3},
    ],
)
def test_a_healthy_clos_is_solved_by_decomposition_alone(shape):
    tidy, stages = clos(**shape), []
    rng = random.Random(0)
    shuffled = Topology(*(tuple(rng.sample(part, len(part))) for part in (tidy.nodes, tidy.links)))
    work = job(permutation(shuffled.nics))
    plan = planned(shuffled, work, progress=lambda what, *_: stages.append(what))
    assert plan.summary.conflict_free
    assert "Decomposing" in stages
    assert "Repairing" not in stages


def test_a_damaged_fabric_is_repaired_to_no_conflict():
    healthy = clos(16, 8, spines=9)
    topology = healthy.with_links_down([f"a-l{leaf}:{9 + leaf % 9}" for leaf in range(16)])
    work = job(permutation(topology.nics[::2]))
    assert planned(topology, work).summary.conflict_free


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_a_damaged_fabric_that_is_full_to_the_brim_is_untangled(seed):
    healthy = planning_cases.fabric(leaves=8, width=8, pods=4, gateways=2, sites=2, waves=4)
    topology, stages = planning_cases.damaged(healthy, 0.03, seed), []
    work = planning_cases.planted(topology, 1, seed)
    plan = planned(topology, *work, progress=lambda what, *_: stages.append(what))
    assert plan.summary.conflict_free
    assert "Untangling: 0 conflicts left" in stages


def test_untangling_keeps_paths_legal_on_irregular_fabrics(monkeypatch):
    """Its result is taken here even where it is no better, so that the checks see it."""
    ticks = count()
    monkeypatch.setattr(trunks, "_FEWEST_UNITS", 1)
    monkeypatch.setattr(trunks, "_MOST_WORK", 2000)
    monkeypatch.setattr(trunks, "_quality", lambda _: -next(ticks))
    monkeypatch.setattr(choose, "_search", lambda fix, routes, *_: trunks.untangle(fix, routes))
    for seed in range(60):
        drawn = random_fabric(random.Random(seed))
        links = (replace(link, capacity=max(link.capacity, LINE)) for link in drawn.links)
        topology = Topology(drawn.nodes, tuple(links))
        if pairs := permutation(topology.nics, seed):
            planned(topology, job(pairs))
    assert next(ticks) > 30


def test_whole_flows_raise_the_bound_and_the_cut_is_named():
    topology = clos(2, 16).with_links_down(["a-l0:17"])
    plan = planned(topology, job(zip(topology.nics[:16], topology.nics[16:], strict=True)))
    assert (plan.summary.max_load, plan.summary.lower_bound, plan.summary.gap) == (2, 2, 0)
    assert len(plan.summary.cut.ports) == 15
    assert "out of a-l0" in plan.summary.cut.description
    assert "whole flows" in plan.summary.cut.description
    assert sorted(Counter(flow.path[1] for flow in plan.flows).values()) == [1] * 14 + [2]


@pytest.mark.parametrize("seed", range(12))
def test_the_bound_for_flows_of_nearly_one_size_counts_the_crowded_links(seed):
    rng, topology = random.Random(seed), clos(2, 7, spines=3)
    sizes = [rng.randint(85, 99) * 10**7 for _ in range(6)] + [GB]
    work = job(zip(topology.nics[:7], topology.nics[7:], sizes, strict=True))
    flows, _ = gather(Routes(topology), [expand(topology, work)])
    least = sum(sorted(sizes)[:3]) / GB
    assert Bound(flows, np.ones(7, np.int64)).value == pytest.approx(least)
    assert planned(topology, work).summary.max_load == pytest.approx(least)


def test_the_narrowest_place_may_be_in_a_different_tier_in_each_plane():
    hosts = " ".join(f"{site}-h{i}/{site}-l0" for site in "ab" for i in range(12))
    plane0 = "a-l0/a-g0*1 a-g0/b-g0*9 b-l0/b-g0*9"
    plane1 = "a-l0/a-g1*9 a-g1/b-g1*1 b-l0/b-g1*9"
    plan = planned(
        wired(f"{hosts} {plane0} {plane1}"), job((f"a-h{i}:1", f"b-h{i}:1") for i in range(12))
    )
    assert plan.summary.max_load == plan.summary.lower_bound == 6
    assert sorted(map(node_of, plan.summary.cut.ports)) == ["a-g1", "a-l0"]


def test_a_full_long_link_does_not_excuse_collisions_inside_a_site():
    topology = sites("ab", leaves=4, hosts_per_leaf=4, spines=4, gateways=1)
    near, far = topology.nics[:16], topology.nics[16:]
    leaving = list(zip(near[::4], far[::4], strict=True))
    local = permutation([nic for index, nic in enumerate(near) if index % 4])
    plan = planned(topology, job(leaving), job(local, "local"))
    assert plan.summary.max_load == plan.summary.lower_bound == 4
    assert tier(plan, "leaf-spine").max_load == 1
    assert {flow.rate_bps for flow in plan.flows if flow.job == "local"} == {400e9}


def test_a_third_site_carries_transit_only_when_that_helps():
    hosts = "a-h0/a-l0 a-h1/a-l0 b-h0/b-l0 b-h1/b-l0 a-l0/a-o0*2 b-l0/b-o0*2"
    topology = wired(f"{hosts} a-o0/b-o0 a-o0/c-o0 c-o0/b-o0")
    pairs = [("a-h0:1", "b-h0:1"), ("a-h1:1", "b-h1:1")]
    both = planned(topology, job(pairs))
    assert both.summary.conflict_free
    assert sorted(len(flow.path) for flow in both.flows) == [5, 6]
    assert len(planned(topology, job(pairs[:1])).flows[0].path) == 5


def test_a_ring_that_can_pause_gets_no_wait_cycle():
    ring = " ".join(f"h{i}/l{i} l{i}/l{(i + 1) % 5}" for i in range(5))
    plan = planned(wired(ring), job((f"h{i}:1", f"h{(i + 2) % 5}:1") for i in range(5)))
    assert len(plan.flows) == 5
    assert max(len(flow.path) for flow in plan.flows) == 5, "one must go the long way round"


def test_unequal_flows_are_packed_on_mixed_speeds():
    hosts = " ".join(f"h{i}/l{i // 4}" for i in range(8))
    topology = wired(f"{hosts} l0/s0@600 l1/s0@600 l0/s1@400 l1/s1@400")
    sizes = (4 * GB, 2 * GB, 3 * GB, GB)
    work = job((f"h{i}:1", f"h{i + 4}:1", size) for i, size in enumerate(sizes))
    assert planned(topology, work).summary.conflict_free


def test_a_jobs_phases_take_turns_on_a_link_and_other_jobs_keep_off_it():
    topology = clos(2, 4, spines=2)
    nics = topology.nics
    jobs = [
        job([(nics[i], nics[4 + i], GB, "x"), (nics[i + 1], nics[5 + i], GB, "y")], f"job{i}")
        for i in (0, 2)
    ]
    assert planned(topology, *jobs).summary.conflict_free


def test_a_pair_with_no_route_is_named_and_stops_nothing_else():
    topology = wired("h0/l0 h1/l0 h2/l1")
    plan = planned(topology, job([("h0:1", "h2:1")], "cut"), job([("h0:1", "h1:1")], "fine"))
    assert [(pair.job, pair.src, pair.dst) for pair in plan.unrouted] == [("cut", "h0:1", "h2:1")]
    assert [flow.job for flow in plan.flows] == ["fine"]
    assert planned(topology).flows == ()


def hard_case():
    healthy = clos(6, 4)
    topology = healthy.with_links_down(["a-l0:5", "a-l1:6", "a-l2:7"])
    return topology, job(permutation(topology.nics[:: len(healthy.nics) // 20], seed=3))


def test_plain_python_and_the_compiled_kernel_make_the_same_plan(monkeypatch):
    topology, work = hard_case()
    monkeypatch.setattr(repair, "_is_worth_compiling", lambda _: False)
    plain = planned(topology, work)
    monkeypatch.setattr(repair, "_is_worth_compiling", lambda _: True)
    assert planned(topology, work) == plain


def test_no_time_at_all_still_gives_a_valid_plan():
    topology, work = hard_case()
    assert (
        paths(planned(topology, work, time_limit=0)).keys() == paths(planned(topology, work)).keys()
    )
