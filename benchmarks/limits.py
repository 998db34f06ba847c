"""What the largest requests cost a controller that refuses them: its CPU time and peak memory.

Each goes to a fresh `aidc serve` on loopback, with the default limits.
Run from the repository's root: python -m benchmarks.limits
"""

import os
import re
import tempfile
from contextlib import closing
from pathlib import Path

import grpc

from aidc.job import MAX_FLOWS
from aidc.status import MAX_MESSAGE_BYTES
from aidc.v1 import controller_pb2 as api
from aidc.v1 import job_pb2
from tests.support.guarded import client_of, configuration, write_configuration
from tests.support.serving import Served, process_stat


def submitting(**job):
    return api.SubmitJobRequest(job=job_pb2.Job(name="x", **job)).SerializeToString()


def flows(count, **flow):
    one = job_pb2.Job(flows=[flow]).SerializeToString()
    return api.SubmitJobRequest(job=job_pb2.Job.FromString(one * count)).SerializeToString()


CASES = {
    "100 MB without credentials": (None, lambda: bytes(10**8)),
    "100 MB from a tenant": ("red", lambda: bytes(10**8)),
    "over 512 MiB from a tenant": ("red", lambda: bytes(MAX_MESSAGE_BYTES + 1)),
    "a list of 10^12 hosts": ("red", lambda: submitting(hosts=["h[0-999999999999]"])),
    "a million names of 1 MB": ("red", lambda: submitting(hosts=["h" * 10**6 + "[0-999999]"])),
    "one flow over the limit": ("red", lambda: flows(MAX_FLOWS + 1)),
    "empty flows up to the limit": ("red", lambda: flows(MAX_FLOWS)),
}


def spent(pid):
    """CPU seconds, and the peak of resident bytes."""
    ticks = sum(map(int, process_stat(pid)[11:13]))
    peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return ticks / os.sysconf("SC_CLK_TCK"), int(peak[1]) * 1024


def measure(case, user, request, directory):
    content = configuration(state="state", fabric="model", log_level="error")
    served = Served("--config", write_configuration(directory, content))
    try:
        with closing(client_of(served.address, user)) as client:
            before = spent(served.process.pid)
            try:
                client.channel.unary_unary("/aidc.v1.ControllerService/SubmitJob")(request)
            except grpc.RpcError as error:
                after, code = spent(served.process.pid), error.code().name
                seconds, size = after[0] - before[0], after[1] - before[1]
                print(f"{case:30}{seconds:6.2f} s{size / 1e6:7.0f} MB  {code}", flush=True)
            else:
                raise SystemExit(f"{case}: it was not refused")
    finally:
        served.kill()


def main():
    for case, (user, request) in CASES.items():
        with tempfile.TemporaryDirectory() as directory:
            measure(case, user, request(), Path(directory))


if __name__ == "__main__":
    main()
