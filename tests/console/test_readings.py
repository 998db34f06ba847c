"""BGP's pins, inexact loss, connections, step times and silent sites, as the page words them."""

import asyncio
import time
from dataclasses import replace

from playwright.sync_api import expect

from aidc.formats import load_job
from aidc.plan import Plan, Summary
from aidc.prediction import Conditions, Paths
from aidc.status import PinCounts, SwitchState, SwitchStatus
from aidc.topology import Driver, Link, Node, Role, Topology
from aidc.troubles import SiteStatus, Status
from aidc.units import DURATION
from aidc_controller.telemetry import queries
from aidc_controller.web import export
from aidc_controller.web.plan_snapshot import plan_snapshot
from aidc_flowctl.accounting.figures import Column, PortColumn
from tests.support.bgp_controller import BOTH_WAYS, FABRIC
from tests.support.cases import flows_job
from tests.support.console import fact, figures, records, rows, section
from tests.support.serving import eventually

HTML = "<img/src=x/onerror=window.hacked=1>"


def test_pins_that_nothing_confirms_are_sent_and_not_installed(console, page):
    console.client.apply_topology(FABRIC)
    console.client.submit_job(BOTH_WAYS)
    sent = {s.name: s.pins.sent for s in console.client.wait_installed().switches if s.pins}
    page.goto(console.url)
    expect(page.locator("#figures")).to_contain_text(f"{sum(sent.values())}pins sent")
    shown = {row["switch"]: row for row in records(page, "BGP sessions and pins")}
    assert shown["a-l0"] == shown["a-l0"] | {"session": "up", "pins sent": str(sent["a-l0"])}
    assert sent["a-l0"] > 0
    page.goto(f"{console.url}#node=a-l0")
    expect(section(page, "BGP sessions and pins")).to_contain_text(
        "Not measured: installed, fallen back, missing."
    )


def test_sessions_pins_and_a_silent_site_show_with_their_names_as_text(page, tmp_path):
    statuses = (
        SwitchStatus("well", SwitchState.INSTALLED, pins=PinCounts(5, 5)),
        SwitchStatus(HTML, SwitchState.DEGRADED, pins=PinCounts(4, 1, 2, 1)),
        SwitchStatus("unread", SwitchState.INSTALLED, pins=PinCounts(3)),
        SwitchStatus("away", SwitchState.DISCONNECTED),
        SwitchStatus("far", SwitchState.DISCONNECTED, out_of_touch=HTML),
    )
    nodes = [Node(s.name, Role.LEAF, s.out_of_touch or "a", driver=Driver.BGP) for s in statuses]
    topology = Topology((*nodes, Node("h", Role.HOST, HTML)), (Link("h:eth0", "far:1", 4e11),))
    sites = SiteStatus("a", True, "", 4), SiteStatus(HTML, False, "", 1, 1.0, 90.0)
    snapshot = replace(
        plan_snapshot(topology, Plan(Summary())),
        status=Status(time=91.0, pins=PinCounts.total(statuses), sites=sites),
        switches={status.name: status for status in statuses},
    )
    (saved := tmp_path / "saved.html").write_text(export.page(snapshot))
    page.goto(saved.as_uri())
    assert rows(page, "BGP sessions and pins") == [
        ["away", "down", "", "", "", ""],
        ["far", "out of touch", "", "", "", ""],
        [HTML, "up", "4", "1", "2", "1"],
        ["well", "up", "5", "5", "0", "0"],
        ["unread", "up", "3", *["not measured"] * 3],
    ]
    expect(page.locator("#figures")).to_contain_text("6 of 12pins installedmeasured, at least")
    assert rows(page, "Site processes")[0] == [HTML, "out of touch for 90 s", "1"]
    expect(page.locator(".site-name")).to_have_text(["site a", f"site {HTML}: out of touch"])
    page.goto(f"{saved.as_uri()}#link=h:eth0")
    expect(fact(page, "state")).to_have_text("not measured: its site is out of touch")
    assert page.locator("img").count() == 0


def test_loss_from_port_counters_is_the_range_that_aidc_loss_gives(console, page, two_sites):
    read = {PortColumn.FROM_PORTS: 1}
    bounded = read | {PortColumn.BOUNDED: 1, PortColumn.SKEW: 30}
    links = {
        ("a-l0:3",): bounded | {Column.LOST: 6, Column.SILENT: 6, PortColumn.RISE: 10},
        ("a-l0:4",): read | {PortColumn.WITH_DROPS: 1, Column.LOST: 2},
        ("a-s0:1",): bounded,
        ("a-s1:1",): read,
    }
    entries = [figures(time.time() - ago, links=links) for ago in (1, 0)]
    for entry in entries:
        console.call(console.controller.telemetry.history.add, entry)
    [link] = queries.of_ports(two_sites, entries, ["a-l0:3"]).links
    page.goto(f"{console.url}#node=a-l0&colour=loss")
    lost = {row["link"].split()[0]: row["lost"] for row in records(page, "Links, worst first")}
    assert lost["a-l0:3"] == f"{link.silent_packets} to {link.max_silent_packets}" == "12 to 50"
    assert (lost["a-l0:4"], lost["a-s0:1"]) == ("at least 4", "0 to 30")
    assert lost["a-s1:1"] == lost["a-l0:1"] == "not measured"
    expect(section(page, "Links, worst first")).to_contain_text("Not measured: delay.")
    expect(page.locator("#legend")).to_contain_text("Loss, at least")


def test_connections_that_were_seen_stand_beside_the_modelled_ones(console, page, two_sites):
    console.client.submit_job(flows_job("copy", ("a-h0", "b-h0"), ("a-h1", "b-h1")))
    page.goto(f"{console.url}#job=copy")
    assert rows(page, "Connections") == [["modelled", "2"], ["seen", "not measured"]]

    address, sightings = two_sites.address, console.controller.sightings
    seen = {(address["a-h0:eth0"], address[f"b-h{n}:eth0"], 49152) for n in (0, 1)}
    console.call(sightings.reported, "a-h0", seen)
    eventually(lambda: len(console.client.get_plan().flows) == 3)
    console.call(sightings.review)
    expect(section(page, "Connections").locator("tbody tr")).to_have_text(
        ["modelled2", "modelled and seen1", "seen but not modelled, so added to the plan1"]
    )
    console.call(sightings.reported, "a-h0", set())


def test_a_jobs_step_time_is_modelled_apart_from_the_views(training, page, examples, monkeypatch):
    questions, may_answer, asked = training.controller.questions, asyncio.Event(), []
    ask = questions.ask

    async def held_back(*arguments):
        asked.append(arguments)
        await may_answer.wait()
        return await ask(*arguments)

    monkeypatch.setattr(questions, "ask", held_back)
    page.goto(f"{training.url}#job=train")
    try:
        expect(section(page, "Step time, modelled")).to_contain_text("Working it out")
        training.call(training.controller.events.add, "healing", "", "meanwhile", ["train"])
        expect(page.locator("#events")).to_contain_text("meanwhile")
    finally:
        training.call(may_answer.set)
    shown = rows(page, "Step time, modelled")
    assert len(asked) == 1
    job = load_job(examples / "train.yaml")
    found = training.client.predict(job, conditions=Conditions(paths=Paths.ECMP))
    assert shown == [
        ["planned", DURATION.format(found.planned_seconds)],
        ["ECMP, 1 queue pair", DURATION.format(found.iteration_seconds)],
    ]
    gain = 1 - found.planned_seconds / found.iteration_seconds
    expect(section(page, "Step time, modelled")).to_contain_text(f"by {gain:.1%}")
