"""NVIDIA Air's JSON, as it is exported, or the part of it under `content`."""

from typing import Any

from aidc.formats.cabling import SITE_KEYS, Cable, Cabling, Device, first_of, keyed
from aidc.formats.document import Document


def recognises(data: object) -> bool:
    """aidc's own form also has `nodes` and `links`, but its links are mappings."""
    content = _content(data)
    links = content.get("links")
    is_pairs = isinstance(links, list) and any(isinstance(link, list) for link in links[:1])
    return isinstance(content.get("nodes"), dict) and (is_pairs or "content" in keyed(data))


def read(document: Document) -> Cabling:
    """A link's place is its index, and a node's is -1 minus its index."""
    content = _content(document.data)
    names, links = list(content["nodes"]), content.get("links") or []
    under = ("content",) if "content" in keyed(document.data) else ()

    def line_of(place: int) -> int | None:
        path = ("links", place) if place >= 0 else ("nodes", names[-1 - place])
        return document.line_of((*under, *path))

    cabling = Cabling(document.file, line_of)
    for index, (name, node) in enumerate(content["nodes"].items()):
        settings = keyed(node) | keyed(keyed(node).get("labels"))
        role, site = first_of(settings, ("role", "function")), first_of(settings, SITE_KEYS)
        cabling.devices[name] = Device(-1 - index, role, (first_of(settings, ["os"]),), site)
    open_ended = []
    for index, link in enumerate(links if isinstance(links, list) else [links]):
        ends = [_end(end) for end in link] if isinstance(link, list) else []
        if len(ends) == 2 and any(isinstance(end, str) for end in link):
            open_ended.append(":".join(max(ends)))
        elif len(ends) != 2 or not all(node in cabling.devices and port for node, port in ends):
            cause = "expected two ends, each with a listed node and an interface"
            cabling.fault(index, f"links[{index}]: {cause}")
        else:
            cabling.cables.append(Cable(index, *ends[0], *ends[1]))
    cabling.note("dropped {} port(s) that are unconnected or leave the simulation", open_ended)
    return cabling


def _content(data: object) -> dict[str, Any]:
    return keyed(keyed(data).get("content", data))


def _end(written: object) -> tuple[str, str]:
    return first_of(keyed(written), ["node"]), first_of(keyed(written), ["interface"])
