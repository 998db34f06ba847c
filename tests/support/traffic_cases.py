"""Small fabrics and jobs, and their flows in a form that is easy to assert on."""

from collections import Counter

import pytest

from aidc import schema
from aidc.errors import InputError
from aidc.formats.compact import Fabric
from aidc.formats.compact import expand as build
from aidc.job import Job
from aidc.topology import node_of
from aidc_te.traffic import expand

TINY = {"layers": 8, "hidden": 64, "heads": 8, "ffn": 256, "vocabulary": 1000}


def fabric(*hosts, rails=1, gpus=None, long_links=None):
    """Sites a, b, c... with this many hosts each, joined directly unless `long_links` is given."""
    shape = {"leaves": rails, "rails": rails, "gpus": gpus, "spines": 1, "gateways": 1}
    wide = {"capacity": "100Tbps"}
    sites = [
        {
            "name": name,
            "hosts_per_leaf": count,
            "leaf_uplinks": wide,
            "spine_uplinks": wide,
            **shape,
        }
        for name, count in zip("abcdefgh", hosts, strict=False)
    ]
    if long_links is None:
        long_links = [{"delay": "5ms"}] if len(sites) > 1 else []
    data = {"capacity": "400Gbps", "sites": sites, "long_links": long_links}
    return build(schema.read(Fabric, data))


def job(**fields):
    return schema.read(Job, {"name": "job", **fields})


def everywhere(topology, **fields):
    return job(hosts=[host.name for host in topology.hosts], **fields)


def collective(op="all-reduce", size=1_200_000, **fields):
    return [{"op": op, "bytes": size, **fields}]


def flows(topology, job, phase=None):
    """Bytes by NIC pair."""
    traffic, found = expand(topology, job), Counter()
    for index, src, dst, size in zip(
        traffic.phase, traffic.src, traffic.dst, traffic.bytes.tolist(), strict=True
    ):
        if phase in (None, traffic.phases[index]):
            found[topology.nics[src], topology.nics[dst]] += size
    return found


def leaving(topology, job, phase=None):
    """The bytes that each site sends to the others."""
    found = Counter()
    for pair, size in flows(topology, job, phase).items():
        near, far = (topology.node[node_of(nic)].site for nic in pair)
        if near != far:
            found[near] += size
    return found


def refusal(action, *arguments, **fields):
    with pytest.raises(InputError) as caught:
        action(*arguments, **fields)
    return str(caught.value)
