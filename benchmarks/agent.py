"""Hold `aidc lab run flow-control` to its targets, or sweep the settings of its baseline.

python -m benchmarks.agent [sweep]
"""

import sys
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

from aidc.formats import load_topology
from aidc_lab import Hosts, Lab
from aidc_lab.experiments import flow_control
from aidc_lab.experiments.result import INPUTS

# The NICs' least rate is not swept: a quarter would be the answer, told to them in advance.
SWEPT = {
    "increase": (0.0025, 0.005, 0.01, 0.02),
    "increase_interval": (0.25, 0.5, 1, 2),
    "cut_interval": (0.125, 0.5, 1, 2),
    "alpha_interval": (0.03, 0.125, 0.5, 2),
    "gain": (1 / 64, 1 / 16, 1 / 4),
    "mark_above_packets": (2, 4, 12, 24),
}


def targets() -> str | int:
    with tempfile.TemporaryDirectory() as folder:
        runs = flow_control.run(path=Path(folder, "run.pcap")).runs
    for run in runs:
        print(run)
    _, end_to_end, *first_hop = runs
    missed = [
        run.control
        for run in first_hop
        if run.lost_packets
        or run.utilisation < 0.9
        or run.bystander < 0.95
        or (run.slowed_seconds or 1) >= (end_to_end.slowed_seconds or 0) / 4
    ]
    return f"missed a target: {', '.join(missed)}" if missed else 0


def sweep() -> int:
    """One setting at a time, twice over, for the highest utilisation."""
    topology = load_topology(INPUTS / "flow-control-topology.yaml")
    with Lab.start(topology, flow_control.SETTINGS) as lab, Hosts(lab) as hosts:
        flow_control.announce(lab, queue_pairs_known=False)

        @cache
        def utilisation(settings: flow_control.EndToEnd) -> float:
            run = flow_control.measure_end_to_end(lab, hosts, settings, flow_control.SECONDS)
            print(f"{run.utilisation:.1%} used, {run.lost_packets} lost: {settings}", flush=True)
            return run.utilisation

        best = flow_control.EndToEnd()
        for name, values in 2 * list(SWEPT.items()):
            best = max([best, *(replace(best, **{name: v}) for v in values)], key=utilisation)
    print(f"The best is {best}")
    return 0


if __name__ == "__main__":
    sys.exit(sweep() if sys.argv[1:] == ["sweep"] else targets())
