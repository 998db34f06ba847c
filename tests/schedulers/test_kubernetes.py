import json
from contextlib import suppress
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aidc.errors import InputError
from aidc.formats import load_topology
from aidc.schedulers.kubernetes import node_labels, read_job
from aidc_te.traffic import expand
from tests.support.placement_cases import fabric

RING = "collectives: [{op: all-reduce, bytes: 1GB}]"


def template(gpus):
    return {"spec": {"containers": [{"resources": {"limits": {"nvidia.com/gpu": gpus}}}]}}


def volcano(tasks, description=RING, **keys):
    """`tasks` gives the replicas and GPUs of each."""
    metadata = {"name": "ring", "uid": "new", "annotations": {"aidc/job": description}}
    listed = [{"name": k, "replicas": n, "template": template(g)} for k, (n, g) in tasks.items()]
    head = {"apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job"}
    return {**head, "metadata": metadata, "spec": {"tasks": listed}, **keys}


def pod(task, index, node, phase="Running", job="ring", **metadata):
    marks = {"volcano.sh/job-name": job, "volcano.sh/task-spec": task}
    own = {"name": f"{job}-{task}-{index}", "namespace": "ml", "annotations": marks, **metadata}
    return {"kind": "Pod", "metadata": own, "spec": {"nodeName": node}, "status": {"phase": phase}}


@pytest.fixture
def read(two_sites, write):
    def read(*objects, topology=two_sites):
        return read_job(topology, write({"kind": "List", "items": objects}, "objects.json"))

    return read


def test_the_example_becomes_a_job_that_can_be_planned(aidc, examples, write):
    topology, files = examples / "two-sites.yaml", sorted((examples / "kubernetes").iterdir())
    job = write(aidc.text("kubernetes", "job", topology, *files))
    plan = aidc.json("plan", topology, job)
    assert {flow["job"] for flow in plan["flows"]} == {"research.llama"}
    assert "hosts: a-h[0-1],b-h[0-1]" in job.read_text()


def test_ranks_follow_the_master_and_then_the_replicas_numbers(read):
    topology = fabric("ab")
    hosts = [host.name for host in topology.hosts][::-1][:12]
    pods = [pod("worker", n, f"{host}.cluster.example") for n, host in enumerate(hosts[1:])]
    pods.sort(key=lambda each: each["metadata"]["name"])  # as kubectl does: 10 before 2
    manifest = volcano({"worker": (11, 1), "master": (1, 1)}, status={"retryCount": 2})
    job, notes = read(manifest, *pods, pod("master", 0, hosts[0]), topology=topology)
    assert (job.name, job.tenant, job.attempt, notes) == ("ml.ring", "ml", 2, [])
    assert list(job.hosts) == hosts


def test_launchers_other_jobs_and_earlier_runs_are_left_out(read):
    job, _ = read(
        volcano({"launcher": (1, 0), "worker": (2, 2)}),
        pod("launcher", 0, "login"),
        pod("worker", 0, "a-h0", "Failed"),
        pod("worker", 0, "a-h0", job="other"),
        pod("worker", 0, "b-h1", ownerReferences=[{"uid": "new"}]),
        pod("worker", 1, "a-h0", ownerReferences=[{"uid": "old"}]),
        pod("worker", 1, "a-h0", deletionTimestamp="2025-01-01T00:00:00Z"),
        pod("worker", 1, "a-h1"),
    )
    assert job.hosts == ("b-h1", "a-h1")


def test_pods_that_share_hosts_get_a_rank_map_and_a_note(read, two_sites):
    pods = [pod("worker", n, host) for n, host in enumerate(["a-h0", "b-h0", "a-h0"])]
    job, notes = read(volcano({"worker": (3, 1)}), *pods)
    assert job.rank_map == ("a-h0:0", "b-h0:0", "a-h0:1")
    assert "which GPUs" in notes[0]
    assert len(expand(two_sites, job))


TWO = {"worker": (2, 2)}
BOTH = [pod("worker", 0, "a-h0"), pod("worker", 1, "b-h0")]


@pytest.mark.parametrize(
    ("objects", "message"),
    [
        (BOTH, "expected one PyTorchJob or Volcano job, found 0"),
        ([volcano(TWO), volcano(TWO)], "found 2"),
        ([volcano(TWO, None), *BOTH], "aidc/job: describe the job's traffic"),
        ([volcano(TWO, "{modle: llama3-8b}"), *BOTH], "did you mean 'model'"),
        ([volcano(TWO, f"{RING}\nweight: 9"), *BOTH], "'weight' cannot be set here"),
        ([volcano(TWO), BOTH[0]], "1 of 2 replicas have no live pod, such as worker 1"),
        ([volcano(TWO), *BOTH, BOTH[0]], "a second live pod is worker 0"),
        ([volcano(TWO), BOTH[0], pod("worker", 1, None)], "ring-worker-1 is not scheduled yet"),
        ([volcano(TWO), BOTH[0], pod("worker", 1, "a-h7")], "no host 'a-h7'"),
        ([volcano(TWO), BOTH[0], pod("worker", 1, "a-h0")], "pods take 4 GPUs of a-h0's 2"),
        ([volcano({"worker": (10**9, 1)})], "must be at most 100,000"),
        ([volcano({f"w{n}": (99_999, 1) for n in range(500)})], "more than 100,000 replicas"),
        ([volcano({})], "no replicas"),
    ],
)
def test_refusals_name_the_file_and_line(read, objects, message):
    with pytest.raises(InputError, match=message) as caught:
        read(*objects)
    assert "objects.json" in str(caught.value)


def places(data):
    keys = data if isinstance(data, dict) else range(len(data)) if isinstance(data, list) else ()
    for key in keys:
        yield data, key
        yield from places(data[key])


@given(
    where=st.integers(0, 10**6),
    value=st.sampled_from([None, 0, -1.5, True, "x", [], [1], {"x": []}]),
)
def test_a_mangled_manifest_gives_a_job_or_a_refusal(two_sites, tmp_path_factory, where, value):
    data = json.loads(json.dumps([volcano(TWO, status={"retryCount": 1}), *BOTH]))
    spots = list(places(data))
    parent, key = spots[where % len(spots)]
    parent[key] = value
    path = tmp_path_factory.getbasetemp() / "mangled.json"
    path.write_text(json.dumps(data))
    with suppress(InputError):
        assert set(read_job(two_sites, path)[0].hosts) <= {"a-h0", "b-h0"}


def test_hosts_share_a_label_exactly_where_they_share_its_switches():
    labels = node_labels(fabric("ab", pods=2))
    assert list(labels["a-h0"]) == ["aidc/site", "aidc/gateway", "aidc/spine", "aidc/leaf"]
    distinct = {key: len({each[key] for each in labels.values()}) for key in labels["a-h0"]}
    assert list(distinct.values()) == [2, 2, 4, 8]
    assert labels["a-h0"] == labels["a-h3"] != labels["a-h4"]


def test_labels_are_kubectl_commands(aidc, examples):
    lines = aidc.text("kubernetes", "labels", examples / "two-sites.yaml").splitlines()
    assert len(lines) == 2
    assert lines[0].startswith("kubectl label --overwrite nodes a-h0 a-h1 aidc/site=a ")


def test_a_name_that_kubernetes_or_a_shell_would_misread_is_refused(examples):
    topology = load_topology(examples / "two-sites.yaml")
    nodes = tuple(replace(n, site="$(id)") if n.site == "a" else n for n in topology.nodes)
    with pytest.raises(InputError, match="cannot be a Kubernetes label"):
        node_labels(replace(topology, nodes=nodes))
