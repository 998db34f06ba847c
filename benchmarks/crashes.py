"""Kill the controller at random moments during submits and deletes, then again on a full disk.

It stops at the first acknowledged change that is lost, or any that is half applied.
Run from the repository's root: python -m benchmarks.crashes [ROUNDS]
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.crashes import Forked, kill_repeatedly, on_a_full_disk


def main(rounds=200):
    with tempfile.TemporaryDirectory() as disk, tempfile.TemporaryDirectory() as small:
        with subprocess.Popen(on_a_full_disk(rounds, small), stdout=subprocess.PIPE) as full:
            report("with room", rounds, *kill_repeatedly(rounds, lambda: Forked(Path(disk))))
            printed = full.communicate()[0]
        if full.returncode:
            raise SystemExit("the rounds on a full disk failed")
        report("full disk", rounds, *map(int, printed.split()))


def report(case, rounds, acknowledged, refused):
    counts = f"{acknowledged:,} changes acknowledged, {refused:,} refused"
    print(f"{case}: {rounds} kills, {counts}; none lost or half applied", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
