"""The commands and RPCs, against a controller whose model fabric counts nothing."""

import pytest

from aidc.client import Client
from aidc.errors import AidcError
from aidc.telemetry_client import TelemetryClient
from aidc_controller.embedded import EmbeddedController
from aidc_controller.telemetry import telemetry
from tests.support.cases import COPY, leaf_spine


@pytest.fixture(scope="module")
def client(two_sites):
    with EmbeddedController() as embedded, Client(embedded.address) as client:
        client.apply_topology(two_sites)
        client.submit_job(COPY)
        yield client


def test_trace_takes_names_and_addresses_and_says_where_the_path_is_from(aidc, client, two_sites):
    flow = client.get_plan().flows[0]
    found = aidc.json("trace", "a-h0", two_sites.address[flow.dst], "--server", client.address)
    assert found["source"] == "planned"
    assert tuple(hop["link"]["port"] for hop in found["hops"]) == flow.path
    assert "(modelled)" in aidc.text("trace", "b-h1", "a-h0", "--server", client.address)


def test_nothing_measured_is_not_shown_as_no_loss(aidc, client):
    done = aidc.run("loss", "--server", client.address)
    assert (done.returncode, done.stdout) == (0, "")
    traced = aidc.run("trace", "a-h0", "a-h1", "--server", client.address)
    assert traced.stdout.splitlines()[1:] == ["a-h0:eth0 a-l0:2"]
    assert traced.stderr == done.stderr
    assert "Nothing was measured" in done.stderr


@pytest.mark.parametrize(
    ("ask", "said"),
    [
        (lambda t: t.trace("a-h0", "b-hO"), "dst: no NIC, host or address is 'b-hO'"),
        (lambda t: t.trace("a-h0", "a-h0:eth0"), "from one NIC to another"),
        (lambda t: t.trace("a-h0", "b-h0", end=1.0), "no path .* at that time"),
        (lambda t: t.delay("a-l0", "a-l0"), "name two switches"),
        (lambda t: t.loss(job="absent"), "no job named 'absent'"),
        (lambda t: t.loss(float("nan")), "window"),
        (lambda t: t.loss(limit=-1), "limit"),
        (lambda t: t.loss_over_time(["a-l0:999"]), "no link at 'a-l0:999'"),
        (lambda t: t.discover(-1), "capacity_bps"),
    ],
)
def test_a_bad_question_is_refused_with_its_cause(client, ask, said):
    with pytest.raises(AidcError, match=said):
        ask(TelemetryClient(client))


def test_healing_stays_off_after_a_restart_and_in_a_backup(aidc, two_sites, tmp_path):
    with EmbeddedController(tmp_path) as first, Client(first.address) as client:
        client.apply_topology(two_sites)
        assert not aidc.json("healing", "off", "--server", first.address)["healing"]
        assert next(TelemetryClient(client).watch_events(timeout=60)).message == "turned off"
        aidc.text("backup", tmp_path / "backup", "--server", first.address)
    aidc.text("restore", tmp_path / "backup", "--state", tmp_path / "restored")
    for state in (tmp_path, tmp_path / "restored"):
        with EmbeddedController(state) as later, Client(later.address) as client:
            assert not TelemetryClient(client).accounting().healing


def test_a_default_path_is_one_that_the_fabric_has_now():
    with EmbeddedController() as embedded, Client(embedded.address) as client:
        client.apply_topology(leaf_spine(leaves=2, hosts_per_leaf=1, spines=2))
        client.drain("a-s0")
        embedded.set_link("a-s1:1", up=False)
        assert client.wait_installed().down_ports
        assert [drain.suspended for drain in client.wait_drains()] == [True]
        hops = TelemetryClient(client).trace("a-h0", "a-h1").hops
        assert tuple(hop.link.port for hop in hops) == embedded.walk("a-h0:eth0", "a-h1:eth0").path


def test_a_controller_that_is_stopped_stores_its_latest_events(two_sites, tmp_path, monkeypatch):
    monkeypatch.setattr(telemetry, "KEEP_SECONDS", 3600)
    for on in (False, True):
        with EmbeddedController(tmp_path) as embedded, Client(embedded.address) as client:
            client.apply_topology(two_sites)
            TelemetryClient(client).set_healing(on)
            events = TelemetryClient(client).events()
    assert [(e.number, e.message) for e in events] == [(1, "turned off"), (2, "turned on")]
