"""Numbers from opposite ends of their ranges, side by side in one fabric, are planned safely."""

import random
from dataclasses import replace

import pytest

from aidc.errors import InputError
from aidc.fields import ABOVE_ZERO, FINITE, LARGEST, MAX_BYTES, SMALLEST
from aidc.job import Flow, Job
from aidc.plan import Plan
from aidc.topology import Role, Topology
from aidc.v1 import plan_pb2
from aidc.wire import from_message, to_message
from aidc_te.planning import plan, without
from aidc_te.traffic import expand
from tests.support.extremes import TOPOLOGY, some, strictly

QUANTITIES = (SMALLEST, 1e-9, 1.0, 1e18, LARGEST)


def case(seed):
    draw = random.Random(seed)

    def odd(usual, *others):
        return draw.choice(others) if draw.random() < 0.25 else usual

    links = tuple(
        replace(
            link,
            capacity=odd(link.capacity, *QUANTITIES),
            delay=odd(link.delay, 0.0, *QUANTITIES),
        )
        for link in TOPOLOGY.links
    )
    nodes = tuple(
        replace(node, buffer=odd(None, 1, MAX_BYTES)) if node.role is not Role.HOST else node
        for node in TOPOLOGY.nodes
    )
    jobs = [
        Job(
            f"job{number}",
            tenant=draw.choice("xy"),
            weight=odd(1.0, ABOVE_ZERO, *QUANTITIES, FINITE),
            min_rate=odd(None, ABOVE_ZERO, *QUANTITIES),
            period=odd(None, *QUANTITIES),
            queue_pairs=odd(1, 2, 128),
            flows=tuple(
                Flow(*draw.sample(TOPOLOGY.nics, 2), odd(10**9, 1, 2**58), draw.choice("pq"))
                for _ in range(draw.randint(1, 4))
            ),
        )
        for number in range(draw.randint(1, 4))
    ]
    return Topology(nodes, links), jobs


# Seeds 82, 192, 223 and 443 each overflowed the search or the exact solver.
@pytest.mark.parametrize("seed", sorted({82, 192, 223, 443, *some(range(700), 20, seed=1)}))
def test_a_plan_and_its_repair_are_finite(seed):
    topology, jobs = case(seed)
    with strictly():
        traffic = [expand(topology, job) for job in jobs]
        first = plan(topology, traffic)
        repaired = plan(without(topology, "a-s0"), traffic, previous=first)
    for made in (first, repaired):
        assert from_message(to_message(made, plan_pb2.Plan), Plan) == made
        assert not made.unrouted


@pytest.mark.parametrize(("weight", "share"), [(1e-300, 0.0), (1.0, 0.5), (1e300, 1.0)])
def test_an_extreme_weight_gets_all_or_next_to_nothing_of_a_shared_link(weight, share):
    flows = (Flow("a-h0:eth0", "b-h0:eth0", 10**9),)
    jobs = Job("odd", tenant="other", weight=weight, flows=flows), Job("usual", flows=flows)
    with strictly():
        made = plan(TOPOLOGY, [expand(TOPOLOGY, job) for job in jobs])
    shares = {flow.job: flow.rate_bps / 400e9 for flow in made.flows}
    assert shares == pytest.approx({"odd": share, "usual": 1 - share}, abs=1e-6)


@pytest.mark.parametrize(
    ("capacity", "period", "refusal"),
    [
        (1e-320, None, r"links\[0\].capacity: must be at least 1e-30 bit/s"),
        (400e9, 5e-324, "period: must be 0 or at least 1e-30 s"),
    ],
)
def test_a_question_with_a_number_out_of_range_is_refused(client, capacity, period, refusal):
    links = (replace(TOPOLOGY.links[0], capacity=capacity), *TOPOLOGY.links[1:])
    job = Job("odd", period=period, flows=(Flow("a-h0:eth0", "b-h0:eth0", 10**9),))
    with pytest.raises(InputError, match=refusal):
        client.plan([job], topology=replace(TOPOLOGY, links=links))
