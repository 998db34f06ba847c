import json
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from aidc.client import Client
from aidc.status import ControllerError

UNCABLED = "--no-accounting"
"""A packet that is walked by hand never reaches the next switch, which healing would act on."""


class Served:
    """A real `aidc serve` process, with a client."""

    def __init__(self, *arguments):
        command = [sys.executable, "-m", "aidc_cli", "serve", "--listen", "127.0.0.1:0"]
        self.process = subprocess.Popen(
            [*command, "-o", "json", *map(str, arguments)], stdout=subprocess.PIPE
        )
        bound = json.loads(self.process.stdout.readline())
        self.address, self.openflow = bound["server"], bound["openflow"]
        self.console = bound["console"]
        self.client = Client(self.address)

    def children(self):
        return [
            int(entry.name)
            for entry in Path("/proc").glob("[0-9]*")
            if (stat := process_stat(entry.name)) and int(stat[1]) == self.process.pid
        ]

    def is_planning(self):
        """Whether a planner runs, or waits for a core."""
        return any(stat[0] != "S" for stat in map(process_stat, self.children()) if stat)

    def kill(self):
        self.client.close()
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()


def process_stat(pid):
    """A live process's state, parent and so on; None if it has ended."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return None
    return None if fields[0] == "Z" else fields


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return result


@contextmanager
def refused(reason, match=None):
    with pytest.raises(ControllerError, match=match) as caught:
        yield
    assert caught.value.reason is reason
