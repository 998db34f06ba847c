"""Reads the counters of errors and congestion that RDMA drivers show in sysfs."""

import re
from collections.abc import Iterator
from contextlib import suppress
from ipaddress import IPv6Address
from pathlib import Path

from aidc.fields import Address
from aidc_flowctl.host.values import NicCounter

DEVICES = Path("/sys/class/infiniband")

ERRORS = re.compile(r"err|out_of_seq|out_of_buffer|duplicate|discard|retrans|link_down")
_CONGESTION = re.compile(r"cnp|ecn")


def read_counters(devices: Path = DEVICES) -> Iterator[NicCounter]:
    for port in sorted(devices.glob("*/ports/*")):
        if nic := _address(port):
            for file in sorted(port.glob("*counters/*")):
                if ERRORS.search(file.name) or _CONGESTION.search(file.name):
                    # A driver lists some counters that its device does not have.
                    with suppress(OSError, ValueError):
                        yield NicCounter(nic, file.name, int(file.read_text()))


def _address(port: Path) -> Address | None:
    """The first IPv4 address among its GIDs."""
    for file in sorted(port.glob("gids/*"), key=lambda file: int(file.name)):
        with suppress(OSError, ValueError):
            if address := IPv6Address(file.read_text().strip()).ipv4_mapped:
                return str(address)
    return None
