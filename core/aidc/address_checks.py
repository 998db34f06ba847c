"""The checks on a topology's addresses: that each means one thing, and that a link's ends agree."""

from collections.abc import Hashable, Iterator
from ipaddress import IPv4Address, IPv4Interface
from socket import inet_aton
from typing import TYPE_CHECKING, NamedTuple

from aidc.addressing import BGP_PORT, without_length
from aidc.anchors import Anchors
from aidc.errors import KeyPath, Problem

if TYPE_CHECKING:
    from aidc.topology import Link, Topology


class _Use(NamedTuple):
    """One place that gives an address. Two may give the same one if they share an owner."""

    address: str
    place: KeyPath
    what: str
    owners: tuple[Hashable, ...]


_GATEWAY = ("gateway",)
"""An owner that all ports towards hosts share, since leaves may have one anycast gateway."""
_NOT_ROUTED = [("reserved addresses", each) for each in ("0.0.0.0/8", "127.0.0.0/8", "224.0.0.0/3")]


def address_problems(topology: "Topology") -> Iterator[Problem]:
    yield from _nic_problems(topology)
    yield from _management_problems(topology)
    yield from _anchor_problems(topology)
    for index, link in topology.addressed_links:
        yield from _subnet_problems(link, ("links", index))
        yield from _host_end_problems(topology, link, ("links", index))
    if topology.addressed_links or any(s.loopback or s.anchor for s in topology.switches):
        yield from _duplicates(topology)


def anchor_range_problems(topology: "Topology") -> Iterator[Problem]:
    """Steered switches take every /32 in the anchors' subnets for an anchor.

    This needs a topology that has no other `address_problems`.
    """
    if (index := next((i for i, node in enumerate(topology.nodes) if node.anchor), None)) is None:
        return
    subnet, place = IPv4Interface(topology.nodes[index].anchor).network, ("nodes", index, "anchor")
    first = int(subnet[0])
    last = min(first + Anchors(topology).count * subnet.num_addresses, 2**32) - 1
    used = [(port, k.address_at(port)) for _, k in topology.addressed_links for port in (k.a, k.b)]
    used += topology.given_address.items()
    used += [(s.name, address) for s in topology.switches for address in (s.loopback, s.management)]
    for owner, address in (*used, *_NOT_ROUTED):
        if address and _overlaps(address, first, last):
            anchors = f"anchors {subnet[0]} to {IPv4Address(last)}"
            yield Problem(f"{anchors} overlap {address} of {owner}", place)
            return


def _number(address: str) -> int:
    """Each failed link builds a topology anew, and `ipaddress` is too slow for all its ports."""
    return int.from_bytes(inet_aton(without_length(address)))


def _overlaps(address: str, first: int, last: int) -> bool:
    """Whether an address, or its subnet if it has a prefix length, reaches into a range."""
    host_bits = 32 - int(address.partition("/")[2] or 32)
    return first >> host_bits <= _number(address) >> host_bits <= last >> host_bits


def _nic_problems(topology: "Topology") -> Iterator[Problem]:
    seen: set[str] = set()
    for index, node in enumerate(topology.nodes):
        for label, address in (node.addresses or {}).items():
            place = ("nodes", index, "addresses", label)
            if f"{node.name}:{label}" not in topology.link:
                yield Problem(f"no link ends at {node.name}:{label}", place)
            elif address in seen:
                yield Problem(f"{address} is given to more than one NIC", place)
            seen.add(address)


def _management_problems(topology: "Topology") -> Iterator[Problem]:
    """Switches may share a management address only if TCP ports tell them apart."""
    owners: dict[tuple[str, int | None], str] = {}
    for index, node in enumerate(topology.nodes):
        if node.management is None:
            if node.bgp_port or node.gnmi_port:
                cause = f"{node.name} has a TCP port, but no management address"
                yield Problem(cause, ("nodes", index, "bgp_port" if node.bgp_port else "gnmi_port"))
            continue
        ports = [node.gnmi_port] if node.gnmi_port or not node.bgp_port else []
        if node.bgp_port or node.driver == "bgp":
            ports.append(node.bgp_port or BGP_PORT)
        for port in ports:
            if (owner := owners.setdefault((node.management, port), node.name)) != node.name:
                cause = f"{node.name} has the same management address as {owner}, {node.management}"
                yield Problem(cause, ("nodes", index, "management"))
                break


def _anchor_problems(topology: "Topology") -> Iterator[Problem]:
    anchored = [(i, node) for i, node in enumerate(topology.nodes) if node.anchor]
    for index, node in anchored:
        first, place = anchored[0][1], ("nodes", index, "anchor")
        if IPv4Interface(node.anchor).network != IPv4Interface(first.anchor).network:
            cause = f"first anchors share one subnet, and {first.name} has {first.anchor}"
            yield Problem(cause, place)
        elif not any(topology.peer(p) in topology.nic_index for p in topology.ports[node.name]):
            yield Problem(f"{node.name} has no NICs, so it has no use for an anchor", place)


def _subnet_problems(link: "Link", place: KeyPath) -> Iterator[Problem]:
    a, b = link.a_address, link.b_address
    if not (a and b):
        return
    lengths = {int(length) for end in (a, b) if (length := end.partition("/")[2])}
    near, far = _number(a), _number(b)
    # An end with /32 borrows its switch's own address, and is in no subnet.
    if 32 not in lengths and (len(lengths) > 1 or any((near ^ far) >> 32 - n for n in lengths)):
        cause = f"the ends are in different subnets: {link.a} has {a}, and {link.b} has {b}"
        yield Problem(cause, (*place, "b_address"))
    elif near == far:
        yield Problem(f"both ends have the address {without_length(a)}", (*place, "b_address"))


def _host_end_problems(topology: "Topology", link: "Link", place: KeyPath) -> Iterator[Problem]:
    for end, port in (("a", link.a), ("b", link.b)):
        host, _, label = port.partition(":")
        declared, here = (topology.node[host].addresses or {}).get(label), link.address_at(port)
        if declared and here and declared != without_length(here):
            cause = f"{port} has {here} here, but {declared} in the addresses of {host}"
            yield Problem(cause, (*place, f"{end}_address"))


def _joins_switches(topology: "Topology", link: "Link") -> bool:
    return link.a not in topology.nic_index and link.b not in topology.nic_index


def _duplicates(topology: "Topology") -> Iterator[Problem]:
    first_use: dict[str, _Use] = {}
    for use in _uses(topology):
        first = first_use.setdefault(use.address, use)
        if first is not use and set(first.owners).isdisjoint(use.owners):
            yield Problem(f"{use.address} is given to {first.what} and to {use.what}", use.place)


def _uses(topology: "Topology") -> Iterator[_Use]:
    """A switch may use an address on several ports, but a NIC or an anchor shares its with none."""
    for index, node in enumerate(topology.nodes):
        if node.loopback:
            what = f"the loopback of {node.name}"
            yield _Use(node.loopback, ("nodes", index, "loopback"), what, (node.name,))
        if node.anchor:
            what = f"the anchor of {node.name}"
            yield _Use(without_length(node.anchor), ("nodes", index, "anchor"), what, ())
        for label, address in (node.addresses or {}).items():
            nic = f"{node.name}:{label}"
            yield _Use(address, ("nodes", index, "addresses", label), nic, (nic,))
    for index, link in topology.addressed_links:
        shared = () if _joins_switches(topology, link) else (_GATEWAY,)
        for end, port in (("a", link.a), ("b", link.b)):
            if given := link.address_at(port):
                is_nic = port in topology.nic_index
                owners = (port,) if is_nic else (port.partition(":")[0], *shared)
                yield _Use(without_length(given), ("links", index, f"{end}_address"), port, owners)
