"""The packet simulator against two other simulators' results, and its speed on one core.

python -m benchmarks.simulator
"""

import heapq
import sys
import time

import numpy as np

from aidc_sim.packet.settings import Paths, Scheme
from benchmarks import packet_cases as cases
from benchmarks.packet_cases import crossing, run

SEEDS = range(1, 21)
LEAST_HOPS_PER_SECOND = 4e6


def hpcc() -> bool:
    result = run(*cases.hpcc_reference(), scheme=Scheme.DCQCN, mtu=4000)
    finishes = np.array([flow.finish_seconds for flow in result.flows])
    errors = finishes / cases.HPCC_SECONDS - 1
    for ours, theirs, error in zip(finishes, cases.HPCC_SECONDS, errors, strict=True):
        print(f"HPCC {theirs * 1e3:.2f} ms, modelled here {ours * 1e3:.2f} ms: {error:+.1%}")
    return abs(errors).max() <= 0.05


def htsim(buffer: int) -> bool:
    means = []
    for seed in SEEDS:
        topology, jobs = cases.htsim_reference(seed, buffer)
        result = run(topology, jobs, scheme=Scheme.PFC, paths=Paths.ECMP, seed=seed)
        means.append(np.mean([flow.finish_seconds for flow in result.flows]) * 1e6)
    low, high = np.array(cases.HTSIM_SECONDS) * 1e6
    error = np.mean(means) / ((low + high) / 2) - 1
    print(
        f"htsim {low:.0f} to {high:.0f} us, modelled here with {buffer / 1e6:g} MB buffers "
        f"{min(means):.0f} to {max(means):.0f} us "
        f"over {len(means)} seeds; mean {np.mean(means):.0f} us, {error:+.1%} from htsim's middle"
    )
    return abs(error) <= 0.10


def hops_per_second(topology, jobs, **options):
    """Of a whole run, with its planning and sampling."""
    start = time.process_time()
    return run(topology, jobs, **options).totals.packet_hops / (time.process_time() - start)


def bare_events_per_second(events=1_000_000):
    """A yardstick for this machine: Python's heapq with one event a hop, and no model at all."""
    heap = [(port / 768, port) for port in range(768)]
    start = time.process_time()
    for _ in range(events):
        at, port = heap[0]
        heapq.heapreplace(heap, (at + 1, port))
    return events / (time.process_time() - start)


def speed() -> bool:
    fat_tree, long_haul = cases.htsim_reference(1), (cases.two_sites(1000), [crossing(16, 16)])
    runs = {
        "fat tree, pfc": (fat_tree, {"scheme": Scheme.PFC, "paths": Paths.ECMP}),
        "fat tree, first-hop": (fat_tree, {"scheme": Scheme.FIRST_HOP, "paths": Paths.ECMP}),
        "1,000 km, planned": (long_haul, {"duration": 0.03}),
    }
    rates = {
        name: np.median([hops_per_second(*case, **options) for _ in range(3)])
        for name, (case, options) in runs.items()
    }
    bare = bare_events_per_second()
    for name, rate in rates.items():
        print(f"{name}: measured {rate / 1e6:.1f} M packet-hops/s, {rate / bare:.1f} x a bare heap")
    return min(rates.values()) >= LEAST_HOPS_PER_SECOND


if __name__ == "__main__":
    htsim(64_000_000)  # Not like for like: it shows how much the buffer matters.
    sys.exit(not all([htsim(cases.HTSIM_BUFFER), hpcc(), speed()]))
