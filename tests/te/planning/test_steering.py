"""Planning for switches that match by destination only, or that take no pins."""

import json
from collections import Counter
from dataclasses import replace

import pytest

from aidc import schema
from aidc.abilities import Abilities
from aidc.formats import load_job, load_topology
from aidc.plan import Plan
from aidc.topology import Role, node_of
from aidc_controller.status.troubles import plan_troubles
from aidc_te.compare import compare
from aidc_te.planning import diff, drain_obstacle, plan
from aidc_te.prediction import predict
from aidc_te.routing import Routes
from aidc_te.traffic import expand
from tests.support.pin_walking import check_pins, check_spread, shortest_next_hops
from tests.support.planning_cases import (
    GB,
    LINE,
    clos,
    driven,
    job,
    moved,
    permutation,
    planned,
    sites,
    wired,
)

LEAF_SPINE = driven(clos(4, 4), "bgp")
TWO_SITES = sites("ab", 2, leaves=2, hosts_per_leaf=4, spines=4, gateways=2)
ACROSS = list(zip(TWO_SITES.nics[:8], TWO_SITES.nics[8:], strict=True))


def long_haul_only(topology):
    return driven(topology, lambda node: "bgp" if node.role is Role.GATEWAY else "none")


def spread(topology, *jobs, **options):
    """The plan and its expected loads, once walked packets have agreed with it."""
    made = plan(topology, [expand(topology, one) for one in jobs], **options)
    return made, check_spread(topology, made, options.get("undrained"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fabric", "name"),
    [
        ("two-sites", "train"),
        ("large/fabric", "large/deepseek-v3"),
        ("large/fabric", "large/llama3-405b"),
    ],
)
def test_the_example_jobs_lose_nothing_by_destination(examples, fabric, name):
    topology = load_topology(examples / f"{fabric}.yaml")
    traffic = [expand(topology, load_job(examples / f"{name}.yaml"))]
    by_pair, made = plan(topology, traffic), plan(driven(topology, "bgp"), traffic)
    assert made.summary.max_load == pytest.approx(by_pair.summary.max_load)
    assert made.summary.optimal
    table = {}
    hops = ((flow.dst, port) for flow in made.flows for port in flow.path[1:])
    assert all(table.setdefault((node_of(port), dst), port) == port for dst, port in hops)


def test_the_bound_knows_that_one_destination_takes_one_link():
    topology = wired("h0/l0 h1/l0 l0/s0@200 l0/s1@200 l1/s0 l1/s1 h2/l1")
    incast = job([("h0:1", "h2:1"), ("h1:1", "h2:1")])
    assert planned(topology, incast).summary.max_load == 1
    summary = planned(driven(topology, "bgp"), incast).summary
    assert (summary.max_load, summary.lower_bound, summary.optimal) == (2, 2, True)

    able = {switch.name: Abilities() for switch in topology.switches}
    assert planned(driven(topology, "bgp"), incast, abilities=able).summary.max_load == 1


def test_flows_from_two_leaves_move_together_at_the_switch_that_they_share():
    cables = "a-h0/a-l0 a-h1/a-l1 a-h2/a-l0 a-h3/a-l1 a-l0/a-g0*2 a-l1/a-g0*2 a-g0/b-g0*2"
    topology = driven(wired(f"{cables} b-g0/b-l0*2 b-h0/b-l0 b-h1/b-l0"), "bgp")
    made, _ = spread(topology, job((f"a-h{n}:1", f"b-h{n // 2}:1") for n in range(4)))
    assert made.summary.conflict_free


def test_a_path_through_a_third_site_is_neither_taken_nor_counted_on():
    local = " ".join(f"{s}-h0/{s}-l0 {s}-h1/{s}-l0 {s}-l0/{s}-g0*2" for s in "abc")
    topology = wired(f"{local} a-g0/b-g0 a-g0/c-g0 c-g0/b-g0")
    both = job([("a-h0:1", "b-h0:1"), ("a-h1:1", "b-h1:1")])
    assert planned(topology, both).summary.max_load == 1
    summary = planned(driven(topology, "bgp"), both).summary
    assert (summary.max_load, summary.lower_bound) == (2, 2)


def test_queue_pairs_are_split_only_in_the_site_that_can_tell_them_apart():
    topology = sites("ab", leaves=2, hosts_per_leaf=3, spines=2, gateways=1)
    topology = driven(topology, lambda node: "bgp" if node.site == "b" else "openflow")

    def three_flows(nics):
        pairs = zip(nics[:3], nics[3:], strict=True)
        return spread(topology, job(pairs, queue_pairs=2, source_ports=(50000, 50001)))[0].summary

    in_a, in_b = three_flows(topology.nics[:6]), three_flows(topology.nics[6:])
    assert (in_a.max_load, in_b.max_load, in_b.lower_bound) == (1.5, 2, 2)


def test_a_new_job_follows_the_pins_of_an_old_one_and_moves_nothing():
    nics = LEAF_SPINE.nics
    old = job([(nics[0], nics[4]), (nics[1], nics[5])], "old")
    before = planned(LEAF_SPINE, old)
    after = planned(LEAF_SPINE, old, job([(nics[2], nics[4])], "new"), previous=before)
    check_pins(LEAF_SPINE, after)
    assert not moved(before, after)
    assert after.flows[2].path[1:] == after.flows[0].path[1:]


def test_a_failed_link_moves_only_its_own_flows_and_its_repair_undoes_the_harm():
    full = job(permutation(LEAF_SPINE.nics))
    before = planned(LEAF_SPINE, full)
    assert planned(LEAF_SPINE, full, previous=before) == before
    port = next(flow.path[1] for flow in before.flows if len(flow.path) > 2)
    ends, damaged = {port, LEAF_SPINE.peer(port)}, LEAF_SPINE.with_links_down([port])
    during = planned(damaged, full, previous=before)
    check_pins(damaged, during)
    assert during.summary.optimal
    assert {(f.src, f.dst, None) for f in before.flows if ends & {*f.path}} == moved(before, during)
    assert planned(LEAF_SPINE, full, previous=during).summary.conflict_free


def test_a_drain_needs_a_pin_even_where_one_way_is_left():
    topology = driven(clos(2, 1, spines=2), "bgp")
    one = job([topology.nics])
    before = planned(topology, one)
    live = topology.with_links_down([before.flows[0].path[2]])
    after, load = spread(live, one, previous=before, undrained=topology)
    assert before.flows[0].path[2] not in load
    assert drain_obstacle(live, after) == ""


@pytest.mark.parametrize(
    ("driver", "cables", "cause"),
    [
        ("bgp", "l0/l1 l0/s0 l1/s0", "a pin must follow a shortest path, and h0:1 has no other"),
        ("none", "l0/l1*2", "l0 takes no pins"),
    ],
)
def test_a_drain_that_pins_cannot_serve_says_why(driver, cables, cause):
    topology = driven(wired(f"h0/l0 h1/l1 {cables}"), driver)
    live = topology.with_links_down(["l0:2"])
    made = plan(live, [expand(live, job([("h0:1", "h1:1")]))], undrained=topology)
    assert drain_obstacle(live, made).startswith(f"l0:2 stays in use: {cause}")


def test_pinning_the_long_haul_deals_each_gateways_flows_over_its_long_links():
    topology = long_haul_only(TWO_SITES)
    made, load = spread(topology, job(ACROSS))
    tables = check_pins(topology, made)
    long = {p for p in load if topology.is_long(topology.link[p])}
    dealt = Counter(pin.out for pins in tables.pins.values() for pin in pins if pin.out in long)
    assert set(tables.pins) == {node.name for node in topology.switches if node.driver == "bgp"}
    assert len(set(dealt.values())) == 1
    assert {load[port] for port in long} == {len(ACROSS) / len(long)}
    assert made.summary.unsteered_flows == len(ACROSS)
    assert (made.summary.conflict_free, made.summary.optimal, made.summary.gap) == (False, False, 0)
    assert spread(topology, job(ACROSS), previous=made)[0] == made


def test_pinning_the_long_haul_fills_unequal_links_in_proportion_and_ecmp_does_not():
    hosts = " ".join(f"{site}-h{n}/{site}-l0@100" for site in "ab" for n in range(5))
    inside = " ".join(f"{s}-l0/{s}-s{n} {s}-s{n}/{s}-g0" for s in "ab" for n in range(2))
    topology = wired(f"{hosts} {inside} a-g0/b-g0@400 a-g0/b-g0@100")
    five = job((f"a-h{n}:1", f"b-h{n}:1") for n in range(5))
    assert spread(long_haul_only(topology), five)[0].summary.max_load == pytest.approx(1)
    summary = spread(driven(topology, "none"), five)[0].summary
    assert summary.max_load == summary.lower_bound == pytest.approx(2.5)
    assert "no pin can change" in summary.cut.description


def test_a_lost_long_link_changes_only_the_pins_that_named_it():
    topology = long_haul_only(TWO_SITES)
    before, _ = spread(topology, job(ACROSS))
    port = before.flows[0].pinned_ports[0]
    after, _ = spread(topology.with_links_down([port]), job(ACROSS), previous=before)
    assert (after.summary.max_load, after.summary.gap) == (4, 0)
    assert "for what ECMP brings there" in after.summary.cut.description
    had_it = {flow.dst for flow in before.flows if port in flow.pinned_ports}
    assert {move.dst for move in diff(before, after).moves} == had_it


def test_weights_and_minimums_count_the_expected_load():
    topology = long_haul_only(sites("ab", 1, leaves=2, hosts_per_leaf=4, spines=4, gateways=2))
    capacity = LINE * sum(map(topology.is_long, topology.links))
    light, heavy = job(ACROSS[:4], "light"), job(ACROSS[4:], "heavy", weight=3)
    rates = Counter()
    for flow in spread(topology, light, heavy)[0].flows:
        rates[flow.job] += flow.rate_bps
    assert rates == pytest.approx({"light": capacity / 4, "heavy": capacity * 3 / 4})
    greedy = replace(light, min_rate=LINE)
    assert [lack.job for lack in spread(topology, greedy, heavy)[0].shortfalls] == ["light"]


def test_a_switch_that_is_short_of_rules_spreads_the_smallest_flows():
    topology = driven(clos(2, 3, max_rules=2), "bgp")
    nics = topology.nics
    made, _ = spread(topology, job((nics[n], nics[n + 3], (n + 1) * GB) for n in range(3)))
    assert [flow.pinned for flow in made.flows] == [False, True, True]
    assert (made.summary.unpinned_flows, made.summary.unsteered_flows) == (1, 0)


def test_hashed_paths_follow_the_pins_and_the_switches_own_routes():
    topology = long_haul_only(TWO_SITES)
    made, _ = spread(topology, job(ACROSS))
    tables, routes, flow = check_pins(topology, made), Routes(topology), made.flows[0]
    drawn = {routes.ecmp_path(flow.src, flow.dst, key, flow.pinned_ports) for key in range(200)}
    assert drawn == tables.paths(flow.src, flow.dst)


def test_route_changes_include_those_of_the_switches_own_routing():
    """The shortest way from l0 to l2 goes down and up again, which no default route does."""
    whole = driven(wired("h0/l0 h1/l2 l0/s0 l1/s0 l1/s1 l2/s1"), "bgp")
    damaged = whole.with_links_down(["l2:2"])
    assert shortest_next_hops(whole)("l0", "h1:1") != shortest_next_hops(damaged)("l0", "h1:1")
    assert "l0" in Routes(damaged).changes_since(Routes(whole)).towards["l2"]


def test_compare_hashes_the_flows_that_no_pin_steers():
    def results(topology):
        found = compare(topology, [expand(topology, job(ACROSS))], queue_pairs=[1])[1]
        return [result.max_load for result in found[:2]]

    unpinned, ecmp = results(driven(TWO_SITES, "none"))
    assert unpinned == ecmp > results(driven(TWO_SITES, "bgp"))[0]


def test_a_prediction_is_for_the_switches_drivers():
    topology = wired("h0/l0 h1/l0 l0/s0@200 l0/s1@200 l1/s0 l1/s1 h2/l1")
    incast = job([("h0:1", "h2:1"), ("h1:1", "h2:1")])
    by_pair, pinned, unpinned = (
        predict(driven(topology, driver), incast) for driver in ("openflow", "bgp", "none")
    )
    assert pinned.iteration_seconds == pytest.approx(2 * by_pair.iteration_seconds, rel=0.01)
    (more,) = set(unpinned.assumptions) - set(pinned.assumptions)
    assert "take no pins" in more


def test_the_command_says_what_it_cannot_promise(aidc, tmp_path):
    files = tmp_path / "fabric.json", tmp_path / "job.json"
    for file, value in zip(files, (long_haul_only(TWO_SITES), job(ACROSS)), strict=True):
        file.write_text(json.dumps(schema.plain(value)))
    text = " ".join(aidc.text("plan", *files).split())
    assert "(ECMP, pinned to a-gw0:" in text
    assert "Not promised: 8 flows through switches that take no pins" in text
    assert "max_rules" not in text
    made = schema.read(Plan, aidc.json("plan", *files))
    check_spread(long_haul_only(TWO_SITES), made)
    assert {trouble.kind for trouble in plan_troubles(made.summary)} == {"overloaded", "unsteered"}
    assert sum(tier.expected_links for tier in made.summary.tiers) == len(made.expected_links)
