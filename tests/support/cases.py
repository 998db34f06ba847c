"""Small jobs and fabrics that many tests use."""

from pathlib import Path

from aidc import schema
from aidc.formats import compact
from aidc.job import Flow, Job

EXAMPLES = Path(__file__).parents[2] / "examples"


def flows_job(name, *pairs, **more):
    """A job of 1 GB between each pair of NICs. A host stands for its first."""
    flows = (Flow(*(end if ":" in end else f"{end}:eth0" for end in pair), 10**9) for pair in pairs)
    return Job(name, flows=tuple(flows), **more)


def leaf_spine(leaves, hosts_per_leaf, spines, **more):
    site = {"name": "a", "leaves": leaves, "hosts_per_leaf": hosts_per_leaf, "spines": spines}
    fabric = {"capacity": "400G", "sites": [site], **more}
    return compact.expand(schema.read(compact.Fabric, fabric))


COPY = flows_job("copy", ("a-h0", "b-h0"), ("a-h1", "b-h1"))
BACK = flows_job("back", ("b-h0", "a-h0"), ("b-h1", "a-h1"))

NARROW = leaf_spine(leaves=2, hosts_per_leaf=3, spines=2)
SPLIT = flows_job("split", ("a-h0", "a-h3"), ("a-h1", "a-h4"), ("a-h2", "a-h5"), queue_pairs=2)
"""On NARROW, three flows balance over two uplinks only if one is split."""
