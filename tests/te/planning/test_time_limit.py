"""The time limit holds inside a stage too. These count work, and read no clock."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from aidc.topology import Driver
from aidc_te.planning import baselines, plan, planner
from aidc_te.planning.demand import gather
from aidc_te.planning.effort import Effort
from aidc_te.planning.paths import compiling
from aidc_te.routing import Routes
from aidc_te.traffic import expand
from tests.support.direct_networks import dragonfly, jellyfish, permutation, torus
from tests.support.plan_checks import check_plan

ARCS = 20_000


class CountedEffort(Effort):
    """Its time is up when the kernels have tried ARCS arcs."""

    @property
    def seconds_left(self):
        return (ARCS - self.arcs_tried) / ARCS


@pytest.fixture
def effort(monkeypatch):
    counted = CountedEffort()
    monkeypatch.setattr(planner, "Effort", lambda *_: counted)
    monkeypatch.setattr(compiling, "COMPILING_SECONDS", -1e9)
    monkeypatch.setattr(compiling, "_ARCS_PER_SECOND", {False: ARCS, True: ARCS})
    return counted


def test_a_sweep_ends_with_the_time_and_the_plan_is_legal(effort):
    topology = dragonfly(6, 3)
    traffic = [expand(topology, permutation(topology))]
    check_plan(topology, plan(topology, traffic), traffic)
    assert ARCS <= effort.arcs_tried < 1.2 * ARCS


@pytest.mark.parametrize("fabric", [lambda: jellyfish(256, 8), lambda: torus(6, 6, 6)])
def test_a_search_that_ends_after_a_few_flows_still_beats_greedy(effort, fabric):
    topology = fabric()
    traffic, routes = [expand(topology, permutation(topology))], Routes(topology)
    check_plan(topology, made := plan(topology, traffic), traffic)
    assert effort.is_over
    assert made.summary.max_load < baselines.greedy(gather(routes, traffic)[0], routes).max()


def test_flows_that_there_is_no_time_to_pin_are_left_to_ecmp(effort):
    topology = dragonfly(6, 3, hosts_per_switch=40, driver=Driver.BGP)
    made = plan(topology, [expand(topology, permutation(topology))])
    assert len(made.flows) == len(topology.nics)
    assert made.summary.unpinned_flows > made.summary.unsteered_flows
    assert effort.arcs_tried < 2 * ARCS


@pytest.mark.slow
def test_a_short_limit_compiles_nothing(tmp_path):
    script = f"from {__name__} import plan_in_a_hurry; plan_in_a_hurry()"
    done = subprocess.run(
        [sys.executable, "-c", script],
        check=True,
        cwd=Path(__file__).parents[3],
        env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)},
        stderr=subprocess.PIPE,
        text=True,
    )
    assert done.stderr.count("no time to compile") == 1
    assert not list(tmp_path.rglob("*.nbc"))


def plan_in_a_hurry():
    planner.Effort = lambda *_: CountedEffort()
    topology = dragonfly(6, 3)
    traffic = [expand(topology, permutation(topology))]
    check_plan(topology, plan(topology, traffic), traffic)
