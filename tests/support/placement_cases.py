from aidc import schema
from aidc.formats import compact
from aidc.job import Job
from aidc.placement import Constraints
from aidc_te.placement import place
from aidc_te.traffic import expand

RING = {"collectives": [{"op": "all-reduce", "bytes": "1GB"}]}


def fabric(sites="abc", joined=None, **shape):
    """By default 8 hosts of one GPU per site, 4 to a leaf, whose uplinks carry two NICs' worth."""
    site = {"leaves": 2, "hosts_per_leaf": 4, "spines": 2, "gateways": 1, **shape}
    pairs = joined or [a + b for a in sites for b in sites if a < b]
    data = {
        "capacity": "400Gbps",
        "sites": [{"name": name, **site} for name in sites],
        "long_links": [{"between": list(pair), "length": "100km"} for pair in pairs],
    }
    return compact.expand(schema.read(compact.Fabric, data))


def training(batch=48, **parallelism):
    return {
        "model": "llama3-8b",
        "parallelism": parallelism,
        "training": {"global_batch": batch, "sequence": 8192},
    }


def job(hosts="unplaced", name="new", **keys):
    return schema.read(Job, {"name": name, "hosts": hosts, **(keys or RING)})


def placed(topology, new, running=(), **constraints):
    return place(
        topology, new, schema.read(Constraints, constraints), [expand(topology, r) for r in running]
    )
