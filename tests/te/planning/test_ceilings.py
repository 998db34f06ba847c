"""Ceilings overfill no link. benchmarks/ceilings.py tries many more of the random cases."""

import importlib
from dataclasses import replace

import pytest

from aidc_te import traffic
from aidc_te.planning import plan
from aidc_te.planning.rates import CeilingError, check_plan
from aidc_te.planning.warming import warm_up
from tests.support.ceiling_checks import (
    check_ceilings_hold,
    one_shared_pair,
    shared_pairs_case,
    worst_far_load,
)
from tests.support.planning_cases import job, wired


def plan_of(topology, jobs):
    return plan(topology, [traffic.expand(topology, one) for one in jobs])


def with_ceilings_times(factor, made):
    flows = (replace(flow, ceiling_bps=flow.ceiling_bps * factor) for flow in made.flows)
    return replace(made, flows=tuple(flows))


@pytest.mark.slow
@pytest.mark.parametrize("first", range(0, 300, 50))
def test_ceilings_hold_on_random_fabrics_where_jobs_share_pairs(first):
    warm_up()
    for seed in range(first, first + 50):
        topology, flows = shared_pairs_case(seed)
        check_ceilings_hold(topology, plan(topology, flows))


@pytest.mark.slow
def test_ceilings_alone_hold_at_all_times_beside_a_job_that_seldom_sends():
    for seed in range(60):
        topology, (first, *others) = shared_pairs_case(seed)
        seldom = traffic.expand(topology, replace(first.job, period=3600.0))
        made = plan(topology, [seldom, *others])
        assert made.summary.standing_load is not None
        check_plan(topology, made)
        without_local = [replace(flow, rate_bps=0.0) for flow in made.flows]
        assert worst_far_load(topology, replace(made, flows=without_local)) <= 1 + 1e-6
        standing = [flow for flow in made.flows if flow.job != seldom.job.name]
        assert worst_far_load(topology, replace(made, flows=standing)) <= 1 + 1e-6


def test_a_pair_that_two_jobs_share_leaves_room_for_the_other_sender():
    topology, jobs = one_shared_pair()
    made = plan_of(topology, jobs)
    assert [flow.rate_bps for flow in made.flows] == pytest.approx([400e9 / 3] * 3, rel=1e-4)
    ceilings = {flow.src: flow.ceiling_bps for flow in made.flows}
    assert ceilings == pytest.approx({"a-h0:1": 800e9 / 3, "a-h1:1": 400e9 / 3}, rel=1e-4)


def test_a_minimum_is_kept_while_the_other_rates_make_room_for_ceilings():
    topology, (turns, steady) = one_shared_pair()
    made = plan_of(topology, [turns, replace(steady, min_rate=300e9)])
    assert [f.rate_bps for f in made.flows] == pytest.approx([50e9, 50e9, 300e9], rel=1e-4)
    assert not made.shortfalls


def test_a_minimum_whose_ceilings_cannot_fit_is_a_shortfall():
    topology, jobs = one_shared_pair()
    made = plan_of(topology, [replace(one, min_rate=150e9) for one in jobs])
    assert [(lack.job, lack.port) for lack in made.shortfalls] == [("steady", "b-l0:1")]
    assert all(flow.rate_bps >= 150e9 for flow in made.flows if flow.job == "turns")
    check_ceilings_hold(topology, made)


def test_ceilings_hold_before_a_split_pair_has_its_source_ports():
    topology = wired("a-h0/a-l0 a-l0/b-g0@800 b-g0/b-l0*2@200 b-h0/b-l0")
    made = plan_of(topology, [job([("a-h0:1", "b-h0:1")], queue_pairs=2)])
    assert len({flow.path for flow in made.flows}) == 2
    assert [flow.ceiling_bps for flow in made.flows] == pytest.approx([100e9] * 2, rel=1e-4)


@pytest.mark.parametrize(("factor", "fault"), [(1.01, "fill b-l0:1 to 1.01"), (0.99, "is below")])
def test_the_invariant_refuses_wrong_ceilings(factor, fault):
    topology, jobs = one_shared_pair()
    check_plan(topology, made := plan_of(topology, jobs))
    wrong = with_ceilings_times(factor, made)
    assert worst_far_load(topology, wrong) == pytest.approx(factor, rel=1e-4)
    with pytest.raises(CeilingError, match=fault):
        check_plan(topology, wrong)


def test_the_planner_gives_out_no_plan_that_breaks_the_invariant(monkeypatch):
    grant = importlib.import_module("aidc_te.planning.rates.grant")
    monkeypatch.setattr(grant, "ceilings", lambda far, rate: far.narrowest)
    with pytest.raises(CeilingError):
        plan_of(*one_shared_pair())
