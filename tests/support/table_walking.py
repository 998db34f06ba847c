"""Every way that a packet can go through a set of tables, whatever the switches hash.

It shares no code with the model fabric: it is what the model's rules are held against.
"""

from collections import defaultdict
from functools import cache, lru_cache
from ipaddress import IPv4Address

import networkx as nx

from aidc.topology import node_of
from aidc_controller.southbound.openflow.values import (
    Bar,
    Demote,
    Divert,
    Field,
    GoTo,
    GroupKind,
    Output,
    ToGroup,
)

LOSSLESS_DSCP = 26
_UNMARKED = (LOSSLESS_DSCP, 0)


class WaitCycleError(AssertionError):
    pass


class Walker:
    def __init__(self, topology, tables):
        self._topology = topology
        switches = {n: _switch(frozenset(t.rules), frozenset(t.groups)) for n, t in tables.items()}
        self._port = {(node_of(p), number): p for p, number in topology.port_number.items()}
        self._beyond = {
            topology.peer(port): (name, switches[name], number)
            for (name, number), port in self._port.items()
        }
        self._address = {nic: int(IPv4Address(a)) for nic, a in topology.address.items()}
        self._pausing = {port for port, link in topology.link.items() if topology.has_pfc(link)}
        self._healthy = {}

    def check(self, pairs, cut=()):
        """Assert that no packet loops and no PFC wait cycle forms. Returns the pairs that may lose.

        `cut` holds a port of each dead link.
        """
        lossy, waits = self.survey(pairs, cut)
        if cycle := _cycle(waits):
            raise WaitCycleError(f"with {cut} cut, PFC waits: {cycle}")
        return lossy

    def survey(self, pairs, cut=()):
        """Assert that no packet loops. Returns the pairs that may lose, and who waits for whom."""
        dead, numbers = self._dead(cut)
        all_waits, lossy = set(), set()
        for pair in pairs:
            if pair not in self._healthy:
                self._healthy[pair] = self._walk(pair, defaultdict(frozenset))
            seen, waits, may_lose = self._healthy[pair]
            if any(port in dead for port, _ in seen):
                _, waits, may_lose = self._walk(pair, numbers)
            all_waits |= waits
            if may_lose:
                lossy.add(pair)
        return lossy, frozenset(all_waits)

    def ports(self, pair, cut=(), diverted=False):
        """Those that the pair's packets may leave by, before or after they are marked."""
        seen, _, _ = self._walk(pair, self._dead(cut)[1])
        return {port for port, dscp in seen if (dscp != LOSSLESS_DSCP) == diverted}

    def _dead(self, cut):
        """Both ends of each link, and their numbers by switch."""
        dead = {end for port in cut for end in (port, self._topology.peer(port))}
        numbers = defaultdict(frozenset)
        for port in dead & self._topology.port_number.keys():
            numbers[node_of(port)] |= {self._topology.port_number[port]}
        return dead, numbers

    def _walk(self, pair, dead):
        """Each port and DSCP that the pair may use, which wait for which, and if it may be lost."""
        src, dst = (self._address[nic] for nic in pair)
        seen, waits, drops = set(), set(), []

        def follow(port, dscp, trail):
            assert (port, dscp) not in trail, f"{pair} loops with {dict(dead)} dead: {trail}"
            if (port, dscp) in seen:
                return
            seen.add((port, dscp))
            if port not in self._beyond:
                assert self._topology.peer(port) == pair[1]
                return
            name, switch, entry = self._beyond[port]
            for number, mark in switch.steps(src, dst, entry, dscp, dead[name]):
                if (out := self._port.get((name, number))) is None:
                    drops.append(name)
                    continue
                if mark == LOSSLESS_DSCP and port in self._pausing and out in self._pausing:
                    waits.add((port, out))
                follow(out, mark, (*trail, (port, dscp)))

        follow(pair[0], LOSSLESS_DSCP, ())
        return seen, waits, bool(drops)


class _Switch:
    def __init__(self, rules, groups):
        self._rules, self._groups = defaultdict(list), {group.id: group for group in groups}
        for rule in sorted(rules, key=lambda rule: -rule.priority):
            self._rules[rule.table].append(rule)
        self.steps, self._actions = cache(self._steps), cache(self._last_actions)

    def _steps(self, src, dst, entry, dscp, dead):
        """Each port that may follow, or None for a drop, with the packet's DSCP there."""
        steps = set()
        for action, in_port, mark in self._actions(src, dst, entry, dscp):
            for port, new_mark in self._buckets(action, dead) or [(None, None)]:
                assert not new_mark or mark in _UNMARKED, "a packet is diverted twice"
                steps.add((port if new_mark or port != in_port else None, new_mark or mark))
        return steps

    def _last_actions(self, src, dst, entry, dscp):
        packet = {Field.IN_PORT: entry, Field.ETH_TYPE: 0x800, Field.IP_DSCP: dscp}
        packet |= {Field.IPV4_SRC: src, Field.IPV4_DST: dst, Field.IP_PROTO: 17}
        return list(self._look_up(0, packet | {Field.UDP_SRC: 50000, Field.UDP_DST: 4791}))

    def _look_up(self, table, packet):
        """Rules of equal priority overlap during an update, and then a switch may take either."""
        hits = [
            rule
            for rule in self._rules[table]
            if all(packet.get(f, 0) & (mask or -1) == value for f, value, mask in rule.match)
        ]
        for actions in [r.actions for r in hits if r.priority == hits[0].priority] or [()]:
            seen = dict(packet)
            for action in actions:
                if isinstance(action, Bar):
                    seen[Field.METADATA] = action.ways
                elif isinstance(action, Demote):
                    assert seen[Field.IP_DSCP] in _UNMARKED, "a detour's mark is lost"
                    seen[Field.IP_DSCP] = 0
                elif isinstance(action, Divert):
                    assert seen[Field.IP_DSCP] in _UNMARKED, "a packet is diverted twice"
                    seen |= {Field.IP_DSCP: action.dscp, Field.IN_PORT: None}
            last = actions[-1] if actions else None
            if isinstance(last, GoTo):
                yield from self._look_up(last.table, seen)
            else:
                yield last, seen[Field.IN_PORT], seen[Field.IP_DSCP]

    def _buckets(self, action, dead):
        """The live ports that an action may send by, each with the mark that it sets."""
        if not isinstance(action, ToGroup):
            is_sent = isinstance(action, Output) and action.port not in dead
            return [(action.port, None)] if is_sent else []
        group = self._groups[action.group]
        if live := [(port, None) for port in group.ports if port not in dead]:
            return live if group.kind is GroupKind.SELECT else live[:1]
        if group.fallback and (found := self._buckets(ToGroup(group.fallback), dead)):
            return found
        return [group.exit] if group.exit and group.exit.port not in dead else []


# From one step of an update to the next, all switches but one are the same.
_switch = lru_cache(maxsize=256)(_Switch)


@lru_cache(maxsize=1024)
def _cycle(waits):
    graph = nx.DiGraph(list(waits))
    return None if nx.is_directed_acyclic_graph(graph) else nx.find_cycle(graph)
