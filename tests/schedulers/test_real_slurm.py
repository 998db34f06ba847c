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
    def sync():
        command = (sys.executable, "-m", "aidc_cli", "slurm", "sync", "--grace=0s", "-o", "json")
        return json.loads(cluster.run(*command, AIDC_SERVER=served.address, SQUEUE_USERS="nobody"))

    script = examples / "slurm" / "train.sbatch"
    cluster.install_hook(examples / "slurm" / "hook.sh", f"unix:{cluster.home}/none")
    good = cluster.start("-N2", "-wa-h0,b-h0", f"--comment={RING}", script)
    bad = cluster.start("-N1", "-wa-h1", f"--comment=aidc: x\n99|0|b-h1|{RING}", script)
    until(lambda: f"slurm-{good}: failed: no controller answers" in cluster.hook_log())

    first = sync()
    assert (first["registered"], list(first["refused"])) == ([f"slurm-{good}"], [f"slurm-{bad}"])
    assert sync()["registered"] == []
    cluster.cancel_all()
    assert sync()["released"] == [f"slurm-{good}"]
