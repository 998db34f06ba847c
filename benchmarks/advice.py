"""The advice, judged by megatron-core and by trying every choice.

python -m benchmarks.advice [megatron] [best]
"""

import sys
from collections import Counter

from aidc_te.advice import advise
from aidc_te.traffic import Workload
from tests.support import advice_cases as cases
from tests.support import megatron as judge

JOBS = 200
SMALL_JOBS = 40


def megatron() -> bool:
    kinds: Counter[str] = Counter()
    for seed in range(JOBS):
        topology, advice, redrawn = cases.advised(seed)
        words = " ".join(advice.launch.megatron_arguments)
        try:
            judge.check(topology, advice)
        except (AssertionError, ValueError, RuntimeError, SystemExit) as error:
            kinds["refused"] += 1
            print(f"seed {seed}: {error!r}\n  {words}")
        iteration = Workload.of(topology, advice.job).iteration
        assert iteration
        kinds.update(
            {
                "searched": seed % 3 == 0,
                "with their own arguments": "--lr" in words,
                "with experts": "--num-experts" in words,
                "with context parallelism": iteration.layout.dense["cp"] > 1,
                "with uneven stages": "-layout" in words,
                "with virtual stages": iteration.training.virtual_stages > 1,
                "with FSDP": "fsdp" in words,
                "with replicas": "-instances" in words,
                "more were drawn that got no arguments": redrawn,
            }
        )
    print(f"Of {JOBS} jobs:", *(f"{count:d} {kind}" for kind, count in kinds.items()), sep="\n  ")
    return not kinds["refused"]


def best() -> bool:
    ratios, slower = [], 0
    for seed in range(SMALL_JOBS):
        topology, source = cases.case(seed, rails=2)
        advice = advise(topology, source.job)
        assert advice.predicted_before
        assert advice.predicted_after
        seconds = advice.predicted_after.iteration_seconds
        ratios.append(seconds / cases.brute_force(topology, source.job))
        slower += seconds > advice.predicted_before.iteration_seconds * (1 + 1e-9)
        if ratios[-1] > 1.01:
            print(f"seed {seed}: {ratios[-1]:.3f} times the best")
    print(
        f"{SMALL_JOBS} jobs: at most {max(ratios):.4f} times the best; {slower} slower than given"
    )
    return max(ratios) <= 1.01 and not slower


if __name__ == "__main__":
    parts = {"megatron": megatron, "best": best}
    held = [parts[name]() for name in sys.argv[1:] or parts]
    sys.exit(not all(held))
