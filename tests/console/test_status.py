import time
from dataclasses import replace

import pytest

from aidc.client import Client
from aidc.job import Flow, Job, Storage, Training
from aidc.operations import Drain, DrainStage, Operations, Wavelength, WavelengthStage
from aidc.status import SwitchState, SwitchStatus
from aidc.topology import Driver, Topology
from aidc.troubles import Severity, Status, Trouble
from aidc.v1 import topology_pb2
from aidc_cli.commands.status import lines
from aidc_controller.embedded import EmbeddedController
from aidc_controller.state.revision import Revision
from aidc_controller.state.stored import JobRecord, State, pack
from aidc_controller.status.monitor import _dated
from aidc_controller.status.news import News
from aidc_controller.status.troubles import Moment, troubles
from tests.support.serving import eventually

THERE = Job("there", flows=(Flow("a-h0:eth0", "b-h0:eth0", 10**9),))
LOCAL = Job("local", flows=(Flow("b-h0:eth1", "b-h1:eth1", 10**9),))


def found(topology, down=(), switches=(), **operations):
    state = State(1, pack(topology, topology_pb2.Topology), "", frozenset(down))
    moment = Moment(Revision(replace(state, operations=Operations(**operations))), switches)
    return [(trouble.kind, trouble.subject) for trouble in troubles(moment)]


def test_bgp_switches_say_what_they_lack_without_anchors(two_sites):
    nodes = (replace(n, driver=Driver.BGP) if n.name == "a-otn0" else n for n in two_sites.nodes)
    topology = replace(two_sites, nodes=tuple(nodes))
    assert found(topology) == [("no_anchors", "a-l0"), ("pins_refused", "a-otn0:1")]


def test_a_cut_is_told_once_with_its_time_and_the_jobs_that_it_moved(aidc, embedded, client):
    for job in (THERE, LOCAL):
        client.submit_job(job)
    client.wait_installed()
    before = client.get_status()
    assert (before.troubles, before.installed_jobs, before.installed_switches) == ((), 2, 16)

    port = client.get_plan("there").flows[0].path[1]
    embedded.set_link(port, up=False)
    client.wait_installed()
    assert port not in client.get_plan("there").flows[0].path
    [cut] = (status := client.get_status()).troubles
    assert (cut.kind, cut.subject, cut.jobs) == ("link_down", port, ("there",))
    assert before.time <= cut.since_time <= status.time
    said = aidc.text("status", "--server", embedded.address)
    assert said.startswith("1 fault at revision")
    assert f"link down {port}, since " in said
    assert aidc.json("status", "--server", embedded.address)["troubles"][0]["jobs"] == ["there"]

    client.delete_job("there")
    assert client.get_status().troubles == (replace(cut, jobs=()),)
    embedded.set_link(port, up=True)
    eventually(lambda: not client.get_status().troubles)


def test_a_drain_that_is_done_still_names_the_jobs_that_it_moved():
    def moment(stage, *switches):
        job = JobRecord(b"", (), 1, "", 1, 1, frozenset(switches))
        operations = Operations(drains=(Drain("a-s0", stage=stage),))
        return Moment(Revision(State(jobs={"job": job}, operations=operations)))

    onsets, earlier = {}, []
    for now in (
        moment(DrainStage.SLOWING, "a-s0"),
        *map(moment, (DrainStage.MOVING, DrainStage.DRAINED)),
    ):
        [trouble], onsets = _dated(earlier, now, onsets, 1.0)
        earlier = [now.revision]
    assert (trouble.kind, trouble.jobs) == ("drained", ("job",))


def test_a_dead_nic_hurts_the_job_that_only_sends_by_it(embedded, client):
    client.submit_job(THERE)
    embedded.set_link("a-h0:eth0", up=False)
    client.wait_installed()
    by_kind = {trouble.kind: trouble for trouble in client.get_status().troubles}
    assert by_kind["link_down"].jobs == by_kind["job_degraded"].jobs == ("there",)
    assert "use a-h0:eth1" in by_kind["link_down"].message


def test_a_restart_invents_no_time_for_an_older_trouble(tmp_path, two_sites):
    with EmbeddedController(tmp_path) as first, Client(first.address) as client:
        client.apply_topology(two_sites)
        client.set_bypass(True)
    stopped = time.time()
    with EmbeddedController(tmp_path) as second, Client(second.address) as client:
        client.wait_installed()
        status = client.get_status()
    [bypassed] = status.troubles
    # The event log is stored every few seconds, so it may or may not have the time.
    assert bypassed.since_time is None or bypassed.since_time < stopped
    untimed = replace(status, troubles=(replace(bypassed, since_time=None),))
    assert "bypassed, since before the controller started" in "\n".join(lines(untimed))


def test_a_trouble_is_logged_as_it_begins_and_as_it_ends():
    news = News()

    def told(now, *ongoing, connected=("a",)):
        found = [Trouble(Severity.FAULT, kind, name, "", since) for kind, name, since in ongoing]
        return [(each.kind, each.subject) for each in news.of(found, now, connected)]

    away, dead = "switch_disconnected", "switch_down"
    assert told(1, (away, "a", 1), (away, "new", 1), ("link_down", "a:1", 1)) == [(away, "a")]
    assert told(2, (away, "a", 1), (away, "new", 1)) == []
    assert told(3, (dead, "a", 3)) == [(dead, "a")]
    assert told(4) == [("switch_down_over", "a")]
    assert told(5, ("drained", "inherited", None)) == []
    assert told(6) == [("drained_over", "inherited")]


def test_a_dead_switch_is_one_trouble_and_an_absent_one_another(two_sites):
    away = [SwitchStatus(name, SwitchState.DISCONNECTED) for name in ("a-s0", "b-s0")]
    down = [*map(two_sites.peer, two_sites.ports["a-s0"]), "b-l0:3"]
    assert found(two_sites, down, away) == [
        ("switch_down", "a-s0"),
        ("switch_disconnected", "b-s0"),
        ("link_down", "b-l0:3"),
    ]


@pytest.mark.parametrize("stage", [WavelengthStage.DARK, WavelengthStage.LIT])
def test_links_that_are_meant_to_be_down_are_no_trouble(two_sites, stage):
    *others, unused, spare = two_sites.links
    links = (*others, replace(unused, up=False), replace(spare, spare=True))
    wavelengths = (Wavelength(spare.a, spare.b, spare.capacity, stage),)
    told = found(Topology(two_sites.nodes, links), [unused.a, spare.b], wavelengths=wavelengths)
    assert told == [("link_down", spare.a)] * (stage is WavelengthStage.LIT)


def test_drains_are_told_by_what_they_mean(two_sites):
    drains = (
        Drain("a-s0", stage=DrainStage.DRAINED),
        Drain("a-s1", stage=DrainStage.DRAINED, suspended=True),
        Drain("b-s0", stage=DrainStage.MOVING),
        Drain("b-s1", stage=DrainStage.RETURNING),
        Drain("b-l0:3", owner="healing"),
    )
    kinds = [kind for kind, _ in found(two_sites, drains=drains)]
    assert kinds == ["drained", "drain_suspended", "draining", "quarantined"]


def test_a_thousand_troubles_fit_one_screen_and_hide_no_other_kind():
    jobs = tuple(f"job{n}" for n in range(100))
    kinds = ["link_down"] * 1000 + ["silent_loss"] + ["congestion", "quarantined"] * 9
    all_of_them = tuple(Trouble(Severity.FAULT, kind, "x", "so", 0.0, jobs) for kind in kinds)
    status = Status(time=3 * 86400, revision=1, jobs=100, troubles=all_of_them)
    screen = list(lines(status))
    assert len(screen) < 24
    assert max(map(len, screen)) <= 80
    assert any("silent loss x, since 19" in line and "(3 d)" in line for line in screen)
    assert screen[-1] == "--all also lists: 998 link down, 7 congestion, 8 quarantined"
    assert sum("job99" in line for line in lines(status, show_all=True)) == len(kinds)


def test_a_checkpoint_job_is_flagged_until_it_follows_a_replaced_host(client):
    def flagged():
        return [t.message for t in client.get_status().troubles if t.kind == "storage_left_behind"]

    train = Job("train", "a-h[0-1]", model="gpt3-1.3b", training=Training(8, 512))
    checkpoint = Job("save", "a-h[0-1]", storage=Storage("b-h1", 10**9), period=1800.0)
    for job in (train, checkpoint):
        client.submit_job(job)
    assert not flagged()
    client.update_job(replace(train, hosts="a-h0,b-h0"))
    assert ["stores from a-h1, where train does not run" in said for said in flagged()] == [True]
    client.update_job(replace(checkpoint, hosts="a-h0,b-h0"))
    assert not flagged()
