"""What FRR makes of the speaker's sessions. tests/lab/test_routers.py sends packets along pins."""

import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from aidc.client import Client
from aidc.topology import Driver
from aidc_lab import sandbox
from aidc_lab.lab import Lab
from aidc_lab.layout import Settings, Switches
from aidc_lab.routed import CONTROLLER_ADDRESS, MANAGEMENT_INTERFACE
from tests.support.bgp_peers import changed
from tests.support.cases import flows_job, leaf_spine
from tests.support.labs import lab_home  # noqa: F401
from tests.support.serving import eventually

pytestmark = [pytest.mark.lab, pytest.mark.usefixtures("lab_home")]

FABRIC = leaf_spine(leaves=2, hosts_per_leaf=1, spines=2)
JOB, PIN = flows_job("one", ("a-h0", "a-h1")), "10.0.1.1/32"
UPLINKS = {"a-l0:2", "a-l0:3"}
STANDBY_ADDRESS = "198.18.0.2"


@pytest.fixture(scope="module")
def lab(lab_home):  # noqa: F811
    with Lab.start(FABRIC, Settings(switches=Switches.FRR)) as lab:
        yield lab


def pinned_ports(lab):
    return lab.routers.routes()["a-l0"].get(PIN, [])


def senders(lab):
    """The controllers whose pin the leaf holds, stale or not."""
    shown = lab.run("a-l0", ["vtysh", "-c", f"show ip bgp {PIN}"])
    return {each for each in (str(CONTROLLER_ADDRESS), STANDBY_ADDRESS) if f"from {each} " in shown}


@contextmanager
def route_changes(lab):
    """What the leaf's kernel reports of the pin during the block."""
    changes = []
    with lab.popen("a-l0", ["ip", "-4", "monitor", "route"], stdout=subprocess.PIPE) as monitor:
        try:
            yield changes
        finally:
            monitor.kill()
        changes += (line for line in monitor.stdout if PIN.removesuffix("/32") in line)


def test_a_standby_takes_over_from_another_address_and_no_pin_falls(lab):
    folder, topology = lab.directory.path, changed(lab.topology, {"a-l1"}, driver=Driver.NONE)
    topology = changed(topology, {"a-s0", "a-s1"}, driver=Driver.NONE)
    for command in ("ip link set lo up", f"ip address add {STANDBY_ADDRESS} dev lo"):
        subprocess.run(sandbox.in_sandbox(lab.pid, command.split()), check=True)
    lab.run("a-l0", ["ip", "route", "add", STANDBY_ADDRESS, "dev", MANAGEMENT_INTERFACE])
    lab.stop_controller()
    neighbours = f"neighbor AIDC password k3y\n neighbor {STANDBY_ADDRESS} peer-group AIDC"
    lab.routers.configure({"a-l0": f"router bgp {topology.node['a-l0'].asn}\n {neighbours}\n"})
    (folder / "password").write_text("k3y")
    lab.start_daemon("etcd", ["etcd", f"--data-dir={folder}/etcd"])
    replica = ["--store", "etcd://127.0.0.1:2379", "--bgp-password-file", f"{folder}/password"]
    lab.start_controller(replica)
    lab.client.apply_topology(topology)
    lab.client.submit_job(JOB)
    (port,) = eventually(lambda: pinned_ports(lab))

    standby = f"unix:{folder}/standby"
    flags = ["--listen", standby, "--openflow", f"{standby}.of", "--bgp-source", STANDBY_ADDRESS]
    lab.start_daemon("standby", [sys.executable, "-m", "aidc_cli", "serve", *flags, *replica])
    with route_changes(lab) as changes:
        eventually(lambda: "stands by" in lab.directory.log("standby").read_text())
        assert len(senders(lab)) == 1
        lab.stop_controller(signal.SIGKILL)
        eventually(lambda: len(senders(lab)) == 2)
        assert pinned_ports(lab) == [port]
        # The new leader's pin wins over the stale one, and is not merged with it.
        with Client(standby) as client:
            client.drain(port)
            eventually(lambda: pinned_ports(lab) == [*UPLINKS - {port}], seconds=10)
        assert len(senders(lab)) == 2
        eventually(lambda: senders(lab) == {STANDBY_ADDRESS})
    assert changes
    assert not [change for change in changes if change.startswith("Deleted")]

    with Client(standby) as client:
        client.apply_topology(changed(topology, driver=Driver.NONE))
    eventually(lambda: not pinned_ports(lab), seconds=10)
