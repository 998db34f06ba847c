"""Planning from a previous plan."""

import random
from dataclasses import replace

from aidc.topology import Topology
from aidc_te import traffic
from aidc_te.planning import Planner, diff, plan, without
from tests.support.planning_cases import clos, job, moved, paths, permutation, planned

TOPOLOGY = clos(8, 8)
FULL = job(
    (nic, TOPOLOGY.nics[(i + 8 * (1 + i % 8 % 7)) % 64]) for i, nic in enumerate(TOPOLOGY.nics)
)


def test_nothing_changed_gives_the_same_plan():
    before = planned(TOPOLOGY, FULL)
    assert planned(TOPOLOGY, FULL, previous=before) == before == planned(TOPOLOGY, FULL)


def test_a_failed_link_moves_only_its_own_flows_and_its_repair_undoes_the_harm():
    before = planned(TOPOLOGY, FULL)
    port = next(flow.path[1] for flow in before.flows if len(flow.path) > 2)
    ends = {port, TOPOLOGY.peer(port)}
    during = planned(without(TOPOLOGY, [port]), FULL, previous=before)
    assert moved(before, during) == {key for key, path in paths(before).items() if ends & {*path}}
    assert during.summary.optimal

    changes = diff(before, during)
    assert {(move.src, move.dst, None) for move in changes.moves} == moved(before, during)
    assert [(hurt.job, hurt.slowdown) for hurt in changes.hurt] == [("job", 2)]
    assert planned(TOPOLOGY, FULL, previous=during).summary.conflict_free


def test_a_link_that_loses_capacity_sheds_its_own_flows_only():
    half = job(permutation(TOPOLOGY.nics[::2]))
    before = planned(TOPOLOGY, half)
    link = TOPOLOGY.link[next(flow.path[1] for flow in before.flows if len(flow.path) > 2)]
    links = (replace(k, capacity=k.capacity / 2) if k is link else k for k in TOPOLOGY.links)
    after = planned(Topology(TOPOLOGY.nodes, tuple(links)), half, previous=before)
    assert after.summary.conflict_free
    crossing = {key for key, path in paths(before).items() if {link.a, link.b} & {*path}}
    assert moved(before, after) == crossing


def test_a_new_job_that_has_room_moves_nothing():
    old, new = (job(permutation(TOPOLOGY.nics[i::4]), f"job{i}") for i in (0, 1))
    before = planned(TOPOLOGY, old)
    after = planned(TOPOLOGY, old, new, previous=before)
    assert after.summary.conflict_free
    assert not moved(before, after)


def test_a_new_flow_that_has_no_room_displaces_one_other():
    topology = clos(3, 2)
    nics = topology.nics
    old, new = job([(nics[0], nics[2]), (nics[3], nics[4])]), job([(nics[1], nics[5])], "new")
    before = planned(topology, old)
    awkward = (
        ("a-h0:eth0", "a-l0:3", "a-s0:2", "a-l1:1"),
        ("a-h3:eth0", "a-l1:4", "a-s1:3", "a-l2:1"),
    )
    flows = tuple(replace(f, path=path) for f, path in zip(before.flows, awkward, strict=True))
    before = replace(before, flows=flows)
    after = planned(topology, old, new, previous=before)
    assert after.summary.conflict_free
    assert len(moved(before, after)) == 1


def test_deleting_a_job_moves_nothing_even_where_a_rebalance_would():
    topology = clos(2, 8, spines=2)
    jobs = [job([(topology.nics[i], topology.nics[8 + i])], f"job{i}") for i in range(4)]
    before = planned(topology, *jobs)
    rest = [jobs[i] for i, flow in enumerate(before.flows) if flow.path[1] == "a-l0:9"]
    after = planned(topology, *rest, previous=before)
    assert not moved(before, after)
    assert (after.summary.max_load, planned(topology, *rest).summary.max_load) == (2, 1)


def test_paths_over_recabled_ports_are_not_kept():
    before = planned(TOPOLOGY, FULL)
    *links, a, b = TOPOLOGY.links
    recabled = Topology(TOPOLOGY.nodes, (*links, replace(a, b=b.b), replace(b, b=a.b)))
    assert 0 < len(moved(before, planned(recabled, FULL, previous=before))) < 16


def test_a_kept_planner_agrees_with_a_new_one_as_jobs_come_and_go():
    topology, draw = clos(4, 4, spines=3), random.Random(0)
    planner, jobs, last = Planner(), {}, None
    for _ in range(25):
        if jobs.pop(name := draw.choice("xyz"), None) is None:
            ends = draw.sample(topology.nics, 10)
            spec = job(zip(ends[:5], ends[5:], strict=True), queue_pairs=draw.choice((1, 3)))
            jobs[name] = traffic.expand(topology, replace(spec, name=name))
        expected = plan(topology, [*jobs.values()], previous=last)
        last = planner.plan(topology, [*jobs.values()], previous=last)
        assert last == expected


def test_a_kept_planner_agrees_with_a_new_one():
    planner, flows = Planner(), [traffic.expand(TOPOLOGY, FULL)]
    failures = [without(TOPOLOGY, names) for names in (["a-l0:9"], ["a-s1"], ["a-h0"], [])]
    last = None
    for topology in (TOPOLOGY, TOPOLOGY, *failures, clos(8, 8, spines=9)):
        expected = plan(topology, flows, previous=last)
        last = planner.plan(topology, flows, previous=last)
        assert last == expected
