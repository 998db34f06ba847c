"""The shipped hook and batch script, under Debian's slurmctld and slurmd."""

import json
import signal
import sys

import pytest

from tests.support import slurm as slurm
from tests.support.slurm import until

pytestmark = pytest.mark.lab

RING = "aidc: {collectives: [{op: all-reduce, bytes: 1GB}]}"


@pytest.fixture(scope="module")
def shared_cluster(tmp_path_factory, two_sites):
    if not slurm.can_run():
        pytest.skip("needs Debian's slurmctld, slurmd and slurm-client, and root")
    with slurm.running(tmp_path_factory.mktemp("slurm"), two_sites) as cluster:
        yield cluster


@pytest.fixture
def cluster(shared_cluster, served, examples):
    shared_cluster.install_hook(examples / "slurm" / "hook.sh", served.address)
    yield shared_cluster
    (shared_cluster.home / "hook").write_text("#!/bin/sh\n")
    shared_cluster.cancel_all()


def attempts(served):
    return {status.name: status.job.attempt for status in served.client.list_jobs()}


def sync(cluster, served, *prefix):
    command = (
        *prefix,
        sys.executable,
        "-m",
        "aidc_cli",
        "slurm",
        "sync",
        "--grace=0s",
        "-o",
        "json",
    )
    return json.loads(
        cluster.run(*command, AIDC_SERVER=served.address, SQUEUE_USERS="nobody", AIDC_TTL="10min")
    )


def test_a_job_is_registered_requeued_and_released(cluster, served, examples):
    number = cluster.start(examples / "slurm" / "train.sbatch")
    name = f"slurm-{number}"
    until(lambda: attempts(served) == {name: 0})
    job = served.client.wait_job(name).job
    assert (job.hosts, job.model, job.ttl) == (("a-h0", "a-h1", "b-h0", "b-h1"), "llama3-8b", 600)

    cluster.run("scontrol", "requeue", number)
    until(lambda: not attempts(served) and "PD" in cluster.run("squeue", "-ho%t"))
    cluster.run("scontrol", "update", f"job={number}", "StartTime=now")
    until(lambda: attempts(served) == {name: 1})
    cluster.run("scancel", number)
    until(lambda: not attempts(served))


def test_a_job_runs_and_is_registered_in_the_order_that_was_chosen(cluster, served):
    order = "b-h1,a-h0,b-h0"
    comment = RING.replace("{", f"{{hosts: '{order}', ", 1)
    script = cluster.home / "ordered.sbatch"
    script.write_text(f'#!/bin/sh\nsrun -n3 --distribution=arbitrary --nodelist={order} "$@"\n')
    note = "echo $SLURMD_NODENAME > new-$SLURM_PROCID; mv new-$SLURM_PROCID rank-$SLURM_PROCID"
    options = ("-N3", f"-w{order}", f"--comment={comment}")
    cluster.run("sbatch", *options, script, "sh", "-c", f"{note}; exec sleep 300")
    ranks = [cluster.home / f"rank-{rank}" for rank in range(3)]
    until(lambda: all(path.exists() for path in ranks))
    (status,) = until(served.client.list_jobs)
    assert ",".join(path.read_text().strip() for path in ranks) == order
    assert ",".join(status.job.hosts) == order


def test_a_job_starts_while_the_controller_is_frozen(cluster, served, examples):
    served.process.send_signal(signal.SIGSTOP)
    try:
        number = cluster.start(examples / "slurm" / "train.sbatch")
    finally:
        served.process.send_signal(signal.SIGCONT)
    until(lambda: f"slurm-{number}" in attempts(served))


def test_a_job_starts_without_a_controller_and_sync_registers_it(cluster, served, examples):
    script = examples / "slurm" / "train.sbatch"
    cluster.install_hook(examples / "slurm" / "hook.sh", f"unix:{cluster.home}/none")
    good = cluster.start("-N2", "-wa-h0,b-h0", f"--comment={RING}", script)
    bad = cluster.start("-N1", "-wa-h1", f"--comment=aidc: x\n99|0|b-h1|{RING}", script)
    until(lambda: f"slurm-{good}: failed: no controller answers" in cluster.hook_log())

    first = sync(cluster, served)
    assert (first["registered"], list(first["refused"])) == ([f"slurm-{good}"], [f"slurm-{bad}"])
    assert sync(cluster, served)["registered"] == []
    cluster.cancel_all()
    assert sync(cluster, served)["released"] == [f"slurm-{good}"]


def test_a_heterogeneous_job_is_one_job_with_flows_between_its_sites(cluster, served):
    script = cluster.home / "both.sbatch"
    note = "echo $SLURMD_NODENAME > new-$SLURM_PROCID; mv new-$SLURM_PROCID task-$SLURM_PROCID"
    script.write_text(f"#!/bin/sh\nsrun --het-group=0,1 sh -c '{note}; exec sleep 300'\n")
    components = ("-N1", "-wb-h1", "--gres=gpu:2", ":", "-N2", "-wa-h[0-1]", "--gres=gpu:2")
    number = cluster.run("sbatch", "--parsable", f"--comment={RING}", *components, script).strip()
    tasks = [cluster.home / f"task-{rank}" for rank in range(3)]
    until(lambda: all(path.exists() for path in tasks))
    (status,) = until(served.client.list_jobs)
    assert (status.name, status.job.rank_map) == (f"slurm-{number}", ())
    assert list(status.job.hosts) == [path.read_text().strip() for path in tasks]
    flows = served.client.get_plan().flows
    assert {flow.src[0] + flow.dst[0] for flow in flows} == {"aa", "ab", "ba"}
    assert sync(cluster, served) == {"registered": [], "released": [], "refused": {}}
    cluster.cancel_all()
    until(lambda: not served.client.list_jobs())


def test_jobs_that_share_nodes_get_their_own_gpus(cluster, served, examples):
    options = ("-N2", "-wa-h0,b-h0", "--gres=gpu:1", f"--comment={RING}")
    for _ in range(2):
        cluster.start(*options, examples / "slurm" / "train.sbatch")
    until(lambda: len(served.client.list_jobs()) == 2)
    ranks = {status.job.rank_map for status in served.client.list_jobs()}
    assert ranks == {("a-h0:0", "b-h0:0"), ("a-h0:1", "b-h0:1")}


def test_sync_refuses_a_user_who_cannot_see_all_jobs(cluster, served, examples):
    number = cluster.start(examples / "slurm" / "train.sbatch")
    until(lambda: attempts(served))
    # Slurm sees another user, who may still read the test's files.
    reads_all = ("--inh-caps=+dac_override", "--ambient-caps=+dac_override")
    with pytest.raises(AssertionError, match="hides other users' jobs"):
        sync(cluster, served, "setpriv", "--reuid=nobody", *reads_all)
    assert attempts(served) == {f"slurm-{number}": 0}
