"""A backend for switches that match destinations alone, with its device and a fabric of them."""

from ipaddress import ip_address, ip_network

from aidc.abilities import Abilities, Matching
from aidc.topology import node_of
from aidc_controller.southbound.backend import Entry


class DestinationBackend:
    """An entry is a prefix with the ports that lead to it. A pin is a /32 with one port."""

    abilities = Abilities(Matching.DESTINATION, failover=False, fences=False)
    acknowledges = True

    def device_id(self, node):
        return node.name

    def lower(self, intent):
        assert all(pin.src is None for pin in intent.pins)
        next_hops = {prefix: route.ports for route in intent.routes for prefix in route.prefixes}
        next_hops |= {f"{pin.dst}/32": (pin.port,) for pin in intent.pins}
        return {
            prefix: Entry(prefix, ports, intent.switch.ports[ports[0]].stage)
            for prefix, ports in next_hops.items()
        }


class DestinationSwitch:
    def __init__(self, name):
        self.id, self.entries = name, {}

    def port_states(self, switch):
        return dict.fromkeys(switch.ports, True)

    async def read(self):
        return dict(self.entries)

    def caught_up(self):
        pass

    async def apply(self, put, delete):
        self.entries.update((entry.key, entry) for entry in put)
        for entry in delete:
            self.entries.pop(entry.key, None)

    def next_hops(self, address):
        """Those of the longest prefix that holds the address."""
        found = [key for key in self.entries if ip_address(address) in ip_network(key)]
        return self.entries[max(found, key=lambda key: ip_network(key).prefixlen)].value


def all_paths(topology, switches, src, dst):
    """Every path that a packet can take from one NIC to another, whatever the switches hash."""
    if (arrival := topology.peer(src)) == dst:
        return [(src,)]
    ports = switches[node_of(arrival)].next_hops(topology.address[dst])
    return [(src, *rest) for port in ports for rest in all_paths(topology, switches, port, dst)]
