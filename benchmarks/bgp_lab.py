"""Hold `aidc lab run bgp` to its targets for time. Its counts are in tests/lab/test_routers.py.

python -m benchmarks.bgp_lab
"""

import math
import sys

from aidc_lab.experiments import bgp


def main() -> None:
    result = bgp.run()
    checks = [
        (f"{fabric.fabric}, cut {cut.port}: share of 500 ms", cut.interruption_seconds / 0.5, 1.0)
        for fabric in result.fabrics
        for cut in fabric.cuts
    ]
    to_name = result.adoption.watching.seconds_to_name or math.inf
    checks.append(("naming a link that drops 1%: share of 30 s", to_name / 30, 1))
    job = result.job
    checks.append(("the job / what link capacities allow", job.seconds / job.ideal_seconds, 1.1))
    for name, figure, limit in checks:
        print(f"{name:56} {figure:.3f}  (at most {limit:.2f})")
    sys.exit(any(figure > limit for _, figure, limit in checks))


if __name__ == "__main__":
    main()
