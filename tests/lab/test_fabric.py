"""One lab on an awkward topology, with real packets through Open vSwitch."""

import json
import socket
import sys
from itertools import permutations

import pytest

from aidc.job import Flow, Job
from aidc.topology import Link, Node, Role, Topology, node_of
from aidc_lab import Hosts, Lab, LabError, Transfer, counters, tables
from tests.support.serving import eventually

pytestmark = pytest.mark.lab

NEAR, FAR = "北京-gpu", "a-host-whose-name-is-far-too-long-for-an-interface"
LEAF, GATEWAY, FAR_LEAF = "叶/0", "$(gateway)", "far-leaf"
SRC, SECOND, DST = f"{NEAR}:mlx5/0", f"{NEAR}:mlx5/1", f"{FAR}:eth0"
UPLINKS = (f"{LEAF}:Ethernet1/1", f"{LEAF}:7")
SPARE = f"{LEAF}:spare"
LONG = f"{GATEWAY}:wan"
DELAY = 0.02

TOPOLOGY = Topology(
    (
        Node(NEAR, Role.HOST, "a", addresses={"mlx5/1": "192.0.2.9"}),
        Node("idle", Role.HOST, "a"),
        Node(LEAF, Role.LEAF, "a"),
        Node("unplugged", Role.SPINE, "a"),
        Node(GATEWAY, Role.GATEWAY, "a", dpid=2**64 - 1),
        Node(FAR, Role.HOST, "b"),
        Node(FAR_LEAF, Role.LEAF, "b"),
        Node("far-gateway", Role.GATEWAY, "b"),
    ),
    (
        Link(SRC, f"{LEAF}:1", 400e9),
        Link(SECOND, f"{LEAF}:2", 100e9),
        Link(UPLINKS[0], f"{GATEWAY}:1", 400e9),
        Link(UPLINKS[1], f"{GATEWAY}:2", 400e9),
        Link(SPARE, f"{GATEWAY}:3", 400e9, up=False),
        Link(LONG, "far-gateway:1", 800e9, delay=DELAY),
        Link("far-gateway:2", f"{FAR_LEAF}:2", 400e9),
        Link(DST, f"{FAR_LEAF}:1", 400e9),
    ),
)


@pytest.fixture(scope="module")
def lab(lab_home):
    # Healing would quarantine the link that a test damages.
    with Lab.start(TOPOLOGY, serve_arguments=["--no-accounting"]) as lab:
        yield lab


@pytest.fixture
def hosts(lab):
    with Hosts(lab) as hosts:
        yield hosts


def counted(lab, hosts, *transfers):
    before = lab.counters()
    outcome = hosts.send(transfers)
    assert outcome.seconds is not None
    return outcome, counters.since(before, lab.counters())


def test_unannounced_traffic_arrives_between_all_nics(lab, hosts):
    pairs = [(a, b) for a, b in permutations(TOPOLOGY.nics, 2) if node_of(a) != node_of(b)]
    outcome, _ = counted(lab, hosts, *(Transfer(a, b, 10_000) for a, b in pairs))
    assert outcome.lost_packets == 0


@pytest.mark.parametrize("nic", [SRC, SECOND])
def test_ordinary_sockets_work_and_leave_by_their_own_nic(lab, nic):
    before = lab.counters()
    with (
        lab.open_socket(FAR, socket.AF_INET, socket.SOCK_STREAM) as server,
        lab.open_socket(NEAR, socket.AF_INET, socket.SOCK_STREAM) as client,
    ):
        server.bind((TOPOLOGY.address[DST], 0))
        server.listen()
        client.settimeout(20)
        client.bind((TOPOLOGY.address[nic], 0))
        client.connect(server.getsockname())
        client.sendall(bytes(20_000))
        with server.accept()[0] as accepted:
            assert len(accepted.recv(20_000, socket.MSG_WAITALL)) == 20_000
    assert (lab.counters()[nic] - before[nic]).sent_bytes > 20_000


def test_the_long_link_delays(hosts):
    assert hosts.send([Transfer(SRC, DST, 100)]).seconds >= DELAY


def test_a_slower_link_holds_traffic_to_its_rate(lab, hosts):
    outcome, _ = counted(lab, hosts, Transfer(DST, SECOND, 100_000))
    assert outcome.seconds >= 0.95 * 8 * 100_000 / lab.layout.rate(SECOND)


def test_ecmp_spreads_by_source_port_and_avoids_the_link_that_is_down(lab, hosts):
    _, moved = counted(
        lab, hosts, *(Transfer(SRC, DST, 64, source_port=50000 + i) for i in range(40))
    )
    assert all(moved[port].sent_packets >= 5 for port in UPLINKS)
    assert moved[SPARE].sent_packets == 0


@pytest.mark.parametrize("port", [SRC, LONG, f"{FAR_LEAF}:1"])
def test_any_link_drops_exactly_every_nth_packet(lab, hosts, port):
    lab.drop_every(port, 7)
    outcome, moved = counted(lab, hosts, Transfer(SRC, DST, 100_000))
    lab.drop_every(port, 0)
    assert outcome.lost_packets == moved[port].injected_drops == moved[port].sent_packets // 7 > 0
    assert hosts.send([Transfer(SRC, DST, 20_000)]).lost_packets == 0


def test_a_short_queue_counts_exactly_what_it_drops(lab, hosts):
    """Each packet is sent once: with no flow control, go-back-N collapses at five to one."""
    lab.shape(LONG, rate=2e6, queue_bytes=10_000)
    before = lab.counters()
    outcome = hosts.send([Transfer(SRC, DST, 100_000, reliable=False)])
    moved = counters.since(before, lab.counters())
    lab.shape(LONG)
    assert outcome.lost_packets == moved[LONG].queue_drops > 0


def test_a_cut_reaches_both_switches_and_traffic_goes_around(lab, hosts):
    ends = {UPLINKS[0], TOPOLOGY.peer(UPLINKS[0])}
    lab.set_link(UPLINKS[0], up=False)
    eventually(lambda: ends & set(lab.client.get_fabric().down_ports))
    lab.client.wait_installed()
    for switch in (LEAF, GATEWAY):
        assert lab.ofctl(switch, "dump-ports-desc").count("LINK_DOWN") == 3  # with LOCAL and SPARE
    _, moved = counted(
        lab, hosts, *(Transfer(SRC, DST, 64, source_port=50000 + i) for i in range(9))
    )
    assert moved[UPLINKS[0]].sent_packets == 0
    lab.set_link(UPLINKS[0], up=True)
    eventually(lambda: not ends & set(lab.client.get_fabric().down_ports))
    lab.client.wait_installed()


def test_a_job_pins_its_path_and_deleting_it_restores_the_tables(lab, hosts):
    before = tables.contents(lab)
    lab.client.submit_job(Job("copy", flows=(Flow(SRC, DST, 10**9),)))
    lab.client.wait_installed()
    assert tables.contents(lab) != before

    transfers = (Transfer(SRC, DST, 64, source_port=50000 + i, reliable=False) for i in range(20))
    _, moved = counted(lab, hosts, *transfers)
    [flow] = lab.client.get_plan().flows
    assert {port for port in moved if moved[port].sent_packets >= 20} == set(flow.path)
    eventually(lambda: tables.pair_packets(lab)[SRC, DST][LEAF] == 20)

    lab.client.delete_job("copy")
    lab.client.wait_installed()
    assert tables.contents(lab) == before


def test_traffic_flows_while_the_controller_is_dead_and_it_comes_back(lab, hosts):
    before = tables.contents(lab)
    lab.stop_controller()
    outcome, _ = counted(lab, hosts, Transfer(SRC, DST, 20_000))
    assert outcome.lost_packets == 0
    lab.start_controller()
    eventually(lambda: lab.client.get_fabric(1).installed)
    assert tables.contents(lab) == before


def test_commands_and_daemons_run_inside_their_node(lab):
    listed = json.loads(lab.run(FAR, ["ip", "-json", "-4", "address", "show", "eth0"]))
    assert listed[0]["addr_info"][0]["local"] == TOPOLOGY.address[DST]

    script = "import socket, time; print(socket.if_nameindex(), flush=True); time.sleep(60)"
    lab.start_daemon("probe", [sys.executable, "-c", script], node=LEAF)
    eventually(lambda: "port7" in lab.directory.log("probe").read_text())
    lab.stop_daemon("probe")
    assert not lab.is_running("probe")

    with pytest.raises(LabError, match="no node 'idel'; did you mean 'idle'"):
        lab.run("idel", ["true"])
