from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aidc.job import OPS_OF
from aidc_te.advice import cost
from aidc_te.traffic import expand
from aidc_te.traffic.longhaul import LongHaul
from aidc_te.traffic.replay import collective_steps
from aidc_te.traffic.timing import Stopwatch
from tests.support.traffic_cases import collective, everywhere, fabric, flows, job, leaving, refusal

FORMS = [(op, algorithm) for algorithm, ops in OPS_OF.items() for op in ops]


def flow(src, dst, size=100, **fields):
    return {"src": src, "dst": dst, "bytes": size, **fields}


def rails(found):
    return {(int(src[-1]), int(dst[-1])) for src, dst in found}


def test_bare_flows_keep_their_order_and_merge_within_a_phase(two_sites):
    listed = [
        flow("b-h0:eth0", "a-h0:eth0", 2**60 - 101, start="2ms"),
        flow("a-h0:eth0", "a-h0:eth1", phase="inside"),
        flow("a-h0:eth0", "a-h1:eth0"),
        flow("b-h0:eth0", "a-h0:eth0", start="1ms"),
        flow("b-h0:eth0", "a-h0:eth0", phase="later"),
    ]
    traffic = expand(two_sites, job(flows=listed))
    assert traffic.phases == ("main", "later")
    assert [two_sites.nics[src] for src in traffic.src] == ["b-h0:eth0", "a-h0:eth0", "b-h0:eth0"]
    assert traffic.bytes.tolist() == [2**60 - 1, 100, 100]
    assert traffic.start.tolist() == [0.001, 0, 0]


def test_a_nic_whose_link_is_down_keeps_its_flows(two_sites):
    ring = everywhere(two_sites, collectives=collective())
    assert flows(two_sites.with_links_down(["a-h0:eth0"]), ring) == flows(two_sites, ring)


def test_rings_stay_on_their_rails():
    topology = fabric(3, rails=4)
    found = flows(topology, everywhere(topology, collectives=collective()))
    assert found == {
        (f"a-h{host}:eth{rail}", f"a-h{(host + 1) % 3}:eth{rail}"): 2 * 1_200_000 * 11 // 12 // 4
        for host in range(3)
        for rail in range(4)
    }


@pytest.mark.parametrize("algorithm", ["ring", "tree"])
def test_without_pxn_they_do_too(algorithm):
    topology, listed = fabric(4, rails=8), collective(algorithm=algorithm)
    found = flows(topology, everywhere(topology, collectives=listed, pxn=False))
    assert found == flows(topology, everywhere(topology, collectives=listed))
    assert rails(found) == {(rail, rail) for rail in range(8)}


@pytest.mark.parametrize(
    ("op", "step", "size"),
    [("all-reduce", -1, 1_800_000), ("reduce-scatter", -1, 1_800_000), ("all-gather", 1, 900_000)],
)
def test_gloo_reduces_towards_the_rank_before_and_tcp_answers(op, step, size):
    topology = fabric(4)
    found = flows(topology, everywhere(topology, collectives=collective(op), library="gloo"))
    data = [(f"a-h{host}:eth0", f"a-h{(host + step) % 4}:eth0") for host in range(4)]
    acks = [(dst, src) for src, dst in data]
    assert found.keys() == {*data, *acks}
    assert {found[pair] for pair in data} == {size}
    assert all(0.02 < found[pair] / size < 0.03 for pair in acks)


@pytest.mark.parametrize(("pxn", "pairs"), [(True, 4), (False, 16)])
def test_pxn_keeps_an_all_to_all_on_its_rails(pxn, pairs):
    topology = fabric(2, rails=4)
    found = flows(topology, everywhere(topology, collectives=collective("all-to-all"), pxn=pxn))
    assert len(rails(found)) == pairs
    assert found.total() == 8 * 1_200_000 // 2


def test_pxn_needs_a_gpu_of_the_group_on_the_receivers_rail():
    topology = fabric(2, rails=4)
    send = everywhere(topology, collectives=collective("send-receive", ranks=[1, 6]))
    assert flows(topology, send) == {("a-h0:eth1", "a-h1:eth2"): 1_200_000}


@pytest.mark.parametrize(("gpus", "nics"), [(8, 2), (8, 1), (3, 2), (1, 2), (2, 4)])
def test_gpus_share_all_of_their_hosts_nics(gpus, nics):
    topology = fabric(2, rails=nics, gpus=gpus)
    found = flows(topology, everywhere(topology, collectives=collective()))
    assert rails(found) == {(rail, rail) for rail in range(nics)}
    assert set(found.values()) == {1_200_000 * (2 * gpus - 1) // gpus // nics}


def test_a_rank_map_places_each_rank():
    ranks = ["a-h1:1", "a-h0:0", "a-h1:0"]
    send = job(rank_map=ranks, collectives=collective("send-receive", ranks=[0, 1]))
    assert list(flows(fabric(2, rails=2), send)) == [("a-h1:eth1", "a-h0:eth0")]


def test_collectives_take_turns_unless_they_name_a_phase(two_sites):
    listed = 2 * collective() + 2 * collective("reduce", phase="both")
    traffic = expand(two_sites, everywhere(two_sites, collectives=listed))
    assert traffic.phases == ("all-reduce", "all-reduce-2", "both")


@given(st.sampled_from(FORMS), st.lists(st.integers(1, 3), min_size=1, max_size=3), st.booleans())
def test_flows_and_time_are_the_sums_of_the_replayed_steps(form, hosts, pxn):
    topology = fabric(*hosts, rails=2)
    listed = collective(form[0], 10**9, algorithm=form[1])
    bench = everywhere(topology, collectives=listed, pxn=pxn)
    steps, summed = list(collective_steps(topology, bench)), Counter()
    for src, dst, size in (transfer for step in steps for transfer in step.transfers):
        summed[src, dst] += size
    assert summed == flows(topology, bench)
    modelled = cost(Stopwatch(LongHaul(topology)), bench)
    assert modelled.seconds == pytest.approx(sum(step.seconds for step in steps))
    assert modelled.long_haul_steps == sum(step.crosses_sites for step in steps)
    assert modelled.long_haul_bytes == leaving(topology, bench).total()


def test_storage_spreads_evenly_and_yields_to_training():
    topology = fabric(3, 2)
    saving = job(hosts="a-h[0-2]", storage={"hosts": "b-h[0-1]", "checkpoint": 600, "dataset": 60})
    assert saving.weight == 0.25
    assert flows(topology, saving, "checkpoint") == {
        ("a-h0:eth0", "b-h0:eth0"): 200,
        ("a-h1:eth0", "b-h0:eth0"): 100,
        ("a-h1:eth0", "b-h1:eth0"): 100,
        ("a-h2:eth0", "b-h1:eth0"): 200,
    }
    assert leaving(topology, saving, "dataset") == {"b": 60}


def test_a_checkpoint_is_sized_by_the_model():
    saving = job(hosts="a-h0", model="llama3-8b", storage={"hosts": "b-h0"})
    assert leaving(fabric(1, 1), saving) == {"a": 14 * 8_030_261_248}


@pytest.mark.parametrize(("model", "per_token"), [("llama3-70b", 327_680), ("deepseek-v3", 70_272)])
def test_caches_go_from_every_prefill_host_to_every_decode_host(model, per_token):
    hosts = {"prefill": "a-h[0-1]", "decode": "b-h[0-2]"}
    serving = job(model=model, inference={**hosts, "prompt": 1000, "requests": 6})
    found = flows(fabric(2, 3, rails=2), serving)
    assert len(found) == 12
    assert set(found.values()) == {per_token * 1000 // 2}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"hosts": "a-h0,a-hh1"}, "hosts: unknown host 'a-hh1'; did you mean 'a-h1'?"),
        ({"hosts": "a-l0"}, "hosts: a-l0 is a leaf, not a host"),
        ({"rank_map": ["a-h0:0", "a-h0:2"]}, "rank_map[1]: a-h0 has no GPU '2'"),
        ({"rank_map": ["a-h0:0", "a-h0:00"]}, "rank_map[1]: a-h0:00 already holds rank 0"),
        ({"hosts": "a-h0", "rank_map": ["a-h1:0"]}, "a-h1 is not among the job's hosts"),
        (
            {"hosts": "a-h0", "collectives": collective(ranks=[0, 2])},
            "[0].ranks: there is no rank 2",
        ),
        (
            {"collectives": [], "flows": [flow("a-h0:eth0", "a-h1:eth7")]},
            "flows[0].dst: unknown NIC 'a-h1:eth7'; did you mean",
        ),
        (
            {"hosts": "a-h0", "connections": [{"src": "x:eth0", "dst": "a-h0:eth0"}]},
            "connections[0].src: unknown host 'x'",
        ),
        (
            {"collectives": [], "flows": 9 * [flow("a-h0:eth0", "a-h1:eth0", 2**60)]},
            "larger than 1 EiB",
        ),
    ],
)
def test_a_job_that_does_not_fit_the_topology_is_refused(two_sites, fields, message):
    assert message in refusal(expand, two_sites, job(**{"collectives": collective()} | fields))


@pytest.mark.parametrize(
    ("gpus", "message"),
    [
        (0, "hosts: a-h0 has no GPUs"),
        (2**30, "hosts: 2,147,483,648 GPUs are more than the 1,048,576"),
        (100_000, "collectives[0]: all-to-all over 200,000 ranks takes the job past its limit"),
    ],
)
def test_limits_are_checked_before_memory_is_spent(gpus, message):
    topology = fabric(2, gpus=gpus)
    too_large = everywhere(topology, collectives=collective("all-to-all"))
    assert message in refusal(expand, topology, too_large)
