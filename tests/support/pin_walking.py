"""Where packets go, by the pins and the default routes beneath them."""

from aidc.topology import node_of
from aidc_te.pins import pins
from aidc_te.routing import Routes


class Tables:
    def __init__(self, topology, plan):
        self.topology, self.routes, self.pins = topology, Routes(topology), pins(topology, plan)

    def next_hops(self, switch, src, dst, source_port):
        matching = [
            pin
            for pin in self.pins.get(switch, ())
            if pin.dst == dst and pin.src in (None, src) and pin.source_port in (None, source_port)
        ]
        assert len({pin.specificity for pin in matching}) == len(matching)
        if matching:
            return (max(matching, key=lambda pin: pin.specificity).out,)
        return self.routes.next_hops(switch, dst)

    def paths(self, src, dst, source_port=None):
        """Every path that hashing might give a packet."""
        found, walks = set(), [(src,)]
        while walks:
            path = walks.pop()
            assert len(path) < 32
            if (arrival := self.topology.peer(path[-1])) == dst:
                found.add(path)
                continue
            hops = self.next_hops(node_of(arrival), src, dst, source_port)
            assert hops or len(path) == 1, f"a dead end after {path}"
            walks += [(*path, hop) for hop in hops]
        return found


def check_pins(topology, plan):
    """Pinned flows have exactly their path, within every switch's budget."""
    tables = Tables(topology, plan)
    for switch, own in tables.pins.items():
        assert len(own) <= topology.node[switch].rule_budget
    for flow in plan.flows:
        taken = tables.paths(flow.src, flow.dst, flow.source_port)
        assert taken == {flow.current_path} if flow.pinned else taken
    return tables
