"""How long a topology takes to load in each format, at 25,000 links and at ten times as many.

Run it from the repository's root: python -m benchmarks.load_topology [FORMAT...]
It fails if the small load takes 2 s, or the large one more than 12 times as long.
"""

import gc
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

from aidc import schema
from aidc.formats import load_topology, to_yaml
from aidc.formats.compact import Fabric, Site, expand
from aidc.formats.exports.dot import to_dot
from aidc.formats.exports.own import as_written

MOST_SECONDS, MOST_GROWTH = 2.0, 12.0
ROUNDS = 3
"""Each figure is the median over these."""
AROUND = 3
"""Small loads before each large one, and as many after it, since a machine's speed drifts."""


def fabric(scale):
    """`scale` times 25,000 links: 12,000 NICs, as many leaf uplinks, and 1,000 spine uplinks."""
    site = Site("a", pods=25 * scale, leaves=24, hosts_per_leaf=20, rails=8, spines=20, cores=2)
    return Fabric((site,), 400e9)


def ns3(topology):
    ids = {node.name: index for index, node in enumerate(topology.nodes)}
    links = zip(*topology.link_ends, strict=True)
    return "\n".join(
        [
            f"{len(ids)} {len(topology.switches)} {len(topology.links)}",
            " ".join(str(ids[switch.name]) for switch in topology.switches),
            *(f"{ids[a]} {ids[b]} 400Gbps 1000ns 0" for a, b in links),
        ]
    )


def containerlab(topology):
    kind = {"host": "linux"}
    nodes = (f"    {n.name}: {{kind: {kind.get(n.role, 'srl')}}}" for n in topology.nodes)
    links = (f'    - endpoints: ["{link.a}", "{link.b}"]' for link in topology.links)
    return "\n".join(["topology:", "  nodes:", *nodes, "  links:", *links])


def cumulus(topology):
    nodes = (f'"{node.name}" [function="{node.role}"]' for node in topology.nodes)
    links = (f'"{link.a}" -- "{link.b}"'.replace(":", '":"') for link in topology.links)
    return "\n".join(["graph fabric {", *nodes, *links, "}"])


def sheet(topology):
    rows = (f"{link.a},{link.b},400000".replace(":", ",") for link in topology.links)
    return "\n".join(["StartDevice,StartPort,EndDevice,EndPort,BandWidth", *rows])


def host_list(topology):
    rows = (f"n{i},G1,P{i // 1000},S{i // 40}" for i in range(len(topology.links)))
    return "\n".join(["host,DSW,PSW,ASW", *rows])


WRITERS = {
    "explicit YAML": lambda topology: to_yaml(as_written(topology)),
    "explicit JSON": lambda topology: json.dumps(schema.plain(topology)),
    "exported DOT": to_dot,
    "ns-3": ns3,
    "containerlab": containerlab,
    "Cumulus DOT": cumulus,
    "cabling CSV": sheet,
    "host list CSV": host_list,
}


def write_files(folder, scale, names):
    topology = expand(fabric(scale))
    assert len(topology.links) == 25_000 * scale
    (folder / f"compact YAML {scale}").write_text(to_yaml(as_written(fabric(scale))))
    for name in WRITERS.keys() & names:
        (folder / f"{name} {scale}").write_text(WRITERS[name](topology))


def seconds(path):
    """Processor time, which other work on the machine disturbs least."""
    gc.collect()
    start = time.process_time()
    topology = load_topology(path)
    spent = time.process_time() - start
    assert len(topology.links) >= 25_000
    return spent


def one_round(folder, name):
    times = [seconds(folder / f"{name} {n}") for n in [1] * AROUND + [10] + [1] * AROUND]
    large = times.pop(AROUND)
    small = statistics.mean(times)
    return small, large, large / small


def main():
    missed, names = False, sys.argv[1:] or ["compact YAML", *WRITERS]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for scale in (1, 10):
            write_files(folder, scale, names)
        print(f"{'format':14} {'25,000':>8} {'250,000':>8}  growth")
        for name in names:
            rounds = [one_round(folder, name) for _ in range(ROUNDS)]
            small, large, growth = map(statistics.median, zip(*rounds, strict=True))
            missed |= small >= MOST_SECONDS or growth > MOST_GROWTH
            print(f"{name:14} {small:7.2f}s {large:7.2f}s  {growth:6.1f}", flush=True)
    sys.exit(missed)


if __name__ == "__main__":
    main()
