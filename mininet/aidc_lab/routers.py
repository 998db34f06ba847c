"""The lab's FRR routers, seen from outside: their configuration, their routes, and aidc's part."""

import time
from collections.abc import Collection, Iterator, Mapping
from typing import TYPE_CHECKING

import numpy as np

from aidc.anchors import Anchors
from aidc.fields import Port
from aidc.topology import Driver, Topology, node_of
from aidc_controller.southbound.exports.underlay import Change, Peering, Underlay
from aidc_lab import control
from aidc_lab.directory import LabError
from aidc_lab.routed import CONTROLLER_ADDRESS, announced
from aidc_te.routing import Routes

if TYPE_CHECKING:
    from aidc_lab.lab import Lab

RouteTables = Mapping[str, Mapping[str, list[Port]]]
"""By switch and prefix, the ports that a route sends by."""


class Routers:
    """`Lab.routers`."""

    def __init__(self, lab: "Lab") -> None:
        self._lab = lab

    def start(self) -> None:
        """Prepare the routers for the controller, as an operator would, and wait for BGP."""
        self._lab.gnmi.start()
        self.configure({name: c.apply for name, c in self.export(self._lab.topology).items()})
        self.wait_converged(self._lab.topology)

    def export(self, topology: Topology) -> dict[str, Change]:
        """What `aidc export underlay` writes for these routers, which must not have it yet."""
        underlay = Underlay(topology, Peering([CONTROLLER_ADDRESS]))
        return {name: underlay.change(name, self.config(name)) for name in underlay.switches}

    def configure(self, files: Mapping[str, str]) -> None:
        """Load a file of FRR's commands into each of some routers."""
        control.call(self._lab.directory.control, "configure_routers", files=files)

    def config(self, switch: str) -> str:
        return self._lab.run(switch, ["vtysh", "-c", "show running-config"])

    def routes(self) -> RouteTables:
        """What the routers' kernels forward by."""
        tables: RouteTables = control.call(self._lab.directory.control, "routes")
        return tables

    def wait_converged(
        self, topology: Topology, down: Collection[Port] = (), timeout: float = 90
    ) -> None:
        """Until each router has the routes that it should, given that these links are cut.

        `topology` is the one whose underlay export the routers hold.
        """
        expected, deadline = list(_expected(topology, down)), time.monotonic() + timeout
        while True:
            tables = self.routes()
            wrong = [(s, to, hops) for s, to, hops in expected if tables[s].get(to, []) != hops]
            if not wrong:
                return
            if time.monotonic() > deadline:
                switch, prefix, hops = wrong[0]
                found = tables[switch].get(prefix, [])
                raise LabError(f"{switch} routes {prefix} by {found}, and should by {hops}")
            time.sleep(0.1)


def _expected(topology: Topology, down: Collection[Port]) -> Iterator[tuple[str, str, list[Port]]]:
    """Each switch, a prefix, and its next hops: all shortest paths, or an anchor's own port."""
    routes = Routes(topology.with_links_down(down))
    graph, shortest, anchors = routes.graph, routes.shortest, Anchors(topology)
    a_nic = {node_of(topology.peer(nic)): index for nic, index in topology.nic_index.items()}
    # Switches that share an ASN refuse each other's routes, so some shortest paths are not used.
    has_shared_asns = len({switch.asn for switch in topology.switches}) < len(topology.switches)
    usable = routes if has_shared_asns else shortest
    for leaf, prefixes in announced(topology).items():
        for switch in (switch for switch in topology.switches if switch.name != leaf):
            nics = np.array([a_nic[leaf]])
            arcs, taken, _ = usable.distinct_choices(graph.number[switch.name], nics)
            hops = sorted(graph.ports[arc] for arc in arcs[taken[:, 0]])
            yield from ((switch.name, prefix, hops) for prefix in prefixes)
            for k, anchor in enumerate(anchors.of(leaf) if switch.driver is Driver.BGP else ()):
                preferred = [port for port in hops if anchors.number[port] == k]
                yield switch.name, f"{anchor}/32", preferred or hops
