"""A link or a flow tells what is so now, since when, and what went before."""

import re
import time

import pytest
from playwright.sync_api import expect

from aidc.operations import HEALING
from aidc.telemetry_client import TelemetryClient
from aidc.topology import node_of
from aidc_controller.status import onsets
from aidc_flowctl.accounting.figures import Column, PortColumn
from aidc_flowctl.accounting.health import MEMORY_INTERVALS
from tests.support.cases import flows_job
from tests.support.console import Console, counted, fact, figures, records, rows, section, table
from tests.support.serving import eventually

TIME = r"(\w+ \d+ )?\d\d:\d\d:\d\d"
FLOW = "src=a-h0:eth0&dst=b-h0:eth0"


def flows_of(console):
    console.client.wait_installed()
    return {flow.src: flow for flow in console.client.get_plan().flows}


def quarantine(console, topology, port, end):
    """The link loses packets in the second before `end`, and healing takes it out of use."""
    console.measure(counted(topology, flows_of(console).values(), end, {port: 50}))
    eventually(console.client.wait_drains)


@pytest.fixture
def copying(console):
    """Two flows that leave one leaf, so each has one of its two uplinks."""
    console.client.submit_job(flows_job("copy", ("a-h1", "b-h1"), ("a-h0", "b-h0")))
    return console


def test_loss_stays_with_the_flow_and_the_path_that_had_it(copying, page, two_sites):
    now, first = time.time(), flows_of(copying)["a-h0:eth0"].path
    quarantine(copying, two_sites, lossy := first[1], now - 20)
    # The last counts from before the move are complete only after it.
    late = counted(two_sites, flows_of(copying).values(), now - 19, {lossy: 4}, {"a-h0:eth0": 4})
    copying.client.undrain(two_sites.link[lossy].a, owner=HEALING)
    copying.client.wait_drains()
    # Now the flow that lost nothing takes the mended link.
    copying.client.drain(next(port for port in ("a-l0:3", "a-l0:4") if port != lossy))
    copying.client.wait_drains()
    assert flows_of(copying)["a-h1:eth0"].path[1] == lossy
    history = copying.controller.telemetry.history
    copying.call(history.add, late)
    copying.call(history.add, counted(two_sites, flows_of(copying).values(), now))

    page.goto(f"{copying.url}#job=copy")
    assert [(row["flow"], row["lost"], row.get("path")) for row in records(page, "Flows")] == [
        ("a-h0:eth0 → b-h0:eth0", "54 (1.8%)", None),
        ("a-h1:eth0 → b-h1:eth0", "0", None),
    ]
    table(page, "Flows").get_by_role("link").last.click()
    assert [row["lost"] for row in records(page, "Path, hop by hop")][1] == "0"

    page.goto(f"{copying.url}#{FLOW}")
    expect(page.locator("#panel h2")).to_contain_text("a-h0:eth0")
    present, *_, oldest = stays = records(page, "Paths over time")
    assert [stay["lost"].split()[0] for stay in stays] == ["0", "0", "54"]
    assert present["until"] == "now"
    assert re.fullmatch(f"{TIME} {TIME}", f"{oldest['from']} {oldest['until']}")
    assert oldest["by"].startswith(f"{' '.join(map(node_of, first[1:]))}; lost on {lossy} → ")


@pytest.mark.parametrize(
    ("does_new_path_lose", "lost"), [(False, ["0", "54"]), (True, ["4", "50"])]
)
def test_a_late_loss_needs_no_count_of_its_link_in_the_same_interval(
    copying, page, two_sites, does_new_path_lose, lost
):
    now, first = time.time(), flows_of(copying)["a-h0:eth0"].path
    quarantine(copying, two_sites, first[1], now - 20)
    flows = flows_of(copying)
    links = {flows["a-h0:eth0"].path[1]: 4} if does_new_path_lose else {}
    late = counted(two_sites, flows.values(), now - 19, links, {"a-h0:eth0": 4})
    copying.call(copying.controller.telemetry.history.add, late)

    page.goto(f"{copying.url}#{FLOW}")
    assert [stay["lost"].split()[0] for stay in records(page, "Paths over time")] == lost


def test_a_flow_without_counts_is_suspect_only_while_its_link_loses(copying, page, two_sites):
    port = flows_of(copying)["a-h0:eth0"].path[1]
    # So few are a trouble, but no reason for a quarantine.
    copying.measure(counted(two_sites, (), time.time(), {port: 2}))
    page.goto(f"{copying.url}#job=copy")
    assert [(row["flow"], row["path"]) for row in records(page, "Flows")] == [
        ("a-h0:eth0 → b-h0:eth0", "loses packets"),
        ("a-h1:eth0 → b-h1:eth0", ""),
    ]
    expect(section(page, "Flows")).to_contain_text("Not measured: lost.")
    copying.call(copying.controller.events.add, "restored", two_sites.link[port].a, "it is clean")
    expect(table(page, "Flows")).not_to_contain_text("loses packets")
    expect(page.locator("#map .badge")).to_have_count(0)


def test_under_bypass_a_flow_takes_ecmp(copying, page, two_sites):
    copying.client.set_bypass(True)
    copying.client.get_status()
    copying.measure(counted(two_sites, flows_of(copying).values(), time.time()))
    traced = TelemetryClient(copying.client).trace("a-h0", "b-h0")
    page.goto(f"{copying.url}#{FLOW}")
    expect(fact(page, "path")).to_have_text(
        "ECMP, as bypass is on. The path shown is one that it may choose (modelled)."
    )
    shown = [row[0].split()[0] for row in rows(page, "Path, hop by hop")]
    assert shown == [hop.link.port for hop in traced.hops]
    assert rows(page, "Paths over time")[0][0].startswith("ECMP while bypass was on")
    page.goto(f"{copying.url}#job=copy")
    assert [row["path"] for row in records(page, "Flows")] == ["ECMP"] * 2
    page.goto(f"{copying.url}#link=a-l0:3")
    expect(fact(page, "bypass")).to_contain_text("only the plan's")


@pytest.mark.parametrize(
    ("state", "event"),
    [("drained", "drained"), ("down", "link down"), ("quarantined", "quarantined")],
)
def test_a_link_out_of_use_tells_one_story(copying, page, two_sites, state, event):
    port = flows_of(copying)["a-h0:eth0"].path[1]
    if state == "drained":
        copying.client.drain(port)
    elif state == "down":
        copying.set_link(port, up=False)
    else:
        quarantine(copying, two_sites, port, time.time())
    copying.client.wait_drains()
    page.goto(f"{copying.url}#link={two_sites.peer(port)}")
    expect(fact(page, "state")).to_have_text(re.compile(f"^{state} since {TIME}$"))
    expect(page.locator("#events")).to_contain_text(re.compile(f"{event} {port}{TIME}"))
    assert [row["load"] for row in records(page, "Links, worst first")] == [state] * 2
    assert rows(page, "Jobs affected") == [["copy", "installed", "no longer passes here"]]
    expect(page.locator("#panel")).not_to_contain_text("No job's path passes here")
    expect(page.locator("#map .badge")).to_have_class([f"badge {state}"])


def test_a_mended_link_is_healthy_and_has_a_past(copying, page, two_sites):
    port, now = flows_of(copying)["a-h0:eth0"].path[1], time.time()
    telemetry = TelemetryClient(copying.client)
    telemetry.set_healing(False)
    try:
        copying.measure(counted(two_sites, (), now - 60, {port: 50}))
        page.goto(f"{copying.url}#link={port}")
        expect(fact(page, "state")).to_have_text(re.compile(f"^losing packets since {TIME}$"))
        expect(page.locator("#map .badge.lossy")).to_have_count(1)
    finally:
        telemetry.set_healing(True)
    copying.measure(*(counted(two_sites, (), now - 59 + n) for n in range(MEMORY_INTERVALS)))
    expect(fact(page, "state")).to_have_text("healthy")
    expect(page.locator("#map .badge")).to_have_count(0)
    expect(fact(page, "lost")).to_have_text(re.compile(f"^50 packets, from {TIME} to {TIME}$"))
    expect(page.locator("#events")).to_contain_text(f"silent loss {port}")

    for is_up in (False, True):
        copying.set_link(port, up=is_up)
    expect(fact(page, "state")).to_have_text(re.compile(f"^healthy since {TIME}$"))


def test_loss_on_the_last_hop_is_counted_or_said_not_to_be(copying, page, two_sites):
    flows, now = flows_of(copying), time.time()
    copying.measure(counted(two_sites, flows.values(), now - 1))
    page.goto(f"{copying.url}#{FLOW}")
    expect(fact(page, "lost between switches")).to_have_text("0")
    expect(fact(page, "lost on the last hop")).to_have_text("not measured")
    assert records(page, "Path, hop by hop")[-1]["lost"] == "not measured"
    expect(page.locator("#charts .loss")).to_contain_text("first switch to last")

    dropped = {PortColumn.FROM_PORTS: 1, PortColumn.WITH_DROPS: 1, Column.LOST: 9}
    copying.measure(figures(now, edges={(flows["a-h0:eth0"].path[-1],): dropped}))
    for ref, title in ((FLOW, "a-h0:eth0"), ("job=copy", "copy")):
        page.goto(f"{copying.url}#{ref}")
        expect(page.locator("#panel h2")).to_contain_text(title)
        expect(fact(page, "lost on the last hop")).to_contain_text("at least 9")


def test_after_a_restart_a_drain_still_names_its_jobs(page, two_sites, tmp_path):
    first = Console(tmp_path)
    try:
        first.client.apply_topology(two_sites)
        first.client.submit_job(flows_job("copy", ("a-h0", "b-h0")))
        first.client.drain(spine := node_of(flows_of(first)["a-h0:eth0"].path[2]))
        first.client.wait_drains()
    finally:
        first.stop()
    second = Console(tmp_path)
    try:
        page.goto(second.url)
        drained = section(page, "What is wrong").locator("li", has_text=f"drained {spine}")
        expect(drained).to_contain_text("affects copy")
    finally:
        second.stop()


def test_stored_onsets_hold_every_job_and_may_be_damaged():
    jobs, key = {f"job{n}" for n in range(100)}, ("drained", "a-s0")
    stored = onsets.pack({key: onsets.Onset(5.0, jobs), ("straggler", "x"): onsets.Onset(1, jobs)})
    assert onsets.inherited([key], stored, []) == {key: (5.0, jobs)}
    assert onsets.inherited([key], b'[["drained"]]', []) == {key: (None, set())}
