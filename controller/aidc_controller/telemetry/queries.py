"""Answers from history. They do no I/O, and on a large fabric they belong in a thread."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import fields
from functools import reduce
from operator import add
from socket import inet_aton
from statistics import median

import numpy as np

from aidc.errors import InputError, suggestion
from aidc.fields import Port
from aidc.plan import PlannedFlow
from aidc.status import ControllerError, Reason
from aidc.telemetry import (
    Delay,
    FlowLoss,
    Hop,
    LinkLoss,
    Loss,
    PathSource,
    PortStatus,
    SwitchLoss,
    Trace,
)
from aidc.topology import Driver, Topology, node_of
from aidc_controller.planning.fabric import LiveFabric
from aidc_controller.state.revision import Revision
from aidc_flowctl.accounting.delay import Journey, Timing
from aidc_flowctl.accounting.figures import (
    Column,
    Figures,
    Key,
    Kind,
    PortColumn,
    Table,
    intervals_measuring,
)
from aidc_flowctl.accounting.marking import Pair
from aidc_flowctl.accounting.port_counts import PortCounts
from aidc_te.routing import Routes

_LOSSES = (
    (Column.LOST, "lost_packets"),
    (Column.LOST_BYTES, "lost_bytes"),
    (Column.SILENT, "silent_packets"),
    (Column.SILENT, "max_silent_packets"),
    (Column.CONGESTION, "congestion_packets"),
    (PortColumn.ERRORS, "error_packets"),
)
"""The fields of `LinkLoss` that may not have been measured."""


def loss(
    topology: Topology,
    entries: Sequence[Figures],
    limit: int,
    job: str = "",
    planned: Iterable[PlannedFlow] = (),
) -> Loss:
    """`planned` are the job's flows, whose paths stand in where no flow was counted."""
    if not entries:
        return Loss()
    flows = _total(entries, Kind.FLOWS)
    links, edges = _total(entries, Kind.LINKS), _total(entries, Kind.EDGES)
    if job:
        flows = flows.where(lambda key: job in key[2].split(","))
        paths = [key[3:] for key in flows.keys] or [flow.path for flow in planned]
        ports = {port for path in paths for port in path}
        links, edges = (table.where(lambda key: key[0] in ports) for table in (links, edges))
    return Loss(
        entries[0].start,
        entries[-1].end,
        tuple(_links(topology, entries, Kind.LINKS, links.worst(limit))),
        tuple(_links(topology, entries, Kind.EDGES, edges.worst(limit))),
        tuple(
            SwitchLoss(name, row[Column.PACKETS], row[Column.LOST])
            for (name,), row in _total(entries, Kind.SWITCHES).worst(limit).having(Column.LOST)
        ),
        tuple(_flows(flows, limit)),
    )


def of_ports(topology: Topology, entries: Sequence[Figures], ports: Collection[Port]) -> Loss:
    links, edges = (
        tuple(_links(topology, entries, kind, _total(entries, kind).where(lambda k: k[0] in ports)))
        for kind in (Kind.LINKS, Kind.EDGES)
    )
    return Loss(entries[0].start, entries[-1].end, links, edges)


def delay(topology: Topology, journeys: Iterable[Journey], first: str, second: str) -> Delay:
    """Of the packets that went from the first switch to the second, whatever the clocks say."""
    seconds, links = [], []
    for journey in journeys:
        way = journey.way(topology, first, second)
        if way and (taken := journey.seconds(first, second)) is not None:
            seconds.append(taken)
            links = [topology.link[port] for port in way]
    if not seconds:
        return Delay(first, second)
    timing = Timing.of(seconds)
    if not timing.is_possible(links):
        return Delay(first, second, len(seconds), None, timing.jitter, clock_offset=True)
    return Delay(first, second, len(seconds), max(timing.delay, 0), timing.jitter)


def path_of(
    topology: Topology,
    revision: Revision | None,
    entries: Sequence[Figures],
    journeys: Sequence[Journey],
    pair: Pair,
) -> tuple[Key, PathSource]:
    """The path that is in use in that revision or, without one, at the end of the entries."""
    if revision:
        flows = () if revision.state.operations.bypass else revision.flows
        towards = [flow for flow in flows if flow.dst == pair[1]]
        state = revision.state
        return present_path(topology, towards, lambda: LiveFabric.of(state).routes, journeys, pair)
    if planned := _past_path(entries, pair):
        return planned, PathSource.PLANNED
    if observed := _observed_path(topology, journeys, pair):
        return observed, PathSource.OBSERVED
    raise InputError.at(cause=f"history has no path from {pair[0]} to {pair[1]} at that time")


def present_path(
    topology: Topology,
    towards: Sequence[PlannedFlow],
    routes: Callable[[], Routes],
    journeys: Sequence[Journey],
    pair: Pair,
) -> tuple[Key, PathSource]:
    """`towards` are the flows in force that end where the pair does, in the order of the plan.

    `routes` may take long, so it is called only if the path is left to ECMP.
    """
    flow = next((flow for flow in towards if flow.src == pair[0]), None)
    if flow and flow.pinned:
        return flow.current_path, PathSource.PLANNED
    if observed := _observed_path(topology, journeys, pair):
        return observed, PathSource.OBSERVED
    pinned_ports = _pins_met(topology, towards, pair[0])
    if not (default := routes().ecmp_path(*pair, key=0, pinned_ports=pinned_ports)):
        raise ControllerError(Reason.NO_ROUTE, f"no route from {pair[0]} to {pair[1]}")
    return default, PathSource.DEFAULT


def _pins_met(topology: Topology, towards: Sequence[PlannedFlow], src: Port) -> Iterator[Port]:
    """The pins that steer a pair which is not pinned all the way. BGP's steer every sender."""
    for flow in towards:
        for port in flow.steered_ports if flow.pinned else flow.pinned_ports or ():
            if flow.src == src or topology.node[node_of(port)].driver is Driver.BGP:
                yield port


def _past_path(entries: Sequence[Figures], pair: Pair) -> Key:
    """The one that the last of the entries has for the pair."""
    keys = entries[-1].tables[Kind.FLOWS].keys if entries else ()
    return next((key[3:] for key in keys if key[:2] == pair), ())


def _observed_path(topology: Topology, journeys: Sequence[Journey], pair: Pair) -> Key:
    addresses = b"".join(inet_aton(topology.address[nic]) for nic in pair)
    first, last = (node_of(topology.peer(nic)) for nic in pair)
    for journey in reversed(journeys):
        if journey.addresses == addresses and (way := journey.way(topology, first, last)):
            return (pair[0], *way, topology.peer(pair[1]))
    return ()


def trace(
    topology: Topology, entries: Sequence[Figures], pair: Pair, path: Key, source: PathSource
) -> Trace:
    if not entries:
        return Trace(*pair, source, hops=tuple(Hop(_unmeasured(port)) for port in path))
    seen = of_ports(topology, entries, path)
    links = {link.port: link for link in (*seen.links, *seen.edges)}
    flows = _total(entries, Kind.FLOWS).where(lambda key: key[:2] == pair)
    spans = _total(entries, Kind.HOPS).where(lambda k: k[:2] == pair and k[4] == " ".join(path))
    # Where spans of several lengths end at one switch, the shortest places a loss best.
    order = {node_of(port): index for index, port in enumerate(path)}
    arrivals = {
        key[3]: (row[Column.PACKETS] - row[Column.LOST], row[Column.LOST])
        for key, row in sorted(spans.having(Column.KNOWN), key=lambda span: order[span[0][2]])
    }
    hops = (Hop(links.get(p) or _unmeasured(p), *arrivals.get(node_of(p), ())) for p in path)
    flow = next(_flows(flows, 1), None)
    return Trace(*pair, source, seen.start_time, seen.end_time, tuple(hops), flow)


def port_status(port: Port, is_up: bool, counts: PortCounts) -> PortStatus:
    errors = [each for each in (counts.received_errors, counts.sent_errors) if each is not None]
    found = counts._asdict() | {"errors": sum(errors) if errors else None}
    shown = [field.name for field in fields(PortStatus) if field.name in found]
    known = {name: count % 2**63 for name in shown if (count := found[name]) is not None}
    return PortStatus(port, is_up, **known, missing=tuple(n for n in shown if n not in known))


def nic_named(topology: Topology, field: str, name: str) -> Port:
    """By its own name, its address or its host's name."""
    known = {address: nic for nic, address in topology.address.items()}
    known |= {node_of(nic): nic for nic in reversed(topology.nics)}
    if name not in topology.address and name not in known:
        hint = suggestion(name, [*known, *topology.nics])
        raise InputError.at(field, cause=f"no NIC, host or address is {name!r:.260}{hint}")
    return known.get(name, name)


def switch_named(topology: Topology, field: str, name: str) -> str:
    if any(switch.name == name for switch in topology.switches):
        return name
    try:
        return node_of(topology.peer(nic_named(topology, field, name)))
    except InputError:
        cause = f"no node, NIC or address is {name!r:.260}{suggestion(name, topology.node)}"
        raise InputError.at(field, cause=cause) from None


def _unmeasured(port: Port) -> LinkLoss:
    return LinkLoss(port, missing=tuple(name for _, name in _LOSSES))


def _total(entries: Sequence[Figures], kind: Kind) -> Table:
    return reduce(add, (entry.tables[kind] for entry in entries))


def _links(
    topology: Topology, entries: Sequence[Figures], kind: Kind, total: Table
) -> Iterator[LinkLoss]:
    first_loss: dict[Key, float] = {}
    timings: dict[Key, list[list[float]]] = defaultdict(list)
    for entry in entries:
        for key, _ in entry.tables[kind].having(Column.LOST):
            first_loss.setdefault(key, entry.start)
        for key, row in entry.tables[kind].having(Column.TIMED):
            sums = row[Column.DELAY_NS], row[Column.JITTER_NS]
            timings[key].append([each / row[Column.TIMED] / 1e9 for each in sums])
    measured = intervals_measuring(total.values, kind)
    for index, (key, row) in enumerate(total.rows()):
        missing = tuple(name for column, name in _LOSSES if not measured[column][index])
        most = max(row[Column.SILENT], row[PortColumn.RISE] + row[PortColumn.SKEW])
        timing = [median(each) for each in zip(*timings[key], strict=True)] or [None, None]
        yield LinkLoss(
            port=key[0],
            peer=topology.peer(key[0]) if key[0] in topology.link else None,
            silent_packets=row[Column.SILENT],
            congestion_packets=row[Column.CONGESTION],
            unannounced_packets=row[Column.UNANNOUNCED],
            delay_seconds=timing[0],
            jitter_seconds=timing[1],
            clock_offset=bool(row[Column.IMPOSSIBLE]),
            first_loss_time=first_loss.get(key),
            error_packets=row[PortColumn.ERRORS],
            max_silent_packets=most,
            missing=missing,
            **_counts(row),
        )


def _flows(by_path: Table, limit: int) -> Iterator[FlowLoss]:
    place: dict[Key, int] = {}
    indexes = [place.setdefault(key[:3], len(place)) for key in by_path.keys]
    values = np.zeros((len(by_path.values), len(place)), np.int64)
    np.add.at(values.T, np.array(indexes, np.int64), by_path.values.T)
    for (src, dst, jobs), row in Table(tuple(place), values).worst(limit).rows():
        yield FlowLoss(src, dst, tuple(jobs.split(",")), **_counts(row))


def _counts(row: Sequence[int]) -> dict[str, int]:
    names = "known_periods", "unknown_periods", "packets", "bytes", "lost_packets", "lost_bytes"
    return dict(zip(names, row, strict=False))
