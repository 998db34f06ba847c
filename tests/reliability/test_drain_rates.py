"""The rates and ceilings that hold while a drain moves paths."""

import random

import pytest

from aidc_controller.planning.rates import ceilings_hold, no_faster_than
from aidc_te.planning import Planner, plan
from aidc_te.traffic import expand
from tests.support import planning_cases as cases
from tests.support.ceiling_checks import check_ceilings_hold, shared_pairs_case


@pytest.mark.parametrize("seed", range(25))
def test_ceilings_hold_before_and_after_the_paths_leave_a_link(seed):
    topology, flows = shared_pairs_case(seed)
    before = plan(topology, flows)
    drained = topology.with_links_down([max(before.flows, key=lambda f: len(f.path)).path[-2]])
    after = plan(drained, flows, previous=before)

    slowing = no_faster_than(after, before, topology)
    moving = no_faster_than(slowing, after, drained)
    for fabric, made in ((topology, slowing), (drained, moving)):
        check_ceilings_hold(fabric, made)

    def ceiling(made, pair):
        own = {f.queue_pair: f.ceiling_bps or 0 for f in made.flows if (f.src, f.dst) == pair}
        return sum(own.values())

    for pair in {(flow.src, flow.dst) for flow in after.flows}:
        assert ceiling(slowing, pair) <= ceiling(after, pair) * (1 + 1e-9)
        assert ceiling(moving, pair) <= ceiling(slowing, pair) * (1 + 1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(22, 32))
def test_rates_can_be_lowered_where_some_switches_take_no_pins(seed):
    rng = random.Random(seed)
    topology = cases.driven(
        cases.sites("ab", leaves=2, hosts_per_leaf=2, spines=2, gateways=2, long_links=2),
        lambda _: rng.choice(("bgp", "bgp", "openflow", "none")),
    )
    traffic = [expand(topology, job) for job in cases.random_jobs(rng, topology, 8)]
    planner, live = Planner(), topology
    before = planner.plan(topology, traffic)
    for port in rng.sample(sorted(topology.long_ports), 3):
        drained = live.with_links_down([port])
        after = planner.plan(drained, traffic, previous=before, undrained=topology)
        slowing = no_faster_than(after, before, live)
        moving = no_faster_than(slowing, after, drained)
        assert ceilings_hold(after, drained)
        for lowered, made in ((slowing, before), (moving, after)):
            pairs = zip(lowered.flows, made.flows, strict=True)
            assert all(0 < low.rate_bps <= flow.rate_bps for low, flow in pairs)
        before, live = after, drained
