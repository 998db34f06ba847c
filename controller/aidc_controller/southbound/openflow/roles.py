"""A replica's connection to a switch, which fences off earlier leaders.

A switch stays connected to every replica, so a takeover waits for no reconnection. A standby only
listens. A leader first becomes the switch's master: that makes the master before it a slave,
whose writes the switch refuses, and no lower generation can win the role back.
"""

from collections.abc import Awaitable, Callable

from os_ken.ofproto import ofproto_v1_3 as ofp
from os_ken.ofproto import ofproto_v1_3_parser as parser

from aidc_controller.southbound.device import OutrankedError, SwitchEvents
from aidc_controller.southbound.openflow.codec import PROTOCOL
from aidc_controller.southbound.openflow.session import Session
from aidc_controller.southbound.openflow.switch import OpenFlowSwitch


class SharedSwitch(OpenFlowSwitch):
    def __init__(
        self,
        session: Session,
        events: SwitchEvents,
        generation: Callable[[], Awaitable[int]],
        on_outranked: Callable[[], None] = lambda: None,
    ) -> None:
        super().__init__(session, events)
        self._generation, self._on_outranked = generation, on_outranked
        self._is_master = False

    async def _take_charge(self) -> None:
        role = ofp.OFPCR_ROLE_MASTER
        try:
            await self.session.ask(parser.OFPRoleRequest(PROTOCOL, role, await self._generation()))
        except OutrankedError:
            self._on_outranked()
            raise
        self._is_master = True
        await super()._take_charge()

    def _on_event(self, kind: int, message: bytes) -> None:
        if self._is_master or kind == ofp.OFPT_PORT_STATUS:
            super()._on_event(kind, message)
