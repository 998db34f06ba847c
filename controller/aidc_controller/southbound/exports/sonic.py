"""SONiC config_db.json fragments: a static /32 for each destination that the plan pins.

An ACL that redirects could also match sources, but it must never be written to CONFIG_DB. No YANG
model has its action, so the switch would refuse every later change and `config reload`.
"""

import json
from collections.abc import Mapping
from ipaddress import IPv4Network

from aidc.abilities import Abilities, Matching
from aidc.errors import AidcError
from aidc.fields import Port
from aidc.formats.sonic import UNTESTED, SwitchConfig, Tables, port_names, unnamed_note
from aidc.topology import Topology
from aidc_controller.forwarding.intent import Intent
from aidc_controller.southbound.exports.static import StaticExport

ABILITIES = Abilities(Matching.DESTINATION, routes=False, fences=False, failover=False)


class SonicExport(StaticExport):
    suffix = ".json"

    def __init__(
        self,
        topology: Topology,
        link_network: IPv4Network | None = None,
        configs: Mapping[str, SwitchConfig] | None = None,
    ) -> None:
        """`configs` is by switch. One whose ports cannot be named gets no pins and no file."""
        names = port_names(topology, configs or {})
        unnamed = unnamed_note(topology, names)
        if unnamed and not names:
            raise AidcError(unnamed)
        super().__init__(topology, link_network, ABILITIES, names)
        self._name = {port: name for own in names.values() for port, name in own.items()}
        self.notes += filter(None, (unnamed, UNTESTED))

    def render(self, intent: Intent) -> str:
        routes = {f"default|{pin.dst}/32": self._route(pin.port) for pin in intent.pins}
        tables: Tables = {"STATIC_ROUTE": routes} if routes else {}
        if not self.is_guest:
            tables["INTERFACE"] = {
                key: {}
                for port in intent.switch.ports
                for key in (self._name[port], f"{self._name[port]}|{self.address[port]}/31")
            }
        return json.dumps(tables, indent=2, sort_keys=True) + "\n"

    def _route(self, port: Port) -> dict[str, str]:
        """Without the field `advertise`, SONiC announces a static route to its BGP neighbours."""
        hop = self.next_hop(port)
        route = {"nexthop": hop.address, "advertise": "false"}
        return route | {"ifname": self._name[port]} if hop.is_connected else route
