"""Hold the lab's experiments to their time targets, each a ratio within one run.

python -m benchmarks.lab
"""

import sys

from aidc_lab.experiments import balance, collectives


def main() -> None:
    demo = balance.run(seeds=[1])
    ratios = [
        ("plan / what link capacities allow", demo.planned.seconds / demo.ideal_seconds, 1.10)
    ]
    for timing in collectives.run().schedules:
        ratio = timing.measured_seconds / timing.modelled_seconds
        ratios.append((f"{timing.name}: measured / modelled", ratio, 1.15))
    for name, ratio, limit in ratios:
        print(f"{name:42} {ratio:.3f}  (at most {limit:.2f})")
    sys.exit(any(ratio > limit for _, ratio, limit in ratios))


if __name__ == "__main__":
    main()
