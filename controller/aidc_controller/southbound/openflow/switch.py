"""The device for an OpenFlow switch, and the life of its connection."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from os_ken.ofproto import ofproto_v1_3 as ofp
from os_ken.ofproto import ofproto_v1_3_parser as parser

from aidc.fields import Port
from aidc_controller.forwarding.intent import Switch
from aidc_controller.southbound.backend import Entries, Entry
from aidc_controller.southbound.device import SwitchError, SwitchEvents
from aidc_controller.southbound.openflow import codec
from aidc_controller.southbound.openflow.codec import PROTOCOL
from aidc_controller.southbound.openflow.cookies import COOKIE, COOKIE_MASK
from aidc_controller.southbound.openflow.instruments import OpenFlowInstruments
from aidc_controller.southbound.openflow.samples import sample_of
from aidc_controller.southbound.openflow.session import Session, parse
from aidc_controller.southbound.openflow.values import (
    GROUP_IDS,
    Group,
    Rule,
    rules_and_groups,
)

log = logging.getLogger(__name__)

HANDSHAKE_SECONDS = 30.0
SAMPLES_PER_SECOND = 200


class OpenFlowSwitch:
    """A `Device`. Requests that it does not cover can be made on its `session`."""

    def __init__(self, session: Session, events: SwitchEvents) -> None:
        self.session = session
        self.dpid, self.is_ready = 0, False
        self.live_ports: set[int] = set()
        self.fallen_ports: set[int] = set()
        """The ports that have gone down since the observer last emptied this set."""
        self._ports: dict[int, Any] = {}
        """The latest description of each port."""
        self._reports_liveness = self._is_admitted = False
        self.instruments = OpenFlowInstruments(session)
        self._events = events
        self._group_ids: set[int] = set()
        self._early_ports: list[bytes] | None = []

    async def serve(self, admit: Callable[[int], Awaitable[None]] | None = None) -> None:
        """Run the connection until it ends. `admit` gets the datapath id, and may wait or raise."""
        try:
            async with asyncio.timeout(HANDSHAKE_SECONDS):
                await self.session.greet()
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self.session.listen(self._on_event))
                tasks.create_task(self.session.keep_alive())
                async with asyncio.timeout(HANDSHAKE_SECONDS):
                    await self._introduce()
                if admit:
                    await admit(self.dpid)
                self._is_admitted = True
                await self._take_charge()
                self.is_ready = True
                self._events.connected(self)
        # os-ken's parsers meet garbage with errors of any type.
        except* Exception as errors:
            error = errors.exceptions[0]
            cause = "it hung up" if isinstance(error, EOFError) else str(error) or repr(error)
            log.info("the connection with %s ended: %s", self, cause)
        finally:
            self.session.close()
            self._events.disconnected(self)

    @property
    def id(self) -> int:
        return self.dpid

    def __str__(self) -> str:
        return f"datapath {self.dpid:016x}"

    def port_states(self, switch: Switch) -> dict[Port, bool]:
        return {port: each.number in self.live_ports for port, each in switch.ports.items()}

    async def read(self) -> Entries:
        try:
            rules, groups = await self._read()
        except SwitchError:
            raise
        except Exception as error:
            raise SwitchError(f"its tables cannot be understood: {error!r}") from None
        self._group_ids = {group.id for group in groups}
        entries = *map(Rule.entry, rules), *map(Group.entry, groups)
        return {entry.key: entry for entry in entries}

    async def apply(self, put: Sequence[Entry], delete: Sequence[Entry]) -> None:
        """A group is put before the rules and groups that use it, and is deleted after them."""
        rules, groups = rules_and_groups(put)
        await self._modify_groups(groups, ofp.OFPGC_ADD)
        self._group_ids.update(group.id for group in groups)
        await self._modify_rules(rules, ofp.OFPFC_ADD)
        rules, groups = rules_and_groups(delete)
        await self._modify_rules(rules, ofp.OFPFC_DELETE_STRICT)
        await self._modify_groups(groups[::-1], ofp.OFPGC_DELETE)
        self._group_ids.difference_update(group.id for group in groups)

    def caught_up(self) -> None:
        pass

    async def _read(self) -> tuple[list[Rule], list[Group]]:
        rules, groups = list[Rule](), list[Group]()
        request = parser.OFPFlowStatsRequest(PROTOCOL, cookie=COOKIE, cookie_mask=COOKIE_MASK)
        async for part in self.session.multipart(request):
            rules += codec.rules_in(part[ofp.OFP_MULTIPART_REPLY_SIZE :])
        async for part in self.session.multipart(parser.OFPGroupDescStatsRequest(PROTOCOL)):
            groups += (codec.group_of(g) for g in parse(part).body if g.group_id in GROUP_IDS)
        return rules, groups

    async def _modify_rules(self, rules: Sequence[Rule], command: int) -> None:
        if rules:
            await self.session.confirm(lambda xid: (codec.flow_mod(r, command, xid) for r in rules))

    async def _modify_groups(self, groups: Sequence[Group], command: int) -> None:
        def message(group: Group, xid: int) -> bytes:
            is_replaced = command == ofp.OFPGC_ADD and group.id in self._group_ids
            return codec.group_mod(group, ofp.OFPGC_MODIFY if is_replaced else command, xid)

        if groups:
            await self.session.confirm(lambda xid: (message(group, xid) for group in groups))

    async def _introduce(self) -> None:
        self.dpid = (await self.session.ask(parser.OFPFeaturesRequest(PROTOCOL))).datapath_id
        parts = self.session.multipart(parser.OFPPortDescStatsRequest(PROTOCOL))
        self._ports = {port.port_no: port async for part in parts for port in parse(part).body}
        self._judge_ports()
        # A status may be read before the list that it is newer than has been looked at.
        for status in self._early_ports or ():
            self._note_port(status)
        self._early_ports = None

    async def _take_charge(self) -> None:
        """Nothing is written to the switch before this."""
        # Rules that copy packets must not swamp the controller. A switch without this meter
        # answers with an error, and is left to its own limit.
        band = parser.OFPMeterBandDrop(rate=SAMPLES_PER_SECOND)
        self.session.send(
            parser.OFPMeterMod(
                PROTOCOL, ofp.OFPMC_ADD, ofp.OFPMF_PKTPS, ofp.OFPM_CONTROLLER, [band]
            )
        )

    def _on_event(self, kind: int, message: bytes) -> None:
        if kind == ofp.OFPT_PORT_STATUS and self._early_ports is not None:
            self._early_ports.append(message)
        elif kind == ofp.OFPT_PORT_STATUS:
            self._note_port(message)
            self._events.ports_changed(self)
        elif kind == ofp.OFPT_PACKET_IN and self._is_admitted:
            packet = parse(message)
            if sample := sample_of(packet.data):
                self._events.sampled(self, sample)
            else:
                self.instruments.hear(packet.match.get("in_port", 0), packet.data)

    def _note_port(self, message: bytes) -> None:
        status = parse(message)
        if status.reason == ofp.OFPPR_DELETE:
            self._ports.pop(status.desc.port_no, None)
        else:
            self._ports[status.desc.port_no] = status.desc
        self._judge_ports()

    def _judge_ports(self) -> None:
        """A port that has a carrier is still down if it is not live, as when BFD gets no answer.

        Some switches never mark a port as live, so the flag counts once this one has set it.
        """
        self._reports_liveness |= any(p.state & ofp.OFPPS_LIVE for p in self._ports.values())
        live = {
            number
            for number, port in self._ports.items()
            if not (port.state & ofp.OFPPS_LINK_DOWN or port.config & ofp.OFPPC_PORT_DOWN)
            and (port.state & ofp.OFPPS_LIVE or not self._reports_liveness)
        }
        self.fallen_ports |= self.live_ports - live
        self.live_ports = live
