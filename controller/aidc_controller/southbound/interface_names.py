"""What a Linux switch calls the topology's ports."""

import re
from collections.abc import Mapping

from aidc.fields import Port
from aidc.topology import Topology

_LINUX_NAME = re.compile(r"[A-Za-z][\w.-]{0,14}", re.ASCII)


def interface_names(topology: Topology, switch: str) -> Mapping[Port, str]:
    """The ports' labels, if Linux can name interfaces so, and else ``swp`` and their numbers."""
    labels = {port: port.partition(":")[2] for port in topology.ports[switch]}
    if all(map(_LINUX_NAME.fullmatch, labels.values())):
        return labels
    return {port: f"swp{topology.port_number[port]}" for port in labels}
