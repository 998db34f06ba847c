"""An operator's requests that change the whole fabric. Those for drains are in `drains`."""

from dataclasses import dataclass, replace

from aidc_controller.planning.edits import Edit
from aidc_controller.planning.requests import Request, check_etag
from aidc_controller.state.stored import State


@dataclass(frozen=True)
class ApplyTopology(Request):
    topology: bytes
    """The Topology message."""
    etag: str = ""

    def edit(self, state: State) -> Edit:
        if self.topology == state.topology:
            return Edit()
        check_etag(self.etag, state.topology_etag, "the topology")
        return Edit(topology=self.topology)


@dataclass(frozen=True)
class Rebalance(Request):
    """Plan all jobs afresh, and take the new plan if it is better."""

    def edit(self, state: State) -> Edit:
        state.require_topology()
        return Edit(rebalance=True)


@dataclass(frozen=True)
class SetBypass(Request):
    """Leave all traffic to ECMP, or return it to the planned paths."""

    is_urgent = True
    on: bool

    def edit(self, state: State) -> Edit:
        state.require_topology()
        return Edit(operations=replace(state.operations, bypass=self.on))


@dataclass(frozen=True)
class SetHealing(Request):
    """Allow or forbid the quarantine of links that lose packets."""

    is_urgent = True
    on: bool

    def edit(self, state: State) -> Edit:
        state.require_topology()
        return Edit(operations=replace(state.operations, healing_off=not self.on))
