"""`aidc lab` as a user runs it, and what is left after each way of ending a lab."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from aidc_lab import Lab
from aidc_lab.directory import HOME_VARIABLE
from tests.support.serving import eventually

SMALL = """
capacity: 400G
sites: [{name: a, leaves: 1, hosts_per_leaf: 2}]
"""
HOLD_A_LAB = """
import signal, sys, time
from aidc.formats import load_topology
from aidc_lab import Lab
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs ignore it
with Lab.start(load_topology(sys.argv[1])) as lab:
    print(lab.pid, flush=True)
    time.sleep(120)
"""


def namespaces(process):
    with suppress(OSError):
        return {str((process / "ns" / kind).readlink()) for kind in ("pid", "net", "mnt")}
    return set()


def processes_in(spaces):
    return [p for p in Path("/proc").glob("[0-9]*") if namespaces(p) & spaces]


class Footprint:
    """The processes and namespaces of the lab whose keeper is `pid`."""

    def __init__(self, pid):
        sandbox = namespaces(Path(f"/proc/{pid}"))
        assert not sandbox & namespaces(Path("/proc/self"))
        members = processes_in(sandbox)
        assert "ovs-vswitchd\n" in [(p / "comm").read_text() for p in members]
        # The kernel gives a dead namespace's number to the next, so processes identify it.
        self.members = {p: namespaces(p) for p in members}

    def is_gone(self):
        return not any(namespaces(p) & spaces for p, spaces in self.members.items())


@pytest.fixture
def small(write, lab_home):
    interfaces = socket.if_nameindex()
    yield write(SMALL)
    Lab.stop_shared()
    assert socket.if_nameindex() == interfaces


@pytest.mark.lab
def test_up_exec_link_down(aidc, small, lab_home):
    up = aidc.json("lab", "up", small)
    footprint = Footprint(up["pid"])
    assert aidc.json("job", "list", "--server", up["server"])["jobs"] == []
    assert "already running" in aidc.refusal("lab", "up", small)

    assert up["addresses"]["a-h1:eth0"] in aidc.text("lab", "exec", "a-h1", "--", "ip", "-o", "a")
    assert "nw_dst" in aidc.text("lab", "exec", "a-l0", "--", "ovs-ofctl", "dump-flows", "a-l0")
    assert aidc.run("lab", "exec", "a-h0", "--", "sh", "-c", "exit 7").returncode == 7
    assert "did you mean 'a-h" in aidc.refusal("lab", "exec", "a-h", "--", "true")

    aidc.text("lab", "link", "a-h0:eth0", "--drop-every", 3)
    send = f"for i in 1 2 3 4 5 6; do echo > /dev/udp/{up['addresses']['a-h1:eth0']}/9; done"
    aidc.text("lab", "exec", "a-h0", "--", "bash", "-c", send)
    assert aidc.json("lab", "link", "a-h0:eth0")["injected_drops"] == 2
    aidc.text("lab", "link", "a-l0:1", "--down")
    assert "NO-CARRIER" in aidc.text("lab", "exec", "a-h0", "--", "ip", "link")
    assert "no link at 'a-l0:9'" in aidc.refusal("lab", "link", "a-l0:9", "--up")

    assert aidc.json("lab", "down") == {"stopped": True}
    assert footprint.is_gone()
    assert not list(lab_home.iterdir())


@pytest.mark.lab
def test_killing_the_keeper_leaves_nothing_and_the_next_lab_starts(aidc, small):
    pid = aidc.json("lab", "up", small)["pid"]
    footprint = Footprint(pid)
    os.kill(pid, signal.SIGKILL)
    eventually(footprint.is_gone)
    session = aidc.text("lab", "up", small, "--prompt", input="nodes\ndpctl dump-flows\nexit\n")
    assert "a-h0 a-h1 a-l0" in session
    assert "nw_dst" in session
    assert aidc.json("lab", "down") == {"stopped": False}


@pytest.mark.lab
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_lab_ends_with_the_process_that_started_it(small, lab_home, how):
    command = [sys.executable, "-c", HOLD_A_LAB, small]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as owner:
        footprint = Footprint(int(owner.stdout.readline()))
        owner.send_signal(how)
    eventually(footprint.is_gone)
    assert not list(lab_home.iterdir())


@pytest.fixture
def no_lab(tmp_path):
    return {**os.environ, HOME_VARIABLE: str(tmp_path)}


def test_commands_say_when_no_lab_runs(aidc, no_lab):
    assert "aidc lab up" in aidc.refusal("lab", "exec", "a-h0", "--", "true", env=no_lab)
    assert aidc.json("lab", "down", env=no_lab) == {"stopped": False}


def test_a_large_topology_is_refused_by_name(aidc, write, no_lab):
    large = write("{capacity: 1G, sites: [{name: a, leaves: 1, hosts_per_leaf: 200}]}")
    assert f"{large}: the lab holds 128 hosts" in aidc.refusal("lab", "up", large, env=no_lab)


def test_an_unknown_experiment_is_refused(aidc):
    assert "did you mean 'balance'" in aidc.refusal("lab", "run", "balanse")


def test_without_mininet_the_doctor_says_so_and_the_demo_uses_the_model(aidc, tmp_path):
    bare = {**os.environ, "PATH": str(tmp_path)}
    doctor = aidc.run("lab", "doctor", env=bare)
    assert doctor.returncode == 1
    assert "sudo apt install mininet" in doctor.stdout

    demo = aidc.run("demo", env=bare, cwd=tmp_path)
    assert "model fabric" in demo.stderr
    assert "Modelled, not measured" in demo.stdout
