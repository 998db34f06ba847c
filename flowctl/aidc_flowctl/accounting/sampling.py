"""Chooses the NICs whose unannounced packets their first hops copy to the controller.

Every NIC of a job starts out sampled, so that the first packet of an unplanned pair is seen. But a
receiver's ACKs are unannounced too, and never end. So a NIC rests once it has given enough samples,
until the counters show that it sends more than ACKs beyond its planned flows.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Set

from aidc.fields import Address, Port
from aidc.topology import Topology, node_of
from aidc_flowctl.accounting.marking import Pair

MAX_SWITCHES = 32
"""Sampled at one time. Each limits its own samples, and this limits their sum."""
ENOUGH_SAMPLES = 64
REST_INTERVALS = 5
"""The counters wake a NIC at most once in so many intervals."""
JOIN_INTERVALS = 5
"""A pair that has not joined a plan this long after its first sample is not going to."""
FORGET_INTERVALS = 60
_DESTINATIONS_KEPT = 16


class Sampling:
    def __init__(self) -> None:
        self._nic_at: Mapping[Address, Port] = {}
        self._planned: Set[Pair] = frozenset()
        self._jobs_of: Mapping[str, Set[str]] = {}
        self._first_hop: dict[Port, Port] = {}
        """For each NIC of a job, the switch port that it is cabled to."""
        self._interval = 0
        self._samples: Counter[Port] = Counter()
        self._woken_at: dict[Port, int] = {}
        self._destinations = defaultdict[Port, dict[Port | None, int]](dict)
        """Where each NIC's unplanned data went, and since when. None is outside the topology."""
        self._chosen: Mapping[str, frozenset[Port]] | None = None

    def follow(
        self, topology: Topology, planned: Set[Pair], jobs_of: Mapping[str, Set[str]]
    ) -> None:
        """Take a new plan. `jobs_of` has the jobs of each host that has any."""
        for src, _ in planned - self._planned:
            del self._samples[src]
            self._destinations.pop(src, None)
        self._nic_at, self._planned, self._jobs_of = topology.nic_at, planned, jobs_of
        nics = (nic for host in jobs_of for nic in topology.ports.get(host, ()))
        self._first_hop, self._chosen = {nic: topology.peer(nic) for nic in nics}, None

    def heard(self, src: Address, dst: Address, *, is_data: bool) -> None:
        if (nic := self._nic_at.get(src)) is None:
            return
        self._samples[nic] += 1
        if self._samples[nic] == ENOUGH_SAMPLES:
            self._chosen = None
        is_news = is_data and (nic, self._nic_at.get(dst)) not in self._planned
        if is_news and len(known := self._destinations[nic]) < _DESTINATIONS_KEPT:
            known.setdefault(self._nic_at.get(dst), self._interval)

    def ports(self) -> Mapping[str, frozenset[Port]]:
        """By switch, the ports to sample now. Those that the counters point to come first."""
        if self._chosen is None:
            found: dict[str, set[Port]] = {}
            for nic in (*self._woken_at, *self._first_hop):
                if (port := self._first_hop.get(nic)) and self._samples[nic] < ENOUGH_SAMPLES:
                    switch = node_of(port)
                    if switch in found or len(found) < MAX_SWITCHES:
                        found.setdefault(switch, set()).add(port)
            self._chosen = {switch: frozenset(ports) for switch, ports in found.items()}
        return self._chosen

    def close_interval(self, unannounced: Iterable[Port]) -> Collection[Port]:
        """Take the NICs that sent unannounced data. Returns those where it may be a job's own."""
        self._interval += 1
        now, woken = self._interval, self._woken_at
        own = [nic for nic in unannounced if nic in self._first_hop]
        self._woken_at = {nic: at for nic, at in woken.items() if now < at + FORGET_INTERVALS}
        for nic in own:
            if now >= woken.get(nic, -REST_INTERVALS) + REST_INTERVALS:
                self._woken_at[nic], self._chosen = now, None
                del self._samples[nic]
        excused = {nic for nic in own if not self._sends_to_strangers(nic)}
        for nic, known in list(self._destinations.items()):
            if now >= min(known.values()) + FORGET_INTERVALS:
                del self._destinations[nic]
        return excused

    def _sends_to_strangers(self, nic: Port) -> bool:
        jobs = self._jobs_of[node_of(nic)]
        return any(
            dst is None
            or jobs.isdisjoint(self._jobs_of.get(node_of(dst), ()))
            or self._interval >= since + JOIN_INTERVALS
            for dst, since in self._destinations.get(nic, {}).items()
        )
