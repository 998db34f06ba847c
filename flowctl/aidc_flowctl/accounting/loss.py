"""From rounds of reports to each interval's figures, for links, switches and flows."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from aidc_flowctl.accounting.counters import Counters, Ints
from aidc_flowctl.accounting.figures import COUNTED, Column, Key, Kind, Table
from aidc_flowctl.accounting.marking import COLOURS, Points, Tally
from aidc_flowctl.accounting.spans import Spans

ANSWER_BYTES = 96
"""No ACK or CNP is longer. A flow's receiver sends those, though no job announces them."""

_Span = tuple[Kind, Key, tuple[int, int]]


class LossCalculator:
    """Subtracts counters from each other. Run each round on `counters`, and then call `note`."""

    def __init__(self, points: Points, earlier: "LossCalculator | None" = None) -> None:
        """It carries on from the `earlier` one, which must be of the same topology."""
        self.points = points
        self.counters: Counters = Counters(points, earlier.counters if earlier else None)
        spans: dict[Kind, dict[Key, tuple[int, int]]] = {kind: {} for kind in Kind}
        for kind, key, rows in (*self._fabric_spans(), *self._flow_spans()):
            spans[kind][key] = rows
        # A flow enters and leaves at the same counters whatever its path, so a reroute costs
        # its account nothing. A hop's key holds the path, and starts afresh.
        self._spans: dict[Kind, Spans] = {
            kind: Spans(
                spans[kind],
                earlier._spans[kind] if earlier else None,
                slice(2 if kind is Kind.FLOWS else None),
            )
            for kind in Kind
        }
        edge = {key[0]: index for index, key in enumerate(spans[Kind.EDGES])}
        self._source = np.array([edge[key[0]] for key in spans[Kind.FLOWS]], np.int64)
        self._announced = np.bincount([edge[src] for src, _ in points.routes], None, len(edge))
        self._is_nic = np.array([port in points.topology.nic_index for port in edge], bool)
        self._answers = np.zeros(len(edge), bool)
        self._answers[[edge[dst] for _, dst in points.routes]] = True
        self._grace: Ints = earlier._grace.copy() if earlier else np.zeros(len(edge), np.int64)
        """The blocks in which a NIC's new flows may have sent before they had counters."""
        known = earlier.points.routes.keys() if earlier else set()
        self._grace[[edge[src] for src, _ in points.routes.keys() - known]] = len(COLOURS)

    def note(self) -> None:
        for spans in self._spans.values():
            spans.note(self.counters)

    def close(self, colour: int) -> dict[Kind, Table]:
        tables = {
            kind: spans.close(
                self.counters, colour, len(Column) if kind in (Kind.LINKS, Kind.EDGES) else COUNTED
            )
            for kind, spans in self._spans.items()
        }
        self._find_unannounced(tables[Kind.EDGES], tables[Kind.FLOWS])
        return tables

    def _find_unannounced(self, edges: Table, flows: Table) -> None:
        """What a NIC sent beyond its announced flows, where all of those are known."""
        announced = np.zeros((COUNTED, len(edges.keys)), np.int64)
        for column in (Column.KNOWN, Column.PACKETS, Column.BYTES):
            np.add.at(announced[column], self._source, flows.values[column])
        packets, size = (edges.values[c] - announced[c] for c in (Column.PACKETS, Column.BYTES))
        is_sure = self._is_nic & (announced[Column.KNOWN] == self._announced) & (self._grace == 0)
        is_excused = self._answers & (size <= ANSWER_BYTES * packets)
        edges.values[Column.UNANNOUNCED] = np.maximum(packets, 0) * (is_sure & ~is_excused)
        # A block that is told late holds what its interval did, so only a known one ends the grace.
        self._grace -= (self._grace > 0) & (announced[Column.KNOWN] == self._announced)

    def _fabric_spans(self) -> Iterator[_Span]:
        topology, counters = self.points.topology, self.counters
        for name in (switch.name for switch in topology.switches):
            came, went = (counters.total_row(name, t) for t in (Tally.ARRIVED, Tally.LEFT))
            yield Kind.SWITCHES, (name,), (came, went)
            for port in topology.ports[name]:
                left = counters.port_row(port, Tally.LEFT)
                if (peer := topology.peer(port)) in topology.nic_index:
                    arrived = counters.port_row(port, Tally.ARRIVED)
                    yield Kind.EDGES, (peer,), (arrived, arrived)
                    yield Kind.EDGES, (port,), (left, left)
                else:
                    yield Kind.LINKS, (port,), (left, counters.port_row(peer, Tally.ARRIVED))

    def _flow_spans(self) -> Iterator[_Span]:
        points = self.points
        for pair, route in points.routes.items():
            stops = [
                (s, self.counters.row(s, points.slots[s][pair])) for s in points.counting(pair)
            ]
            if stops:
                key = (*pair, ",".join(route.jobs), *route.path)
                yield Kind.FLOWS, key, (stops[0][1], stops[-1][1])
            if stops[2:]:
                path = " ".join(route.path)
                for (here, first), (there, second) in pairwise(stops):
                    yield Kind.HOPS, (*pair, here, there, path), (first, second)
