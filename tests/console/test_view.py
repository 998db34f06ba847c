"""What the page is given to draw."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from aidc.formats import load_jobs
from aidc.plan import Plan, Summary
from aidc_controller.web.plan_snapshot import plan_snapshot
from aidc_controller.web.view.areas import ROW_BOXES
from aidc_controller.web.view.details import detail
from aidc_controller.web.view.drawing import drawing
from aidc_controller.web.view.indexed import IndexedTopology
from aidc_controller.web.view.measured import Arcs, Measured
from aidc_controller.web.view.throttling import throttling
from aidc_flowctl.accounting.figures import Column
from aidc_te import planning
from aidc_te.traffic import expand
from tests.support.console import figures


@pytest.mark.parametrize("failed", [[], ["a-s0"], ["a-otn0:3", "b-l1:3"]])
def test_the_loads_on_the_map_are_the_planners(two_sites, examples, failed):
    sources = load_jobs(*(examples / f"{name}.yaml" for name in ("train", "all-reduce", "copy")))
    topology = planning.without(two_sites, failed)
    plan = planning.plan(topology, [expand(two_sites, source.job) for source in sources])
    snapshot = plan_snapshot(topology, plan)
    assert snapshot.load.max() == pytest.approx(plan.summary.max_load_until_bound)
    for tier in plan.summary.tiers:
        assert snapshot.load[snapshot.indexed.arc[tier.busiest]] == pytest.approx(tier.max_load)


def test_every_area_of_a_large_fabric_holds_each_node_once_and_fits(large):
    indexed, shown_alone = large.indexed, set()
    for area in indexed.areas.trail:
        boxes = indexed.areas.fold(area)
        assert sorted(n.name for box in boxes for n in box.nodes) == sorted(indexed.topology.node)
        rows = Counter((box.nodes[0].site, box.nodes[0].role) for box in boxes)
        assert max(rows.values()) <= ROW_BOXES + 3
        shown_alone |= {box.key for box in boxes if len(box.nodes) == 1}
    assert shown_alone == indexed.topology.node.keys()


def test_one_bad_link_among_thousands_shows_on_the_folded_map(large):
    [path] = large.plans["copy"].paths
    figures = _figures(1, {path[1]: (1000, 50)})
    snapshot = replace(large, measured=Measured(Arcs(large.indexed), [figures], now=1))
    scene = large.indexed.scene("")
    [bundle] = (each for each in drawing(snapshot, scene)["bundles"] if any(each["loss"]))
    assert (bundle["links"], set(bundle["loss"])) == (2048, {0.05, None})
    worst = detail(snapshot, scene, bundle["ref"])["tables"][0]["rows"][0]
    assert worst[0]["ref"] == {"link": path[1]}
    assert {"text": "50 (5%)", "tone": "fault"} in worst


def test_what_was_not_measured_is_not_shown_as_zero(two_sites):
    indexed = IndexedTopology(two_sites)
    entries = [_figures(n + 1, {"a-l0:3": (100, 0), "gone:1": (9, 9)}) for n in range(5)]
    fresh, stale = (Measured(Arcs(indexed), entries, now) for now in (6, 600))
    arc = indexed.arc["a-l0:3"]
    assert (fresh.traffic[arc], fresh.lost[arc]) == (8 * 100 * 1000, 0)
    assert np.isnan(np.delete(fresh.traffic, arc)).all()
    assert np.isnan(np.delete(fresh.lost, arc)).all()
    assert np.isnan(stale.traffic).all()


def test_throttling_counts_across_an_agents_restart(two_sites):
    counts = [(n, {"a-l0": {"cnps_sent": sent}}) for n, sent in enumerate([100, 130, 5], start=1)]
    snapshot = plan_snapshot(two_sites, Plan(Summary()))
    listing, [chart] = throttling(replace(snapshot, agent_counts=counts), {"a-l0"})
    table = listing.top({})
    assert table["rows"][0][table["columns"].index("CNPs")] == "35"
    assert [value for _, value in chart["lines"][1]["points"]] == [30, 5]
    assert throttling(replace(snapshot, agent_counts=counts), {"b-l0"})[0].items == []


def _figures(end, links):
    """Each link has so many packets of 1,000 bytes, and loses so many."""
    keyed = {
        (port,): {Column.PACKETS: sent, Column.BYTES: 1000 * sent, Column.LOST: lost}
        for port, (sent, lost) in links.items()
    }
    return figures(end, len(Column), keyed)
