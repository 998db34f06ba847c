"""What large requests cost a controller before it plans: its CPU time and added peak memory.

Each goes to a fresh `aidc serve` on loopback, with the default limits and no topology, so that a
good request is read in full and then stops at NO_TOPOLOGY. The target is 2 s, and 3 times the
request's size, which gRPC takes to receive it, with 10 MB for the call itself. The benchmark fails
if a refusal misses it. Requests that must be parsed are only reported against the same target.

Run from the repository's root: python -m benchmarks.limits [WORD]
With a word, only the cases that have it in their name are run.
"""

import os
import re
import sys
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

import grpc
from grpc_health.v1.health_pb2 import HealthCheckRequest

from aidc.job import MAX_FLOWS
from aidc.status import MAX_MESSAGE_BYTES
from aidc.v1 import job_pb2
from aidc_controller.api.counting import max_items
from tests.support.guarded import client_of, configuration, write_configuration
from tests.support.serving import Served, process_stat
from tests.support.wire_requests import LISTS, TEXTS, nested, repeated

SIZE = 10**8
MAX_SECONDS, MAX_RATIO, CALL_BYTES = 2, 3, 10**7
SUBMIT, FLOWS = LISTS["aidc.v1.Job.flows"]
HOSTS, NAME = LISTS["aidc.v1.Job.hosts"][1], TEXTS["aidc.v1.Job.name"][1]
FLOW = job_pb2.Flow(src="a-h1000:eth0", dst="b-h1000:eth0", bytes=10**9).SerializeToString()
SAMPLE_ONLY = repeated(FLOWS[1:], 1, FLOW) + repeated(FLOWS[1:], 1023)


def job(*parts):
    return nested(NAME, b"x") + b"".join(parts)


def filled(route):
    """100 MB of the list's shortest items."""
    return repeated(route, SIZE // (len(repeated(route[-1:], 1000)) // 1000))


def empty_items(route):
    return repeated(route, max_items(route[-1]))


# The user, the RPC and the request.
REFUSALS = {
    "100 MB without credentials": (None, SUBMIT, lambda: bytes(SIZE)),
    "100 MB from a tenant": ("red", SUBMIT, lambda: bytes(SIZE)),
    "a health check of 100 MB, without credentials": (
        None,
        "grpc.health.v1.Health/Check",
        lambda: HealthCheckRequest(service="x" * SIZE).SerializeToString(),
    ),
    "over 512 MiB from a tenant": ("red", SUBMIT, lambda: bytes(MAX_MESSAGE_BYTES + 1)),
    "a list of 10^12 hosts": ("red", SUBMIT, lambda: job(nested(HOSTS, b"h[0-999999999999]"))),
    "a million names of 1 MB": (
        "red",
        SUBMIT,
        lambda: job(nested(HOSTS, b"h" * 10**6 + b"[0-999999]")),
    ),
    "4,000,000 empty flows": ("red", SUBMIT, lambda: empty_items(FLOWS)),
    "2,700,000 good flows and one too many hosts": (
        "admin",
        SUBMIT,
        lambda: repeated(FLOWS, 2_700_000, FLOW) + repeated(HOSTS, 10**6 + 1),
    ),
    "100 MB of long flows and one too many hosts": (
        "admin",
        SUBMIT,
        lambda: repeated(FLOWS, 700_000, FLOW * 4) + repeated(HOSTS, 10**6 + 1),
    ),
    "a name of 100 MB": ("admin", SUBMIT, lambda: nested(NAME, b"x" * SIZE)),
    "100 MB of unknown fields": ("admin", SUBMIT, lambda: b"\x78\0" * (SIZE // 2)),
    **{
        f"100 MB of {name}": ("admin", method, partial(filled, route))
        for name, (method, route) in LISTS.items()
    },
}
PARSED = {
    "100,000 good flows": ("admin", SUBMIT, lambda: job(repeated(FLOWS, 100_000, FLOW))),
    "1,000,000 good flows": ("admin", SUBMIT, lambda: job(repeated(FLOWS, 10**6, FLOW))),
    "4,000,000 flows, good only where sampled": (
        "red",
        SUBMIT,
        lambda: job(nested(FLOWS[:1], SAMPLE_ONLY * (MAX_FLOWS // 1024))),
    ),
    "a list of 1,000,000 hosts": (
        "admin",
        SUBMIT,
        lambda: job(nested(HOSTS, b"h[0-999999]"), repeated(FLOWS, 1, FLOW)),
    ),
}


def spent(pid):
    """CPU seconds, and the peak of resident bytes."""
    ticks = sum(map(int, process_stat(pid)[11:13]))
    peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return ticks / os.sysconf("SC_CLK_TCK"), int(peak[1]) * 1024


def measure(user, method, request, directory):
    """CPU seconds, added bytes, and the status."""
    content = configuration(state="state", fabric="model", log_level="error")
    served = Served("--config", write_configuration(directory, content))
    try:
        with closing(client_of(served.address, user)) as client:
            before = spent(served.process.pid)
            call = client.channel.stream_stream(f"/{method}")(iter([request]), timeout=300)
            code, after = call.code(), spent(served.process.pid)
            if code is grpc.StatusCode.OK:
                raise SystemExit(f"{method} did not refuse")
            return after[0] - before[0], after[1] - before[1], code.name
    finally:
        served.kill()


def main(word=""):
    failed = []
    for case, (user, method, make) in (REFUSALS | PARSED).items():
        if word not in case:
            continue
        request = make()
        with tempfile.TemporaryDirectory() as directory:
            seconds, added, code = measure(user, method, request, Path(directory))
        is_met = seconds <= MAX_SECONDS and added <= MAX_RATIO * len(request) + CALL_BYTES
        figures = f"{len(request) / 1e6:6.0f} MB in{seconds:6.2f} s{added / 1e6:6.0f} MB"
        print(f"{case:52}{figures}  {code}{'' if is_met else ', over the target'}", flush=True)
        if case in REFUSALS and not is_met:
            failed.append(case)
    if failed:
        raise SystemExit(f"over the target: {'; '.join(failed)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
