"""Loading the repair's compiled kernel ahead of need, so that no failure waits for it."""

from functools import cache

from aidc.job import Flow, Job
from aidc.topology import Link, Node, Role, Topology
from aidc_te.planning.paths import kernel
from aidc_te.planning.paths.compiling import compiled
from aidc_te.planning.planner import plan
from aidc_te.traffic import expand


@cache
def warm_up() -> None:
    """numba loads machine code at a function's first call, so repair the smallest fabric."""
    compiled(kernel.sweep)
    tiers = {"h": Role.HOST, "l": Role.LEAF, "s": Role.SPINE}
    nodes = tuple(Node(f"{letter}{n}", role) for letter, role in tiers.items() for n in "01")
    cables = [(f"h{n}:0", f"l{n}:h") for n in "01"]
    cables += [(f"l{leaf}:{spine}", f"s{spine}:{leaf}") for leaf in "01" for spine in "01"]
    fabric = Topology(nodes, tuple(Link(*ends, 1e9) for ends in cables))
    traffic = [expand(fabric, Job("warm-up", flows=(Flow("h0:0", "h1:0", 1),)))]
    whole = plan(fabric, traffic)
    plan(fabric.with_links_down([whole.flows[0].path[1]]), traffic, previous=whole)
