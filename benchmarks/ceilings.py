"""Ceilings on random small fabrics, where jobs share NIC pairs that cross sites.

Each plan is judged by a check that shares no code with the planner. One in 200 also runs in
the packet simulator, by pause and by CNP in turn, so the losses and queues are modelled.
Run from the repository's root: python -m benchmarks.ceilings [CASES]
"""

import sys

from aidc_cli.output import print_table
from aidc_sim.packet.settings import Enforcement, Settings
from aidc_sim.packet.simulation import simulate
from aidc_te.planning import plan
from aidc_te.planning.warming import warm_up
from tests.support.ceiling_checks import shared_pairs_case, worst_far_load

CASES = 5000
SIMULATE_EVERY = 200


def far_load(seed):
    topology, traffic = shared_pairs_case(seed)
    return worst_far_load(topology, plan(topology, traffic))


def simulated(seed):
    by = (Enforcement.PAUSE, Enforcement.CNP)[seed // SIMULATE_EVERY % 2]
    return simulate(*shared_pairs_case(seed), Settings(enforcement=by, scale=1)).totals


def main() -> None:
    warm_up()
    seeds = range(int(sys.argv[1]) if sys.argv[1:] else CASES)
    loads = {seed: far_load(seed) for seed in seeds}
    runs = {seed: simulated(seed) for seed in seeds[::SIMULATE_EVERY]}
    overfilled = [seed for seed, load in loads.items() if load > 1 + 1e-6]
    lossy = [seed for seed, totals in runs.items() if totals.dropped_bytes]
    peak = max(totals.peak_queue_bytes for totals in runs.values())
    figures = {
        "plans": len(loads),
        "plans that overfill a link": len(overfilled),
        "highest load on a far link": f"{max(loads.values()):.6f}",
        "simulated": len(runs),
        "runs that drop packets": len(lossy),
        "longest queue, MB": f"{peak / 1e6:.1f}",
    }
    print_table(("figure", "value"), list(figures.items()))
    sys.exit(f"missed: seeds {sorted({*overfilled, *lossy})}" if overfilled or lossy else 0)


if __name__ == "__main__":
    main()
