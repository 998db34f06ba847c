"""The CONFIG_DB entries that make a SONiC switch's ports lossless for RoCE.

`config load` merges them into the switch's configuration field by field, and deletes nothing. So
each must have the key that the switch already uses for that thing: the key in its config_db.json if
that is given, and else the one that SONiC ships. Pools and queue buffers stay as the chip has them.
"""

import math
from collections.abc import Iterable
from itertools import groupby
from typing import Any

from aidc.formats.sonic import Tables
from aidc.topology import Link
from aidc_flowctl import dcqcn
from aidc_flowctl.audit.lookup import USUAL_METRES, Lookup
from aidc_flowctl.audit.profiles import Profile, cable_metres
from aidc_flowctl.frames import CNP_DSCP, DATA_DSCP, DATA_PRIORITY

_SHIPPED_NAME = "AZURE"
"""Of the QoS maps and the list of cable lengths."""
_SHIPPED_PRIORITIES = "3,4"
_SHIPPED_SHORTEST_METRES = 5
_POOL = "ingress_lossless_pool"

_DATA, _CNP = str(DATA_PRIORITY), str(CNP_DSCP >> 3)
_MAPS = {
    "dscp_to_tc_map": ("DSCP_TO_TC_MAP", {str(DATA_DSCP): _DATA, str(CNP_DSCP): _CNP}),
    "tc_to_pg_map": ("TC_TO_PRIORITY_GROUP_MAP", {_DATA: _DATA}),
    "tc_to_queue_map": ("TC_TO_QUEUE_MAP", {_DATA: _DATA, _CNP: _CNP}),
    "pfc_to_queue_map": ("MAP_PFC_PRIORITY_TO_QUEUE", {_DATA: _DATA}),
}
"""By the field of a port that names a map: the map's table, and the entries that RoCE needs."""


class Fragment:
    """What to merge into one switch's configuration. The result is in `tables`."""

    def __init__(self, present: Tables, lookup: Lookup, ports_in_use: int) -> None:
        """`present` is as much of the switch's configuration as is known."""
        self.tables: Tables = {}
        self._present, self._lookup = present, lookup
        # As `pfcwd start_default` has it: 200 ms for each 32 ports.
        ports = max(ports_in_use, len(present.get("PORT", ())))
        self._watchdog_ms = min(200 * math.ceil(ports / 32), 5000)

    def add_port(self, name: str, link: Link, *, pfc: bool, marks: bool) -> None:
        qos = self._has("PORT_QOS_MAP", name)
        for field, (table, entries) in _MAPS.items():
            map_name = str(qos.get(field, _SHIPPED_NAME))
            self._set(table, map_name, entries)
            self._set("PORT_QOS_MAP", name, {field: map_name})
        for field in ("pfc_enable", "pfcwd_sw_enable"):
            priorities = {_DATA, *str(qos.get(field) or _SHIPPED_PRIORITIES).split(",")}
            self._set("PORT_QOS_MAP", name, {field: ",".join(sorted(priorities)) if pfc else ""})
        if pfc:
            self._add_headroom(name, link)
            self._add_watchdog(name)

        marking = f"aidc_ecn_{round(link.capacity / 1e6)}" if marks else "aidc_no_ecn"
        self._set("WRED_PROFILE", marking, _marking(link.capacity) if marks else _NO_MARKING)
        self._set("QUEUE", self._queue(name, _DATA), {"wred_profile": marking})
        self._set("SCHEDULER", "aidc_strict", {"type": "STRICT"})
        self._set("QUEUE", self._queue(name, _CNP), {"scheduler": "aidc_strict"})

    def _add_headroom(self, name: str, link: Link) -> None:
        """Set the cable's length, and never to less than the switch may have now."""
        metres = cable_metres(link)
        key = next(iter(self._present.get("CABLE_LENGTH", ())), _SHIPPED_NAME)
        written = str(self._has("CABLE_LENGTH", key).get(name)).removesuffix("m")
        if not written.isdecimal() and metres <= _SHIPPED_SHORTEST_METRES:
            return
        now = int(written) if written.isdecimal() else USUAL_METRES
        model = self._has("DEVICE_METADATA", "localhost").get("buffer_model")
        if model == "dynamic" or (written.isdecimal() and now >= metres and not self._lookup.own):
            # The switch works out the headroom for this length by itself.
            self._set("CABLE_LENGTH", key, {name: f"{max(now, metres)}m"})
            return
        row = self._lookup.row(link.capacity, metres, now)
        self._set("CABLE_LENGTH", key, {name: row.cable})
        if not self._lookup.switch_has(row):
            self._add_profile(name, row)

    def _add_profile(self, name: str, row: Profile) -> None:
        """SONiC reads its table only when it starts, so a new row is also written as a profile."""
        mode = self._has("BUFFER_POOL", _POOL).get("mode", "dynamic")
        profile = {
            "pool": _POOL,
            "size": str(row.size_bytes),
            "xon": str(row.xon_bytes),
            "xoff": str(row.xoff_bytes),
            f"{mode}_th": row.threshold,
        } | ({"xon_offset": row.xon_offset} if row.xon_offset else {})
        own = str(self._has("BUFFER_PROFILE", row.name).get("xoff"))
        if not own.isdecimal() or int(own) < row.xoff_bytes:
            self._set("BUFFER_PROFILE", row.name, profile)
        priorities = self.tables["PORT_QOS_MAP"][name]["pfc_enable"].split(",")
        for groups in _ranges(int(priority) for priority in priorities if priority.isdecimal()):
            self._set("BUFFER_PG", f"{name}|{groups}", {"profile": row.name})

    def _add_watchdog(self, name: str) -> None:
        """The timers that a switch has are kept. None may be shorter than the polling interval."""
        self._set("FLEX_COUNTER_TABLE", "PFCWD", {"FLEX_COUNTER_STATUS": "enable"})
        poll = str(self._has("PFC_WD", "GLOBAL").get("POLL_INTERVAL"))
        if not poll.isdecimal():
            poll = str(min(self._watchdog_ms, 1000))
            self._set("PFC_WD", "GLOBAL", {"POLL_INTERVAL": poll})
        if not self._has("PFC_WD", name):
            time = str(max(self._watchdog_ms, int(poll)))
            entry = {"action": "drop", "detection_time": time, "restoration_time": time}
            self._set("PFC_WD", name, entry)

    def _queue(self, name: str, queue: str) -> str:
        """The key of a port's queue. The switch may have it in a range, such as ``3-4``."""
        ranges = (f"{name}|{a}-{b}" for a in range(int(queue) + 1) for b in range(int(queue), 16))
        return next((key for key in ranges if self._has("QUEUE", key)), f"{name}|{queue}")

    def _has(self, table: str, key: str) -> dict[str, Any]:
        return self._present.get(table, {}).get(key, {})

    def _set(self, table: str, key: str, values: dict[str, str]) -> None:
        self.tables.setdefault(table, {}).setdefault(key, {}).update(values)


def _ranges(numbers: Iterable[int]) -> list[str]:
    """As SONiC keys priority groups: 2, 3, 4 and 6 become ``2-4`` and ``6``."""
    grouped = groupby(enumerate(sorted(numbers)), key=lambda pair: pair[1] - pair[0])
    runs = ([number for _, number in run] for _, run in grouped)
    return [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]


_NO_MARKING = {"ecn": "ecn_none", "wred_green_enable": "false"}
"""A merge cannot take a queue's profile away, and so marking is turned off by another profile."""


def _marking(capacity: float) -> dict[str, str]:
    return {
        "ecn": "ecn_all",
        "wred_green_enable": "true",
        "green_min_threshold": str(round(capacity / 8 * dcqcn.MARK_FROM_SECONDS)),
        "green_max_threshold": str(round(capacity / 8 * dcqcn.MARK_ALL_SECONDS)),
        "green_drop_probability": str(round(100 * dcqcn.MARK_PROBABILITY)),
    }
