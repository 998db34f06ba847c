"""The steps from a `Cabling` to a `Topology`, in order."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace

from aidc import fields
from aidc.errors import InputError, Problem, few
from aidc.formats.cabling import Cable, Cabling
from aidc.formats.inference import cleaning, quantities
from aidc.formats.inference.addresses import Addresses
from aidc.formats.inference.graph import Neighbours, components, neighbours_of
from aidc.formats.inference.overrides import Overrides, by_pattern
from aidc.formats.inference.roles import find_roles
from aidc.formats.inference.sites import Sites, find_sites
from aidc.formats.inference.words import Kind, Meaning, may_be_host, meaning
from aidc.topology import Link, Node, Role, Topology
from aidc.units import LENGTH, RATE

ASSUMED_SPEED = 400e9
ASSUMED_LONG_HAUL = 100e3


def infer(cabling: Cabling, overrides: Overrides) -> Topology:
    """Adds to the cabling's notes, and takes out of it what is dropped."""
    cleaning.tidy_names(cabling)
    given = by_pattern(overrides.roles, cabling.devices, cabling.file)
    stated_sites = by_pattern(overrides.sites, cabling.devices, cabling.file)
    words = _keep_fabric(cabling, given)
    # Hosts far outnumber switches, and a look-up in a large table misses the processor's cache.
    switches = _find_switches(cabling, words, given)
    cleaning.drop_idle_cables(cabling, switches)
    cleaning.drop_uncabled(cabling)
    switches = {name: None for name in switches if name in cabling.devices}
    hosts = {name: None for name in cabling.devices if name not in switches}
    if not hosts:
        cabling.notes.append("found no hosts, so no job can run on it (--role-pattern names them)")
    cleaning.label_ports(cabling, switches)
    cleaning.order_rails(cabling, switches)
    links = _links(cabling, overrides)
    if not cabling.devices and not cabling.problems:
        raise InputError(Problem("it holds no link between hosts and switches", file=cabling.file))

    near = neighbours_of(cabling.devices, ((cable.a, cable.b) for cable in cabling.cables))
    sites = _sites(cabling, near, hosts, links, stated_sites)
    roles = _roles(cabling, near, switches, sites, words, given)
    is_one_site = len(sites) == len(near) and len(set(sites.values())) == 1
    if overrides.long_haul_length is None and not is_one_site:
        _assume_long_haul(cabling, links, sites)
    addresses = Addresses(cabling)
    for index, keys in addresses.of_links().items():
        links[index] = replace(links[index], **keys)
    inventory = addresses.of_switches(switches)
    addresses.note_ignored()
    unstated = [n for n, device in cabling.devices.items() if n in hosts and not device.gpus]
    cabling.note("assumed a GPU for each NIC of {} host(s)", unstated)
    nodes = (
        Node(name, roles[name], sites.get(name), **inventory.get(name, {}))
        if name in switches
        else Node(name, Role.HOST, sites.get(name), device.gpus)
        for name, device in cabling.devices.items()
    )
    return _checked(cabling, tuple(nodes), tuple(links))


def _keep_fabric(cabling: Cabling, given: Mapping[str, Role | None]) -> dict[str, Meaning]:
    """Drop the devices that are no part of it, and say what is known of the others."""
    cleaning.drop_devices(cabling, {n: None for n, role in given.items() if not role}, "unwanted")
    words = {name: given.get(name) or meaning(name, d) for name, d in cabling.devices.items()}
    words |= {n: Kind.MANAGEMENT for n in cleaning.management_switches(cabling) if n not in given}
    for kind in (Kind.MANAGEMENT, Kind.FAKE):
        names = {name: None for name, word in words.items() if word is kind}
        cleaning.drop_devices(cabling, names, kind.name.lower())
    return words if len(words) == len(cabling.devices) else {n: words[n] for n in cabling.devices}


def _find_switches(
    cabling: Cabling, words: Mapping[str, Meaning], given: Collection[str]
) -> Collection[str]:
    switches = {name: None for name, word in words.items() if word is not Role.HOST}
    unclear = [
        n for n in switches if n not in given and may_be_host(n, cabling.devices[n], words[n])
    ]
    if unclear:
        pairs = ((cable.a, cable.b) for cable in cabling.cables if cable.a != cable.b)
        near = neighbours_of(words, pairs)

        def hangs_at_the_edge(name: str) -> bool:
            """On one switch that has more, or on nothing but leaves that have spines."""
            if any(other not in switches for other in near[name]):
                return False
            if len(near[name]) == 1:
                (other,) = near[name]
                return len(near[other]) > 1 and words[other] in (None, Kind.SWITCH, Role.LEAF)
            return has_spines and {words[other] for other in near[name]} == {Role.LEAF}

        has_spines = Role.SPINE in words.values()
        guessed = list(filter(hangs_at_the_edge, unclear))
        cabling.note("took {} node(s) at the edge to be hosts (--role-pattern)", guessed)
        for name in guessed:
            del switches[name]
    return switches


def _links(cabling: Cabling, overrides: Overrides) -> list[Link]:
    capacity, length, delay = (
        quantities.values(cabling, quantity) for quantity in ("capacity", "length", "delay")
    )
    speed = overrides.link_speed or ASSUMED_SPEED
    if unstated := sum(capacity[cable.capacity] is None for cable in cabling.cables):
        cabling.notes.append(
            f"assumed {RATE.format(speed)} for {unstated:,} link(s) of no speed (--link-speed)"
        )

    def port(cable: Cable, node: str, label: str) -> str:
        try:
            return fields.port(f"{node}:{label}")
        except ValueError as error:
            cabling.fault(cable.place, str(error))
            return f"{node}:{label}"

    return [
        Link(
            port(cable, cable.a, cable.a_port),
            port(cable, cable.b, cable.b_port),
            capacity[cable.capacity] or speed,
            _total(cable, "length", length) if cable.onward else length[cable.length],
            _total(cable, "delay", delay) if cable.onward else delay[cable.delay],
            cable.up,
        )
        for cable in cabling.cables
    ]


def _total(cable: Cable, quantity: str, values: Mapping[str, float | None]) -> float | None:
    """Over a link's cables. They say nothing of a circuit between them."""
    parts = [values[getattr(each, quantity)] for each in (cable, *cable.onward)]
    return None if cable.has_circuit else sum(filter(None, parts)) or None


def _sites(
    cabling: Cabling, near: Neighbours, hosts: Collection[str], links: list[Link], given: Sites
) -> Sites:
    stated = {name: site for name, site in given.items() if name in near}
    stated = stated or {name: d.site for name, d in cabling.devices.items() if d.site}
    delays = [(c.a, c.b, link.delay_seconds) for c, link in zip(cabling.cables, links, strict=True)]
    circuits = [(cable.a, cable.b) for cable in cabling.cables if cable.has_circuit]
    sites, reason = find_sites(near, hosts, stated, delays, circuits)
    names = sorted(set(sites.values()))
    cabling.notes.append(f"{len(names)} site(s), {reason}: {few(names)} (--site-pattern)")
    if len(sites) < len(near):
        cabling.note("{} switch(es) in no site", [name for name in near if name not in sites])
    return sites


def _roles(
    cabling: Cabling,
    near: Neighbours,
    switches: Collection[str],
    sites: Sites,
    words: Mapping[str, Meaning],
    given: Mapping[str, Role | None],
) -> dict[str, Role]:
    between = {name: [other for other in near[name] if other in switches] for name in switches}
    said = {name: word for name in between if isinstance(word := words[name], Role)}
    roles: dict[str, Role] = {}
    fabric_of: dict[str, int] = {}
    moved: list[str] = []
    for index, part in enumerate(components(between, between)):
        edge = {name: None for name in part if len(between[name]) < len(near[name])}
        fixed = {name: role for name in part if (role := given.get(name))}
        found, changed = find_roles({n: between[n] for n in part}, edge, sites, said, fixed)
        roles |= found
        moved += changed
        fabric_of |= dict.fromkeys(part, index)

    cabling.note(
        "{} switch(es) take their role from the distance to a host (--role-pattern)",
        [name for name in between if name not in said],
    )
    cabling.note(
        "changed the role of {} switch(es), so that routes can go up, across and down",
        [f"{name} to {roles[name]}" for name in moved],
    )
    if any(fabric_of.values()):
        sizes = Counter(fabric_of[c.a if c.a in switches else c.b] for c in cabling.cables)
        cabling.note("{} fabrics that no switch joins, with this many links", sizes.values())
    return roles


def _assume_long_haul(cabling: Cabling, links: list[Link], sites: Sites) -> None:
    assumed = 0
    for index, (cable, link) in enumerate(zip(cabling.cables, links, strict=True)):
        if link.length is link.delay is None and sites.get(cable.a) != sites.get(cable.b):
            links[index] = replace(link, length=ASSUMED_LONG_HAUL)
            assumed += 1
    if assumed:
        length = LENGTH.format(ASSUMED_LONG_HAUL)
        cabling.notes.append(f"assumed {length} for {assumed:,} long link(s) (--long-haul-length)")


def _checked(cabling: Cabling, nodes: tuple[Node, ...], links: tuple[Link, ...]) -> Topology:
    """The topology, or else its faults together with all those found on the way."""
    try:
        topology = Topology(nodes, links)
    except InputError as error:
        _find_reused_ports(cabling, links)
        cabling.refuse_if_faulty()
        raise InputError(*(_located(cabling, found) for found in error.problems)) from None
    cabling.refuse_if_faulty()
    return topology


def _located(cabling: Cabling, problem: Problem) -> Problem:
    """A fault of the topology, at the line of the cable or the device that it concerns."""
    match problem.path:
        case ("links", int(index), *_):
            line = cabling.line_of(cabling.cables[index].place)
        case ("nodes", int(index), *_):
            line = cabling.line_of(list(cabling.devices.values())[index].place)
        case _:
            line = None
    return Problem(problem.cause, (), cabling.file, line)


def _find_reused_ports(cabling: Cabling, links: tuple[Link, ...]) -> None:
    """`Topology` finds these too, but cannot name their lines."""
    first_use: dict[str, Cable] = {}
    for cable, link in zip(cabling.cables, links, strict=True):
        for port in (link.a, link.b):
            if (first := first_use.setdefault(port, cable)) is not cable:
                cause = f"is used twice: line {cabling.line_of(first.place)} has it too"
                cabling.fault(cable.place, f"port {port!r:.90} {cause}")
