"""Which replica leads: the one whose lease holds the key `leader`.

Invariants:
- A term ends by the leader's own clock TERM_SECONDS after its last renewal, or as soon as etcd
  says that its lease is gone.
- Nothing rests on that, as a lease may be shorter, and a stalled etcd can revoke one early:
  etcd checks a term's `fence`, and switches its `generation`.
- Generations only rise. They start from the time of day, so that a new cluster's are above those
  that the switches remember from an old one.
"""

import re
import time
from contextlib import suppress
from dataclasses import dataclass

from aidc.status import ControllerError
from aidc_controller.store.etcd.cluster import Cluster, Json, Location, get, put, written_at

TERM_SECONDS = 5
"""Long enough to outlast an election in etcd, after which all leases start afresh."""
RENEW_SECONDS = 0.5
POLL_SECONDS = 0.25
"""How often a standby asks whether there still is a leader."""
ATTEMPT_SECONDS = 1.0

_own_leases: dict[str, set[int]] = {}
"""By address, this process's leases that may hold the key. They outlive each term's `Election`."""


@dataclass
class Term:
    generation: int
    lease: int
    fence: Json
    """A condition that holds in etcd for as long as the term lasts."""
    expires_at: float
    """By `time.monotonic`."""
    is_given_up: bool = False
    previous: int = 0
    """The generation of the term before, whoever had that."""

    @property
    def is_current(self) -> bool:
        return not self.is_given_up and time.monotonic() < self.expires_at


class Election:
    """Calls block, and raise ControllerError if etcd fails."""

    def __init__(self, location: Location, lease_seconds: int = TERM_SECONDS) -> None:
        self._cluster, self._lease_seconds = Cluster(location, ATTEMPT_SECONDS), lease_seconds
        self._leader, self._generation = location.key("leader"), location.key("generation")

    def campaign(self, address: str) -> Term | str:
        """A new term, or the address of the leader (empty if that is not known yet).

        It does not wait for its own old lease, which an election in etcd may have prolonged.
        """
        read = self._cluster.transact([get(self._leader), get(self._generation)])
        found = {item.key: item for item in read.items}
        leader = found.get(self._leader)
        # No replica writes this key without a lease, and such a key would never expire.
        if leader and leader.lease not in {0, *_own_leases.get(address, ())}:
            return leader.value.decode(errors="replace")
        last = found.get(self._generation)
        known = int(last.value) if last and re.fullmatch(rb"\d{1,18}", last.value) else 0
        generation = max(known + 1, time.time_ns() // 1000)
        asked_at = time.monotonic()
        lease = int(self._cluster.post("lease/grant", {"TTL": self._lease_seconds})["ID"])
        if address:
            _own_leases[address] = {lease, leader.lease} if leader else {lease}
        answer = self._cluster.transact(
            [put(self._leader, address.encode(), lease), put(self._generation, b"%d" % generation)],
            only_if=[written_at(self._generation, last.revision if last else 0)],
        )
        fence = written_at(self._leader, answer.revision)
        term = Term(generation, lease, fence, asked_at + TERM_SECONDS, previous=known)
        if answer.succeeded:
            return term
        # An attempt that got no answer may have won, with this lease.
        self.resign(term)
        return ""

    def reach(self) -> None:
        """Return if etcd answers."""
        self._cluster.read(self._leader)

    def renew(self, term: Term) -> None:
        asked_at = time.monotonic()
        lease = self._cluster.post("lease/keepalive", {"ID": term.lease})["result"]
        # Without a read in it, a member answers a transaction from its own copy, however old.
        is_held = self._cluster.transact([get(self._leader)], only_if=[term.fence]).succeeded
        if is_held and int(lease.get("TTL", 0)) > 0 and term.is_current:
            term.expires_at = asked_at + TERM_SECONDS
        else:
            term.is_given_up = True

    def resign(self, term: Term) -> bool:
        """Let another take over at once. False if etcd fails: the lease then runs out by itself."""
        term.is_given_up = True
        with suppress(ControllerError):
            self._cluster.post("lease/revoke", {"ID": term.lease})
            return True
        return False

    def close(self) -> None:
        self._cluster.close()
