"""Where packets come out of the model fabric, as jobs and links come and go."""

from collections import Counter
from itertools import permutations

from aidc.status import JobState
from aidc.topology import node_of
from aidc_controller.southbound.openflow.values import CONTROLLER, Output
from tests.support.cases import BACK, COPY, NARROW, SPLIT, flows_job, leaf_spine
from tests.support.serving import eventually


def assert_packets_follow_the_plan(embedded, client):
    client.wait_installed()
    flows = client.get_plan().flows
    assert flows
    for flow in flows:
        for port in [flow.source_port] if flow.source_port else range(50000, 50004):
            walk = embedded.walk(flow.src, flow.dst, port)
            assert (walk.path, walk.arrived) == (flow.current_path, flow.dst)


def paths(client):
    return {(flow.job, flow.src, flow.dst): flow.path for flow in client.get_plan().flows}


def test_traffic_that_no_job_announced_arrives(embedded, client, two_sites):
    client.submit_job(COPY)
    client.wait_installed()
    for src, dst in permutations(two_sites.nics, 2):
        assert embedded.walk(src, dst).arrived == dst


def test_ecmp_is_not_polarised_from_tier_to_tier(embedded):
    walks = (embedded.walk("a-h0:eth0", "b-h0:eth0", port) for port in range(49152, 49552))
    assert len({walk.path[1:4] for walk in walks}) == 2 * 2 * 2


def test_deleting_a_job_restores_the_tables_exactly(embedded, client):
    empty = embedded.tables()
    client.submit_job(COPY)
    assert_packets_follow_the_plan(embedded, client)
    with_one = embedded.tables()
    client.submit_job(BACK)
    assert_packets_follow_the_plan(embedded, client)
    assert empty != with_one != embedded.tables()

    for name, expected in (("back", with_one), ("copy", empty)):
        client.delete_job(name)
        client.wait_installed()
        assert embedded.tables() == expected


def test_a_new_job_or_a_swapped_host_moves_no_other_flow(embedded, client):
    client.submit_job(COPY)
    client.submit_job(BACK)
    before = paths(client)
    client.update_job(flows_job("back", ("b-h0", "a-h0"), ("b-h1:eth1", "a-h1:eth1")))
    del before["back", "b-h1:eth0", "a-h1:eth0"]
    assert before.items() < paths(client).items()
    assert_packets_follow_the_plan(embedded, client)


def test_a_link_that_fails_is_routed_around(embedded, client, two_sites):
    client.submit_job(flows_job("hit", ("a-h0", "b-h0")))
    client.submit_job(flows_job("spared", ("b-h1:eth1", "b-h0")))
    hit, spared = client.get_plan().flows
    cut = hit.path[2]
    embedded.set_link(cut, up=False)
    assert set(client.wait_installed().down_ports) == {cut, two_sites.peer(cut)}
    assert cut not in client.get_plan("hit").flows[0].path
    assert client.get_plan("spared").flows[0].path == spared.path
    assert_packets_follow_the_plan(embedded, client)
    for src, dst in permutations(two_sites.nics, 2):
        assert embedded.walk(src, dst).arrived == dst


def test_a_job_without_a_route_is_degraded_until_the_link_returns(embedded, client):
    client.submit_job(COPY)
    client.submit_job(flows_job("other", ("a-h0:eth1", "b-h0:eth1")))
    embedded.set_link("b-h0:eth0", up=False)
    client.wait_installed()
    copy, other = client.list_jobs()
    assert (copy.state, other.state) == (JobState.DEGRADED, JobState.INSTALLED)
    assert "no route from a-h0:eth0 to b-h0:eth0" in copy.reason
    client.submit_job(flows_job("later", ("a-h1:eth1", "b-h1:eth1")))

    embedded.set_link("b-h0:eth0", up=True)
    assert client.wait_job("copy").flows == 2
    assert_packets_follow_the_plan(embedded, client)


def test_after_a_repair_a_rebalance_leaves_no_collision(embedded, client):
    client.apply_topology(leaf_spine(leaves=2, hosts_per_leaf=2, spines=2))
    embedded.set_link("a-l0:3", up=False)
    client.wait_installed()
    client.submit_job(flows_job("two", ("a-h0", "a-h2"), ("a-h1", "a-h3")))
    assert client.get_plan().summary.max_load == 2
    embedded.set_link("a-l0:3", up=True)
    client.wait_installed()

    proposal = client.rebalance(validate_only=True)
    assert client.get_plan().summary == proposal.before
    assert client.rebalance().after == client.get_plan().summary == proposal.after
    assert proposal.after.max_load == 1
    assert client.rebalance().moved_flows == 0
    assert_packets_follow_the_plan(embedded, client)


def test_queue_pairs_are_bound_to_the_ports_that_the_first_hop_sees(embedded, client):
    client.apply_topology(NARROW)
    client.submit_job(SPLIT)
    client.wait_installed()
    summary = client.get_plan().summary
    assert (summary.max_load, summary.max_load_until_bound) == (1.5, 2)

    def send():
        return [embedded.walk(f.src, f.dst, port) for f in SPLIT.flows for port in (50001, 60002)]

    assert all(walk.arrived for walk in send())
    eventually(lambda: client.get_plan().summary.max_load_until_bound == 1.5)
    client.wait_installed()
    assert sorted(Counter(walk.path[1] for walk in send()).values()) == [3, 3]
    assert client.get_job("split").job == SPLIT
    ingress = [r for r in embedded.tables()[node_of(NARROW.peer("a-h0:eth0"))].rules if not r.table]
    assert not any(Output(CONTROLLER) in rule.actions for rule in ingress), "the samplers are gone"
