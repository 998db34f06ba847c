"""Leaving out what carries no training traffic, and naming what a file leaves unnamed."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from functools import lru_cache
from sys import intern

from aidc import fields
from aidc.formats.cabling import Cable, Cabling, Spellings, as_name
from aidc.formats.inference.words import is_management_port

_NUMBERS = re.compile(r"\d{1,12}")


def tidy_names(cabling: Cabling) -> None:
    renamed: dict[str, str] = {}
    taken: set[str] = set()
    sites = Spellings()
    for written, device in cabling.devices.items():
        try:
            if (name := fields.name(as_name(written))) != written:
                if name in taken or name in cabling.devices:
                    raise ValueError(f"{written!r:.60} would become {name!r:.60}, which is taken")
                taken.add(renamed.setdefault(written, name))
            device.site = device.site and fields.name(sites.of(as_name(device.site)))
        except ValueError as error:
            cabling.fault(device.place, str(error))
    sites.note(cabling)
    if renamed:
        cabling.devices = {renamed.get(name, name): d for name, d in cabling.devices.items()}
        for cable in cabling.cables:
            cable.a, cable.b = renamed.get(cable.a, cable.a), renamed.get(cable.b, cable.b)
        cabling.note("renamed {} node(s)", [f"{old!r} to {new}" for old, new in renamed.items()])


def drop_devices(cabling: Cabling, names: Collection[str], what: str) -> None:
    if names:
        kept = [cable for cable in cabling.cables if cable.a not in names and cable.b not in names]
        lost = len(cabling.cables) - len(kept)
        cabling.note(f"dropped {{}} {what} node(s) and their {lost:,} link(s)", names)
        cabling.cables = kept
        cabling.devices = {name: d for name, d in cabling.devices.items() if name not in names}


def management_switches(cabling: Cabling) -> list[str]:
    """The devices, whatever their names, of which half the cables go to management ports."""
    to_management: Counter[str] = Counter()
    for cable in cabling.cables:
        if (at_a := is_management_port(cable.a_port)) != is_management_port(cable.b_port):
            to_management[cable.b if at_a else cable.a] += 1
    if not to_management:
        return []
    cables = Counter(name for cable in cabling.cables for name in (cable.a, cable.b))
    return [name for name, count in to_management.items() if 2 * count >= max(cables[name], 3)]


def drop_idle_cables(cabling: Cabling, switches: Collection[str]) -> None:
    """Those that no route can use, and those listed once from each end."""
    dropped: dict[str, list[str]] = defaultdict(list)
    kept = []
    listed: dict[str, Cable] = {}

    def is_repeat(cable: Cable) -> bool:
        ends = sorted((f"{cable.a}:{cable.a_port}", f"{cable.b}:{cable.b_port}"))
        first = listed.setdefault("\n".join(ends), cable)
        if first is cable or first.capacity != cable.capacity:
            return False
        _take_addresses(cabling, first, cable)
        return True

    for cable in cabling.cables:
        if cable.a == cable.b:
            why = "from a node to itself"
        elif is_management_port(cable.a_port) or is_management_port(cable.b_port):
            why = "on management ports"
        elif cable.a not in switches and cable.b not in switches:
            why = "between hosts"
        elif cable.a_port and cable.b_port and is_repeat(cable):
            why = "listed twice"
        else:
            kept.append(cable)
            continue
        dropped[why].append(f"{cable.a}:{cable.a_port}".removesuffix(":"))
    cabling.cables = kept
    for why, ports in dropped.items():
        cabling.note(f"dropped {{}} link(s) {why}", ports)


def _take_addresses(cabling: Cabling, first: Cable, repeat: Cable) -> None:
    """A cable that is listed from each end may give one end's address each time."""
    same_end = {"a": "a", "b": "b"} if first.a == repeat.a else {"a": "b", "b": "a"}
    for key, text in (repeat.addresses or {}).items():
        first.addresses = first.addresses or {}
        known = first.addresses.setdefault(same_end[key[0]] + key[1:], text)
        if known.partition("/")[0] != text.partition("/")[0]:
            cause = f"the cable has {text!r:.60} here, but {known!r:.60} on line"
            cabling.fault(repeat.place, f"{cause} {cabling.line_of(first.place)}")


def drop_uncabled(cabling: Cabling) -> None:
    """Such as a lab's dashboards, and servers that had only management links."""
    cabled = {cable.a for cable in cabling.cables} | {cable.b for cable in cabling.cables}
    if len(cabled) == len(cabling.devices):
        return
    cabling.note(
        "dropped {} node(s) without links", [n for n in cabling.devices if n not in cabled]
    )
    cabling.devices = {name: device for name, device in cabling.devices.items() if name in cabled}


def label_ports(cabling: Cabling, switches: Collection[str]) -> None:
    """Ports without a label become eth0... on a host, and 1... on a switch."""
    if all(cable.a_port and cable.b_port for cable in cabling.cables):
        return
    taken = {(cable.a, cable.a_port) for cable in cabling.cables if cable.a_port}
    taken |= {(cable.b, cable.b_port) for cable in cabling.cables if cable.b_port}
    given: dict[str, int] = {}

    def free(name: str) -> str:
        while True:
            number = given[name] = given.get(name, 0) + 1
            label = str(number) if name in switches else f"eth{number - 1}"
            if not taken or (name, label) not in taken:
                return intern(label)

    for cable in cabling.cables:
        cable.a_port = cable.a_port or free(cable.a)
        cable.b_port = cable.b_port or free(cable.b)


def order_rails(cabling: Cabling, switches: Collection[str]) -> None:
    """A host's n-th link is its rail n, so put each host's in the order of their labels."""
    cables = cabling.cables
    # A file nearly always has them in order, so only the hosts that it does not are sorted.
    last: dict[str, str] = {}
    slots: dict[str, list[int]] = {}

    def nic(cable: Cable) -> tuple[str, str]:
        return (cable.b, cable.b_port) if cable.a in switches else (cable.a, cable.a_port)

    for host, label in map(nic, cables):
        if host not in switches:
            if (key := _natural_order(label)) < last.get(host, ""):
                slots[host] = []
            last[host] = key
    for index, (host, _) in enumerate(map(nic, cables) if slots else ()):
        if host in slots:
            slots[host].append(index)
    for indices in slots.values():
        own = sorted((cables[index] for index in indices), key=lambda c: _natural_order(nic(c)[1]))
        for index, cable in zip(indices, own, strict=True):
            cables[index] = cable


@lru_cache(maxsize=4096)
def _natural_order(label: str) -> str:
    return _NUMBERS.sub(lambda number: number[0].zfill(12), label)
