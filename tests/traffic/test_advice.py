from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aidc import schema, wire
from aidc.advice import Advice
from aidc.formats import load_job
from aidc.topology import Topology
from aidc.v1 import advice_pb2
from aidc_te.advice import advise
from tests.support.traffic_cases import collective, everywhere, fabric, job, leaving, refusal

GB = 10**9


def chain(*pairs, **fields):
    return [{"between": list(pair), "delay": "5ms", **fields} for pair in pairs]


def llama(topology, order="megatron", **training):
    parallelism = {"tp": 2, "pp": 2, "order": order}
    return everywhere(topology, model="llama3-8b", parallelism=parallelism, training=training)


def test_interleaved_hosts_cross_sites_twice_after_advice(two_sites):
    advice = advise(two_sites, job(hosts="a-h0,b-h0,a-h1,b-h1", collectives=collective(size=GB)))
    assert advice.job.hosts == ("a-h0", "a-h1", "b-h0", "b-h1")
    assert advice.job.collectives[0].algorithm == "hierarchical"
    assert (advice.before.site_crossings, advice.after.site_crossings) == (4, 2)
    assert (advice.before.long_haul_steps, advice.after.long_haul_steps) == (14, 2)
    assert (advice.before.long_haul_bytes, advice.after.long_haul_bytes) == (7 * GB, 2 * GB)
    assert leaving(two_sites, advice.job) == {"a": GB, "b": GB}
    assert wire.from_message(wire.to_message(advice, advice_pb2.Advice), Advice) == advice


def test_a_step_takes_its_bytes_over_the_shared_long_link_plus_the_delay():
    topology = fabric(1, 1, rails=4, long_links=chain("ab", capacity="100Gbps"))
    sends = [{"src": f"a-h0:eth{n}", "dst": f"b-h0:eth{n}", "bytes": GB} for n in range(4)]
    advice = advise(topology, job(flows=sends))
    assert advice.before.seconds == pytest.approx(4 * 8 / 100 + 0.005, rel=1e-4)
    assert (advice.after, advice.changes) == (advice.before, ())


def test_traffic_through_a_third_site_pays_for_both_hops_and_shares_them():
    topology = fabric(1, 1, 2, long_links=chain("ab", "bc", capacity="100Gbps"))
    ends = [("a-h0:eth0", "c-h0:eth0"), ("b-h0:eth0", "c-h1:eth0")]
    sends = job(flows=[{"src": src, "dst": dst, "bytes": GB} for src, dst in ends])
    assert advise(topology, sends).before.seconds == pytest.approx(2 * 8 / 100 + 0.01, rel=1e-4)


@pytest.mark.parametrize(
    ("pairs", "steps"), [(("ab", "bc", "ac"), 2), (("ab", "bc"), 4), (("ab", "bc", "cd", "da"), 6)]
)
def test_hierarchical_steps_depend_on_how_the_sites_are_joined(pairs, steps):
    sites = len(set("".join(pairs)))
    topology = fabric(*(2, 3, 1, 2)[:sites], rails=2, long_links=chain(*pairs))
    bench = everywhere(topology, collectives=collective(algorithm="hierarchical"))
    assert advise(topology, bench).before.long_haul_steps == steps
    assert set(leaving(topology, bench).values()) == {2 * 1_200_000 * (sites - 1) // sites}


def test_sites_that_meet_at_a_router_count_as_joined_directly():
    data = schema.plain(fabric(1, 1, 1, long_links=[]))
    data["nodes"].append({"name": "hub", "role": "router"})
    data["links"] += [{"a": f"{s}-gw0:9", "b": f"hub:{s}", "capacity": 8 * GB} for s in "abc"]
    topology = schema.read(Topology, data)
    bench = everywhere(topology, collectives=collective(size=3 * GB, algorithm="hierarchical"))
    before = advise(topology, bench).before
    assert (before.long_haul_steps, before.seconds) == (2, pytest.approx(4, rel=1e-4))


def test_sites_are_put_in_the_order_of_their_fibre_ring():
    topology = fabric(1, 1, 1, 1, long_links=chain("ac", "cb", "bd", "da"))
    advice = advise(topology, everywhere(topology, collectives=collective("all-gather", GB)))
    assert "".join(host[0] for host in advice.job.hosts) in ("acbd", "adbc")
    assert advice.after.seconds < 0.7 * advice.before.seconds


@pytest.mark.parametrize(
    ("given_order", "global_batch", "last_axis"), [("llama3", 8, "pp"), ("megatron", 4096, "dp")]
)
def test_the_cheaper_axis_crosses_sites(given_order, global_batch, last_axis):
    topology = fabric(2, 2, rails=2, long_links=chain("ab"))
    advice = advise(
        topology, llama(topology, given_order, global_batch=global_batch, sequence=8192)
    )
    assert advice.job.parallelism.order.endswith(last_axis)
    assert ("--use-tp-pp-dp-mapping" in advice.launch.megatron) == (last_axis == "dp")
    assert advice.after.long_haul_bytes < advice.before.long_haul_bytes


def test_fsdp_becomes_hsdp_with_one_replica_in_each_site():
    topology = fabric(2, 2, rails=2)
    training = {"global_batch": 64, "sequence": 8192, "sharding": "fsdp"}
    advice = advise(topology, everywhere(topology, model="llama3-8b", training=training))
    assert advice.changes == ("training.sharding: hsdp, not fsdp", "training.replicas: 2, not 1")
    assert advice.after.long_haul_steps == 2
    assert "--num-distributed-optimizer-instances=2" in advice.launch.megatron
    assert any("(2, 4)" in note for note in advice.launch.notes)


def test_a_rank_map_is_reordered_with_its_hosts(two_sites):
    ranks = ["a-h0:1", "b-h0:0", "a-h1:0", "b-h0:1"]
    advice = advise(two_sites, job(rank_map=ranks, collectives=collective("send-receive", GB)))
    assert advice.job.rank_map == ("a-h0:1", "a-h1:0", "b-h0:0", "b-h0:1")


@pytest.mark.slow
@settings(max_examples=15)
@given(st.permutations(["a-h0", "a-h1", "a-h2", "b-h0", "c-h0", "c-h1"]), st.integers(3, 10))
def test_advice_is_never_slower_and_needs_no_further_advice(hosts, digits):
    topology = fabric(3, 1, 2, long_links=chain("ab", "bc"))
    advice = advise(topology, job(hosts=hosts, collectives=collective(size=10**digits)))
    assert advice.after.seconds <= advice.before.seconds * (1 + 1e-9)
    before, after = advice.predicted_before, advice.predicted_after
    assert after.iteration_seconds <= before.iteration_seconds * (1 + 1e-9)
    assert advice.after.site_crossings == 3
    again = advise(topology, advice.job)
    assert (again.before, again.changes) == (advice.after, ())


@pytest.mark.parametrize(("delay", "buffer"), [("10us", None), ("5ms", 2**28), ("50ms", 2**28)])
def test_nccls_buffer_holds_the_bandwidth_delay_product(delay, buffer):
    topology = fabric(1, 1, long_links=[{"delay": delay}])
    launch = advise(
        topology,
        everywhere(topology, collectives=collective(size=(4 if delay == "50ms" else 1) * GB)),
    ).launch
    assert launch.environment.get("NCCL_BUFFSIZE") == (buffer and str(buffer))
    assert any("times NCCL's channels" in note for note in launch.notes) == (delay == "50ms")


@pytest.mark.parametrize("size", [1, GB])
def test_sites_that_are_cut_off_are_refused(size):
    joined = fabric(2, 1)
    links = tuple(replace(link, up=not joined.is_long(link)) for link in joined.links)
    bench = everywhere(joined, collectives=collective("all-gather", size))
    assert (
        refusal(advise, Topology(joined.nodes, links), bench) == "hosts: no route from site a to b"
    )


def test_the_command_returns_a_job_file_and_writes_what_makes_it_real(
    aidc, examples, write, tmp_path
):
    arguments = ("advise", examples / "two-sites.yaml", examples / "all-reduce.yaml")
    folder = tmp_path / "advised"
    advice = aidc.json(*arguments, "--write", folder)
    assert load_job(write(advice["job"])) == load_job(folder / "job.yaml")
    assert (folder / "hostfile").read_text().split()[::2] == advice["job"]["hosts"]
    assert "export NCCL_BUFFSIZE=134217728\n" in (folder / "nccl.env").read_text()
    assert "--rdzv-backend=static --master-addr=a-h0" in aidc.text(*arguments)
    assert "job.yaml: it exists already" in aidc.refusal(*arguments, "--write", folder)
