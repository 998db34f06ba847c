"""The addresses and numbers that a topology gives, and those that it leaves to be assigned."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from ipaddress import IPv4Interface
from itertools import chain, count
from typing import Annotated

from aidc import fields

BGP_PORT = 179
_MAX_PORT_NUMBER = 0xFEFF  # Open vSwitch's limit; OpenFlow's is higher

_as_number = fields.whole_number(1, 2**32 - 2)


def interface_address(value: object) -> str:
    """An IPv4 address, with its prefix length if that is given: ``10.10.0.0/31``."""
    try:
        found = IPv4Interface(written := fields.text(value))
    except ValueError:
        got = fields.describe(value)
        raise ValueError(f"expected an IPv4 address, such as 10.10.0.0/31, got {got}") from None
    subnet = found.network
    if subnet.prefixlen < 31 and found.ip in (subnet.network_address, subnet.broadcast_address):
        raise ValueError(f"{found} is a network or broadcast address, which no port can have")
    return str(found if "/" in written else found.ip)


def host_route(value: object) -> str:
    """An IPv4 address that is announced by itself. It may be written with /32."""
    return fields.address(fields.text(value).removesuffix("/32"))


def first_anchor(value: object) -> str:
    """An IPv4 address with the prefix length of the subnet that all first anchors share."""
    if "/" not in (address := interface_address(value)) or address.endswith("/32"):
        raise ValueError(f"expected an address in a subnet, such as 10.254.0.7/24, got {address}")
    return address


def asn(value: object) -> int:
    if isinstance(value, str) and "." in value:
        cause = "write an ASN as one number (asplain), such as 4200000001"
        raise ValueError(f"{cause}, got {fields.describe(value)}")
    return _as_number(value)


InterfaceAddress = Annotated[str, fields.Parse(interface_address)]
HostRoute = Annotated[str, fields.Parse(host_route)]
FirstAnchor = Annotated[str, fields.Parse(first_anchor)]
Asn = Annotated[int, fields.Parse(asn)]
TcpPort = Annotated[int, fields.Parse(fields.whole_number(1, 2**16 - 1))]


def without_length(address: InterfaceAddress) -> fields.Address:
    return address.partition("/")[0]


def assign_addresses(
    switch_of: Mapping[str, str], declared: Mapping[str, str], others: Iterable[str] = ()
) -> dict[str, str]:
    """An address for each NIC. Those of one switch share a /24, so that one route covers them.

    No /24 is used that holds a declared address, or one of the `others`.
    """
    taken = {address.rpartition(".")[0] for address in chain(declared.values(), others)}
    blocks = (f"10.{n >> 8}.{n & 255}" for n in range(2**16))
    free_blocks = (block for block in blocks if block not in taken)

    def pool() -> Iterator[str]:
        for block in free_blocks:
            yield from (f"{block}.{host}" for host in range(1, 255))

    pools = {switch: pool() for switch in switch_of.values()}
    return {nic: declared.get(nic) or next(pools[switch]) for nic, switch in switch_of.items()}


def assign_port_numbers(ports: Sequence[str]) -> dict[str, int]:
    """One switch's port numbers. Labels that are no numbers take the free ones, in order."""
    own = {port: _own_number(port.partition(":")[2]) for port in ports}
    taken = set(own.values())
    free = (number for number in count(1) if number not in taken)
    return {port: number or next(free) for port, number in own.items()}


@lru_cache(maxsize=4096)
def _own_number(label: str) -> int | None:
    is_number = label.isascii() and label.isdigit() and not label.startswith("0")
    return int(label) if is_number and int(label) <= _MAX_PORT_NUMBER else None
