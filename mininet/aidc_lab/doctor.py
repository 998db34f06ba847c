"""Whether this machine can run the lab, and what to do where it cannot."""

import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from aidc_lab import sandbox
from aidc_lab.directory import LabError
from aidc_lab.layout import Switches

FRR_DAEMONS = tuple(Path("/usr/lib/frr", name) for name in ("zebra", "staticd", "bfdd", "bgpd"))
_PROGRAMS = {
    "mininet": ("mnexec", "ifconfig"),
    "iproute2": ("ip", "tc"),
    "ethtool": ("ethtool",),
    "util-linux": ("unshare", "nsenter", "setpriv"),
}
_OVS_PROGRAMS = ("ovs-vswitchd", "ovsdb-server", "ovsdb-tool", "ovs-vsctl", "ovs-ofctl")
_SWITCH_PROGRAMS: dict[Switches, dict[str, tuple[str, ...]]] = {
    Switches.OVS: {"openvswitch-switch": _OVS_PROGRAMS},
    Switches.FRR: {"frr": ("vtysh", *map(str, FRR_DAEMONS))},
}
_GUEST_PROGRAMS: dict[str, tuple[str, ...]] = {
    "qemu-system-x86": ("qemu-system-x86_64",),
    "perftest": ("ib_write_bw",),
    "socat": ("socat",),
    "kmod": ("depmod", "modprobe"),
    "gcc": ("cc",),
}
_VETH = "ip link add name one type veth peer name two"
_TRIALS = (
    (
        "namespaces",
        f"mnexec -n {_VETH}",
        "run as root, or allow user namespaces; a container needs --privileged",
    ),
    (
        "/dev/net/tun",
        "ip tuntap add name one mode tap",
        "run as root, or `sudo chmod 666 /dev/net/tun`; a container needs --device /dev/net/tun",
    ),
    (
        "traffic control",
        f"{_VETH} && tc qdisc add dev one root tbf rate 1mbit burst 2k limit 2k"
        " && tc qdisc add dev one ingress && tc filter add dev one ingress"
        " u32 match u32 0 0 action mirred egress redirect dev two",
        "run `sudo modprobe -a sch_tbf sch_ingress cls_u32 act_mirred`",
    ),
)
_ROUTER_TRIALS = (
    (
        "Linux as a router",
        f"{_VETH} && tc qdisc add dev one root htb"
        " && cd /proc/sys/net && ls ipv4/fib_multipath_hash_fields ipv6",
        "use Linux 5.14 or later with IPv6, and run `sudo modprobe sch_htb`",
    ),
)


@dataclass(frozen=True)
class Check:
    name: str
    ok: bool
    problem: str | None = None
    fix: str | None = None


def examine(switches: Switches = Switches.OVS, *, rdma: bool = False) -> list[Check]:
    """Try what the lab needs, and with `rdma` what its guests do.

    A check that depends on one that failed is left out.
    """
    if not sys.platform.startswith("linux"):
        return [Check("Linux", False, f"this is {sys.platform}", "use a Linux virtual machine")]
    checks = list(_programs(_PROGRAMS | _SWITCH_PROGRAMS[switches]))
    trials = _trials(switches) if all(check.ok for check in checks) else ()
    return [*checks, *trials, *(_guests() if rdma else ())]


def obstacle(switches: Switches = Switches.OVS, *, rdma: bool = False) -> str | None:
    """Why the lab cannot run here, or None if it can."""
    failed = [check for check in examine(switches, rdma=rdma) if not check.ok]
    return "; ".join(f"{check.name}: {check.problem}" for check in failed) or None


def require(switches: Switches = Switches.OVS, *, rdma: bool = False) -> None:
    if reason := obstacle(switches, rdma=rdma):
        doctor = "aidc lab doctor" + (" --switches frr" if switches == Switches.FRR else "")
        doctor += " --rdma" * rdma
        raise LabError(f"the lab cannot run here ({reason}); `{doctor}` says what to do")


def _programs(packages: Mapping[str, tuple[str, ...]]) -> Iterator[Check]:
    path = sandbox.environment()["PATH"]
    for package, programs in packages.items():
        if missing := [name for name in programs if not shutil.which(name, os.X_OK, path)]:
            yield Check(package, False, f"no {missing[0]}", f"run `sudo apt install {package}`")
        else:
            yield Check(package, True)


def _guests() -> Iterator[Check]:
    from aidc_lab.guests import image

    yield from _programs(_GUEST_PROGRAMS)
    files = {
        "ibverbs-providers": image.DRIVER_FILE,
        "libibverbs-dev": Path("/usr/include/infiniband/verbs.h"),
    }
    for package, file in files.items():
        missing = Check(package, False, f"no {file}", f"run `sudo apt install {package}`")
        yield Check(package, True) if file.exists() else missing
    name = "the guests' kernel"
    if platform.machine() != "x86_64":
        yield Check(name, False, f"this is {platform.machine()}", "use an x86-64 machine")
    elif image.cache().exists() or image.kernel_package():
        yield Check(name, True)
    else:
        fix = "on Debian, run `sudo apt update`"
        yield Check(name, False, f"apt knows no {image.KERNEL_PACKAGE}", fix)


def _trials(switches: Switches) -> Iterator[Check]:
    for name, script, fix in _TRIALS + (_ROUTER_TRIALS if switches == Switches.FRR else ()):
        command = sandbox.in_new_sandbox(["sh", "-c", script])
        done = subprocess.run(command, env=sandbox.environment(), capture_output=True, text=True)
        if done.returncode:
            yield Check(name, False, done.stderr.strip().partition("\n")[0] or "refused", fix)
            return
        yield Check(name, True)
