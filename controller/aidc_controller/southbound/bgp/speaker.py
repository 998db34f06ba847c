"""Keeps a BGP session with each switch whose driver is bgp, as topologies come and go."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Callable
from typing import NamedTuple

from aidc.topology import Driver, Topology
from aidc_controller.southbound.bgp.backend import has_all_anchors
from aidc_controller.southbound.bgp.session import Terms
from aidc_controller.southbound.bgp.settings import (
    REPLICA_RESTART_SECONDS,
    RESTART_SECONDS,
    BgpSettings,
    prefix_limit,
)
from aidc_controller.southbound.bgp.switch import BgpSwitch, dial
from aidc_controller.southbound.device import SwitchEvents
from aidc_controller.southbound.reconciler import Reconciler

log = logging.getLogger(__name__)

BGP_PORT = 179
FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS = 0.25, 4.0
_MAX_MED = 2**32 - 2


class Peer(NamedTuple):
    """One switch to dial."""

    name: str
    address: str
    port: int


class Speaker:
    def __init__(
        self,
        settings: BgpSettings,
        events: SwitchEvents,
        reconciler: Reconciler,
        generation: int | None = None,
        is_anchored: Callable[[Topology], bool] = has_all_anchors,
    ) -> None:
        """A replica gives its term's `generation`: microseconds since 1970, which only rise."""
        self._settings, self._events, self._reconciler = settings, events, reconciler
        self._is_anchored = is_anchored
        usual = RESTART_SECONDS if generation is None else REPLICA_RESTART_SECONDS
        given = settings.restart_seconds
        self._restart_seconds = usual if given is None else given
        # The lower MED wins, so a leader's pins beat those that earlier leaders have left behind.
        self._med = None if generation is None else max(_MAX_MED - generation // 10**6, 0)
        self._wanted: dict[Peer, Terms] = {}
        self._dialled: set[Peer] = set()
        self._connected: dict[Peer, BgpSwitch] = {}

    async def run(self, topologies: AsyncIterator[Topology]) -> None:
        """When this is cancelled, the switches that have graceful restart keep their pins."""
        async with asyncio.TaskGroup() as tasks:
            async for topology in topologies:
                self._follow(topology)
                for peer in self._wanted.keys() - self._dialled:
                    self._dialled.add(peer)
                    tasks.create_task(self._keep_dialling(peer, self._wanted[peer]))

    def _follow(self, topology: Topology) -> None:
        """Note which sessions a topology needs, and end those that it does not."""
        restart_seconds = self._restart_seconds if self._is_anchored(topology) else 0
        self._wanted = {}
        for node in (node for node in topology.switches if node.driver is Driver.BGP):
            if node.management:
                peer = Peer(node.name, node.management, node.bgp_port or BGP_PORT)
                self._wanted[peer] = Terms(node.asn, prefix_limit(node), restart_seconds, self._med)
            else:
                cause = "the topology gives it no `management` address"
                self._reconciler.explain_absence(node.name, cause)
        for peer, switch in self._connected.items():
            self._hold_to_topology(peer, switch)

    def _hold_to_topology(self, peer: Peer, switch: BgpSwitch) -> None:
        session, terms = switch.session, self._wanted.get(peer)
        if terms is None:
            switch.cease()
        elif terms._replace(prefix_limit=0) == session.terms._replace(prefix_limit=0):
            # Under a lower limit, the pins that it holds could not be replaced.
            session.terms = max(session.terms, terms, key=lambda each: each.prefix_limit)
        else:
            session.close("the topology changed what its OPEN must say")
            switch.hang_up()

    async def _keep_dialling(self, peer: Peer, terms: Terms) -> None:
        loop, pause = asyncio.get_running_loop(), FIRST_RETRY_SECONDS
        while True:
            began = loop.time()
            cause = await self._serve(peer, terms := self._wanted.get(peer, terms))
            if peer not in self._wanted:
                break
            cause = f"no BGP session at {peer.address}: {cause}"
            self._reconciler.explain_absence(peer.name, cause)
            if loop.time() - began > LAST_RETRY_SECONDS:
                pause = FIRST_RETRY_SECONDS
            await asyncio.sleep(pause)
            pause = min(2 * pause, LAST_RETRY_SECONDS)
            # A switch that was dropped meanwhile may hold stale pins. It gets one last attempt.
            if peer not in self._wanted and not terms.restart_seconds:
                break
        self._dialled.remove(peer)

    async def _serve(self, peer: Peer, terms: Terms) -> str:
        """Run one connection to its end, and return the cause of that."""
        try:
            switch = await dial(*peer, terms, self._settings)
        except TimeoutError:
            return "it does not answer, or the two ends' TCP-MD5 passwords differ"
        except OSError as error:
            return os.strerror(error.errno).lower() if error.errno else str(error)
        try:
            if await switch.established():
                self._connected[peer] = switch
                self._hold_to_topology(peer, switch)
                if not switch.session.cause:
                    self._greet(switch)
            await switch.lost()
        finally:
            switch.hang_up()
            if self._connected.pop(peer, None):
                self._events.disconnected(switch)
        return switch.session.cause

    def _greet(self, switch: BgpSwitch) -> None:
        log.info("%s is established", switch)
        self._events.connected(switch)
        self._reconciler.note_graceful_restart(switch, switch.session.has_graceful_restart)
