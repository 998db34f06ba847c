"""Splitting by queue pair, and planning within `max_rules`."""

from itertools import permutations

import pytest

from aidc.job import Connection
from aidc_te.planning.paths import splitting
from tests.support.pin_walking import check_pins
from tests.support.planning_cases import GB, clos, job, moved, permutation, planned

PORTS = tuple(range(50000, 50016))


def one_uplink_short(max_rules=None):
    topology = clos(2, 16, max_rules=max_rules).with_links_down(["a-l0:17"])
    return topology, list(zip(topology.nics[:16], topology.nics[16:], strict=True))


def split_pairs(plan):
    return {(flow.src, flow.dst) for flow in plan.flows if flow.queue_pair is not None}


def test_one_split_pair_makes_up_for_a_lost_uplink():
    topology, pairs = one_uplink_short()
    plan = planned(topology, job(pairs, queue_pairs=16, source_ports=PORTS))
    assert plan.summary.max_load == plan.summary.max_load_until_bound == 1.125
    assert plan.summary.optimal
    assert len(split_pairs(plan)) == 1
    check_pins(topology, plan)


def test_with_too_many_parts_only_the_fullest_links_are_served(monkeypatch):
    topology = clos(4, 4).with_links_down(["a-l0:5", "a-l2:5"])
    nics = topology.nics
    fuller = job(zip(nics[:4], nics[4:8], strict=True), queue_pairs=16, source_ports=PORTS)
    sizes = [GB, *[GB * 9 // 10] * 3]
    lighter = job(zip(nics[8:12], nics[12:], sizes, strict=True), "b", queue_pairs=16)
    everywhere = planned(topology, fuller, lighter)
    monkeypatch.setattr(splitting, "_ROUND_OF_PARTS", 16)
    monkeypatch.setattr(splitting, "_MOST_PARTS", 16)
    limited = planned(topology, fuller, lighter)
    assert limited.summary.max_load < 2
    assert {src for src, _ in split_pairs(limited)} < set(nics[:4])
    assert {src for src, _ in split_pairs(everywhere)} & set(nics[8:12])


def test_a_split_waits_for_its_ports_and_binding_them_moves_nothing():
    topology, pairs = one_uplink_short()
    waiting = planned(topology, job(pairs, queue_pairs=16))
    assert (waiting.summary.max_load, waiting.summary.max_load_until_bound) == (1.125, 2)
    check_pins(topology, waiting)

    (pair,) = split_pairs(waiting)
    seen = tuple(Connection(*pair, index, port) for index, port in enumerate(PORTS))
    bound = planned(topology, job(pairs, queue_pairs=16, connections=seen), previous=waiting)
    assert bound.summary.max_load_until_bound == 1.125
    assert not moved(waiting, bound)
    check_pins(topology, bound)


def test_the_bound_sees_that_two_leaves_have_few_spines_in_common():
    topology = clos(80, 4).with_links_down(["a-l0:5", "a-l1:6"])
    pairs = zip(topology.nics[:-4], topology.nics[4:], strict=True)
    summary = planned(topology, job(pairs, queue_pairs=3)).summary
    assert (summary.max_load, summary.lower_bound) == pytest.approx((2, 2))
    assert "from a-l0 to a-l1" in summary.cut.description


@pytest.mark.parametrize("spines", [4, 2])
def test_nothing_is_split_where_that_would_not_lower_the_load(spines):
    topology = clos(2, 4, spines)
    pairs = zip(topology.nics[:4], topology.nics[4:], strict=True)
    assert not split_pairs(planned(topology, job(pairs, queue_pairs=4)))


def test_no_split_takes_the_rules_that_whole_pairs_need():
    topology, pairs = one_uplink_short(max_rules=20)
    plan = planned(topology, job(pairs, queue_pairs=16, source_ports=PORTS))
    assert (plan.summary.max_load, plan.summary.unpinned_flows) == (2, 0)
    check_pins(topology, plan)


def test_rules_are_only_where_the_default_has_a_choice():
    topology = clos(4, 4)
    tables = check_pins(topology, planned(topology, job(permutation(topology.nics))))
    assert {topology.node[switch].role for switch in tables.pins} == {"leaf"}


def test_an_all_to_all_fits_by_merging_rules():
    topology = clos(4, 4, max_rules=12)
    plan = planned(topology, job(permutations(topology.nics, 2)))
    assert plan.summary.conflict_free
    tables = check_pins(topology, plan)
    assert {pin.src for pins in tables.pins.values() for pin in pins} == {None}


def test_what_does_not_fit_is_left_to_ecmp_and_old_flows_keep_their_rules():
    topology = clos(2, 4, max_rules=2)
    pairs = list(zip(topology.nics[:4], topology.nics[4:], strict=True))
    old, new = job(pairs[2:], "old"), job(pairs[:2], "new")
    plan = planned(topology, new, old, previous=planned(topology, old))
    assert {(flow.job, flow.pinned) for flow in plan.flows} == {("old", True), ("new", False)}
    assert not plan.summary.conflict_free
    check_pins(topology, plan)
