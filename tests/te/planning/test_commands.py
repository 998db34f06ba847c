"""`aidc plan` and `aidc compare`, and the baselines behind it."""

import csv
import json

import pytest

from aidc import schema
from aidc.errors import AidcError
from aidc.plan import Plan
from aidc.v1 import plan_pb2
from aidc.wire import from_message, to_message
from aidc_te import traffic
from aidc_te.compare import compare
from tests.support.plan_checks import check_plan
from tests.support.planning_cases import clos, job, planned

FIRST_PATH = """
from aidc_te.routing import Routes

def choose(topology, traffic):
    routes, nics = Routes(topology), topology.nics
    pairs = {(nics[s], nics[d]) for one in traffic for s, d in zip(one.src, one.dst)}
    return {pair: routes.ecmp_path(*pair, key=0) for pair in pairs}
"""


@pytest.fixture
def files(examples):
    return examples / "two-sites.yaml", examples / "copy.yaml"


def test_plan_prints_a_valid_plan(aidc, files, two_sites):
    check_plan(two_sites, schema.read(Plan, aidc.json("plan", *files)))
    assert "optimal, conflict-free" in aidc.text("plan", *files, "--time-limit", "10s")


def test_a_plan_survives_the_wire():
    topology = clos(2, 3, spines=2)
    pairs = zip(topology.nics[:3], topology.nics[3:], strict=True)
    plan = planned(topology, job(pairs, queue_pairs=2, min_rate=400e9))
    assert plan.shortfalls
    assert any(flow.whole_path for flow in plan.flows)
    assert from_message(to_message(plan, plan_pb2.Plan), Plan) == plan


def test_a_what_if_and_a_diff_from_its_output(aidc, files, write):
    failed = aidc.json("plan", *files, "--fail", "a-gw0")
    assert failed["diff"]["hurt"] == [{"job": "copy", "slowdown": 2, "lost_pairs": 0}]
    assert len(failed["diff"]["moves"]) == 2
    text = aidc.text("plan", *files, "--diff", write(failed, "plan.json"))
    assert "max_load was 2" in text
    assert "optimal, conflict-free" in text


def test_no_route_is_an_error_after_the_other_flows_are_printed(aidc, files):
    done = aidc.run("plan", *files, "--fail", "a-h0:eth0", "-o", "json")
    assert done.returncode == 1
    assert "copy.yaml: job copy: no route from a-h0:eth0 to b-h0:eth0" in done.stderr
    assert len(json.loads(done.stdout)["flows"]) == 3
    text = aidc.run("plan", *files, "--fail", "a-h0:eth0").stdout
    assert "stalls" in text
    assert "conflict-free, but only for the flows that have a route" in text


def test_bad_options_are_refused(aidc, files, write):
    assert "did you mean 'a-gw0'" in aidc.refusal("plan", *files, "--fail", "a-gww0")
    assert "expected one plan" in aidc.refusal("plan", *files, "--diff", write("[1]"))
    assert "no such file" in aidc.refusal("compare", *files, "--planner", "absent.py:choose")


def test_compare_writes_a_table_csv_and_plot_with_ones_own_planner(aidc, files, write, tmp_path):
    table, plot = tmp_path / "loads.csv", tmp_path / "loads.svg"
    own = f"{write(FIRST_PATH, 'mine.py')}:choose"
    text = aidc.text("compare", *files, "--planner", own, "--csv", table, "--plot", plot)
    loads = {row["scheme"]: float(row["max_load"]) for row in csv.DictReader(table.open())}
    assert all(scheme in text for scheme in loads)
    assert loads["plan"] == loads["ideal spraying"] == 1 < loads[f"planner {own}"]
    assert loads["ECMP, 1 queue pair"] > loads["ECMP, 16 queue pairs"] > 1
    assert "<svg" in plot.read_text()


def test_baselines_on_a_leaf_that_lost_an_uplink():
    topology = clos(2, 4).with_links_down(["a-l0:5"])
    work = job(zip(topology.nics[:4], topology.nics[4:], strict=True), queue_pairs=2)
    flows = [traffic.expand(topology, work)]
    loads = {result.scheme: result.max_load for result in compare(topology, flows)[1]}
    assert loads["ideal spraying"] == pytest.approx(4 / 3)
    assert (loads["plan"], loads["least-loaded greedy"]) == (1.5, 2)
    with pytest.raises(AidcError, match=r"the path from a-h0:eth0 to a-h4:eth0 \(none\)"):
        compare(topology, flows, planners={"lazy": lambda *_: {}})
