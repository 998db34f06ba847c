"""Reads a switch by OpenConfig's models. They have no counter of PFC frames.

Each reading is a subscription of mode ONCE, since some switches answer Get for configuration only.
"""

from collections.abc import Collection
from typing import Any

from aidc_controller.southbound.gnmi import messages_pb2 as gnmi
from aidc_controller.southbound.gnmi.connection import Connection, NotOfferedError
from aidc_controller.southbound.gnmi.schema import Counters, Interface, Lldp, Neighbour
from aidc_controller.southbound.gnmi.tree import Tree, at, count, entries, path, total, tree_of
from aidc_flowctl.accounting.port_counts import PortCounts

_ENCODINGS = (gnmi.JSON_IETF, gnmi.PROTO, gnmi.JSON)
"""In order of preference."""
_INSTANCES = "network-instances/network-instance"


class OpenConfig:
    def __init__(self, connection: Connection, offered: Collection[int]) -> None:
        self._connection = connection
        self._encoding = next((each for each in _ENCODINGS if each in offered), gnmi.JSON)

    async def interfaces(self) -> dict[str, Interface]:
        return (await self.counters(()))[1]

    async def counters(
        self, names: Collection[str]
    ) -> tuple[dict[str, Counters], dict[str, Interface]]:
        tree = await self._read("/interfaces/interface[name=*]/state")
        states = {n: entries(i, "state") for n, i in entries(tree, "interfaces/interface").items()}
        counters = {name: entries(states.get(name), "counters") for name in names}
        return (
            {name: _counters(leaves) for name, leaves in counters.items() if leaves},
            {name: _interface(state) for name, state in states.items()},
        )

    async def queue_drops(self, names: Collection[str]) -> dict[str, int]:
        leaf = "/qos/interfaces/interface[interface-id=*]/output/queues/queue[name=*]/state"
        found = entries(await self._optional(f"{leaf}/dropped-pkts"), "qos/interfaces/interface")
        queues = {name: entries(found.get(name), "output/queues/queue").values() for name in names}
        drops = {
            name: total(count(at(queue, "state/dropped-pkts")) for queue in own)
            for name, own in queues.items()
        }
        return {name: dropped for name, dropped in drops.items() if dropped is not None}

    async def lldp(self) -> Lldp:
        tree, neighbours = await self._optional("/lldp"), {}
        for name, interface in entries(tree, "lldp/interfaces/interface").items():
            # With two neighbours, one is stale or a bridge lies between, and neither can be used.
            if len(heard := entries(interface, "neighbors/neighbor")) == 1:
                state = entries(next(iter(heard.values())), "state")
                system, *port_names = (
                    str(state.get(leaf, ""))
                    for leaf in ("system-name", "port-id", "port-description")
                )
                neighbours[name] = Neighbour(system, tuple(port_names))
        return Lldp(str(at(tree, "lldp/state/system-name") or ""), neighbours)

    async def routes(self) -> dict[str, set[str]] | None:
        instances = entries(await self._optional(f"/{_INSTANCES}[name=*]/state/type"), _INSTANCES)
        kinds = {name: _identity(at(each, "state/type")) for name, each in instances.items()}
        name = next((name for name, kind in kinds.items() if kind == "DEFAULT_INSTANCE"), None)
        if name is None:
            return None
        tree = await self._optional(f"/{_INSTANCES}[name={name}]/afts")
        if not (afts := entries(entries(tree, _INSTANCES).get(name), "afts")):
            return None
        hops = entries(afts, "next-hops/next-hop")
        interface = {key: at(hop, "interface-ref/state/interface") for key, hop in hops.items()}
        groups = {
            key: {str(interface[i]) for i in entries(g, "next-hops/next-hop") if interface.get(i)}
            for key, g in entries(afts, "next-hop-groups/next-hop-group").items()
        }
        return {
            prefix: groups.get(str(at(route, "state/next-hop-group")), set())
            for prefix, route in entries(afts, "ipv4-unicast/ipv4-entry").items()
        }

    async def _read(self, text: str) -> Tree:
        wanted = path(text, "openconfig")
        return tree_of(await self._connection.subscribe_once(wanted, self._encoding))

    async def _optional(self, text: str) -> Tree:
        try:
            return await self._read(text)
        except NotOfferedError:
            return {}


def _interface(state: Tree) -> Interface:
    status = _identity(state.get("oper-status", "UNKNOWN"))
    transitions = at(state, "counters/carrier-transitions")
    changes = state.get("last-change") if transitions is None else transitions
    return Interface(None if status == "UNKNOWN" else status == "UP", changes)


def _counters(leaves: Tree) -> Counters:
    def leaf(name: str) -> int | None:
        return count(leaves.get(name))

    def packets(way: str) -> int | None:
        parts = (leaf(f"{way}-{kind}-pkts") for kind in ("unicast", "multicast", "broadcast"))
        return leaf(f"{way}-pkts") if f"{way}-pkts" in leaves else total(parts)

    counts = PortCounts(
        received_packets=packets("in"),
        sent_packets=packets("out"),
        received_bytes=leaf("in-octets"),
        sent_bytes=leaf("out-octets"),
        received_errors=leaf("in-errors"),
        sent_errors=leaf("out-errors"),
        received_discards=leaf("in-discards"),
        sent_discards=leaf("out-discards"),
        received_unicast=leaf("in-unicast-pkts"),
        sent_unicast=leaf("out-unicast-pkts"),
    )
    return Counters(counts, leaves.get("last-clear"))


def _identity(value: Any) -> str:
    """An enumeration's or identity's name, without its module."""
    return str(value).rpartition(":")[2]
