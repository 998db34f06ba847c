"""Hold `aidc lab run failover` to its targets.

python -m benchmarks.failover
"""

import sys

from aidc_lab.experiments import failover

LIMIT_SECONDS = 0.05
"""Half of the outage that field trials report training to bear."""


def main() -> None:
    result = failover.run()
    checks = [
        (f"{c.event}: share of 50 ms", c.interruption_seconds / LIMIT_SECONDS, 1)
        for c in result.cuts
    ]
    checks += [(f"{t.event}: lost", t.lost_packets, 0) for t in (*result.drains, result.restart)]
    checks.append(("rules changed by the restart", result.changed_rules, 0))
    for name, figure, limit in checks:
        print(f"{name:56} {figure:5g}  (at most {limit})")
    sys.exit(any(figure > limit for _, figure, limit in checks))


if __name__ == "__main__":
    main()
