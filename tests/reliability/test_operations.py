"""The operators' commands, on the model fabric and on Open vSwitch."""

import asyncio
import json
from dataclasses import replace

import pytest

from aidc.operations import SpareNic
from aidc.status import JobState, SwitchState
from aidc.topology import Topology
from aidc_controller.operations import verify
from aidc_controller.server import Settings, running
from aidc_controller.southbound.openflow.pipeline import Table
from tests.support.cases import COPY, NARROW
from tests.support.parts import apply_topology
from tests.support.serving import eventually


@pytest.fixture
def live(embedded, monkeypatch):
    monkeypatch.setenv("AIDC_SERVER", embedded.address)


def test_a_drain_and_its_undrain_restore_the_tables(aidc, live, embedded, client):
    before = embedded.tables()
    assert aidc.json("drain", "a-s0", "--reason", "new optics")["stage"] == "DRAINED"
    assert "by operator: new optics" in aidc.text("status")
    assert "last path" in aidc.refusal("drain", "a-s1", "--dry-run")
    assert "drained by 'operator'" in aidc.refusal("undrain", "a-s0", "--owner", "healing")
    assert aidc.json("undrain", "a-s0") == {"drains": []}
    assert embedded.tables() == before


def test_bypass_leaves_the_tables_of_a_fabric_without_jobs(aidc, live, embedded, client):
    empty = embedded.tables()
    client.submit_job(COPY)
    client.wait_installed()
    planned = embedded.tables()
    assert aidc.json("bypass")["bypass"]
    assert embedded.tables() == empty != planned
    assert aidc.json("status")["bypass"]
    aidc.text("bypass", "--off")
    assert embedded.tables() == planned


def test_a_failed_nic_names_its_spare(embedded, client):
    client.submit_job(COPY)
    embedded.set_link("b-h0:eth0", up=False)
    client.wait_installed()
    assert client.get_operations().spare_nics == (SpareNic("b-h0:eth0", "b-h0:eth1"),)
    assert "use b-h0:eth1 in place of b-h0:eth0" in client.get_job("copy").reason


def test_a_lost_wavelength_lowers_rates_and_changes_no_rule(embedded, client, two_sites):
    client.submit_job(COPY)
    client.wait_installed()
    before = embedded.tables()
    links = (replace(k, capacity=1e11) if two_sites.is_long(k) else k for k in two_sites.links)
    client.apply_topology(Topology(two_sites.nodes, tuple(links)))
    client.wait_installed()
    assert [flow.rate_bps for flow in client.get_plan().flows] == [1e11, 1e11]
    assert client.get_job("copy").state is JobState.INSTALLED
    assert embedded.tables() == before


async def test_rules_that_were_altered_are_repaired_unasked(tmp_path, monkeypatch):
    monkeypatch.setattr(verify, "ROUND_SECONDS", 0)
    async with running(Settings(tmp_path, model_fabric=True)) as server, asyncio.timeout(60):
        await apply_topology(server.controller, NARROW)
        await server.controller.rollout.status(60)
        switch = server.model.switches["a-l1"]
        before = switch.tables
        await switch.apply([], [rule.entry() for rule in list(before.rules)[::2]])
        while switch.tables != before:
            await asyncio.sleep(0.02)
        logged = [(event.kind, event.subject) for event in server.controller.events.after(0)]
        assert ("rules_altered", "a-l1") in logged


@pytest.mark.lab
def test_observing_writes_nothing_and_verify_finds_what_was_altered(aidc, serve, ovs):
    observer = serve("--observe-only")
    ovs.build(NARROW, observer.openflow)
    empty = ovs.tables()
    observer.client.apply_topology(NARROW)

    def states():
        return {switch.state for switch in observer.client.get_fabric().switches}

    eventually(lambda: states() == {SwitchState.DEGRADED})
    assert len(observer.client.verify(repair=True).differences) == len(NARROW.switches)
    assert ovs.tables() == empty
    assert "meter=" not in ovs.ofctl("dump-meters", "a-l0")
    observer.kill()

    served = serve()
    served.client.wait_installed()
    installed = ovs.tables()
    assert aidc.json("verify", "--server", served.address)["differences"] == []
    ovs.ofctl("mod-flows", "a-s0", f"table={Table.FORWARD},ip,nw_dst=10.0.0.0/24,actions=drop")
    done = aidc.run("verify", "--repair", "--server", served.address, "-o", "json")
    (found,) = json.loads(done.stdout)["differences"]
    assert (done.returncode, found["switch"], found["missing"]) == (1, "a-s0", 1)
    assert "ipv4_dst=10.0.0.0/255.255.255.0 -> drop" in found["examples"][1]
    served.client.wait_installed()
    assert ovs.tables() == installed
