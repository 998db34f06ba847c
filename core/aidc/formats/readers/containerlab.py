"""containerlab topology files. Images, scripts and configurations are never opened."""

from collections.abc import Mapping
from ipaddress import IPv4Interface
from typing import Any

from aidc import addressing
from aidc.errors import InputError, Problem, suggestion
from aidc.formats.cabling import SITE_KEYS, Cable, Cabling, Device, first_of, keyed, quantities_in
from aidc.formats.document import Document
from aidc.formats.inference.words import is_general_purpose

_SECTIONS = ("defaults", "kinds", "groups", "nodes", "links")
_OUTSIDE = ("host", "mgmt-net", "macvlan")
"""What an endpoint names in place of a node, when the link leaves the lab."""
_GENERIC_KINDS = (
    "",
    "linux",
    "host",
    "generic_vm",
    "ext-container",
    "k8s-kind",
    "keysight_ixia-c-one",
)
"""Every other kind is a network operating system or a bridge."""
_ICON_KEYS = ("graph_icon", "topoviewer_role")
_INVENTORY_KEYS = {
    "management": ["mgmt_ipv4"],
    "loopback": ["clab_system_ip", "loopback"],
    "asn": ["asn"],
}
_ADDRESS_KEYS = ("ipv4", "ip", "clab_link_ip")
_UNREAD_KEYS = ("exec", "startup_config")


def read(document: Document) -> Cabling:
    """A link's place is its index, and a node's is -1 minus its index."""
    lab = keyed(keyed(document.data).get("topology"))
    nodes, links = lab.get("nodes"), lab.get("links") or []
    names = list(nodes) if isinstance(nodes, dict) else []

    def line_of(place: int) -> int | None:
        path = ("links", place) if place >= 0 else ("nodes", *names[-1 - place :][:1])
        return document.line_of(("topology", *path))

    if stray := [key for key in ("nodes", "links") if key in keyed(document.data)]:
        cause = f"`{stray[0]}` belongs under `topology`: indent it"
        raise InputError(Problem(cause, (), document.file, document.line_of((stray[0],))))
    cabling = Cabling(document.file, line_of)
    if not isinstance(nodes, dict) or not nodes:
        raise cabling.refusal(-1, "a containerlab file maps names to nodes under topology.nodes")
    if not isinstance(links, list):
        raise cabling.refusal(0, "topology.links must be a list")
    for key in lab:
        if key not in _SECTIONS and (hint := suggestion(key, _SECTIONS)):
            raise cabling.refusal(-1, f"topology.{key:.60} is unknown{hint}")

    configured = []
    for index, (name, node) in enumerate(nodes.items()):
        layers = _layers(keyed(node), lab)
        cabling.devices[name] = _device(-1 - index, layers)
        if any(layer.get(key) for layer in layers for key in _UNREAD_KEYS):
            configured.append(name)
    cabling.note(
        "ignored addresses and delays that {} node(s) may get from exec or startup-config",
        configured,
    )
    outside = []
    for index, link in enumerate(links):
        try:
            if cable := _cable(index, keyed(link), cabling.devices):
                cabling.cables.append(cable)
            else:
                outside.append(f"links[{index}]")
        except ValueError as error:
            cabling.fault(index, f"topology.links[{index}]: {error}")
    cabling.note("dropped {} link(s) that leave the lab", outside)
    return cabling


def _layers(node: dict[str, Any], lab: dict[str, Any]) -> list[dict[str, Any]]:
    """The settings that a node inherits, and then its own. A later one overrides an earlier."""

    def shared(section: str, name: str) -> dict[str, Any]:
        entries = lab.get(section)
        return keyed(entries.get(name)) if isinstance(entries, dict) else {}

    defaults, group = keyed(lab.get("defaults")), shared("groups", first_of(node, ["group"]))
    kind = first_of(defaults | group | node, ["kind"])
    return [defaults, shared("kinds", kind), group, node | {"kind": kind}]


def _device(place: int, layers: list[dict[str, Any]]) -> Device:
    kind = layers[-1]["kind"]
    settings: dict[str, Any] = {}
    variables: dict[str, Any] = {}
    for layer in layers:
        settings |= layer | keyed(layer.get("labels"))
        variables |= keyed(keyed(layer.get("config")).get("vars"))
    written = {key: first_of(variables | settings, keys) for key, keys in _INVENTORY_KEYS.items()}
    # Switches run as `linux` too, so that kind counts only if the image says nothing.
    clues = [first_of(settings, keys) for keys in (["group"], _ICON_KEYS, ["image"])]
    if is_general_purpose(image := clues[2].rpartition("/")[2]):
        clues[2] = image  # Its publisher's name, such as srl-labs, does not make it a switch.
    clues = [*clues, kind] if kind in _GENERIC_KINDS else [*clues[:2], "switch"]
    return Device(
        place,
        role=first_of(settings, ["role"]),
        clues=tuple(clues),
        site=first_of(settings, SITE_KEYS),
        inventory={key: (place, text) for key, text in written.items() if text},
    )


def _cable(place: int, link: dict[str, Any], devices: Mapping[str, Device]) -> Cable | None:
    """None for a link with one end outside the lab."""
    if "endpoint" in link and first_of(link, ["type"]) not in ("", "veth"):
        return None
    endpoints = link.get("endpoints")
    if not isinstance(endpoints, list) or len(endpoints) != 2:
        raise ValueError("expected two endpoints, such as [leaf1:e1-1, spine1:e1-1]")
    (a, a_port), (b, b_port) = map(_endpoint, endpoints)
    for name in (a, b):
        if name not in devices:
            if name in _OUTSIDE:
                return None
            raise ValueError(f"unknown node {name!r:.60}{suggestion(name, devices)}")
    if len(link) == 1 and all(isinstance(end, str) for end in endpoints):
        return Cable(place, a, a_port, b, b_port)
    found = quantities_in(keyed(link.get("labels")) | keyed(link.get("vars")))
    return Cable(place, a, a_port, b, b_port, *found, addresses=_addresses(link))


def _addresses(link: dict[str, Any]) -> dict[str, str]:
    """An endpoint's own address holds, or else its entry in the link's list."""
    variables = keyed(link.get("vars"))
    lists = (scope.get(key) for scope in (link, variables) for key in _ADDRESS_KEYS)
    listed = next((value for value in lists if isinstance(value, list)), [])
    if len(listed) > 2 or not isinstance(link.get("ipv4") or [], list):
        raise ValueError("expected a list with an address for each endpoint, at most two")
    if not listed and (near := first_of(variables, ["clab_link_ip"])):
        listed = [near] if "$" in near else [near, _far_end(near)]
    found = {}
    for side, end, shared in zip("ab", link["endpoints"], [*listed, "", ""], strict=False):
        own = keyed(keyed(end).get("vars")) | keyed(end)
        if text := first_of(own, _ADDRESS_KEYS) or str(shared or "").strip():
            found[f"{side}_address"] = text
    return found


def _far_end(near: str) -> str:
    """As containerlab derives it from one `clab_link_ip`: the next address, or the one before."""
    if ":" in near:
        return ""
    given = IPv4Interface(addressing.interface_address(near))
    subnet = given.network
    if subnet.prefixlen == 32:
        raise ValueError(f"clab_link_ip needs a prefix with room for both ends, got {near!r}")
    last = subnet[-1 if subnet.prefixlen == 31 else -2]
    return f"{given.ip + (1 if given.ip < last else -1)}/{subnet.prefixlen}"


def _endpoint(written: object) -> tuple[str, str]:
    if isinstance(written, str):
        node, _, port = written.partition(":")
    else:
        node, port = (first_of(keyed(written), [key]) for key in ("node", "interface"))
    if not node or not port:
        raise ValueError(f"an endpoint is node:interface, got {written!r:.60}")
    return node.strip(), port.strip()
