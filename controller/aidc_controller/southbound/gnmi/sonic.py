"""Reads SONiC's own Redis databases, which its gNMI server offers under the origin sonic-db.

A path is /DATABASE/localhost/TABLE[/KEY], and its value is JSON in which every number is text. One
Get may name several paths of one database, and fails whole if any of their keys is absent.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any

from aidc_controller.southbound.gnmi import messages_pb2 as gnmi
from aidc_controller.southbound.gnmi.connection import Connection, NotOfferedError
from aidc_controller.southbound.gnmi.schema import Counters, Interface, Lldp, Neighbour
from aidc_controller.southbound.gnmi.tree import Tree, count, total, value_of
from aidc_flowctl.accounting.port_counts import PortCounts

ORIGIN = "sonic-db"
"""Also the name of the model by which the server says that it offers this origin."""

_PORT_IDS, _QUEUE_IDS = "COUNTERS_PORT_NAME_MAP", "COUNTERS_QUEUE_NAME_MAP"
_PRIORITIES = range(8)
_IS_UP = {"up": True, "down": False}


class Sonic:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._port_ids: Tree = {}
        """The key of each port's row of counters. Keys change when SONiC restarts its chip."""

    async def interfaces(self) -> dict[str, Interface]:
        ports = (await self._get("APPL_DB", ["PORT_TABLE"])).get("PORT_TABLE", {})
        return {
            name: Interface(
                _IS_UP.get(row.get("oper_status")), row.get("flap_count"), str(row.get("alias", ""))
            )
            for name, row in ports.items()
            if name not in ("PortConfigDone", "PortInitDone")
        }

    async def counters(
        self, names: Collection[str]
    ) -> tuple[dict[str, Counters], dict[str, Interface]]:
        if not self._port_ids:
            self._port_ids = await self._table("COUNTERS_DB", _PORT_IDS)
        ids = {name: self._port_ids[name] for name in names if name in self._port_ids}
        wanted = [_PORT_IDS, *(f"COUNTERS/{key}" for key in ids.values())]
        rows = await self._optional("COUNTERS_DB", wanted)
        self._port_ids = rows.get(_PORT_IDS, {})
        counters = {
            name: Counters(_port_counts(rows[key]), key)
            for name, key in ids.items()
            if key in rows and self._port_ids.get(name) == key
        }
        return counters, await self.interfaces()

    async def queue_drops(self, names: Collection[str]) -> dict[str, int]:
        queues = defaultdict[str, list[str]](list)
        for queue, key in (await self._table("COUNTERS_DB", _QUEUE_IDS)).items():
            if (name := queue.partition(":")[0]) in names:
                queues[name].append(key)
        drops = {}
        # One port at a time, as a queue that has no counters would spoil the answer for all.
        for name, keys in queues.items():
            rows = await self._optional("COUNTERS_DB", (f"COUNTERS/{key}" for key in keys))
            drops[name] = total(
                count(r.get("SAI_QUEUE_STAT_DROPPED_PACKETS")) for r in rows.values()
            )
        return {name: dropped for name, dropped in drops.items() if dropped is not None}

    async def lldp(self) -> Lldp:
        # Each port announces its alias as its id. Its description is free text.
        neighbours = {
            name: Neighbour(str(row.get("lldp_rem_sys_name", "")), (str(row["lldp_rem_port_id"]),))
            for name, row in (await self._table("APPL_DB", "LLDP_ENTRY_TABLE")).items()
            if "lldp_rem_port_id" in row
        }
        device = await self._optional("CONFIG_DB", ["DEVICE_METADATA/localhost/hostname"])
        return Lldp(str(device.get("hostname", "")), neighbours)

    async def routes(self) -> dict[str, set[str]] | None:
        if not (routes := await self._table("APPL_DB", "ROUTE_TABLE")):
            return None
        has_groups = any(row.get("nexthop_group") for row in routes.values())
        groups = await self._table("APPL_DB", "NEXTHOP_GROUP_TABLE") if has_groups else {}

        def interfaces(row: Tree) -> set[str]:
            hops = groups.get(row.get("nexthop_group", ""), row)
            return set(hops.get("ifname", "").split(",")) - {""}

        # SONiC writes a host route without its length.
        return {key if "/" in key else f"{key}/32": interfaces(row) for key, row in routes.items()}

    async def _get(self, database: str, paths: Iterable[str]) -> dict[str, Any]:
        """Each path's value, by the path's last element."""
        steps = ((database, "localhost", *text.split("/")) for text in paths)
        notifications = await self._connection.get(
            gnmi.Path(origin=ORIGIN, elements=(gnmi.Element(name=name) for name in names))
            for names in steps
        )
        updates = (update for each in notifications for update in each.updates)
        return {update.path.elements[-1].name: value_of(update) for update in updates}

    async def _optional(self, database: str, paths: Iterable[str]) -> dict[str, Any]:
        try:
            return await self._get(database, paths)
        except NotOfferedError:
            return {}

    async def _table(self, database: str, table: str) -> Tree:
        return dict((await self._optional(database, [table])).get(table, {}))


def _port_counts(row: Tree) -> PortCounts:
    def stat(*names: str) -> int | None:
        return total(count(row.get(f"SAI_PORT_STAT_{name}")) for name in names)

    def pauses(way: str) -> int | None:
        """A chip may count only some of the priorities."""
        counts = (stat(f"PFC_{priority}_{way}_PKTS") for priority in _PRIORITIES)
        return total(each for each in counts if each is not None)

    return PortCounts(
        received_packets=stat("IF_IN_UCAST_PKTS", "IF_IN_NON_UCAST_PKTS"),
        sent_packets=stat("IF_OUT_UCAST_PKTS", "IF_OUT_NON_UCAST_PKTS"),
        received_bytes=stat("IF_IN_OCTETS"),
        sent_bytes=stat("IF_OUT_OCTETS"),
        received_errors=stat("IF_IN_ERRORS"),
        sent_errors=stat("IF_OUT_ERRORS"),
        received_discards=stat("IF_IN_DISCARDS"),
        sent_discards=stat("IF_OUT_DISCARDS"),
        received_unicast=stat("IF_IN_UCAST_PKTS"),
        sent_unicast=stat("IF_OUT_UCAST_PKTS"),
        received_pauses=pauses("RX"),
        sent_pauses=pauses("TX"),
    )
