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


@pytest.mark.slow
@pytest.mark.parametrize(
    ("objects", "message"),
    [
        (BOTH, "MPIJob or Volcano job, found 0"),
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


def manifest(kind, **spec):
    metadata = {"name": "ring", "uid": "new", "annotations": {"aidc/job": RING}}
    return {"kind": kind, "metadata": metadata, "spec": spec}


def marked(name, node, labels, gpus=0):
    owner = {"apiVersion": "batch/v1", "kind": "Job", "uid": "between"}
    metadata = {"name": name, "labels": labels, "ownerReferences": [owner]}
    return {
        "kind": "Pod",
        "metadata": metadata,
        "spec": template(gpus)["spec"] | {"nodeName": node},
    }


def kubeflow_pod(role, index, node):
    keys = {"job-name": "ring", "job-role": role, "replica-type": role}
    labels = {f"training.kubeflow.org/{key}": value for key, value in keys.items()}
    return marked(f"ring-{role}-{index}", node, labels)


def jobset_pod(task, job, index, node, gpus=2):
    keys = {"jobset-name": "ring", "replicatedjob-name": task, "job-index": str(job)}
    labels = {f"jobset.sigs.k8s.io/{key}": value for key, value in keys.items()}
    labels["batch.kubernetes.io/job-completion-index"] = str(index)
    return marked(f"ring-{task}-{job}-{index}-xyz", node, labels, gpus)


WORKERS = [kubeflow_pod("worker", 1, "a-h0"), kubeflow_pod("worker", 0, "b-h0")]
TWO_WORKERS = {"Worker": {"replicas": 2, "template": template(2)}}


def test_a_pod_has_as_many_ranks_as_it_starts_processes(read):
    job, notes = read(
        manifest("PyTorchJob", pytorchReplicaSpecs=TWO_WORKERS, nprocPerNode="1"), *WORKERS
    )
    assert (job.rank_map, "starts 1 rank" in notes[1]) == (("b-h0:0", "a-h0:0"), True)
    flagged = template(2)
    flagged["spec"]["containers"][0]["command"] = ["sh", "-c", "torchrun --nproc_per_node=1 a.py"]
    specs = {"Worker": {"replicas": 2, "template": flagged}}
    assert read(manifest("PyTorchJob", pytorchReplicaSpecs=specs), *WORKERS)[0] == job
    with pytest.raises(InputError, match="starts 3 ranks on 2 GPUs"):
        read(manifest("PyTorchJob", pytorchReplicaSpecs=TWO_WORKERS, nprocPerNode=3), *WORKERS)


@pytest.mark.parametrize("resource", ["habana.ai/gaudi", "example.com/unheard-of"])
def test_a_launcher_gets_no_rank_whatever_the_workers_ask_for(read, resource):
    job = json.loads(
        json.dumps(volcano({"launcher": (1, 0), "worker": (1, 2)})).replace(
            "nvidia.com/gpu", resource
        )
    )
    assert read(job, pod("launcher", 0, "a-h0"), pod("worker", 0, "b-h0"))[0].hosts == ("b-h0",)


@pytest.mark.parametrize(("works", "first"), [(False, ()), (True, ("b-h1",))])
def test_an_mpi_jobs_launcher_has_ranks_only_if_it_runs_as_a_worker(read, works, first):
    specs = TWO_WORKERS | {"Launcher": {"template": template(2)}}
    job = manifest("MPIJob", mpiReplicaSpecs=specs, slotsPerWorker=2, runLauncherAsWorker=works)
    found, notes = read(job, *WORKERS, kubeflow_pod("launcher", "k7x2p", "b-h1"))
    assert (found.hosts, found.rank_map, notes) == ((*first, "b-h0", "a-h0"), (), [])


def test_a_jobsets_ranks_go_job_by_job(read):
    each = {"parallelism": 2, "template": template(2)}
    job = manifest(
        "JobSet", replicatedJobs=[{"name": "w", "replicas": 2, "template": {"spec": each}}]
    )
    nodes = {(1, 0): "a-h0", (0, 1): "b-h0", (0, 0): "b-h1", (1, 1): "a-h1"}
    pods = [jobset_pod("w", *place, node) for place, node in nodes.items()]
    found, _ = read(job | {"status": {"restarts": 3}}, *pods)
    assert (found.hosts, found.attempt) == (("b-h1", "b-h0", "a-h0", "a-h1"), 3)


@pytest.mark.slow
def test_a_train_jobs_nodes_are_read_from_its_pods(read):
    pods = [jobset_pod("node", 0, 1, "a-h0"), jobset_pod("node", 0, 0, "b-h0")]
    pods.append(jobset_pod("dataset-initializer", 0, 0, "a-h1", gpus=0))
    job, notes = read(manifest("TrainJob", trainer={"numNodes": 2}), manifest("JobSet"), *pods)
    assert (job.hosts, notes) == (("b-h0", "a-h0"), [])
    assert "every pod is listed" in read(manifest("TrainJob"), *pods)[1][0]
    with pytest.raises(InputError, match="1 of 3 replicas have no live pod"):
        read(manifest("TrainJob", trainer={"numNodes": 3}), *pods)


def test_labels_go_to_the_nodes_by_their_full_names(aidc, examples, write):
    names = ["a-h0.east.example", "b-h0.west.example", "control-plane"]
    nodes = write(
        {"kind": "List", "items": [{"kind": "Node", "metadata": {"name": n}} for n in names]}
    )
    found = aidc.json("kubernetes", "labels", examples / "two-sites.yaml", "--nodes", nodes)
    assert {n: v["aidc/site"] for n, v in found["nodes"].items()} == {names[0]: "a", names[1]: "b"}


@pytest.mark.parametrize(
    ("command", "ranks", "note"),
    [
        ('# torchrun --nproc_per_node=2\ntorchrun --nproc_per_node="1" a.py', 2, "starts 1 rank"),
        ("torchrun --nproc_per_node=$(EACH) a.py", 2, "starts 1 rank"),
        ("torchrun --nproc_per_node=$OTHER a.py", 0, "'$OTHER' processes a pod is no number"),
    ],
)
def test_the_count_of_processes_in_a_command(read, command, ranks, note):
    specs = {"Worker": {"replicas": 2, "template": (own := template(2))}}
    own["spec"]["containers"][0] |= {"args": [command], "env": [{"name": "EACH", "value": "1"}]}
    job, notes = read(manifest("PyTorchJob", pytorchReplicaSpecs=specs), *WORKERS)
    assert (len(job.rank_map), note in notes[-1]) == (ranks, True)


@pytest.mark.parametrize("flag", [["--backend=gloo"], ["--dist-backend", "gloo"]])
def test_a_command_that_names_gloo_is_noted_unless_the_annotation_chooses(read, flag):
    specs = {"Worker": {"replicas": 2, "template": (own := template(2))}}
    own["spec"]["containers"][0]["command"] = ["torchrun", "a.py", *flag]
    job = manifest("PyTorchJob", pytorchReplicaSpecs=specs)
    assert "names gloo" in read(job, *WORKERS)[1][-1]
    job["metadata"]["annotations"]["aidc/job"] += "\nlibrary: gloo"
    assert not any("gloo" in note for note in read(job, *WORKERS)[1])


@pytest.mark.parametrize(
    ("name", "key"), [("NCCL_IB_QPS_PER_CONNECTION", "queue_pairs"), ("NCCL_PXN_DISABLE", "pxn")]
)
def test_nccl_settings_that_change_the_flows_are_noted(read, name, key):
    specs = {"Worker": {"replicas": 2, "template": (own := template(2))}}
    own["spec"]["containers"][0]["env"] = [{"name": n, "value": "1"} for n in (name, "NCCL_DEBUG")]
    _, notes = read(manifest("PyTorchJob", pytorchReplicaSpecs=specs), *WORKERS)
    assert notes == [f"it sets {name}, which is not read: `{key}` in aidc/job must agree"]


def test_mpiruns_own_counts_win_or_are_noted(read):
    def with_command(words):
        launcher = {"template": {"spec": {"containers": [{"command": words.split()}]}}}
        specs = TWO_WORKERS | {"Launcher": launcher}
        return read(manifest("MPIJob", mpiReplicaSpecs=specs, slotsPerWorker=2), *WORKERS)

    assert with_command("mpirun -np 2 -N 1 a.py")[0].rank_map == ("b-h0:0", "a-h0:0")
    assert "mpirun starts 3 ranks" in with_command("mpirun -np 3 a.py")[1][0]
    assert "mpirun starts $ALL ranks" in with_command('mpirun -np "$ALL" a.py')[1][0]
    assert "sets NCCL_ALGO" in with_command("mpirun -x NCCL_ALGO=Tree a.py")[1][-1]
    for flag in ('-npernode "$EACH"', "--map-by ppr:$EACH:node"):
        assert "'$EACH' ranks a pod is no number" in with_command(f"mpirun {flag} a.py")[1][0]


@pytest.mark.parametrize("kind", ["Volcano job", "JobSet"])
@pytest.mark.parametrize(
    ("gpus", "command", "ranks", "note"),
    [
        (0, "mpiexec --host $ALL -np 2 a.py", ("a-h0:0", "b-h0:0"), "which GPUs"),
        (2, "/opt/mpirun -np 2 -N 1 a.py", ("a-h0:0", "b-h0:0"), "starts 1 rank"),
        (2, "horovodrun -np 3 a.py", (), "starts 3 ranks, but its pods' 4"),
        (2, "head -n 1 hosts; mpirun -np 4 a.py", (), None),
        (2, "mpirun -np 2 -N 1 torchrun --nproc_per_node 2 a.py", (), None),
    ],
)
def test_mpirun_is_read_in_a_task_of_any_name(read, kind, gpus, command, ranks, note):
    job = volcano({"master": (1, 0), "worker": (2, gpus)})
    tasks = job["spec"]["tasks"]
    tasks[0]["template"]["spec"]["containers"][0]["command"] = ["sh", "-c", command]
    places = [("master", 0, "a-h1"), ("worker", 0, "a-h0"), ("worker", 1, "b-h0")]
    pods = [pod(*place) for place in places]
    if kind == "JobSet":
        steps = [task | {"template": {"spec": {"template": task["template"]}}} for task in tasks]
        job = manifest(kind, replicatedJobs=steps)
        pods = [jobset_pod(task, index, 0, node) for task, index, node in places]
    found, notes = read(job, *pods)
    assert (found.hosts, found.rank_map) == (("a-h0", "b-h0"), ranks)
    assert note in notes[-1] if note else not notes
