"""Name resolution inside a lab: its hosts' names, and no others."""

import re
import socket
import subprocess
from pathlib import Path

from aidc.topology import Topology

_HOST_NAME = re.compile(r"(?=.{,63}$)(?!.*(-\.|\.-|-$))[A-Za-z0-9][A-Za-z0-9-]*(\.[A-Za-z0-9-]+)*")


def is_host_name(name: str) -> bool:
    return bool(_HOST_NAME.fullmatch(name))


def resolve_only(topology: Topology, directory: Path) -> None:
    """Cover the machine's files, for this mount namespace and those that are then made from it.

    A host's name stands for its first NIC.
    """
    hosts = [f"127.0.0.1 localhost {socket.gethostname()}"]
    for host in topology.hosts:
        if is_host_name(host.name) and (nics := topology.ports[host.name]):
            hosts.insert(-1, f"{topology.address[nics[0]]} {host.name}")
    files = {
        "hosts": hosts,
        "nsswitch.conf": [f"{kind}: files" for kind in ("hosts", "passwd", "group")],
        # For the programs that ask DNS themselves. Nothing listens there.
        "resolv.conf": ["nameserver 127.0.0.1"],
    }
    for name, lines in files.items():
        (own := directory / name).write_text("".join(f"{line}\n" for line in lines))
        if (real := Path("/etc", name)).exists():
            subprocess.run(["mount", "--bind", own, real], check=True)
