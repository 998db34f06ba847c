"""The engine applies an edit to one revision, and plans the next. It does no I/O.

Invariants:
- A `Snapshot` is never altered, so a refusal, a dry run or a failed commit needs no undoing.
- A proposal becomes the current snapshot only when a later call builds on its revision.
- The plan is taken from the state, not remade, when a state is loaded: a restart moves nothing.
"""

from dataclasses import replace
from functools import partial

from aidc.operations import DrainStage, Operations
from aidc.plan import Plan
from aidc.v1 import plan_pb2
from aidc_controller.planning import watchdog
from aidc_controller.planning.comparing import admit, is_better, moved_flows, relieves, with_moves
from aidc_controller.planning.edits import Edit, JobChange, NotLoadedError, Outcome
from aidc_controller.planning.fabric import DEFAULT_SETTINGS, LiveFabric, SwitchSettings
from aidc_controller.planning.jobs import Jobs, edited_jobs, refenced, traffic_of
from aidc_controller.planning.obstacles import with_obstacles
from aidc_controller.planning.rates import ceilings_hold, no_faster_than
from aidc_controller.planning.recovery import Recovery, recovered
from aidc_controller.planning.snapshot import (
    Snapshot,
    changed_intents,
    changed_records,
    completed,
    decoded,
)
from aidc_controller.state.pages import overview_of
from aidc_controller.state.stored import State, unpack
from aidc_te.planning import Planner
from aidc_te.planning.effort import Effort
from aidc_te.planning.ledger import edited
from aidc_te.planning.previous import settled
from aidc_te.planning.warming import warm_up
from aidc_te.wavelengths import spread

TIME_LIMIT_SECONDS = 30.0
"""Every other change waits behind a plan, so a hard case gets the best that is found by then."""

WARM_NICS = 256
"""From this size, repairs are worth the second that the compiled kernel takes to load."""


class Engine:
    """Holds the current revision in decoded form, so that an edit costs little beyond its plan."""

    def __init__(self) -> None:
        self._planner, self._settings = Planner(), DEFAULT_SETTINGS
        self._current = self._proposed = Snapshot()

    def follow(self, state: State, settings: SwitchSettings) -> None:
        """Decode a state. That costs little if it is much like the last one, as on a standby."""
        old, self._current, self._proposed = self._current, Snapshot(), Snapshot()
        if not (old.fabric and old.fabric.source == state.topology and settings == self._settings):
            old = Snapshot()
        self._settings = settings
        if state.topology:
            fabric = old.fabric.as_in(state) if old.fabric else LiveFabric.of(state, settings)
            _warm_up_for(fabric)
            self._current = self._proposed = decoded(state, fabric, old)

    def load(self, state: State, settings: SwitchSettings = DEFAULT_SETTINGS) -> Outcome | None:
        """Start from a state. The outcome has all Intents, and the jobs whose fences changed."""
        self.follow(state, settings)
        if not (loaded := self._current).fabric:
            return None
        return Outcome(
            state.revision,
            state.overview,
            state.down_ports,
            state.operations,
            {name: JobChange(record) for name, record in refenced(state, loaded.jobs).items()},
            loaded.intents,
            {},
        )

    def recover(self, state: State, settings: SwitchSettings) -> Recovery:
        """Plan the jobs of a state that `load` could not read."""
        return recovered(state, settings, self._plan)

    def propose(self, revision: int, edit: Edit) -> Outcome | None:
        """Plan the revision that follows from an edit, or return None if it changes nothing."""
        if self._proposed.revision == revision:
            self._current = self._proposed
        if (old := self._current).revision != revision:
            raise NotLoadedError
        fabric, operations = _edited_fabric(old, edit, self._settings)
        _warm_up_for(fabric)
        watchdog.step()
        jobs = edited_jobs(old.jobs, lambda: old.plan, fabric, edit, revision + 1)
        is_same = fabric is old.fabric and jobs is old.jobs and operations == old.operations
        if is_same and not (edit.rebalance or edit.moves):
            return None

        new = Snapshot(revision + 1, fabric, jobs, operations=operations)
        if not (made := _by_ledger(old, new, edit) or self._in_full(old, new, edit)):
            return None
        watchdog.long_step()
        new = self._proposed = completed(made, old, self._planner.columns_of(made.outline))
        return Outcome(
            new.revision,
            overview_of(new.outline),
            fabric.down_ports,
            new.operations,
            changed_records(old, new),
            new.intents if edit.topology else None,
            changed_intents(old, new),
            len(moved_flows(old.plan, new.plan)) if edit.rebalance or edit.moves else 0,
        )

    def _in_full(self, old: Snapshot, new: Snapshot, edit: Edit) -> Snapshot | None:
        """`new` with a plan that is computed over all flows. None if that would gain nothing."""
        assert new.fabric
        fabric, jobs, operations = new.fabric, new.jobs, new.operations
        if old.ledger and old.plan.flows and not self._planner.columns_of(old.plan):
            self._planner.adopt(old.plan, traffic_of(old.jobs), old.ledger.columns())
        if operations.lit_ports - old.operations.lit_ports:
            made = spread(fabric.live, old.plan, partial(self._plan, fabric, jobs))
        else:
            made = self._plan(fabric, jobs, _start_for(edit, old.plan))
        stages = {drain.stage for drain in operations.drains}
        drained = made
        if DrainStage.SLOWING in stages:
            ahead = fabric.with_drains(operations.drains, also_slowing=True)
            drained = self._plan(ahead, jobs, made)
            made = no_faster_than(drained, made, fabric.live)
        operations = with_obstacles(operations, old.operations, fabric, drained)
        if stages & {DrainStage.MOVING, DrainStage.RETURNING}:
            made = no_faster_than(old.plan, made, fabric.live)
        if edit.rebalance and not is_better(made, old.plan):
            # Outside a drain's stages, wrong ceilings are mended on the paths that are in force.
            if stages - {DrainStage.DRAINED} or ceilings_hold(old.plan, fabric.live):
                return None
            made = self._plan(fabric, jobs, old.plan)
        if edit.moves and not relieves(made, old.plan):
            return None
        put = [name for name, spec in edit.jobs.items() if spec]
        if put and operations.wavelengths and (made.unrouted or made.shortfalls):
            # A job is taken if lighting wavelengths will make room for it.
            admit(put, old.plan, self._plan(fabric.with_all_lit(operations), jobs, None))
        else:
            admit(put, old.plan, made)
        return replace(new, outline=made, operations=operations)

    def _plan(self, fabric: LiveFabric, jobs: Jobs, previous: Plan | None) -> Plan:
        self._planner.use(fabric.routes)
        return self._planner.plan(
            fabric.live,
            traffic_of(jobs),
            previous=previous,
            time_limit=TIME_LIMIT_SECONDS,
            abilities=fabric.compiler.abilities,
            undrained=fabric.undrained,
            progress=watchdog.step,
        )


def _by_ledger(old: Snapshot, new: Snapshot, edit: Edit) -> Snapshot | None:
    """`new` with its ledger, if the edit only adds or removes a few flows, or changes links."""
    assert new.fabric
    # While a drain is under way, rates follow from two plans at once.
    stages = {drain.stage for each in (old, new) for drain in each.operations.drains}
    is_plain = (
        stages <= {DrainStage.DRAINED} and old.operations.lit_ports == new.operations.lit_ports
    )
    if not (old.ledger and is_plain) or edit.topology or edit.rebalance or edit.moves:
        return None
    effort, traffic = Effort(TIME_LIMIT_SECONDS, watchdog.step), traffic_of(new.jobs)
    ledger = edited(
        old.ledger, new.fabric.routes, traffic, effort, uses_returning_links=not edit.is_flap
    )
    if not ledger or (ledger.shortfalls and new.operations.wavelengths):
        return None
    outline = ledger.overview()
    admit([name for name, spec in edit.jobs.items() if spec], old.outline, outline)
    return replace(new, outline=outline, ledger=ledger)


def _start_for(edit: Edit, plan: Plan) -> Plan | None:
    """Choose the plan whose paths the next one should keep."""
    if edit.moves:
        return settled(with_moves(plan, unpack(edit.moves, plan_pb2.Plan, Plan)))
    if edit.rebalance:
        return None
    return settled(plan) if edit.is_flap else plan


def _warm_up_for(fabric: LiveFabric) -> None:
    if len(fabric.declared.nics) >= WARM_NICS:
        warm_up()


def _edited_fabric(
    old: Snapshot, edit: Edit, settings: SwitchSettings
) -> tuple[LiveFabric, Operations]:
    """Apply an edit to the links. If it touches none, `old.fabric` itself is returned."""
    fabric = LiveFabric.declared_by(edit.topology, settings) if edit.topology else old.fabric
    assert fabric
    if edit.down_ports is not None:
        fabric = fabric.with_down(edit.down_ports)
    elif old.fabric:
        fabric = fabric.with_down(old.fabric.down_ports)
    operations = edit.operations or old.operations
    fabric = fabric.with_lit(operations.lit_ports)
    if fabric is old.fabric and operations.drains == old.operations.drains:
        return fabric, operations
    drains = fabric.reviewed(operations.drains, old.operations.drains)
    fabric = fabric.with_drains(drains)
    return fabric, replace(operations, drains=drains, spare_nics=fabric.spare_nics)
