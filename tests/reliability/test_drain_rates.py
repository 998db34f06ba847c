"""The rates and ceilings that hold while a drain moves paths."""

import pytest

from aidc_controller.planning.rates import no_faster_than
from aidc_te.planning import plan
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
