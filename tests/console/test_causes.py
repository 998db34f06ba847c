"""Status and the event log blame the right cause."""

import asyncio
from dataclasses import replace

import pytest

from aidc.errors import AidcError
from aidc.formats import load_jobs
from aidc.operations import HEALING, DrainStage
from aidc.telemetry_client import TelemetryClient
from aidc_controller.server import Settings, running
from aidc_controller.telemetry import healing
from tests.support.cases import flows_job, leaf_spine
from tests.support.parts import apply_topology
from tests.support.serving import eventually

FABRIC = leaf_spine(leaves=2, hosts_per_leaf=2, spines=2)


def by_kind(client):
    client.wait_installed()
    return {trouble.kind: trouble for trouble in client.get_status().troubles}


def test_a_drain_or_a_failure_is_not_called_an_overload(embedded, client, examples):
    client.submit_job(load_jobs(examples / "copy.yaml")[0].job)
    embedded.set_link("a-l0:3", up=False)
    assert by_kind(client)["capacity_reduced"].message.startswith("while a-l0:3 is down, ")
    client.drain("b-gw0")
    client.wait_drains()
    embedded.set_link("a-l0:3", up=True)
    found = by_kind(client)
    client.undrain("b-gw0")
    client.wait_drains()
    assert found.keys() == {"capacity_reduced", "drained"}
    reduced = found["capacity_reduced"]
    assert (reduced.subject, reduced.jobs) == ("b-gw0", ("copy",))
    assert reduced.message.startswith("while b-gw0 is drained, ")


def test_a_drain_is_not_blamed_for_an_overload_elsewhere(client):
    for name, sender in (("one", "a-h0"), ("two", "a-h1")):
        client.submit_job(flows_job(name, (sender, "b-h0")))
    client.drain("a-s0")
    client.wait_drains()
    found = by_kind(client)
    client.undrain("a-s0")
    client.wait_drains()
    assert found.keys() == {"overloaded", "drained"}
    assert found["overloaded"].subject == "b-l0:1"


def test_a_cut_is_one_event_that_names_its_jobs(embedded, client):
    client.submit_job(flows_job("there", ("a-h0", "b-h0")))
    port, telemetry = client.get_plan().flows[0].path[1], TelemetryClient(client)
    before = len(telemetry.events())
    for is_up in (False, True):
        embedded.set_link(port, up=is_up)
        client.wait_installed()
    told = eventually(lambda: len(new := telemetry.events()[before:]) > 1 and new)
    told = [(event.kind, event.subject, event.jobs) for event in told if "link" in event.kind]
    assert told[-2:] == [("link_down", port, ("there",)), ("link_up", port, ())]


def test_a_drain_that_waits_for_a_switch_says_so_and_can_be_forced(aidc, serve):
    served = serve()
    client, server = served.client, ("--server", served.address)
    client.apply_topology(FABRIC)
    client.drain("a-s0")
    eventually(lambda: client.get_operations().drains[0].stage is DrainStage.MOVING)
    with pytest.raises(AidcError, match=r"waits for a-l0, a-l1, .*`aidc drain a-s0 --force`"):
        client.wait_drains(0.1)
    assert "drain_waiting" in [event.kind for event in TelemetryClient(client).events()]

    assert aidc.text("drain", "a-s0", "--force", *server) == "a-s0 is drained\n"
    (drained,) = (each for each in client.get_status().troubles if each.kind == "drained")
    assert "may still send to it" in drained.message
    with pytest.raises(AidcError, match="last path"):
        client.drain("a-s1", force=True)
    client.undrain("a-s0")
    assert client.wait_drains() == ()


def test_a_stored_quarantine_ends_without_accounting(tmp_path, monkeypatch):
    monkeypatch.setattr(healing, "INTERVAL_SECONDS", 0.02)

    async def scenario():
        settings = Settings(tmp_path, model_fabric=True)
        async with running(settings) as first:
            await apply_topology(first.controller, FABRIC)
            await first.controller.drains.drain("a-l0:3", "it lost packets", HEALING)
            await first.controller.drains.settled()
        async with asyncio.timeout(60), running(replace(settings, accounting=False)) as second:
            events = second.controller.events.follow(0)
            event = await anext(each async for each in events if each.kind == "restored")
            return event, await second.controller.drains.settled()

    event, drains = asyncio.run(scenario())
    assert (event.subject, drains) == ("a-l0:3", ())
    assert "cannot be probed" in event.message


def test_event_numbers_do_not_repeat_after_a_kill(serve):
    numbers = []
    for is_on in (False, True, False):
        served = serve()
        served.client.apply_topology(FABRIC)
        telemetry = TelemetryClient(served.client)
        telemetry.set_healing(is_on)
        numbers.append(telemetry.events()[-1].number)
        served.kill()
    assert numbers == sorted(set(numbers))
