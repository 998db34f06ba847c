"""Finds the drains that pins cannot carry out, among switches that run their own routing.

Such a switch takes a pin only to one of its own next hops, or takes none. So a flow may have no
way to avoid a drained link, although another path exists.
"""

from dataclasses import replace

from aidc.operations import Drain, DrainStage, Operations
from aidc.plan import Plan
from aidc.status import ControllerError, Reason
from aidc_controller.planning.fabric import LiveFabric
from aidc_te.planning import drain_obstacle

_BYPASSED = "bypass has withdrawn the pins that would keep flows away from it"


def with_obstacles(
    operations: Operations, before: Operations, fabric: LiveFabric, plan: Plan
) -> Operations:
    """Give each drain its `obstacle`, by a plan that has left the drained links where it could.

    A new drain that has one is refused, unless it is forced.
    """
    if not any(drain.still_routed or drain.obstacle for drain in operations.drains):
        return operations

    def obstacle(drain: Drain) -> str:
        if not drain.still_routed or drain.suspended or drain.stage is DrainStage.RETURNING:
            return ""
        if operations.bypass and plan.flows:
            return _BYPASSED
        alone = fabric.with_drains([drain], also_slowing=True)
        return drain_obstacle(alone.live, plan, fabric.compiler.abilities)

    drains = tuple(replace(drain, obstacle=obstacle(drain)) for drain in operations.drains)
    known = {(d.target, d.owner) for d in before.drains if d.stage is not DrainStage.RETURNING}
    for drain in drains:
        if drain.obstacle and not drain.forced and (drain.target, drain.owner) not in known:
            message = f"{drain.target} cannot be drained: {drain.obstacle}"
            raise ControllerError(Reason.LAST_PATH, message)
    return replace(operations, drains=drains)
