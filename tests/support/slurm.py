"""Debian's slurmctld and one slurmd per host, in network, mount and PID namespaces of their own.

They have a munge key of their own, and nothing outside the namespaces can reach them. The
controller is outside, on a Unix socket.
"""

import os
import secrets
import shlex
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from aidc.formats.exports.slurm import to_slurm
from aidc_lab import sandbox

CONFIG = """\
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthType=auth/munge
CredType=cred/munge
AuthInfo=socket={home}/munge.socket
MpiDefault=none
MailProg=/bin/true
ProctrackType=proctrack/pgid
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
GresTypes=gpu
SlurmdParameters=config_overrides
PrivateData=jobs
TopologyPlugin=topology/tree
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SchedulerParameters=batch_sched_delay=0,bf_interval=1,sched_interval=1,sched_min_interval=0
StateSaveLocation={home}
SlurmctldPidFile={home}/slurmctld.pid
SlurmctldLogFile={home}/slurmctld.log
SlurmdSpoolDir={home}/%n
SlurmdPidFile={home}/%n.pid
SlurmdLogFile={home}/%n.log
PrologSlurmctld={home}/hook
EpilogSlurmctld={home}/hook
PartitionName=all Nodes=ALL Default=YES
"""


def can_run():
    path = sandbox.environment()["PATH"]
    tools = ("slurmctld", "slurmd", "sbatch", "munged", "ip")
    if os.geteuid() or not all(shutil.which(tool, path=path) for tool in tools):
        return False
    return not subprocess.run(sandbox.in_new_sandbox(["true"]), check=False).returncode


def until(condition, seconds=60):
    """Each look may start a process, so they are few."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.2)
    return found


class Cluster:
    def __init__(self, home, pid, environment):
        self.home, self._pid, self._environment = home, pid, environment

    def run(self, *command, **environment):
        done = subprocess.run(
            sandbox.in_sandbox(self._pid, [*map(str, command)]),
            env=self._environment | environment,
            cwd=self.home,
            capture_output=True,
            text=True,
            timeout=60,
            check=False,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def install_hook(self, example, server):
        """The example as it is shipped, with the lines that it says to set."""
        text = example.read_text()
        for old, new in {
            "/opt/aidc/bin": str(Path(sys.executable).parent),
            "127.0.0.1:50051": server,
            "/var/log/slurm": str(self.home),
            "/etc/slurm": str(self.home),
        }.items():
            assert old in text
            text = text.replace(old, new)
        (self.home / "hook").write_text(text)

    def hook_log(self):
        path = self.home / "aidc.log"
        return path.read_text() if path.exists() else ""

    def start(self, *options):
        """Submit a job that runs until it is cancelled. Returns its id once it has started."""
        mark = f"{self.home}/started-$SLURM_JOB_ID-${{SLURM_RESTART_COUNT:-0}}"
        task = f"touch {mark}; exec sleep 300"
        job_id = self.run("sbatch", "--parsable", "--requeue", *options, "sh", "-c", task).strip()
        until((self.home / f"started-{job_id}-0").exists)
        return job_id

    def cancel_all(self):
        self.run("scancel", "--user=root")
        until(lambda: not self.run("squeue", "--noheader"))


@contextmanager
def running(home, topology):
    hosts = [host.name for host in topology.hosts]
    nodes = (
        f"NodeName={host} NodeHostname=localhost NodeAddr=127.0.0.1 Port={7000 + index}"
        f" CPUs=2 Gres=gpu:{topology.gpus(host)}\n"
        for index, host in enumerate(hosts)
    )
    (home / "slurm.conf").write_text("".join(nodes) + CONFIG.format(home=home))
    (home / "topology.conf").write_text(to_slurm(topology))
    for number in range(gpus := topology.gpus(hosts[0])):
        (home / f"gpu{number}").touch()
    (home / "gres.conf").write_text(f"Name=gpu File={home}/gpu[0-{gpus - 1}]\n")
    (home / "hook").write_text("#!/bin/sh\n")
    (home / "hook").chmod(0o755)
    (home / "munge.key").write_bytes(secrets.token_bytes(128))
    (home / "munge.key").chmod(0o600)
    munge = (f"--{kind}-file={home}/munge.{kind}" for kind in ("key", "pid", "log", "seed"))
    script = [
        # Slurm resolves names only where some interface has an address besides 127.0.0.1.
        "ip link set lo up && ip address add 127.0.0.2/8 dev lo",
        shlex.join(["munged", "--force", f"--socket={home}/munge.socket", *munge]),
        "slurmctld -D &",
        *(f"slurmd -D -N {shlex.quote(host)} &" for host in hosts),
        # This ends with the test's process, and the namespaces with it. Bash stays to reap orphans.
        "cat; exit",
    ]
    environment = sandbox.environment() | {"SLURM_CONF": str(home / "slurm.conf")}
    with (
        (home / "daemons.log").open("w") as log,
        subprocess.Popen(
            sandbox.in_new_sandbox(["bash", "-c", "\n".join(script)]),
            env=environment,
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
        ) as outer,
    ):
        until((home / "slurmctld.pid").exists)
        children = Path(f"/proc/{outer.pid}/task/{outer.pid}/children")
        cluster = Cluster(home, int(children.read_text()), environment)
        until(lambda: cluster.run("sinfo", "-hN", "-o%t").split() == ["idle"] * len(hosts))
        yield cluster
