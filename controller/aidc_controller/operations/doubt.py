"""Says why packets may not take the path that the plan gives them."""

from collections.abc import Mapping, Sequence

from aidc.fields import Port
from aidc.status import SwitchState, SwitchStatus
from aidc.topology import Driver, Topology, node_of
from aidc_controller.forwarding.underlay import has_host_route


def doubt(topology: Topology, path: Sequence[Port], switches: Mapping[str, SwitchStatus]) -> str:
    """Why a switch on a NIC pair's path may not follow it. Empty if all should."""
    dst = topology.peer(path[-1])
    is_unaddressed = topology.has_own_addresses and dst not in topology.given_address
    for switch in filter(None, map(switches.get, map(node_of, path))):
        if switch.out_of_touch:
            return f"{switch.name} may not hold this path: {switch.reason}"
        if topology.node[switch.name].driver is not Driver.BGP:
            continue
        if is_unaddressed or has_host_route(topology, dst):
            return f"{switch.name} can be given no pin to {dst}: see `aidc status`"
        if switch.state is not SwitchState.INSTALLED:
            return f"{switch.name}: {switch.reason or 'its pins are not installed yet'}"
        if switch.pins and switch.pins.unconfirmed:
            return f"{switch.name} was sent its pins, but its forwarding table cannot be read"
    return ""
