"""Runs perftest's programs, unmodified, between two guests."""

import itertools
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from aidc_lab.guests.guest import GID_INDEX, Guest
from aidc_lab.guests.image import WRAPPER_DIRECTORY

MESSAGE_BYTES = 65_536
THROUGH_WRAPPER = (f"LD_LIBRARY_PATH={WRAPPER_DIRECTORY}", "AIDC_HOST_WAIT_MS=10000")
"""An emulated CPU, and a relay out of the guest, take longer than the wrapper's usual wait."""

_tcp_ports = itertools.count(18_000)


@dataclass(frozen=True)
class QueuePairs:
    """Their numbers, as the two programs printed them."""

    client: int
    server: int


def perftest(
    program: str,
    client: Guest,
    server: Guest,
    server_address: str,
    *,
    messages: int,
    size: int = MESSAGE_BYTES,
    rail: int = 0,
    timeout_exponent: int = 20,
    wrapped: bool = False,
    more: tuple[str, ...] = (),
) -> QueuePairs:
    """Run one to its end. A packet is sent again after 4.096 µs x 2^`timeout_exponent`."""
    port = next(_tcp_ports)
    command = [
        *("env", *(THROUGH_WRAPPER if wrapped else ()), program, "-F", "--noPeak"),
        *("-d", f"rxe{rail}", "-x", str(GID_INDEX), "-p", str(port), "-u", str(timeout_exponent)),
        *("-s", str(size), "-n", str(messages), *more),
    ]
    is_listening = f"until grep -qi ':{port:04x} 0*:0000 0A' /proc/net/tcp*; do sleep 0.05; done"
    with ThreadPoolExecutor(1) as pool:
        serving = pool.submit(server.run, command)
        try:
            server.run(["sh", "-c", is_listening], timeout=120)
            said = client.run([*command, server_address])
        finally:
            serving.result()
    return QueuePairs(*(int(number, 16) for number in re.findall(r"QPN (0x\w+)", said)))
