"""The fabric that plans are made on: the declared one, less what is dark, down or drained.

It follows from the topology, the ports that are down and the operations alone, so a restart finds
the same one. No drain ever parts two NICs: one that would is refused, or if failures come later,
suspended.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from aidc.abilities import Abilities
from aidc.errors import InputError, suggestion
from aidc.fields import Port
from aidc.operations import OPTICAL, Drain, DrainStage, Operations, SpareNic
from aidc.status import ControllerError, Reason
from aidc.topology import Driver, Role, Topology, node_of
from aidc.v1 import topology_pb2
from aidc_controller.forwarding.compiler import Compiler
from aidc_controller.forwarding.fences import Tenants
from aidc_controller.state.stored import State, unpack
from aidc_te.detours import spare_nics
from aidc_te.routing import NO_ROUTE, Routes

AWAY_STAGES = (DrainStage.MOVING, DrainStage.DRAINED)
"""Those in which the plan has no path through a drain's target."""


@dataclass(frozen=True)
class SwitchSettings:
    """What the controller's own configuration, and not its state, says about the switches."""

    isolated: Tenants = field(default_factory=dict)
    abilities: Mapping[Driver, Abilities] = field(
        default_factory=lambda: {driver: driver.abilities for driver in Driver}
    )
    """Those of each driver's backend. A switch whose driver has no backend is told nothing."""

    def compiler(self, topology: Topology) -> Compiler:
        of_driver = {Driver.HOSTS: Driver.HOSTS.abilities, **self.abilities}.get
        nothing = Driver.NONE.abilities
        abilities = {s.name: of_driver(s.effective_driver, nothing) for s in topology.switches}
        return Compiler(topology, self.isolated, abilities)


DEFAULT_SETTINGS = SwitchSettings()


@dataclass(frozen=True)
class LiveFabric:
    """A topology, with the present state of its links."""

    source: bytes
    """The Topology message."""
    declared: Topology
    compiler: Compiler
    down_ports: frozenset[Port] = frozenset()
    drained_ports: frozenset[Port] = frozenset()
    lit_ports: frozenset[Port] = frozenset()

    @classmethod
    def declared_by(
        cls, topology: bytes, settings: SwitchSettings = DEFAULT_SETTINGS
    ) -> "LiveFabric":
        declared = unpack(topology, topology_pb2.Topology, Topology)
        # To the switches, a dark wavelength is a link that happens to be down.
        return cls(topology, declared, settings.compiler(declared.with_lit()))

    @classmethod
    def of(cls, state: State, settings: SwitchSettings = DEFAULT_SETTINGS) -> "LiveFabric":
        return cls.declared_by(state.topology, settings).as_in(state)

    def as_in(self, state: State) -> "LiveFabric":
        """With the links that are down, lit and drained in a state of the same topology."""
        fabric = self.with_down(state.down_ports).with_lit(state.operations.lit_ports)
        return fabric.with_drains(state.operations.drains)

    @cached_property
    def live(self) -> Topology:
        """With the links at `lit_ports`, and without those at `down_ports` and `drained_ports`."""
        lit, ports = self.declared.with_lit(self.lit_ports), self.down_ports | self.drained_ports
        return lit.with_links_down(ports) if ports else lit

    @cached_property
    def undrained(self) -> Topology | None:
        """What a routing protocol sees, which knows of no drain. None if nothing is drained."""
        return self._without(()).live if self.drained_ports else None

    @cached_property
    def routes(self) -> Routes:
        declared = self.compiler.declared_routes
        if self.live is declared.graph.topology:
            return declared
        return Routes(declared.graph.updated(self.live), self.undrained)

    @cached_property
    def spare_nics(self) -> tuple[SpareNic, ...]:
        return tuple(SpareNic(*pair) for pair in spare_nics(self.live).items())

    def with_down(self, ports: Collection[Port]) -> "LiveFabric":
        down = frozenset(port for port in ports if port in self.declared.link)
        return self if down == self.down_ports else replace(self, down_ports=down)

    def with_lit(self, ports: frozenset[Port]) -> "LiveFabric":
        return self if ports == self.lit_ports else replace(self, lit_ports=ports)

    def with_all_lit(self, operations: Operations) -> "LiveFabric":
        """As it would be with every wavelength that the driver can be asked for."""
        ports = frozenset(end for w in operations.wavelengths if not w.fault for end in w.ends)
        drains = (drain for drain in operations.drains if drain.owner != OPTICAL)
        lit = self.with_lit(ports).with_down(self.down_ports - operations.dark_ports)
        return lit.with_drains(drains, also_slowing=True)

    def with_drains(self, drains: Iterable[Drain], *, also_slowing: bool = False) -> "LiveFabric":
        """Without what paths have left or, with `also_slowing`, are about to leave."""
        stages = (*AWAY_STAGES, DrainStage.SLOWING) if also_slowing else AWAY_STAGES
        return self._without(d for d in drains if d.stage in stages and not d.suspended)

    def reviewed(self, drains: Sequence[Drain], known: Sequence[Drain]) -> tuple[Drain, ...]:
        """The drains with `peer`, `still_routed` and `suspended` set, less those of lost targets.

        One that is not among the `known` is refused where the others would be dropped or suspended.
        """
        old = {(d.target, d.owner) for d in known if d.stage is not DrainStage.RETURNING}
        new = [
            d for d in drains if d.stage is DrainStage.SLOWING and (d.target, d.owner) not in old
        ]
        for drain in new:
            self._check_target(drain.target)
        found = [self._located(d) for d in drains if self._ports_of(d.target) is not None]
        wanted = [drain for drain in found if drain.stage is not DrainStage.RETURNING]
        refused: dict[tuple[str, str], tuple[Port, Port]] = {}
        if wanted and _parted((whole := self._without(())), self._without(wanted)):
            kept: list[Drain] = []
            for drain in wanted:
                if pair := _parted(whole, self._without([*kept, drain])):
                    refused[drain.target, drain.owner] = pair
                else:
                    kept.append(drain)
        for drain in new:
            if pair := refused.get((drain.target, drain.owner)):
                message = f"{drain.target} is on the last path from {pair[0]} to {pair[1]}"
                raise ControllerError(Reason.LAST_PATH, f"{message}, so it cannot be drained")
        return tuple(replace(d, suspended=(d.target, d.owner) in refused) for d in found)

    def _without(self, drains: Iterable[Drain]) -> "LiveFabric":
        ports = frozenset(port for d in drains for port in self._ports_of(d.target) or ())
        return self if ports == self.drained_ports else replace(self, drained_ports=ports)

    def _ports_of(self, target: str) -> tuple[Port, ...] | None:
        return (target,) if target in self.declared.link else self.declared.ports.get(target)

    def _located(self, drain: Drain) -> Drain:
        declared, ports = self.declared, self._ports_of(drain.target) or ()
        peer = declared.peer(drain.target) if drain.target in declared.link else None
        senders = map(node_of, (*map(declared.peer, ports), *(ports if peer else ())))
        abilities = filter(None, map(self.compiler.abilities.get, senders))
        return replace(drain, peer=peer, still_routed=not all(can.routes for can in abilities))

    def _check_target(self, target: str) -> None:
        declared = self.declared
        if self._ports_of(target) is None:
            names = declared.ports.get(node_of(target), declared.node)
            cause = f"no switch or link at {target!r}{suggestion(target, names)}"
            raise InputError.at("target", cause=cause)
        if target in declared.node and declared.node[target].role is Role.HOST:
            raise InputError.at("target", cause=f"{target} is a host: name a switch or a port")


def _parted(before: LiveFabric, after: LiveFabric) -> tuple[Port, Port] | None:
    """Two NICs that have a route before and none after."""
    nics, graph = before.declared.nics, before.routes.graph
    joined = np.flatnonzero(graph.live[graph.nic_arc])
    lost = joined[~after.routes.graph.live[graph.nic_arc[joined]]]
    # The NICs of one switch share their fate, unless their own link goes.
    firsts = joined[np.unique(graph.head[graph.nic_arc[joined]], return_index=True)[1]]
    for source in (*lost, *firsts):
        others = joined[joined != source] if source in lost else firsts
        sources = np.full(len(others), source)
        had, has = (f.routes.distance(sources, others) < NO_ROUTE for f in (before, after))
        if (gone := had & ~has).any():
            return nics[source], nics[others[gone.argmax()]]
    return None
