"""The controller against gNMI servers on loopback: one leaf is SONiC, and the rest OpenConfig."""

import asyncio
import json
import logging
from contextlib import ExitStack, asynccontextmanager
from ipaddress import IPv4Network

import grpc
import pytest
from pygnmi.spec.v080 import gnmi_pb2

from aidc.anchors import with_anchors
from aidc.credentials import Credentials
from aidc.telemetry_client import TelemetryClient
from aidc_controller.server import Settings, running
from aidc_controller.southbound.gnmi import switch as gnmi_switch
from aidc_controller.southbound.gnmi.settings import GnmiSettings
from aidc_controller.status import monitor
from aidc_controller.telemetry import port_collector, queries, telemetry
from tests.support.cases import flows_job, leaf_spine
from tests.support.gnmi_switches import OpenConfigSwitch, SonicSwitch, managed
from tests.support.guarded import Authority
from tests.support.parts import apply_topology, put_job
from tests.support.serving import eventually

FABRIC = leaf_spine(leaves=2, hosts_per_leaf=1, spines=2)
PLAIN = GnmiSettings(counter_age=0)
PASSWORD = "correct-horse"


@pytest.fixture
def start():
    with ExitStack() as stack:

        def start(name, credentials=None):
            kind = SonicSwitch if name == "a-l0" else OpenConfigSwitch
            stack.callback((switch := kind(FABRIC, name, credentials)).stop)
            return switch

        yield start


@pytest.fixture
def switches(start):
    return {switch.name: start(switch.name) for switch in FABRIC.switches}


@pytest.fixture
def watching(tmp_path, monkeypatch, planner_in_this_process):
    """A controller in this process, which polls ten times as fast as a real one."""
    for module, name, value in (
        (gnmi_switch, "STATE_SECONDS", 0.1),
        (gnmi_switch, "SLOW_SECONDS", 0.3),
        (gnmi_switch, "RETRY_SECONDS", (0.1, 0.2)),
        (port_collector, "INTERVAL_SECONDS", 0.1),
        (telemetry, "INTERVAL_SECONDS", 0.1),
        (monitor, "LOOK_SECONDS", 0.1),
    ):
        monkeypatch.setattr(module, name, value)

    @asynccontextmanager
    async def watching(switches, gnmi=PLAIN):
        async with asyncio.timeout(60), running(Settings(tmp_path, gnmi=gnmi)) as server:
            await apply_topology(server.controller, managed(FABRIC, switches))
            yield Watched(server.controller)

    return watching


class Watched:
    def __init__(self, controller):
        self.controller, self.telemetry = controller, controller.telemetry

    async def until(self, condition):
        while not (found := condition()):
            await asyncio.sleep(0.02)
        return found

    async def counting(self, *switches):
        await self.until(lambda: self.telemetry.source.counting == set(switches))
        for _ in range(2):
            await self.telemetry.next_figures()

    async def troubles(self, *wanted):
        """Wait until the troubles have just these kinds and subjects."""
        while True:
            found = (await self.controller.monitor.look())[1].troubles
            if sorted((trouble.kind, trouble.subject) for trouble in found) == sorted(wanted):
                return found
            await asyncio.sleep(0.02)

    def loss(self):
        topology = self.controller.revisions.current.topology
        found = queries.loss(topology, self.telemetry.history.entries, 99)
        return {link.port: link for link in (*found.links, *found.edges)}


async def test_no_switch_is_dialled_unless_gnmi_is_on_and_none_is_written_to(watching, switches):
    async with watching(switches, gnmi=None) as watched:
        await put_job(watched.controller, flows_job("job", ("a-h0", "a-h1")))
        await watched.troubles(("unsteered", ""))
    assert [switch.calls for switch in switches.values()] == [[]] * 4
    async with watching(switches) as watched:
        await watched.counting(*switches)
    called = {method for switch in switches.values() for method, _ in switch.calls}
    assert called == {f"/gnmi.gNMI/{name}" for name in ("Capabilities", "Get", "Subscribe")}


async def test_a_port_that_goes_down_is_one_event_and_outlives_no_observer(watching, switches):
    async with watching(switches) as watched:
        await watched.counting(*switches)
        switches["a-l0"].down.add("Ethernet8")
        switches["a-s0"].down.add("1")
        await watched.troubles(("link_down", "a-l0:2"))
        await watched.until(lambda: watched.controller.state.down_ports == {"a-l0:2", "a-s0:1"})
        await watched.until(lambda: watched.controller.events.last)
        assert [event.kind for event in watched.controller.events.after(0)] == ["link_down"]
    async with watching(switches, gnmi=None) as watched:
        await watched.troubles()


async def test_counted_drops_are_exact_and_what_is_not_counted_is_missing(watching, switches):
    del switches["a-s1"]
    async with watching(switches) as watched:
        await watched.counting(*switches)
        switches["a-l0"].counts["Ethernet0"]["drops"] += 70
        switches["a-s0"].counts["2"]["drops"] += 5
        switches["a-s0"].counts["1"]["errors"] += 11
        await watched.troubles(
            ("congestion", "a-l0:1"), ("congestion", "a-s0:2"), ("link_errors", "a-l0:2")
        )
        await watched.until(lambda: watched.controller.events.counts["quarantine_refused"])
        await watched.counting(*switches)
        loss, metrics = watched.loss(), watched.telemetry.metrics.text()
        overview = json.loads((await watched.controller.console.view(60, "", {}))["overview"])
    lost = {port: link.lost_packets for port, link in loss.items() if link.lost_packets}
    assert lost == {"a-l0:1": 70, "a-s0:2": 5, "a-l0:2": 11}
    assert {"silent_packets", "error_packets"} < set(loss["a-l0:3"].missing), "a-s1 is not watched"
    assert 'aidc_link_congestion_packets_total{port="a-l0:1"} 70.0' in metrics
    assert 'aidc_link_silent_packets_total{port="a-l0:3"}' not in metrics
    assert 'aidc_port_received_pauses_total{port="a-l0:2"} 34.0' in metrics
    assert 'aidc_port_received_pauses_total{port="a-s0:1"}' not in metrics
    (figure,) = (each for each in overview["figures"] if each[0] == "lost packets")
    assert ("86" in str(figure[1]), figure[2]) == (True, "measured, at least")


async def test_a_fabric_with_anchors_can_be_discovered(watching, switches):
    async with watching(switches) as watched:
        anchored = with_anchors(managed(FABRIC, switches), IPv4Network("10.254.0.0/16"))
        await apply_topology(watched.controller, anchored)
        await watched.counting(*switches)
        topology = watched.controller.revisions.current.topology
        discover = watched.telemetry.discovery.discover
        while not (found := (await discover(topology, 4e11)).topology):
            await asyncio.sleep(0.02)
        assert found.node.keys() == switches.keys()


async def test_crossed_cables_are_told_and_other_host_names_are_not(watching, switches):
    switches["a-s0"].system = "spine-7.example.test"
    for leaf, name in (("a-l0", "Ethernet8"), ("a-l1", "2")):
        switches[leaf].neighbours[name] = "SPINE-7.example.test", switches[leaf].neighbours[name][1]
    switches["a-l1"].neighbours["1"] = "gpu-0042", "ens1"
    async with watching(switches) as watched:
        await watched.counting(*switches)
        topology = watched.controller.revisions.current.topology
        cables = (await watched.telemetry.discovery.discover(topology, 4e11)).cables
        assert [cable.as_declared for cable in cables] == [True] * 4
        await watched.troubles()

        heard = switches["a-l0"].neighbours
        heard["Ethernet8"], heard["Ethernet16"] = heard["Ethernet16"], heard["Ethernet8"]
        switches["a-s0"].neighbours["1"] = "a-l0", "3"
        switches["a-s1"].neighbours["1"] = "a-l0", "2"
        found = await watched.troubles(("miscabled", "a-l0:2"), ("miscabled", "a-l0:3"))
    assert "it is cabled to a-s1:1, where the topology has a-s0:1" in [t.message for t in found]


async def test_installed_routes_are_read_by_the_topologys_ports(watching, switches):
    switches["a-l0"].routes = {
        "10.0.1.1/32": ["Ethernet16"],
        "10.0.1.0/24": ["Ethernet8", "Ethernet16"],
    }
    switches["a-l1"].routes = {"10.0.1.1/32": ["3"], "10.0.1.0/24": ["2", "3"]}
    async with watching(switches) as watched:
        await watched.counting(*switches)
        observers = watched.controller.observers.by_name(watched.telemetry.source.topology)
        wanted = ["10.0.1.1/32", "10.0.1.0/24", "10.0.1.2/32"]
        for leaf in ("a-l0", "a-l1"):
            assert await observers[leaf].routes(wanted) == {
                "10.0.1.1/32": {f"{leaf}:3"},
                "10.0.1.0/24": {f"{leaf}:2", f"{leaf}:3"},
            }
        assert await observers["a-s0"].routes(wanted) is None


async def test_a_port_that_the_switch_does_not_have_is_named(watching, switches):
    switches["a-s1"].counts["uplink"] = switches["a-s1"].counts.pop("2")
    async with watching(switches) as watched:
        (trouble,) = await watched.troubles(("not_observed", "a-s1"))
    assert trouble.message.startswith("it has no interface for a-s1:2")


def holding(value):
    path = {"elem": [{"name": "interfaces"}]}
    update = {"update": [{"path": path, "val": {"json_ietf_val": value}}]}
    return gnmi_pb2.SubscribeResponse(update=update).SerializeToString()


@pytest.mark.slow
@pytest.mark.parametrize("victim", ["a-l0", "a-s0"])
async def test_malformed_answers_close_only_that_connection(watching, switches, victim):
    others = switches.keys() - {victim}
    async with watching(switches) as watched:
        for answer in (b"\xff\xff\xff", holding(b"{"), holding(b"[" * 10**5), "a word for a count"):
            await watched.counting(*switches)
            counts = next(iter(switches[victim].counts.values()))
            if isinstance(answer, bytes):
                switches[victim].answer = lambda _, answer=answer: answer
            else:
                counts["errors"] = answer
            await watched.troubles(("not_observed", victim))
            await watched.counting(*others)
            switches[victim].answer, counts["errors"] = None, 0
        await watched.counting(*switches)
        await watched.troubles()
    for name in others:
        assert sum("Capabilities" in method for method, _ in switches[name].calls) == 1


async def test_tls_checks_both_ends_and_the_password_reaches_no_log(
    watching, start, tmp_path, caplog
):
    ours, theirs = Authority(tmp_path), Authority(tmp_path, "other")

    def serving(name, signer=ours, known_as=None, clients=ours):
        certificate, key = signer.issue(name, f"{known_as or name}.test")
        pair = key.read_bytes(), certificate.read_bytes()
        return start(name, grpc.ssl_server_credentials([pair], clients.pem.read_bytes(), True))

    switches = {
        "a-l0": serving("a-l0"),
        "a-l1": serving("a-l1", signer=theirs),
        "a-s0": serving("a-s0", known_as="a-l0"),
        "a-s1": serving("a-s1", clients=theirs),
    }
    tls = Credentials(None, ours.pem, *ours.issue("controller"))
    settings = GnmiSettings(tls, "{name}.test", ("aidc", PASSWORD))
    caplog.set_level(logging.DEBUG, "aidc_controller")
    async with watching(switches, settings) as watched:
        await watched.counting("a-l0")
        refused = [("not_observed", name) for name in ("a-l1", "a-s0", "a-s1")]
        await watched.troubles(*refused)
        code = grpc.StatusCode.UNAUTHENTICATED
        switches["a-l0"].answer = lambda context: context.abort(code, f"{PASSWORD} is wrong")
        told = await watched.troubles(*refused, ("not_observed", "a-l0"))
    assert switches["a-l0"].calls[0][1]["password"] == PASSWORD
    assert [switches[name].calls for _, name in refused] == [[]] * 3
    assert "UNAUTHENTICATED: ... is wrong" in str(told)
    assert PASSWORD not in f"{caplog.text} {told} {settings}"


def test_the_commands_show_a_dash_for_what_is_not_measured(aidc, serve, switches):
    served = serve("--gnmi", "--gnmi-plaintext")
    served.client.apply_topology(managed(FABRIC, switches))
    eventually(lambda: TelemetryClient(served.client).accounting().counting)
    header, *rows = aidc.text("ports", "--server", served.address).splitlines()
    assert header.endswith("PFC in")
    assert {row.split()[0]: row.split()[-1] for row in rows if ":1 " in row} == {
        "a-l0:1": "34",
        **dict.fromkeys(("a-l1:1", "a-s0:1", "a-s1:1"), "-"),
    }


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--gnmi", "either --gnmi-ca"),
        ("--gnmi-port 8080", "need --gnmi"),
        ("--gnmi --gnmi-plaintext --gnmi-login-file login", "not sent in the clear"),
        ("--gnmi --gnmi-ca login", "login: it holds no PEM certificate"),
    ],
)
def test_unsafe_or_incomplete_flags_are_refused(aidc, tmp_path, flags, said):
    (tmp_path / "login").write_text(f"aidc:{PASSWORD}\n")
    refusal = aidc.refusal("serve", "--listen", "unix:s", *flags.split(), cwd=tmp_path, timeout=60)
    assert said in refusal
    assert PASSWORD not in refusal
