"""From flows to a plan: paths, granted rates, ceilings and a lower bound."""

from aidc_te.planning.changes import Diff, diff, without
from aidc_te.planning.drains import drain_obstacle
from aidc_te.planning.planner import Planner, plan

__all__ = ["Diff", "Planner", "diff", "drain_obstacle", "plan", "without"]
