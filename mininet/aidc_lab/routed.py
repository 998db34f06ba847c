"""The ordinary BGP fabric that a topology becomes in a lab of FRR routers.

Nothing here knows of the controller: it is the network that an operator would have before aidc.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from ipaddress import IPv4Address, IPv4Interface, IPv4Network
from itertools import count

from aidc.anchors import with_anchors
from aidc.errors import InputError
from aidc.fields import Port
from aidc.topology import Driver, Node, Role, Topology, node_of
from aidc_controller.forwarding.prefixes import address_number, blocks, prefixes
from aidc_controller.southbound.interface_names import interface_names

# RFC 2544 sets 198.18.0.0/15 aside for test networks.
CONTROLLER_ADDRESS = IPv4Address("198.18.0.1")
MANAGEMENT_INTERFACE = "aidc-mgmt"
_MANAGEMENT = IPv4Network("198.18.1.0/24")
_LOOPBACKS = IPv4Network("198.18.2.0/24")
_ANCHORS = IPv4Network("198.19.0.0/16")
_FIRST_ASN = 4_200_000_001


def as_routed(topology: Topology, anchors: bool = True) -> Topology:
    """The topology with all that BGP needs. What it gives already is kept, where that can work."""
    for switch in topology.switches:
        if switch.driver is Driver.OPENFLOW:
            raise InputError.at(cause=f"{switch.name} has driver: openflow, which FRR cannot be")
    uses = Counter(switch.management for switch in topology.switches)
    taken = {switch.asn for switch in topology.switches}
    free_asns = (asn for asn in count(_FIRST_ASN) if asn not in taken)
    place = {switch.name: n for n, switch in enumerate(topology.switches, start=1)}

    def completed(node: Node) -> Node:
        if node.role is Role.HOST:
            nics = topology.ports[node.name]
            return replace(node, addresses={n.partition(":")[2]: topology.address[n] for n in nics})
        given = node.management
        is_usable = given and uses[given] == 1 and not IPv4Address(given).is_loopback
        return replace(
            node,
            driver=node.driver or Driver.BGP,
            management=given if is_usable else str(_MANAGEMENT[place[node.name]]),
            bgp_port=None,
            asn=node.asn or next(free_asns),
            loopback=node.loopback or str(_LOOPBACKS[place[node.name]]),
        )

    routed = Topology(tuple(map(completed, topology.nodes)), topology.links)
    is_steered = any(switch.driver is Driver.BGP for switch in routed.switches)
    has_anchors = any(switch.anchor for switch in routed.switches)
    return with_anchors(routed, _ANCHORS) if anchors and is_steered and not has_anchors else routed


def announced(topology: Topology) -> dict[str, list[str]]:
    """The prefixes by which each leaf announces its NICs."""
    leaves = [node_of(topology.peer(nic)) for nic in topology.nics]
    found = defaultdict[str, list[str]](list)
    for block in blocks([address_number(topology.address[nic]) for nic in topology.nics], leaves):
        found[leaves[block.nic]] += prefixes(block.start, block.end)
    for nic, leaf in zip(topology.nics, leaves, strict=True):
        if (given := topology.link[nic].address_at(nic)) and given.endswith("/32"):
            found[leaf].append(given)
    return found


def is_numbered(topology: Topology, port: Port) -> bool:
    ends = (topology.link[port].a_address, topology.link[port].b_address)
    return all(end and not end.endswith("/32") for end in ends)


def router_config(topology: Topology, switch: str) -> str:
    """eBGP with BFD to every neighbour, as in RFC 7938. A link without addresses is unnumbered."""
    return "".join(f"{line}\n" for line in _config_lines(topology, topology.node[switch]))


def _config_lines(topology: Topology, node: Node) -> Iterator[str]:
    names, own = interface_names(topology, node.name), announced(topology).get(node.name, [])
    trunks = [port for port in names if topology.peer(port) not in topology.nic_index]
    numbered = [port for port in trunks if is_numbered(topology, port)]
    # Linux deletes the routes of a next-hop object that loses its carrier, unknown to FRR.
    yield "no zebra nexthop kernel enable"
    yield from ("interface lo", f" ip address {node.loopback}/32", "exit")
    for port in numbered:
        yield from (f"interface {names[port]}", f" ip address {_address(topology, port)}", "exit")
    nics = {f"{topology.address[topology.peer(p)]}/32": names[p] for p in names if p not in trunks}
    yield from (f"ip route {nic} {interface}" for nic, interface in nics.items())
    yield from (f"ip route {prefix} blackhole" for prefix in own if prefix not in nics)
    yield "ip prefix-list DEFAULT permit 0.0.0.0/0"
    yield from ("route-map FROM-FABRIC deny 10", " match ip address prefix-list DEFAULT", "exit")
    yield from ("route-map FROM-FABRIC permit 20", "exit")
    yield f"router bgp {node.asn}"
    yield f" bgp router-id {node.loopback}"
    yield " bgp bestpath as-path multipath-relax"
    for setting in ("peer-group", "remote-as external", "bfd", "timers connect 1"):
        yield f" neighbor FABRIC {setting}"
    for port in trunks:
        far = topology.given_address.get(topology.peer(port))
        neighbour = far if port in numbered else f"{names[port]} interface"
        yield f" neighbor {neighbour} peer-group FABRIC"
    yield " address-family ipv4 unicast"
    yield from (f"  network {prefix}" for prefix in (f"{node.loopback}/32", *own))
    yield from ("  neighbor FABRIC route-map FROM-FABRIC in", " exit-address-family", "exit")


def _address(topology: Topology, port: Port) -> str:
    """With a prefix length: the one that either end gives, or the longest that holds both."""
    ends = [topology.link[port].address_at(end) or "" for end in (port, topology.peer(port))]
    near, far = (IPv4Interface(end).ip for end in ends)
    given = [end.partition("/")[2] for end in ends if "/" in end]
    return f"{near}/{given[0] if given else 32 - (int(near) ^ int(far)).bit_length()}"
