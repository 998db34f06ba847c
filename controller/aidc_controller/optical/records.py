"""The stored records of wavelengths: how they follow the topology, and what goes with a change."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from aidc.fields import Port
from aidc.operations import HEALING, OPTICAL, Drain, DrainStage, Operations, Wavelength
from aidc.operations import WavelengthStage as Stage
from aidc.topology import Topology
from aidc_controller.planning.edits import Edit
from aidc_controller.planning.requests import Request
from aidc_controller.state.stored import State


class Links(NamedTuple):
    """The spare and the permanent links of the topology that has this etag."""

    etag: str
    spare: dict[Port, Wavelength]
    permanent: frozenset[Port]

    @classmethod
    def of(cls, etag: str, topology: Topology) -> "Links":
        spare = {k.a: Wavelength(k.a, k.b, k.capacity) for k in topology.spare_links}
        permanent = frozenset(end for k in topology.links if not k.spare for end in (k.a, k.b))
        return cls(etag, spare, permanent)


@dataclass(frozen=True)
class ListWavelengths(Request):
    """Keep a record for each spare link, unless another topology has been applied meanwhile."""

    links: Links
    has_driver: bool

    def edit(self, state: State) -> Edit:
        if self.links.etag != state.topology_etag:
            return Edit()
        known = state.operations.wavelengths
        return edit(state, listed(known, self.links, has_driver=self.has_driver))


@dataclass(frozen=True)
class ReplaceWavelength(Request):
    """Store a wavelength's next stage, unless a new topology has changed its record meanwhile."""

    old: Wavelength
    new: Wavelength
    only_if: Callable[[], bool]

    def edit(self, state: State) -> Edit:
        known = state.operations.wavelengths
        if self.old not in known or not self.only_if():
            return Edit()
        return edit(state, (self.new if each == self.old else each for each in known))


def listed(known: Sequence[Wavelength], links: Links, *, has_driver: bool) -> Iterator[Wavelength]:
    """The records for a topology. A DARK one is a promise to light it, so it takes a driver."""
    busy: set[Port] = set()
    for each in known:
        if each.stage is Stage.DARK or links.permanent.intersection(each.ends):
            continue
        busy.update(each.ends)
        is_declared = links.spare.get(each.port) == replace(each, stage=Stage.DARK, fault="")
        yield each if is_declared else replace(each, stage=Stage.RELEASING)
    faults = {each.port: each.fault for each in known}
    for each in links.spare.values() if has_driver else ():
        if busy.isdisjoint(each.ends):
            yield replace(each, fault=faults.get(each.port, ""))


def edit(state: State, wavelengths: Iterable[Wavelength]) -> Edit:
    """Store these records, and the drains that go with them."""
    old, new = state.operations, tuple(sorted(wavelengths, key=lambda each: each.port))
    in_use = {each.port for each in new if each.is_in_use}
    drains = [drain for drain in old.drains if drain.owner != OPTICAL or drain.target in in_use]
    # No probe crosses a dark link, so its quarantine would never end.
    dark = Operations(wavelengths=new).dark_ports
    drains = [drain for drain in drains if drain.owner != HEALING or drain.target not in dark]
    # As after an undrain, no rate may rise until the paths have moved.
    arriving = in_use.difference(each.port for each in old.wavelengths if each.is_in_use)
    drains += (Drain(port, "newly lit", OPTICAL, DrainStage.RETURNING) for port in sorted(arriving))
    operations = replace(old, wavelengths=new, drains=tuple(drains))
    return Edit() if operations == old else Edit(operations=operations)


def grounds(state: State) -> object:
    """All that a decision depends on, and nothing that carrying it out changes."""
    wavelengths, drains = state.operations.wavelengths, state.operations.drains
    return (
        state.topology_etag,
        {name: job.etag for name, job in state.jobs.items()},
        state.down_ports - state.operations.dark_ports,
        {d.target for d in drains if d.owner != OPTICAL and d.stage is not DrainStage.RETURNING},
        {each.port: each.fault for each in wavelengths},
    )
