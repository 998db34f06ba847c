"""Questions about a state. They change nothing, and run in workers apart from the writer's.

Large answers are serialised messages, so that the controller only has to pass them on.
"""

from collections.abc import Sequence

from aidc.errors import InputError
from aidc.fields import Port
from aidc.interleaving import Interleaving
from aidc.job import Job
from aidc.operations import WavelengthStage
from aidc.placement import Constraints
from aidc.plan import Plan
from aidc.prediction import Conditions
from aidc.v1 import advice_pb2, job_pb2, placement_pb2, plan_pb2, prediction_pb2
from aidc.wire import from_message
from aidc_controller.planning import watchdog
from aidc_controller.planning.comparing import moved_flows, relieves
from aidc_controller.planning.engine import TIME_LIMIT_SECONDS
from aidc_controller.planning.fabric import LiveFabric, SwitchSettings
from aidc_controller.planning.jobs import ExpandedJob, expand_job, stored_jobs, traffic_of
from aidc_controller.state.stored import State, oldest_first, pack, unpack
from aidc_te import advice, interleaving, placement, planning, prediction, wavelengths
from aidc_te.flows import Traffic
from aidc_te.load import SLACK
from aidc_te.planning.previous import unsettled


def try_jobs(state: State, specs: Sequence[bytes]) -> bytes:
    """Return the Plan message that the state would have if these jobs were added."""
    fabric = LiveFabric.of(state)
    tried: dict[str, ExpandedJob] = {}
    for index, spec in enumerate(specs):
        try:
            job = expand_job(fabric, spec, state.revision + 1 + index)
            if tried.setdefault(name := job.traffic.job.name, job) is not job:
                raise InputError.at("name", cause=f"two jobs are named {name!r}")
        except InputError as error:
            raise error.under("jobs", index) from None
    traffic = traffic_of(stored_jobs(state, fabric) | tried)
    previous = from_message(state.plan(), Plan) if state.jobs else None
    return pack(_plan(fabric, traffic, previous), plan_pb2.Plan)


def advise(state: State, spec: bytes, search: Conditions | None, words: Sequence[str]) -> bytes:
    """Return the Advice message for a job."""
    found = advice.advise(LiveFabric.of(state).live, _job(spec), search, megatron_arguments=words)
    return pack(found, advice_pb2.Advice)


def predict(state: State, spec: bytes, conditions: Conditions, beside: Sequence[bytes]) -> bytes:
    """Return the Prediction message for a job."""
    others = []
    for index, other in enumerate(beside):
        try:
            others.append(_job(other))
        except InputError as error:
            raise error.under("beside", index) from None
    found = prediction.predict(LiveFabric.of(state).live, _job(spec), conditions, others)
    return pack(found, prediction_pb2.Prediction)


def place(
    state: State, spec: bytes, constraints: Constraints, within: frozenset[str] | None
) -> bytes:
    """Return the Placed message for a job that is to run beside the state's jobs."""
    fabric, job = LiveFabric.of(state), _job(spec)
    running = traffic_of(stored_jobs(state, fabric))
    placed = placement.place(fabric.live, job, constraints, running, within)
    return pack(placed, placement_pb2.Placed)


def interleave(state: State) -> Interleaving:
    """Find the start offsets at which the state's jobs take turns on the links that they share."""
    jobs = [_job(state.jobs[name].spec) for name in oldest_first(state.jobs)]
    plan = from_message(state.plan(), Plan)
    return interleaving.interleave(LiveFabric.of(state).live, jobs, plan)


def needed_wavelengths(state: State) -> frozenset[Port]:
    """Find the spare links that should be lit for the state's jobs."""
    fabric = LiveFabric.of(state)
    most = fabric.with_all_lit(state.operations)
    unusable = [k.a for k in fabric.declared.spare_links if not most.live.link[k.a].up]
    idle = (WavelengthStage.DARK, WavelengthStage.RELEASING)
    lit = [each.port for each in state.operations.wavelengths if each.stage not in idle]
    traffic = traffic_of(stored_jobs(state, fabric))
    return wavelengths.needed_wavelengths(most.with_lit(frozenset()).live, traffic, lit, unusable)


def better_paths(state: State, settings: SwitchSettings, avoided: frozenset[Port]) -> bytes:
    """Find paths that lower the load without using the links at the `avoided` ports.

    Return a Plan message with all flows of the NIC pairs that move. It is empty if none should.
    """
    fabric = LiveFabric.of(state, settings).with_down(state.down_ports | avoided)
    traffic, old = traffic_of(stored_jobs(state, fabric)), from_message(state.plan(), Plan)
    best = _plan(fabric, traffic, unsettled(old))
    if best.summary.gap > 0:
        # A fresh plan moves most flows, so it is taken only for a lower worst load.
        fresh = _plan(fabric, traffic, None)
        if fresh.summary.max_load < best.summary.max_load - SLACK and relieves(fresh, old):
            best = fresh
    if not relieves(best, old):
        return b""
    pairs = {(flow.src, flow.dst) for flow in moved_flows(old, best)}
    flows = tuple(flow for flow in best.flows if (flow.src, flow.dst) in pairs)
    return pack(Plan(best.summary, flows), plan_pb2.Plan)


def _plan(fabric: LiveFabric, traffic: Sequence[Traffic], previous: Plan | None) -> Plan:
    return planning.plan(
        fabric.live,
        traffic,
        previous=previous,
        time_limit=TIME_LIMIT_SECONDS,
        progress=watchdog.step,
        abilities=fabric.compiler.abilities,
        undrained=fabric.undrained,
    )


def _job(spec: bytes) -> Job:
    return unpack(spec, job_pb2.Job, Job)
