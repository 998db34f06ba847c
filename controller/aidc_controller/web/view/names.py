"""Every name and address of a fabric, for the search that runs in the browser."""

from aidc_controller.web.view.indexed import IndexedTopology

Named = tuple[str, str, str, dict[str, str]]
"""A node's name, its role, its ports' labels with spaces between, and its addresses. Each address
maps to the label of its port, or to an empty string if it is the node's own."""


def names(indexed: IndexedTopology) -> list[Named]:
    """A host's first NIC comes first, as it is the one that stands for the host."""
    found = []
    for node in indexed.topology.nodes:
        labels = {port: port.partition(":")[2] for port in indexed.topology.ports[node.name]}
        own = (each.partition("/")[0] for each in (node.management, node.loopback) if each)
        addresses = dict.fromkeys(own, "")
        addresses |= {at: label for port, label in labels.items() if (at := indexed.address(port))}
        found.append((node.name, node.role.value, " ".join(labels.values()), addresses))
    return found
