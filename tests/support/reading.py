from itertools import permutations

import pytest

from aidc.errors import InputError
from aidc.formats import open_topology
from aidc_te.routing import Routes


def roles(topology):
    return {node.name: node.role.value for node in topology.nodes}


def sites(topology):
    return {node.name: node.site for node in topology.nodes}


def unrouted(topology):
    routes = Routes(topology)
    return [pair for pair in permutations(topology.nics, 2) if not routes.ecmp_path(*pair, 0)]


def notes(source):
    return "\n".join(source.notes)


def refusal(path, overrides=None):
    with pytest.raises(InputError) as caught:
        open_topology(path, overrides)
    return str(caught.value).replace(f"{path.parent}/", "")


def drawing(edges):
    """DOT for text such as ``h1/leaf1/spine1 h2/leaf1``, in which each word is a chain."""
    chains = (" -- ".join(f'"{name}"' for name in chain.split("/")) for chain in edges.split())
    return "graph {\n" + "\n".join(chains) + "\n}\n"
