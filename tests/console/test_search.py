"""Search takes what operators hold, and leads to the flow that `aidc trace` finds."""

from dataclasses import replace

from playwright.sync_api import expect

from aidc.formats import load_topology
from aidc.telemetry_client import TelemetryClient
from aidc.topology import Topology
from tests.support.console import fact, find, records, rows, section

PREFIX = "[2026-03-01 09:15:02] {host}:4120:4177 [1] transport/net_ib/p2p.cc:688 NCCL WARN "


def shown_path(page):
    return [row[0].split()[0] for row in rows(page, "Path, hop by hop")]


def test_two_ends_lead_to_the_path_that_trace_gives(training, page, two_sites):
    address, telemetry = two_sites.address, TelemetryClient(training.client)
    page.goto(training.url)
    for src, between, dst, said in (
        ("a-h0", " ", "b-h0", "planned"),
        (address["b-h1:eth1"], " -> ", address["a-h1:eth1"], "planned"),
        ("a-h0:eth1", ", ", address["b-h1:eth0"], "ECMP, as no job has this flow"),
    ):
        traced = telemetry.trace(src, dst)
        find(page, f"{src}{between}{dst}")
        assert [row[:2] for row in rows(page, "Matches")[:2]] == [
            [f"{traced.src} → {traced.dst}", "flow"],
            [f"{traced.dst} → {traced.src}", "the way back"],
        ]
        section(page, "Matches").get_by_role("link").first.click()
        expect(fact(page, "path")).to_contain_text(said)
        expect(fact(page, "addresses")).to_have_text(
            f"{address[traced.src]} → {address[traced.dst]}"
        )
        assert shown_path(page) == [hop.link.port for hop in traced.hops]

    page.goto(f"{training.url}#src=a-h0:eth0&dst=b-h0:eth0")
    assert [row[0] for row in rows(page, "Other flows between these hosts")] == [
        "a-h0:eth1 → b-h0:eth1"
    ]


def test_an_address_a_port_and_a_job_are_found(training, page, two_sites):
    page.goto(training.url)
    nic = two_sites.nic_at["10.0.0.1"]
    for text in ("10.0.0.1", "10.0.0.1:4791", "0000:0000:0000:0000:0000:ffff:0a00:0001"):
        find(page, text)
        assert rows(page, "Matches") == [[nic, "NIC", "10.0.0.1"]]
    section(page, "Matches").get_by_role("link").click()
    expect(fact(page, "address")).to_have_text(f"10.0.0.1 at {nic}")
    fact(page, "ends").get_by_role("link").first.click()
    assert records(page, "NICs")[0] == {"NIC": nic, "address": "10.0.0.1", "cabled to": "a-l0:1"}

    for text, first in (("TRAI", ["train", "job"]), ("a-s0:2", ["a-s0:2", "port"])):
        find(page, text)
        assert rows(page, "Matches")[0] == first
    find(page, "a-h0 10.9.9.9")
    expect(section(page, "Matches")).to_contain_text("Not in the topology: 10.9.9.9")
    find(page, "10.9.9.9")
    expect(section(page, "Matches")).to_contain_text(
        "No job, node or port has that name or address"
    )


def test_a_pasted_nccl_error_names_its_flow(training, page, two_sites):
    here, there = (two_sites.address[nic] for nic in ("a-h1:eth1", "b-h1:eth1"))
    exact, by_host = "a-h1:eth1 → b-h1:eth1", "a-h1:eth0 → b-h1:eth1"
    completion = "NET/IB: Got completion from peer"
    lines = {
        f"{completion} 192.0.2.7<40113> with status=IBV_WC_RETRY_EXC_ERR(12) opcode=IBV_WC_SEND(0)"
        f" vendor_err=129 localGid ::ffff:{here} remoteGids::ffff:{there} hca mlx5_1": exact,
        "Call to ibv_modify_qp failed with 110 Connection timed out, on dev mlx5_1:1, curr state"
        f" INIT, next state RTR, local GID index 3, local GID ::ffff:{here},"
        f" remote GID ::ffff:{there}": exact,
        f"NET/IB : Got completion from peer {there}<51234> with error 12, opcode 0, len 0,"
        " vendor err 129": by_host,
        f"{completion} {there}<51234> with status=12 opcode=0 len=0 vendor err 129 (Recv)"
        " localGid fe80::1 remoteGidsfe80::2": by_host,
        "socketProgress: Connection closed by remote peer b-h0.cluster.test<39012>": (
            "a-h1:eth0 → b-h0:eth0"
        ),
        "NET/IB : mlx5_1:1 Got non-fatal async event: port error(10)": "a-h1",
    }
    page.goto(training.url)
    for line, first in lines.items():
        find(page, PREFIX.format(host="a-h1.cluster.test") + line)
        assert rows(page, "Matches")[0][0] == first, line
    expect(section(page, "Matches")).to_contain_text("It names no peer")

    find(page, PREFIX.format(host="pod-7") + f"{completion} 192.0.2.7<40113> with status=12")
    expect(section(page, "Matches")).to_contain_text("Not in the topology: pod-7, 192.0.2.7")


def test_a_network_with_its_own_addresses_is_searched_by_those(console, page, examples):
    given = load_topology(examples / "bgp-fabric.yaml")
    links = (replace(k, a_address=None) if k.a == "b-h0:eth0" else k for k in given.links)
    console.client.apply_topology(Topology(given.nodes, tuple(links)))
    page.goto(console.url)
    for text, first in (
        ("172.16.1.2", ["a-h0:eth0", "NIC"]),
        ("10.10.0.3/31", ["b-gw0:swp3", "port"]),
        ("198.18.1.4", ["b-l0", "leaf"]),
    ):
        find(page, text)
        assert [row[:2] for row in rows(page, "Matches")] == [first]
    page.goto(f"{console.url}#node=b-h0")
    assert records(page, "NICs") == [{"NIC": "b-h0:eth0", "cabled to": "b-l0:swp1"}]
