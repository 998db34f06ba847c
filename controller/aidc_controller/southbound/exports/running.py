"""Reads what the underlay export must know from the output of FRR's `show running-config`."""

from dataclasses import dataclass, field

from aidc.errors import AidcError


@dataclass
class RunningConfig:
    """A switch's BGP in its default VRF. A neighbour is an address or an interface's name."""

    asn: int
    neighbours: set[str] = field(default_factory=set)
    peer_group: dict[str, str] = field(default_factory=dict)
    own_import_map: dict[str, str] = field(default_factory=dict)
    """The route-map for incoming IPv4 routes, by the neighbour or peer group that names it."""

    def import_map(self, neighbour: str) -> str | None:
        """The one that applies: the neighbour's own, or else its peer group's."""
        group = self.peer_group.get(neighbour, "")
        return self.own_import_map.get(neighbour) or self.own_import_map.get(group)


def read_running(text: str) -> RunningConfig:
    config, is_inside, is_ipv4 = None, False, True
    for line in text.splitlines():
        match line.split():
            case ["router", "bgp", asn] | ["router", "bgp", asn, "vrf", "default"] if asn.isdigit():
                config, is_inside, is_ipv4 = config or RunningConfig(int(asn)), True, True
            case ["router", *_]:
                is_inside = False
            case ["address-family", *family]:
                is_ipv4 = family in (["ipv4"], ["ipv4", "unicast"])
            case ["exit-address-family"]:
                is_ipv4 = True
            case ["neighbor", name, *setting] if config and is_inside:
                config.neighbours.add(name)
                match setting:
                    case ["peer-group", group] | ["interface", *_, "peer-group", group]:
                        config.peer_group[name] = group
                    case ["route-map", route_map, "in"] if is_ipv4:
                        config.own_import_map[name] = route_map
    if config is None:
        raise AidcError("it has no line `router bgp ASN`: give what `show running-config` prints")
    if "end" not in text.splitlines():
        # Without its last lines, a neighbour's import policy would be replaced, and not called.
        raise AidcError("it has no line `end`: give all that `show running-config` prints")
    return config
