"""Nodes: which host each one is, and the fabric as their labels."""

import re
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from aidc.domains import levels
from aidc.errors import InputError, Problem, refuse_if_any
from aidc.schedulers.kubernetes.objects import objects_in
from aidc.topology import Topology

_LABEL_VALUE = re.compile(r"[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?", re.ASCII)
_NODE_NAME = re.compile(r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?")


class Hosts:
    """A node is the host of its name. Failing that, one of the two names may lack a domain."""

    def __init__(self, topology: Topology) -> None:
        self.names = {host.name: None for host in topology.hosts}

    def of(self, node: str) -> str | None:
        exact = (name for name in (node, node.partition(".")[0]) if name in self.names)
        return next(exact, None) or self._by_short_name.get(node)

    @cached_property
    def _by_short_name(self) -> dict[str, str | None]:
        found: dict[str, str | None] = {}
        for name in self.names:
            short = name.partition(".")[0].lower()
            found[short] = None if short in found else name
        return found


def node_names(topology: Topology, path: str | Path) -> dict[str, str]:
    """By host, its name in a list of the cluster's nodes."""
    hosts, found = Hosts(topology), dict[str, str]()
    for node in (each for each in objects_in(path) if each.text("kind") in ("Node", "")):
        name = node.text("metadata", "name")
        if (host := hosts.of(name)) and found.setdefault(host, name) != name:
            raise node.fault(f"{name} and {found[host]} would both be the host {host}")
    if not found:
        cause = "no node in it is a host of the topology: list them with kubectl get nodes -o json"
        raise InputError(Problem(cause, file=str(path)))
    return found


def node_labels(
    topology: Topology, names: Mapping[str, str] | None = None
) -> Mapping[str, Mapping[str, str]]:
    """By node: its site, and its domain at each tier inside the site, from the top down.

    `names` has the node of each host that is one. By default, every host is a node of its own name.
    """
    nodes = names or {host.name: host.name for host in topology.hosts}
    tiers = [level for level in levels(topology) if level.role][::-1]
    labels = {
        nodes[host.name]: ({"aidc/site": host.site} if host.site else {})
        | {f"aidc/{level.role}": level.domain[host.name] for level in tiers}
        for host in topology.hosts
        if topology.ports[host.name] and host.name in nodes
    }
    values = dict.fromkeys(value for found in labels.values() for value in found.values())
    refuse_if_any(
        Problem(f"{word!r} cannot be a Kubernetes {what}")
        for words, form, what in (
            (labels, _NODE_NAME, "node: use a-z, 0-9, and . or - inside"),
            (values, _LABEL_VALUE, "label: use up to 63 ASCII letters, digits, and . _ - inside"),
        )
        for word in words
        if not form.fullmatch(word)
    )
    return labels
