"""How long a job waits to start under real Slurm, with the controller up, down and frozen.

python -m benchmarks.slurm_hooks    (as root, with Debian's slurmctld and slurmd)
"""

import re
import signal
import statistics
import sys
import tempfile
from datetime import datetime
from pathlib import Path

from aidc.formats import load_topology
from tests.support import slurm as slurm
from tests.support.serving import Served

ROOT = Path(__file__).parent.parent

EXAMPLES = ROOT / "examples"
RUNS = 5
MOST_SECONDS = 2.0


def waits(cluster, what):
    """From the allocation, in slurmctld's log, to the job's first command.

    The time in the queue before that is up to Slurm's scheduling cycle, and no hook has run yet.
    """
    found = []
    for _ in range(RUNS):
        job_id = cluster.start(EXAMPLES / "slurm" / "train.sbatch")
        log = (cluster.home / "slurmctld.log").read_text()
        logged = re.search(rf"^\[(.*?)\].*(Allocate|Started) JobId={job_id} ", log, re.M)
        allocated = datetime.fromisoformat(logged[1]).timestamp()
        found.append((cluster.home / f"started-{job_id}-0").stat().st_mtime - allocated)
        cluster.cancel_all()
    print(f"{what}: median {statistics.median(found):.2f} s, longest {max(found):.2f} s")
    return max(found)


def main():
    topology = load_topology(EXAMPLES / "two-sites.yaml")
    with tempfile.TemporaryDirectory() as folder, slurm.running(Path(folder), topology) as cluster:
        waits(cluster, "a hook that does nothing")
        address = f"unix:{folder}/aidc.sock"
        cluster.install_hook(EXAMPLES / "slurm" / "hook.sh", address)
        longest = [waits(cluster, "controller down")]
        served = Served("--state", f"{folder}/state", "--fabric", "model", "--listen", address)
        try:
            served.client.apply_topology(topology)
            longest.append(waits(cluster, "controller up"))
            served.process.send_signal(signal.SIGSTOP)
            longest.append(waits(cluster, "controller frozen"))
        finally:
            served.kill()
    sys.exit(max(longest) > MOST_SECONDS)


if __name__ == "__main__":
    main()
