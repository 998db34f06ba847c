"""Counting and probing over OpenFlow.

The counters are meters, not the rules' own. Open vSwitch credits packets to rules afterwards, by
what the tables say then, so every flip and reroute would move some to the wrong rule. A meter
counts each packet as it passes.
"""

import asyncio
import itertools
import struct
import time
from collections import deque
from collections.abc import Iterable, Set
from typing import Any

import numpy as np
from os_ken.ofproto import ofproto_v1_3 as ofp
from os_ken.ofproto import ofproto_v1_3_parser as parser

from aidc.fields import Port
from aidc_controller.southbound.device import SwitchError
from aidc_controller.southbound.openflow import codec, counting
from aidc_controller.southbound.openflow.codec import PROTOCOL
from aidc_controller.southbound.openflow.cookies import COOKIE_MASK, COUNTING_COOKIE
from aidc_controller.southbound.openflow.counting import FIRST_METER, meter
from aidc_controller.southbound.openflow.session import Session
from aidc_controller.southbound.openflow.values import Count, Rule
from aidc_flowctl.accounting.counters import Ints
from aidc_flowctl.accounting.marking import MAX_SLOTS, Points
from aidc_flowctl.accounting.port_counts import PortCounts

METER_STATS = np.dtype(
    {
        "names": ["id", "length", "rules", "packets", "bytes"],
        "formats": [">u4", ">u2", ">u4", ">u8", ">u8"],
        "offsets": [0, 4, 12, 16, 24],
        "itemsize": ofp.OFP_METER_STATS_SIZE + ofp.OFP_METER_BAND_STATS_SIZE,
    }
)
"""Of a meter with one band."""

_PORT_STATS = struct.Struct("!I4x8Q40x")
"""A port's number, and its counters in the order of `PortCounts`."""
_NEVER_REACHED = parser.OFPMeterBandDrop(rate=2**32 - 1)
"""Packets a second: three times what 800G can carry."""
_OURS = range(FIRST_METER, meter(MAX_SLOTS, 0))
_MAX_HEARD = 4096
_CHECK_MARK_SECONDS = 30.0
_epochs = itertools.count(1)


class OpenFlowInstruments:
    """The messages that count and probe on one connection. They go by port numbers.

    These rules have a cookie of their own, so the reconciler does not see them.
    """

    def __init__(self, session: Session) -> None:
        self.epoch = next(_epochs)
        self.announced: object = None
        """What the observer knew of the switch when it last sent LLDP frames through it."""
        self._session = session
        self._counting: tuple[Points, frozenset[Rule]] | None = None
        self._heard: deque[tuple[int, bytes]] = deque(maxlen=_MAX_HEARD)
        self._rules: Set[Rule] | None = None
        """None while they are not known."""
        self._mark: Rule | None = None
        self._check_mark_at = time.monotonic() + _CHECK_MARK_SECONDS
        self._meters: set[int] = set()

    @property
    def is_counting(self) -> bool:
        return self._counting is not None

    async def count(self, points: Points, name: str, colour: int, sampled: Set[Port]) -> None:
        """Hold the rules that count at the points of the switch with this name."""
        known, rules = self._counting or (None, frozenset())
        if known is not points and not (known and points.are_same_at(name, known)):
            rules = await asyncio.to_thread(counting.counting, points, name)
        self._counting = points, rules
        if sampled:
            rules = rules.union(counting.sampling(points.topology, sampled))
        await self.hold(rules, counting.mark(points.topology, name, colour))

    async def hold(self, rules: Set[Rule], mark: Rule | None = None) -> None:
        """Hold just these rules, and their meters. The same set as last time costs nothing."""
        known, self._rules = self._rules, None
        if known is not rules and known != rules:
            held = await self._read() if known is None else {*known, *filter(None, [self._mark])}
            await self._change(held, rules, mark)
            self._mark = mark if mark in held else None
        if mark and time.monotonic() > self._check_mark_at:
            # No meter would tell that someone had removed this rule.
            self._check_mark_at = time.monotonic() + _CHECK_MARK_SECONDS
            self._mark = mark if mark in await self._rules_in(mark.table) else None
        if mark and mark != self._mark:
            await self._modify([mark], ofp.OFPFC_ADD)
        self._rules, self._mark = rules, mark

    async def colour_counts(self) -> Ints:
        found = meters_in(await self._body(parser.OFPMeterStatsRequest(PROTOCOL)))
        if self._rules is not None and len(found := found[found[:, 3] > 0]) < len(self._meters):
            # Someone has removed rules of ours, and what passed since then is uncounted.
            self._rules, self.epoch = None, next(_epochs)
        found[:, 0] -= FIRST_METER
        return found[:, :3]

    async def ports(self) -> dict[int, PortCounts]:
        body = await self._body(parser.OFPPortStatsRequest(PROTOCOL))
        if len(body) % _PORT_STATS.size:
            raise SwitchError("its port counters cannot be understood")
        # All ones stands for a counter that the port lacks.
        return {
            number: PortCounts(*(None if count == 2**64 - 1 else count for count in counts))
            for number, *counts in _PORT_STATS.iter_unpack(body)
        }

    async def send(self, frames: Iterable[tuple[int, bytes]]) -> None:
        def packet_out(port: int, frame: bytes) -> Any:
            way = [parser.OFPActionOutput(port)]
            return parser.OFPPacketOut(PROTOCOL, ofp.OFP_NO_BUFFER, ofp.OFPP_CONTROLLER, way, frame)

        await self._confirm(itertools.starmap(packet_out, frames))

    def hear(self, port: int, frame: bytes) -> None:
        self._heard.append((port, frame))

    def take_heard(self) -> list[tuple[int, bytes]]:
        """The frames that have come since the last call, each with its port."""
        return [self._heard.popleft() for _ in range(len(self._heard))]

    async def _read(self) -> set[Rule]:
        meters = meters_in(await self._body(parser.OFPMeterStatsRequest(PROTOCOL)))
        self._meters = set(meters[:, 0].tolist())
        return await self._rules_in(ofp.OFPTT_ALL)

    async def _rules_in(self, table: int) -> set[Rule]:
        ours = {"cookie": COUNTING_COOKIE, "cookie_mask": COOKIE_MASK}
        body = await self._body(parser.OFPFlowStatsRequest(PROTOCOL, table_id=table, **ours))
        try:
            return set(codec.rules_in(body))
        except Exception as error:
            raise SwitchError(f"its tables cannot be understood: {error!r}") from None

    async def _change(self, held: Set[Rule], rules: Set[Rule], mark: Rule | None) -> None:
        """What is stale goes first, to make room: forwarding depends on none of these rules."""
        meters = {a.meter for rule in rules for a in rule.actions if isinstance(a, Count)}
        stale = (rule for rule in held - rules if not mark or rule.slot != mark.slot)
        await self._modify(stale, ofp.OFPFC_DELETE_STRICT)
        await self._confirm(
            [
                *(_meter_mod(ofp.OFPMC_DELETE, gone) for gone in self._meters - meters),
                *(_meter_mod(ofp.OFPMC_ADD, new) for new in meters - self._meters),
            ]
        )
        self._meters = meters
        await self._modify(rules - held, ofp.OFPFC_ADD)

    async def _modify(self, rules: Iterable[Rule], command: int) -> None:
        await self._session.confirm(
            lambda xid: (codec.flow_mod(rule, command, xid, COUNTING_COOKIE) for rule in rules)
        )

    async def _confirm(self, messages: Iterable[Any]) -> None:
        await self._session.confirm(lambda xid: (codec.serialise(m, xid) for m in messages))

    async def _body(self, request: Any) -> bytes:
        parts = self._session.multipart(request)
        return b"".join([part[ofp.OFP_MULTIPART_REPLY_SIZE :] async for part in parts])


def meters_in(body: bytes) -> Ints:
    """Our meters in a statistics reply: the id, packets, bytes and rules of each."""
    size = METER_STATS.itemsize
    if len(body) % size or (np.frombuffer(body, METER_STATS)["length"] != size).any():
        body = _with_one_band(body)
    stats = np.frombuffer(body, METER_STATS)
    stats = stats[(stats["id"] >= _OURS.start) & (stats["id"] < _OURS.stop)]
    found = np.stack([stats[n].astype(np.int64) for n in ("id", "packets", "bytes", "rules")], 1)
    # Without its top bit, a counter wraps sooner, and a wrap is handled.
    return found & (2**63 - 1)


def _with_one_band(body: bytes) -> bytes:
    kept, start = [], 0
    while start < len(body):
        length = int.from_bytes(body[start + 4 : start + 6])
        if length < ofp.OFP_METER_STATS_SIZE or start + length > len(body):
            raise SwitchError("its meters cannot be understood")
        if length == METER_STATS.itemsize:
            kept.append(body[start : start + length])
        start += length
    return b"".join(kept)


def _meter_mod(command: int, number: int) -> Any:
    bands = [_NEVER_REACHED] if command == ofp.OFPMC_ADD else []
    return parser.OFPMeterMod(PROTOCOL, command, ofp.OFPMF_PKTPS | ofp.OFPMF_STATS, number, bands)
