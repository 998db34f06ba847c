"""Fabrics with `driver: hosts`: what is planned, what hosts are asked, and what users are told."""

from dataclasses import replace

import pytest

from aidc.status import JobState
from aidc.topology import Driver, Link, Topology, node_of
from aidc_flowctl.host.calls import list_hosts
from aidc_flowctl.host.counters import read_counters
from aidc_flowctl.host.values import NicCounter, PortChoice, Report
from aidc_te.planning import plan
from aidc_te.traffic import expand
from tests.support.cases import flows_job, leaf_spine
from tests.support.hosts import attached, connection, steered_by_hosts
from tests.support.serving import eventually

FABRIC = steered_by_hosts(leaf_spine(leaves=2, hosts_per_leaf=4, spines=4, max_rules=1))
ACROSS = flows_job("across", *((f"a-h{n}", f"a-h{n + 4}") for n in range(4)))
ONE = flows_job("one", ("a-h0", "a-h4"), ("a-h1", "a-h2"))


def assignment(uplink, has_paths=True):
    def latest():
        found = uplink.take()
        return found if found and bool(found.paths) == has_paths else None

    return eventually(latest)


def state(client, name="one"):
    job = client.get_job(name)
    return job.state, job.reason


def troubles(client):
    return {(t.kind, t.subject): t.message for t in client.get_status().troubles}


def test_the_plan_is_free_of_conflicts_whatever_the_switches_could_hold():
    made = plan(FABRIC, [expand(FABRIC, ACROSS)])
    assert (made.summary.max_load, made.summary.conflict_free) == (1, True)


def test_a_job_is_installed_once_its_senders_have_their_ports(embedded, client):
    client.apply_topology(FABRIC)
    assert client.submit_job(ONE).state is JobState.ACCEPTED
    eventually(lambda: state(client)[1] == "waiting for `aidc host run` on a-h0")
    assert ("host_not_attached", "a-h0") in troubles(client)

    with attached(embedded.address, "a-h0") as uplink:
        given = assignment(uplink)
        ((hop,),) = (path.hops for path in given.paths)
        spine = node_of(client.get_plan().flows[0].path[2])
        assert (hop.switch, hop.choices, hop.next_switch, hop.ttl) == ("a-l0", 4, spine, 2)
        assert FABRIC.node[spine].loopback in hop.addresses

        ends = given.paths[0].src, given.paths[0].dst
        for choice, expected in (
            (PortChoice(*ends), (JobState.ACCEPTED, "waiting for a-h0 to find source ports")),
            (PortChoice(*ends, problem="it\nsprays"), (JobState.DEGRADED, "a-h0: it sprays")),
            (PortChoice(*ends, 50000), (JobState.INSTALLED, "")),
        ):
            uplink.send(Report("a-h0", given.serial, choices=(choice,)))
            eventually(lambda expected=expected: state(client) == expected)
        assert client.wait_job("one", 60)

        embedded.set_link(client.get_plan().flows[0].path[1], up=False)
        moved = assignment(uplink)
        assert moved.fabric != given.fabric
        assert moved.paths[0].hops[0].next_switch != spine
        client.set_bypass(True)
        assignment(uplink, has_paths=False)
        client.set_bypass(False)


def test_status_names_connections_off_the_plan_and_rising_errors(aidc, embedded, client):
    client.apply_topology(FABRIC)
    stuck = connection(FABRIC, "a-h0", "a-h4", on_plan=False)
    with attached(embedded.address, "a-h0") as uplink, attached(embedded.address, "nobody"):
        for errors in (5, 12):
            counts = {"packet_seq_err": errors, "np_cnp_sent": 100 * errors}
            counters = tuple(NicCounter(stuck.src, *each) for each in counts.items())
            uplink.send(Report("a-h0", 1, (stuck,), counters=counters))
            eventually(lambda c=counters: [h.counters for h in list_hosts(client, "a-h0")] == [c])
        eventually(lambda: ("nic_errors", "a-h0") in troubles(client))
        assert troubles(client)["nic_errors", "a-h0"] == f"packet_seq_err rose by 7 at {stuck.src}"
        assert "cannot be moved until they reconnect" in troubles(client)["off_plan", "a-h0"]
        eventually(lambda: len(list_hosts(client)) == 2)
        server = "--server", embedded.address
        assert "the topology has no host of this name" in aidc.text("host", "list", *server)
        assert "packet_seq_err" in aidc.text("host", "list", "a-h0", *server)
        assert "no daemon" in aidc.refusal("host", "list", "a-h1", *server)


def changed(names, **fields):
    nodes = (replace(n, **fields) if n.name.startswith(names) else n for n in FABRIC.nodes)
    return Topology(tuple(nodes), FABRIC.links)


PARALLEL = tuple(Link(f"a-l0:{20 + n}", f"a-s{n}:20", 400e9) for n in range(4))


@pytest.mark.parametrize(
    ("topology", "cause"),
    [
        (changed("a-h4", addresses=None), "the topology gives no address for a-h4:eth0"),
        (changed("a-s", loopback=None, management=None), "needs a loopback or addresses"),
        (changed("a-s", driver=Driver.OPENFLOW), "is an OpenFlow switch, and answers no probe"),
        (Topology(FABRIC.nodes, FABRIC.links + PARALLEL), "the parallel links from a-l0 to a-s"),
    ],
)
def test_a_path_that_probes_cannot_confirm_is_given_to_nobody(embedded, client, topology, cause):
    client.apply_topology(topology)
    client.submit_job(ONE)
    eventually(lambda: state(client)[0] is JobState.DEGRADED)
    assert cause in state(client)[1]
    with attached(embedded.address, "a-h0") as uplink:
        assignment(uplink, has_paths=False)


def test_counters_that_cannot_be_read_are_left_out(tmp_path):
    files = {
        "mlx5_0/ports/1/gids/0": "fe80:0000:0000:0000:0000:0000:0000:0001\n",
        "mlx5_0/ports/1/gids/10": "0000:0000:0000:0000:0000:ffff:c000:0202\n",
        "mlx5_0/ports/1/gids/2": "0000:0000:0000:0000:0000:ffff:c000:0201\n",
        "mlx5_0/ports/1/counters/port_rcv_errors": "N/A (no PMA)\n",
        "mlx5_0/ports/1/counters/port_xmit_data": "9\n",
        "mlx5_0/ports/1/hw_counters/out_of_sequence": "3\n",
        "mlx5_1/ports/1/hw_counters/out_of_sequence": "4\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(read_counters(tmp_path)) == [NicCounter("192.0.2.1", "out_of_sequence", 3)]
