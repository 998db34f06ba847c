"""The hooks, in the environment that Slurm gives them."""

import os
import socket

import pytest

from aidc.errors import AidcError
from aidc.schedulers.slurm import Allocation
from aidc.schedulers.slurm_cluster import Cluster

RING = "collectives: [{op: all-reduce, bytes: 1GB}]"


def slurm(comment=f"aidc: {{{RING}}}", restarts=0, nodes="a-h[0-1],b-h0"):
    return {
        "SLURM_JOB_ID": "17",
        "SLURM_JOB_RESTART_COUNT": str(restarts),
        "SLURM_JOB_NODELIST": nodes,
        "SLURM_JOB_COMMENT": comment,
    }


@pytest.fixture
def hook(aidc):
    def hook(kind, server, environment, timeout="60s"):
        arguments = ("slurm", kind, "--server", server, "--timeout", timeout)
        return aidc.json(*arguments, env=os.environ | environment)

    return hook


def test_the_comment_may_hold_other_words_first_and_may_order_the_hosts():
    comment = f"for the paper aidc: {{hosts: 'b-h0,a-h[0-1]', {RING}}}"
    job = Allocation.of_hook(slurm(comment, restarts=3)).job("east", ttl=600)
    assert (job.name, job.tenant, job.attempt, job.ttl) == ("east-17", "east", 3, 600)
    assert job.hosts == ("b-h0", "a-h0", "a-h1")
    assert Allocation.of_hook(slurm("plaidc: no")).description is None


@pytest.mark.parametrize(
    ("description", "message"),
    [
        (f"{{{RING}, Weight: 100}}", "'Weight' cannot be set here"),
        (f"{{{RING}, tenant: other}}", "'tenant' cannot be set here"),
        (f"{{{RING}, hosts: 'a-h[0-1],b-h1'}}", "they differ in b-h0"),
        ("{flows: [{src: 'b-h1:eth0', dst: 'a-h0:eth0', bytes: 1}]}", "'flows' cannot be set"),
        ("{model: ./config.json, training: {global_batch: 1, sequence: 1}}", "unknown model"),
        ("{" + RING, "broken YAML"),
        ("", "expected one mapping"),
        ("x" * 9000, "longer than 8,192"),
    ],
    ids=lambda text: text[-20:],
)
def test_a_comment_cannot_reach_past_its_own_job(description, message):
    with pytest.raises(AidcError, match=message):
        Allocation.of_hook(slurm(f"aidc: {description}")).job("slurm")


def test_late_hooks_of_an_earlier_run_leave_the_later_one_alone(hook, served):
    assert hook("prolog", served.address, slurm(restarts=2))["result"] == "registered"
    late = hook("prolog", served.address, slurm(nodes="b-h[0-1]"))
    assert "attempt 0 of job 'slurm-17' is over" in late["cause"]
    hook("epilog", served.address, slurm(restarts=1))
    assert served.client.get_job("slurm-17").job.hosts == ("a-h0", "a-h1", "b-h0")


def test_a_hook_succeeds_and_says_why_when_it_cannot_work(hook, tmp_path):
    nowhere = f"unix:{tmp_path}/none"
    assert "no controller answers" in hook("epilog", nowhere, slurm())["cause"]
    assert "SLURM_JOB_ID" in hook("prolog", nowhere, {"SLURM_JOB_ID": ""})["cause"]
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        assert hook("prolog", address, slurm(), "1s")["result"] == "failed"


@pytest.mark.parametrize(
    ("release", "parameters", "plugin", "hosts"),
    [
        ("25.11.2", "CR_CORE", "tree", "n1,n2,n3,n4"),
        ("26.05.0", "CR_CORE", "tree", "n2,n4,n1,n3"),
        ("26.05.0", "CR_CORE,CR_NO_DIST_TOPO_BLOCK", "tree", "n1,n2,n3,n4"),
        ("26.11.1", "CR_CORE", "torus3d", "n1,n2,n3,n4"),
    ],
)
def test_from_slurm_26_05_ranks_follow_the_leaf_switches(release, parameters, plugin, hosts):
    """No such release can run here. The order is that of topology_p_get_rank in its source."""

    def ask(*command):
        if command[0] == "squeue":
            return f"7|N/A|N/A|0|n[1-4]|aidc: {{{RING}}}{command[4].rpartition(':')[2]}\n"
        return {
            "config": f"SLURM_VERSION = {release}\nSelectType = select/cons_tres\n"
            f"SelectTypeParameters = {parameters}\nTopologyPlugin = topology/{plugin}\n",
            "topology": "SwitchName=top Level=1 LinkSpeed=1 Nodes=n[1-4] Switches=x,y\n"
            "SwitchName=x Level=0 LinkSpeed=1 Nodes=n[2,4]\n"
            "SwitchName=y Level=0 LinkSpeed=1 Nodes=n[1-3]\n",
        }.get(command[-1], "")

    (found,) = Cluster(ask).allocations()
    assert (found.nodes, "torus3d" in found.caveat) == (hosts, plugin == "torus3d")


def test_a_hook_that_cannot_ask_slurm_says_so_and_never_registers_one_component():
    def ask(*command):
        raise AidcError("squeue failed: no answer")

    hook = Allocation.of_hook(slurm())
    assert "assumed whole nodes" in Cluster(ask).completed(hook, is_heterogeneous=False).caveat
    with pytest.raises(AidcError, match="other components are not known"):
        Cluster(ask).completed(hook, is_heterogeneous=True)


def test_a_jobs_gpus_follow_the_order_that_its_comment_gives_its_hosts():
    comment = f"aidc: {{hosts: 'b,a', {RING}}}"
    job = Allocation(1, 0, "a,b", comment, gpus=("a:1", "a:3", "b:0")).job("slurm")
    assert job.rank_map == ("b:0", "a:1", "a:3")
