"""Topology files. The format is told from the content, never from the file's name."""

import gc
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from aidc import schema
from aidc.errors import InputError, Problem, few, suggestion
from aidc.formats import compact
from aidc.formats.cabling import Cabling
from aidc.formats.document import parse
from aidc.formats.foreign import refuse_if_foreign
from aidc.formats.inference import ASSUMED_SPEED, Overrides, infer
from aidc.formats.inference.overrides import by_pattern
from aidc.formats.readers import air, containerlab, dot, dot_syntax, ns3, racks, sheets
from aidc.formats.readers.table import Table
from aidc.formats.text import read_text
from aidc.topology import Driver, Topology
from aidc.units import RATE

_TOP_KEYS = ("nodes", "links", "sites", "topology")
_JOB_KEYS = {"hosts", "flows", "collectives", "parallelism"}
_DOCUMENT = re.compile(rf"\A\s*+[{{]|^({'|'.join(_TOP_KEYS)}) *+: *+([\[{{&#]|$)", re.M | re.I)
_MEANT_AS_DOCUMENT = re.compile(
    rf"""\A\s*+(\{{|\[(?![\w:.-]++]))|^[ \t"']*+({"|".join(_TOP_KEYS)})["' ]*+:""", re.M | re.I
)
_SLURM = re.compile(r"^[ \t]*+(SwitchName|BlockName) *=", re.M | re.I)
_HEAD = 100_000
"""How many characters are searched for the signs of a format."""
_FORMATS = (
    "not a topology: expected aidc's YAML or JSON, containerlab, DOT, NVIDIA Air's JSON, "
    "ns-3's text, or CSV with columns such as `from` and `to`"
)


@dataclass(frozen=True)
class TopologySource:
    topology: Topology
    notes: tuple[str, ...] = ()
    """Everything that the reader assumed or dropped."""


@contextmanager
def _without_collector() -> Iterator[None]:
    """A large file becomes millions of objects without cycles, which are costly to search."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@_without_collector()
def open_topology(path: str | Path, overrides: Overrides | None = None) -> TopologySource:
    """The topology in a file of any supported format, with the reader's notes."""
    overrides = overrides or Overrides()
    found = _read(read_text(path), str(path), overrides)
    notes = []
    if isinstance(found, Cabling):
        topology, notes = infer(found, overrides), found.notes
    else:
        topology = found
        if overrides.sites or overrides.roles:
            cause = "it states every role and site, so patterns do not apply: edit the file"
            raise InputError(Problem(cause, file=str(path)))
    if overrides.link_speed and not any("--link-speed" in note for note in notes):
        notes.append("--link-speed changes nothing: every link states its speed")
    if overrides.long_haul_length is not None:
        if not any(map(topology.is_long, topology.links)):
            notes.append("--long-haul-length changes nothing: there is no long link")
        topology = _with_long_haul(topology, overrides.long_haul_length)
    if overrides.drivers:
        topology = _with_drivers(topology, overrides.drivers, str(path))
    if topology.has_own_addresses and (nics := topology.unaddressed_nics):
        lack = f"{len(nics):,} NIC(s) have no address, so their traffic cannot be steered"
        notes.append(f"{lack}: {few(nics)}")
    return TopologySource(topology, tuple(notes))


def load_topology(path: str | Path, overrides: Overrides | None = None) -> Topology:
    return open_topology(path, overrides).topology


def _read(text: str, file: str, overrides: Overrides) -> Topology | Cabling:
    try:
        return _read_known(text, file, overrides)
    except InputError as error:
        if not _MEANT_AS_DOCUMENT.search(text, 0, _HEAD):
            refuse_if_foreign(text, file, "a topology")
            if "broken YAML" in str(error):
                raise InputError(Problem(_FORMATS, file=file)) from None
        raise


def _read_known(text: str, file: str, overrides: Overrides) -> Topology | Cabling:
    if ns3.recognises(text):
        return ns3.read(text, file)
    if dot_syntax.recognises(text):
        graph = dot_syntax.Graph(text, file)
        if dot.is_explicit(graph):
            return dot.explicit_form(graph, file).read(Topology)
        return dot.read(graph, file)
    if not _DOCUMENT.search(text, 0, _HEAD):
        if table := Table.find(text, file, sheets.is_header):
            return sheets.read(table)
        if table := Table.find(text, file, racks.is_header):
            speed = overrides.link_speed or ASSUMED_SPEED
            cabling = racks.read(table, speed)
            cabling.notes.append(f"assumed {RATE.format(speed)} for each NIC (--link-speed)")
            return cabling
        _refuse_near_misses(text, file)
    return _read_document(text, file)


def _refuse_near_misses(text: str, file: str) -> None:
    if slurm := _SLURM.search(text, 0, _HEAD):
        cause = (
            "Slurm's topology.conf is a tree, not cabling: it has no ports, speeds or parallel"
            " paths. Give the cabling; `aidc export slurm` writes this file from it"
        )
        raise InputError(Problem(cause, (), file, text.count("\n", 0, slurm.start()) + 1))
    if table := Table.find(text, file, sheets.is_device_list):
        cause = "a list of devices, without cables: give the links file that goes with it"
        raise InputError(Problem(cause, (), file, table.header_line))
    if table := Table.find(text, file, sheets.lacks_an_end):
        cause = "a cabling sheet needs a column for the device at each end, such as `from` and `to`"
        raise InputError(Problem(cause, (), file, table.header_line))


def _read_document(text: str, file: str) -> Topology | Cabling:
    document, *others = parse(text, file)
    if others:
        cause = "a topology file holds one document, and a second starts here"
        raise InputError(Problem(cause, (), file, others[0].line_of(())))
    keys = list(map(schema.spelling, document.data)) if isinstance(document.data, dict) else []
    if "topology" in keys:
        return containerlab.read(document)
    if air.recognises(document.data):
        return air.read(document)
    if "sites" in keys and "nodes" not in keys:
        with document.located():
            return compact.expand(document.read(compact.Fabric))
    if "nodes" in keys or "links" in keys:
        return document.read(Topology)
    if "name" in keys and not _JOB_KEYS.isdisjoint(keys):
        cause = "this is a job, where a topology is expected"
        raise InputError(Problem(cause, (), file, document.line_of(())))
    for key in keys[:20]:
        if hint := suggestion(key, _TOP_KEYS, cutoff=0.75):
            cause = f"not a topology: unknown key{hint}"
            raise InputError(Problem(cause, (key,), file, document.line_of((key,))))
    raise InputError(Problem(_FORMATS, (), file, document.line_of(())))


def _with_drivers(topology: Topology, patterns: Mapping[str, Driver], file: str) -> Topology:
    drivers = by_pattern(patterns, [switch.name for switch in topology.switches], file, "switch")
    nodes = (replace(n, driver=drivers[n.name]) if n.name in drivers else n for n in topology.nodes)
    try:
        return Topology(tuple(nodes), topology.links)
    except InputError as error:
        raise InputError(*(Problem(found.cause, file=file) for found in error.problems)) from None


def _with_long_haul(topology: Topology, length: float) -> Topology:
    links = (
        replace(link, length=length, delay=None) if topology.is_long(link) else link
        for link in topology.links
    )
    return Topology(topology.nodes, tuple(links))
