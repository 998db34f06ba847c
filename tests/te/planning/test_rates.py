"""Granted rates, minimums and ceilings."""

import pytest

from tests.support.planning_cases import GB, job, planned, wired

HOSTS = " ".join(f"{site}-h{i}/{site}-l0" for site in "ab" for i in range(10))
ONE_LONG_LINK = wired(f"{HOSTS} a-l0/b-l0")


def across(*indices):
    return [(f"a-h{i}:1", f"b-h{i}:1") for i in indices]


def gigabits(plan, field="rate_bps"):
    return pytest.approx([getattr(flow, field) / 1e9 for flow in plan.flows], rel=1e-4)


def test_jobs_share_a_link_by_weight():
    plan = planned(ONE_LONG_LINK, job(across(0), "light"), job(across(1), "heavy", weight=3))
    assert gigabits(plan) == [100, 300]


def test_more_flows_gain_a_job_nothing():
    plan = planned(ONE_LONG_LINK, job(across(0), "one"), job(across(1, 2, 3, 4), "four"))
    assert gigabits(plan) == [200, 50, 50, 50, 50]


def test_more_jobs_gain_a_tenant_nothing():
    many = [job(across(i), f"job{i}", tenant="many") for i in (1, 2)]
    assert gigabits(planned(ONE_LONG_LINK, job(across(0), tenant="one"), *many)) == [200, 100, 100]


def test_what_one_flow_cannot_use_goes_to_the_others():
    topology = wired("h0/l0 h1/l0 h2/l0 h3/l1 h4/l1 h5/l2 l0/s0 l1/s0 l2/s0@40")
    pairs = [("h0:1", "h3:1"), ("h1:1", "h4:1"), ("h2:1", "h5:1")]
    assert gigabits(planned(topology, job(pairs))) == [180, 180, 40]


def test_a_light_phase_rises_as_high_as_its_jobs_heaviest():
    turns = job([(*across(0)[0], GB, "x"), (*across(1)[0], GB, "x"), (*across(2)[0], GB, "y")])
    assert gigabits(planned(ONE_LONG_LINK, turns, job(across(3), "other"))) == [100, 100, 200, 200]


@pytest.mark.parametrize(("minimum", "rates"), [(300e9, [300, 100]), (50e9, [200, 200])])
def test_a_minimum_is_a_floor_under_the_fair_share(minimum, rates):
    plan = planned(ONE_LONG_LINK, job(across(0), "sure", min_rate=minimum), job(across(1)))
    assert gigabits(plan) == rates
    assert not plan.shortfalls


def test_a_minimum_that_does_not_fit_says_what_is_missing():
    first, second = (job(across(i), f"job{i}", min_rate=300e9) for i in (0, 1))
    plan = planned(ONE_LONG_LINK, first, second)
    (shortfall,) = plan.shortfalls
    assert (shortfall.job, shortfall.needed_bps, shortfall.available_bps) == ("job1", 300e9, 100e9)
    assert "200 Gbit/s is missing" in str(shortfall)
    assert gigabits(plan) == [300, 100]


def test_jobs_may_each_borrow_all_of_the_long_link():
    topology = wired(f"{HOSTS} a-l0/a-g0 a-g0/b-g0 b-g0/b-l0")
    plan = planned(topology, *(job(across(i), f"job{i}") for i in range(10)))
    assert gigabits(plan) == [40] * 10
    assert gigabits(plan, "ceiling_bps") == [400] * 10


def test_ceilings_hold_a_far_side_incast_to_the_receivers_link():
    incast = job((f"a-h{i}:1", "b-h0:1") for i in range(4))
    plan = planned(wired(f"{HOSTS} a-l0/b-l0@1600"), incast)
    assert gigabits(plan, "ceiling_bps") == [100] * 4


def test_ceilings_leave_room_for_the_far_sites_own_traffic():
    plan = planned(ONE_LONG_LINK, job(across(0)), job([("b-h1:1", "b-h0:1")], "local"))
    assert plan.flows[0].ceiling_bps == pytest.approx(200e9)
    assert plan.flows[1].ceiling_bps is None


def test_one_ceiling_is_safe_in_every_phase():
    alone, beside = ("a-h0:1", "b-h0:1"), ("a-h1:1", "b-h0:1")
    work = job([(*alone, GB, "x"), (*alone, GB, "y"), (*beside, 9 * GB, "y")])
    plan = planned(wired(f"{HOSTS} a-l0/b-l0@1600"), work)
    assert sum({flow.src: flow.ceiling_bps for flow in plan.flows}.values()) == pytest.approx(400e9)
