"""Which OpenFlow connections are taken for which switches."""

import logging
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import aclosing
from typing import Any

from aidc.errors import AidcError
from aidc.topology import Driver, Topology
from aidc_controller.access.tls import socket_peer_names

log = logging.getLogger(__name__)


class SwitchAdmission:
    def __init__(
        self,
        topologies: Callable[[], AsyncIterator[Topology]],
        *,
        checks_names: bool,
        only_known: bool = False,
    ) -> None:
        """With `only_known`, a switch waits until a topology has it, whatever its certificate."""
        self._topologies = topologies
        self._checks_names, self._only_known = checks_names, only_known
        self._known: tuple[Topology | None, dict[int, str]] = None, {}

    async def admit(self, certificate: Mapping[str, Any] | None, dpid: int) -> None:
        """Return once the peer may act as that datapath. Raises AidcError if it may not."""
        names = socket_peer_names(certificate) if certificate and self._checks_names else None
        is_vouched_for = names is None or f"{dpid:016x}" in names
        if is_vouched_for and not self._only_known:
            return
        name = await self._name_of(dpid)
        if not is_vouched_for and name not in (names or ()):
            message = f"it claims to be {name} ({dpid:016x}), but its certificate names {names}"
            log.warning("a switch is refused: %s", message)
            raise AidcError(message)

    async def _name_of(self, dpid: int) -> str:
        topologies: Any = self._topologies()
        async with aclosing(topologies):
            async for topology in topologies:
                if topology is not self._known[0]:
                    own = (s for s in topology.switches if s.effective_driver is Driver.OPENFLOW)
                    self._known = topology, {switch.datapath_id: switch.name for switch in own}
                if dpid in self._known[1]:
                    break
        return self._known[1][dpid]
