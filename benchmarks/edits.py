"""What each kind of edit costs the controller, from the edit to the OpenFlow entries that differ.

Each time is the planner's part + the reconciler's, in CPU seconds. Here both run in one process.
Run from the repository's root:

    python -m benchmarks.edits        16,384 NICs in two tiers, each of which sends one flow
    python -m benchmarks.edits PODS   examples/large with that many pods a site, under Llama 3
"""

import gc
import random
import resource
import sys
import time
from dataclasses import replace
from pathlib import Path

import yaml

from aidc import schema
from aidc.formats import compact, load_job
from aidc.v1 import job_pb2, topology_pb2
from aidc_controller.planning.edits import Edit
from aidc_controller.planning.engine import Engine
from aidc_controller.planning.fabric import DEFAULT_SETTINGS
from aidc_controller.southbound.backend import compare
from aidc_controller.southbound.openflow.backend import OpenFlowBackend
from aidc_controller.state.stored import State, pack, writes
from aidc_controller.store.archive import encode
from aidc_te.planning.warming import warm_up
from benchmarks.churn import ring
from tests.support.cases import flows_job, leaf_spine

MAX_SHARE = 0.25
"""Of a restart's time, for a small job: above that, an edit is not incremental."""


class Switches:
    """What the reconciler does with an outcome, up to its first write."""

    def __init__(self):
        self._backend, self._intents, self._held = OpenFlowBackend(), {}, {}

    def follow(self, outcome):
        changed = {name: c.applied_to(self._intents[name]) for name, c in outcome.changes.items()}
        self._intents |= (changed := outcome.intents or changed)
        written = 0
        for name, intent in changed.items():
            held, self._held[name] = self._held.get(name, {}), self._backend.lower(intent)
            written += sum(map(len, compare(held, self._held[name])))
        return written


def timed(call, *arguments):
    start = time.process_time()
    return call(*arguments), time.process_time() - start


def permutation(name, nics):
    order = random.Random(0).sample(nics, len(nics))
    return flows_job(name, *zip(order, order[1:] + order[:1], strict=True))


def two_tiers():
    fabric = leaf_spine(256, 64, 64)
    return fabric, permutation("large", fabric.nics), permutation("small", fabric.nics[::512])


def two_sites(pods):
    """The large job leaves hosts free at both ends of each site, and the small one takes four."""
    described = yaml.safe_load(Path("examples/large/fabric.yaml").read_text())
    for site in described["sites"]:
        site["pods"] = pods
    fabric = compact.expand(schema.read(compact.Fabric, described))
    llama = load_job("examples/large/llama3-405b.yaml")
    spare = llama.parallelism.pp // 2
    used = range(spare, len(fabric.hosts) // 2 - spare)
    hosts = tuple(f"{site}-h{number}" for site in "ab" for number in used)
    training = replace(llama.training, global_batch=len(hosts))
    large = replace(llama, hosts=hosts, training=training)
    free = [fabric.node[f"a-h{number}"] for number in (0, used.stop, 1, used.stop + 1)]
    return fabric, large, ring("small", fabric, free)


def edits_of(fabric, large, small):
    uplinks = [fabric.ports[leaf.name][-1] for leaf in fabric.switches if leaf.role == "leaf"]
    topology = pack(fabric, topology_pb2.Topology)
    sizes = len(fabric.nics), len(fabric.switches), len(fabric.links), len(topology) / 1e6
    print("{:,} NICs, {:,} switches, {:,} links, {:.1f} MB as a message".format(*sizes))
    return {
        "apply the topology": Edit(topology=topology),
        "submit the large job": Edit(jobs={large.name: pack(large, job_pb2.Job)}),
        "submit a small job": Edit(jobs={"small": pack(small, job_pb2.Job)}),
        "delete that job": Edit(jobs={"small": None}),
        "a link fails": Edit(down_ports=frozenset(uplinks[:1])),
        "another fails": Edit(down_ports=frozenset(uplinks[:2])),
    }


def run(edits, *, lowers=True):
    """Print what each edit costs, and then a restart. Returns the planner's seconds, by name."""
    gc.set_threshold(500_000, 20, 20)  # as the planner's process does
    print(f"{'load the kernel':26}{timed(warm_up)[1]:6.2f} s")
    engine, switches, state, took = Engine(), Switches(), State(), {}
    for name, edit in edits.items():
        outcome, took[name] = timed(engine.propose, state.revision, edit)
        before, state = state, outcome.state_after(state, edit)
        rules, lowering = timed(switches.follow, outcome) if lowers else (0, 0)
        size = len(encode(writes(before, state))) / 1e3
        written = f"{rules:10,} entries on {len(outcome.intents or outcome.changes):6,} switches"
        times = f"{took[name]:6.2f} s + {lowering:5.2f} s"
        print(f"{name:26}{times} {written} {size:7,.0f} kB to etcd", flush=True)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    flows = sum(job.flows for job in state.jobs.values())
    print(f"{flows:,} flows; peak memory {peak:,.0f} MB", flush=True)
    del engine, switches, outcome
    _, took["restart"] = timed((standby := Engine()).follow, before, DEFAULT_SETTINGS)
    outcome, handing_over = timed(standby.load, state)
    _, lowering = timed(Switches().follow, outcome) if lowers else (0, 0)
    print(f"{'read the state afresh':26}{took['restart']:6.2f} s")
    print(f"{'take over, one edit behind':26}{handing_over:6.2f} s + {lowering:.2f} s")
    return took


def main(pods=None):
    took = run(edits_of(*(two_sites(pods) if pods else two_tiers())))
    raise SystemExit(took["submit a small job"] > MAX_SHARE * took["restart"])


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
