"""The optical experiments against their targets, and the CPU time of the three decisions.

python -m benchmarks.optical [lab] [offsets] [large]
"""

import random
import sys
import time
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from aidc.formats import compact, load_job
from aidc.formats.document import parse
from aidc_lab.experiments import interleave as turns
from aidc_lab.experiments import wavelengths
from aidc_te.endpoints import Ranker
from aidc_te.interleaving import interleave
from aidc_te.planning import plan
from aidc_te.routing import Routes
from aidc_te.traffic import expand
from aidc_te.wavelengths import needed_wavelengths
from tests.support.optical_cases import fitting, sites

ROOT = Path(__file__).parent.parent

LARGE = ROOT / "examples" / "large"
LEAST_SPEEDUP = 1.3
SEEDS = 10


def timed(function, *arguments):
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def lab():
    speedup = turns.run().speedup
    lost = sum(stay.lost_packets for stay in wavelengths.run().jobs)
    print(f"interleaved / together: {speedup:.2f} times faster (at least {LEAST_SPEEDUP})")
    print(f"packets lost while a wavelength comes and goes: {lost} (none)")
    if speedup < LEAST_SPEEDUP or lost:
        sys.exit(1)


def offsets():
    """Random jobs that fill 80% of one link, made so that offsets without overlap exist."""
    topology = sites({}, hosts=16)
    interleave(topology, fitting(random.Random(0), 2))  # loads the solver
    for count in (2, 4, 8, 16):
        runs = [timed(interleave, topology, fitting(random.Random(n), count)) for n in range(SEEDS)]
        found = [rotation for each, _ in runs for rotation in each.rotations]
        print(
            f"{count} jobs: {sum(r.excess == 0 for r in found)} of {SEEDS} without overlap, "
            f"mean excess {fmean(r.excess for r in found):.1%} "
            f"against {fmean(r.excess_together for r in found):.0%} together, "
            f"at most {max(seconds for _, seconds in runs):.1f} s of CPU"
        )


def large():
    """Llama 3 405B on 16,384 GPUs, with one long link and three spares at each gateway."""
    shape = parse((LARGE / "fabric.yaml").read_text(), "fabric.yaml")[0].read(compact.Fabric)
    long_links = (replace(shape.long_links[0], links=1, spares=3),)
    topology = compact.expand(replace(shape, long_links=long_links))
    traffic = [expand(topology, load_job(LARGE / "llama3-405b.yaml"))]
    flows = plan(topology, traffic).flows
    ranker, seconds = timed(Ranker, Routes(topology), flows)
    print(f"preparing to rank beside {len(flows):,} flows: {seconds:.1f} s of CPU")
    for count in (10, 1000):
        others = random.Random(count).sample(topology.nics, count)
        _, seconds = timed(ranker.rank, {nic: (topology.nics[0], nic) for nic in others}, 10**8)
        print(f"ranking {count:,} endpoints: {1000 * seconds:.0f} ms of CPU")
    needed, seconds = timed(needed_wavelengths, topology, traffic)
    print(f"choosing {len(needed)} of {len(topology.spare_links)} spares: {seconds:.0f} s of CPU")


if __name__ == "__main__":
    parts = {"lab": lab, "offsets": offsets, "large": large}
    for part in sys.argv[1:] or parts:
        parts[part]()
