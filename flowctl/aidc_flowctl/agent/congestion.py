"""One port's side of the law: count what arrives for it, and share it out while it is congested."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from aidc_flowctl import law
from aidc_flowctl.agent.policy import PortPolicy
from aidc_flowctl.agent.terms import Stream, Terms
from aidc_flowctl.notification import FlowId

_LOOK_PERIODS = 0.1
"""An idle port reads its queue at most this often."""


@dataclass(slots=True)
class _User:
    share: law.Share
    flow: FlowId
    """The latest of the stream's flows: a notification may name any."""
    told_at: float = -math.inf


class Egress:
    def __init__(self, policy: PortPolicy, period: float, queue: Callable[[], int]) -> None:
        self.policy = policy
        self.due = math.inf
        """When to call `limits`; never, while the port is idle."""
        self._period, self._queue = period, queue
        self._users: dict[Stream, _User] = {}
        self._looked_at = -math.inf

    def expect(self, planned: Iterable[tuple[FlowId, Terms]]) -> None:
        """Take the plan's flows from beyond a long link, which may need a limit while idle."""
        for user in self._users.values():
            user.share.is_far = False
        for flow, terms in planned:
            self._user(flow, terms)
        if any(user.share.admission for user in self._users.values()):
            self.due = 0.0

    def count(self, flow: FlowId, terms: Terms, size: int, now: float) -> None:
        user = self._user(flow, terms)
        user.flow = flow
        law.count(user.share, size, now, self._period)

    def look(self, stream: Stream, now: float) -> None:
        """A packet of the stream has left: see whether it leaves a queue behind."""
        if self.due < math.inf or now < self._looked_at + _LOOK_PERIODS * self._period:
            return
        self._looked_at, capacity = now, self.policy.capacity_bps
        user = self._users.get(stream)
        if user and law.needs_control(user.share, self._queue(), capacity, now, self._period):
            self.due = now

    def limits(self, now: float) -> Iterator[tuple[FlowId, float, bool]]:
        """What to tell first hops: each flow, its limit and whether it is running.

        Running flows come before idle ones. If the caller stops early, the rest of each kind come
        first next time.
        """
        users = sorted(self._users.values(), key=lambda user: user.told_at)
        shares, capacity = [user.share for user in users], self.policy.capacity_bps
        admission = self.policy.admission_bps or math.inf
        if not law.share_out(shares, self._queue(), capacity, now, self._period, admission):
            self.due = math.inf
            return
        self.due = now + self._period
        for user in sorted(users, key=lambda user: not user.share.weight):
            if (share := user.share).limit < math.inf:
                yield user.flow, min(share.limit, share.line_rate), share.weight > 0
                user.told_at = now

    def forget_ended(self, now: float) -> None:
        self._users = {
            stream: user
            for stream, user in self._users.items()
            if now <= user.share.gone_at or user.share.is_far
        }

    def _user(self, flow: FlowId, terms: Terms) -> _User:
        if (user := self._users.get(terms.stream)) is None:
            user = self._users[terms.stream] = _User(law.Share(0.0, 0.0), flow)
        share, source = user.share, terms.source
        share.line_rate, share.round_trip = source.line_rate_bps, 2 * source.delay_seconds
        share.granted, share.ceiling = terms.granted, terms.ceiling
        share.is_far = terms.is_far and terms.out_port == self.policy.number
        is_admitted = not terms.granted and (source.remote or self.policy.admission_bps is not None)
        whole_path = source.delay_seconds + terms.destination.delay_seconds
        share.admission = 2 * whole_path if is_admitted else 0.0
        return user
