"""Everything that reports a link's load gives the figure of the independent checker."""

import random

import numpy as np
import pytest

from aidc.domains import levels
from aidc.prediction import Conditions
from aidc.topology import node_of
from aidc_controller.web.view.indexed import IndexedTopology
from aidc_controller.web.view.planned import JobPlan
from aidc_te.compare import compare
from aidc_te.endpoints import Ranker
from aidc_te.graph import Graph
from aidc_te.load import planned_usage
from aidc_te.placement.crowding import Crowding
from aidc_te.planning import plan
from aidc_te.prediction.network import Network
from aidc_te.routing import Routes
from aidc_te.traffic import Workload, expand
from aidc_te.traffic.longhaul import LongHaul
from aidc_te.traffic.rows import Rows
from aidc_te.traffic.timing import Stopwatch
from tests.support import plan_checks
from tests.support.planning_cases import GB, job, random_fabric, random_jobs, wired

# Each pair has one path, so the ways that placement counts are links, and no scheme has a choice.
TREE = wired(
    "a-h0/a-l0 a-h1/a-l0@100 a-h2/a-l1 a-h3/a-l1 a-l0/a-g0@200 a-l1/a-g0@300 a-g0/b-g0@150"
    " b-h0/b-l0 b-h1/b-l0 b-l0/b-g0@250 b-g0/c-g0@100 c-h0/c-l0 c-h1/c-l0@200 c-l0/c-g0"
)


def case(seed, topology=None):
    """Three jobs with two phases each, their plan, and the checker's load by port."""
    rng = random.Random(seed)
    topology = topology or random_fabric(rng)
    traffic = [expand(topology, one) for one in random_jobs(rng, topology, 16)]
    made = plan(topology, traffic)
    return topology, traffic, made, plan_checks.check_plan(topology, made, traffic)


def by_port(graph, demand):
    load = demand / graph.capacity
    return {graph.ports[arc]: load[arc] for arc in np.flatnonzero(load)}


def test_phases_take_turns_and_jobs_add_up():
    topology = wired("h0/l0@300 h1/l0@100 h2/l0@200 l0/l1 h3/l1 h4/l1")
    turns = job([("h0:1", "h3:1", GB, "x"), ("h1:1", "h3:1", GB, "y")], "turns")
    other = job([("h2:1", "h4:1")], "other")
    flows = plan(topology, [expand(topology, turns), expand(topology, other)]).flows
    graph = Graph(topology)
    usage, demand = planned_usage(graph, flows, [flow.path for flow in flows])
    assert by_port(graph, usage.total(demand))["l0:4"] == pytest.approx(1.25)


@pytest.mark.parametrize("seed", range(8))
def test_the_planner_the_console_and_endpoints_agree_on_any_fabric(seed):
    topology, _, made, expected = case(seed)
    indexed, shown = IndexedTopology(topology), np.zeros(2 * len(topology.links))
    for name in {flow.job for flow in made.flows}:
        view = JobPlan(indexed, [flow for flow in made.flows if flow.job == name], is_live=False)
        shown[view.arcs] += view.demand
    assert by_port(indexed.graph, shown) == pytest.approx(expected)

    ranker = Ranker(Routes(topology), made.flows[::-1])
    for flow in made.flows:
        (ranked,) = ranker.rank({"it": (flow.src, flow.dst)}, GB)
        assert ranked.load == pytest.approx(max(expected[port] for port in flow.path))


@pytest.mark.parametrize("seed", range(4))
def test_the_bound_compare_and_placement_agree_on_a_tree(seed):
    topology, traffic, made, expected = case(seed, TREE)
    worst = max(expected.values())
    assert made.summary.lower_bound == pytest.approx(worst)
    for result in compare(topology, traffic, seeds=1)[1]:
        assert result.max_load == pytest.approx(worst), result.scheme

    crowding = Crowding(Stopwatch(LongHaul(topology)), list(levels(topology)), traffic)
    for nic in topology.nics:
        uplink = topology.ports[node_of(topology.peer(nic))][-1]
        both_ways = [expected.get(port, 0) for port in (uplink, topology.peer(uplink))]
        assert crowding.around[node_of(nic)] == pytest.approx(max(both_ways), abs=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_prediction_gives_the_fullest_link_the_time_of_its_bytes(seed):
    rng = random.Random(seed)
    one = job([(*rng.sample(TREE.nics, 2), rng.randint(1, 3) * GB) for _ in range(12)])
    traffic = expand(TREE, one)
    flows = plan(TREE, [traffic]).flows
    seconds = max(plan_checks.loads(TREE, flows, [8 * flow.bytes for flow in flows]).values())
    rows = Rows("", traffic.src, traffic.dst, traffic.bytes)
    predicted = Network.of(TREE, Conditions()).at_once(Workload(LongHaul(TREE), one), rows)
    assert predicted == pytest.approx(seconds, rel=1e-4)
