"""A topology with its links numbered, and its nodes folded into the boxes of the map.

An *arc* is one direction of a link, as in `Graph`.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from aidc.topology import Topology
from aidc_controller.web.view.areas import Areas, Box
from aidc_te.flows import Floats, Ints
from aidc_te.graph import Graph

NOWHERE = -1


@dataclass(frozen=True, eq=False)
class Scene:
    """The fabric, folded. A *bundle* is all links between two boxes; its directions are *lanes*."""

    opened: str
    boxes: list[Box]
    box_of: Ints
    """By node number."""
    ends: Ints
    """Each bundle's two boxes. Lane 2n leaves the first box of bundle n, and 2n + 1 the second."""
    lane_of: Ints
    """By arc; NOWHERE for those inside a box."""

    def worst(self, by_arc: Floats) -> Floats:
        """The highest value in each lane, or NaN if none is known."""
        found = np.full(2 * len(self.ends) + 1, np.nan)
        np.fmax.at(found, self.lane_of, by_arc)
        return found[:NOWHERE]

    def total(self, by_arc: Floats) -> Floats:
        found = np.zeros(2 * len(self.ends) + 1)
        np.add.at(found, self.lane_of, by_arc)
        return found[:NOWHERE]

    def count(self, arcs: Ints) -> Ints:
        """How many of these each lane has."""
        lanes = self.lane_of[arcs]
        return np.bincount(lanes[lanes != NOWHERE], minlength=2 * len(self.ends))


class IndexedTopology:
    def __init__(self, topology: Topology) -> None:
        self.topology = topology
        self.graph = Graph(topology)
        self.arc = {port: index for index, port in enumerate(self.graph.ports)}
        self.gpus = sum(topology.gpus(host.name) for host in topology.hosts)
        self.areas = Areas(topology)
        self.scene = lru_cache(maxsize=16)(self._scene)

    def arcs_at(self, subject: str) -> Ints:
        """Both directions of the link at a port, or of all links of a node."""
        ports = [subject] if subject in self.arc else self.topology.ports.get(subject, ())
        arcs = np.array([self.arc[port] for port in ports], np.int64)
        return np.concatenate([arcs, arcs ^ 1])

    def pair_number(self, src: str, dst: str) -> int:
        """One number for two NICs. It is negative if either has left the topology."""
        return self.arc.get(src, NOWHERE) << 32 | self.arc.get(dst, NOWHERE)

    def address(self, port: str) -> str:
        """Empty if it has none. In a network that has its own, none is made up for a NIC."""
        topology = self.topology
        known = topology.given_address if topology.has_own_addresses else topology.address
        return known.get(port, "")

    def _scene(self, opened: str) -> Scene:
        """An area that does not exist, as after a new topology, stands for the whole."""
        opened = opened if opened in self.areas.trail else ""
        graph, boxes = self.graph, self.areas.fold(opened)
        box_of = np.zeros(len(graph.nodes), np.int64)
        for index, box in enumerate(boxes):
            box_of[[graph.number[node.name] for node in box.nodes]] = index
        tail, head = box_of[graph.tail], box_of[graph.head]
        between = tail != head
        pairs = np.minimum(tail, head) * len(boxes) + np.maximum(tail, head)
        bundles, bundle = np.unique(pairs[between], return_inverse=True)
        lane_of = np.full(len(tail), NOWHERE)
        lane_of[between] = 2 * bundle + (tail > head)[between]
        ends = np.column_stack(np.divmod(bundles, len(boxes)))
        return Scene(opened, boxes, box_of, ends, lane_of)
