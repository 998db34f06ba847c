"""The CPU seconds of some edits, as JSON. `benchmarks.scale` runs this in two releases' trees.

So it uses only what both have. Each cost is the planner's, and then that of working out the
switches' entries, which in 0.1.0 is a part of the planner's.
"""

import gc
import json
import random
import statistics

from benchmarks import edits
from benchmarks.edits import Edit, Engine, State, timed


class Controller:
    def __init__(self):
        self.engine, self.state = Engine(), State()
        self._switches = edits.Switches() if hasattr(edits, "Switches") else None

    def apply(self, edit):
        outcome, seconds = timed(self.engine.propose, self.state.revision, edit)
        self.state = outcome.state_after(self.state, edit)
        return seconds, self._lowering(outcome)

    def load(self, state):
        outcome, seconds = timed(self.engine.load, state)
        return seconds, self._lowering(outcome)

    def _lowering(self, outcome):
        return timed(self._switches.follow, outcome)[1] if self._switches else 0


def filled(pods):
    fabric, *jobs = edits.two_sites(pods)
    topology, large, *_ = edits.edits_of(fabric, *jobs).values()
    controller = Controller()
    applying = controller.apply(topology)
    controller.apply(large)
    return controller, fabric, applying


def cut(controller, ports):
    return [controller.apply(Edit(down_ports=controller.state.down_ports | {p})) for p in ports]


def main():
    gc.set_threshold(500_000, 20, 20)  # as the planner's process does
    edits.warm_up()
    controller, fabric, _ = filled(4)
    trunks = [k.a for k in fabric.links if fabric.nic_index.keys().isdisjoint((k.a, k.b))]
    cuts = cut(controller, random.Random(0).sample(trunks, 100))
    costs = {"100 cuts": [sum(part) for part in zip(*cuts, strict=True)]}

    controller, fabric, costs["apply"] = filled(32)
    leaves = random.Random(0).sample([s.name for s in fabric.switches if s.role == "leaf"], 3)
    cuts = cut(controller, [fabric.ports[leaf][-1] for leaf in leaves])
    costs["failed uplink"] = [statistics.median(part) for part in zip(*cuts, strict=True)]
    state = controller.state
    del controller, fabric
    costs["restart"] = Controller().load(state)
    print(json.dumps(costs))


if __name__ == "__main__":
    main()
