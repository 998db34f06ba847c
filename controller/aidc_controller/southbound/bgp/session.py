"""One iBGP session, from its OPEN to its end, with no socket and no clock.

Its methods take the bytes that arrived and the time, and return the bytes to send.

Invariants:
- No route is sent before the session is established, and every route carries NO_ADVERTISE.
- `routes` is what the peer has been sent, and never holds more than the peer's prefix limit.
- A session that offers graceful restart sends only anchored routes. Others may outlive their path.
- End-of-RIB is sent only when asked for. Until then the peer keeps an earlier session's routes.
- A NOTIFICATION, sent or received, removes the routes from the peer. Closing without one leaves
  them there for `restart_seconds`.
"""

import math
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from aidc_controller.southbound.bgp import messages
from aidc_controller.southbound.bgp.messages import Code, Kind, ProtocolError
from aidc_controller.southbound.bgp.values import HostRoute
from aidc_controller.southbound.device import SwitchError

HOLD_SECONDS = 30
"""The hold time that is offered. The peer may ask for a shorter one."""


class Terms(NamedTuple):
    """What the speaker asks of one peer, and offers to it."""

    asn: int | None
    """The peer's, and so the speaker's too. With None, the speaker waits for the peer to say."""
    prefix_limit: int
    restart_seconds: int = 0
    """How long the peer should keep the routes of a lost session. 0 is no graceful restart."""
    med: int | None = None


class State(Enum):
    AWAITING_OPEN = auto()
    AWAITING_KEEPALIVE = auto()
    ESTABLISHED = auto()
    CLOSED = auto()


_EXPECTED = {
    State.AWAITING_OPEN: {Kind.OPEN},
    State.AWAITING_KEEPALIVE: {Kind.KEEPALIVE},
    State.ESTABLISHED: {Kind.KEEPALIVE, Kind.UPDATE, Kind.ROUTE_REFRESH},
}
"""A NOTIFICATION may come at any time."""


class Session:
    def __init__(self, terms: Terms, identifier: str, now: float) -> None:
        self.terms, self.state = terms, State.AWAITING_OPEN
        self.routes: dict[str, HostRoute] = {}
        """By prefix."""
        self.cause = ""
        """Why the session closed."""
        self.has_graceful_restart = False
        """Whether both ends offered it."""
        self._identifier, self._received = identifier, bytearray()
        self._hold_seconds: float = HOLD_SECONDS
        self._heard_at, self._keepalive_at = now, math.inf
        self._has_sent_end_of_rib = self._owes_refresh = False

    @property
    def deadline(self) -> float:
        """When `tick` should next be called."""
        return min(self._keepalive_at, self._heard_at + self._hold_seconds)

    def start(self) -> bytes:
        return b"" if self.terms.asn is None else self._open(self.terms.asn)

    def receive(self, data: bytes, now: float) -> bytes:
        if self.state is State.CLOSED:
            return b""
        self._received += data
        answer = b""
        try:
            while self.state in _EXPECTED and (message := messages.take_message(self._received)):
                self._heard_at = now
                answer += self._handle(*message, now)
        except ProtocolError as error:
            return answer + self._notify(error.code, str(error))
        # However many requests came together, one answer serves them all.
        if self._owes_refresh and self.state is State.ESTABLISHED:
            self._owes_refresh = False
            answer += messages.announcements(self.routes.values(), self.terms.med)
        return answer

    def tick(self, now: float) -> bytes:
        if self.state is State.CLOSED:
            return b""
        if now >= self._heard_at + self._hold_seconds:
            cause = f"it sent nothing for {self._hold_seconds:g} s"
            return self._notify(Code.HOLD_TIMER_EXPIRED, cause)
        return self._keepalive(now) if now >= self._keepalive_at else b""

    def update(self, announce: Sequence[HostRoute], withdraw: Sequence[str]) -> bytes:
        """Announce some routes and then withdraw others. A refusal changes nothing.

        Past the prefix limit the session ends, as the peer would end it, and the next starts empty.
        """
        self.require_established()
        if self.terms.restart_seconds and not all(route.is_anchored for route in announce):
            raise SwitchError("a pin with no anchor is not safe on a session with graceful restart")
        count = len(self.routes) + len({r.prefix for r in announce} - self.routes.keys())
        if count > (limit := self.terms.prefix_limit):
            cause = f"{count:,} pins would pass its prefix limit of {limit:,}"
            return self._notify(Code.TOO_MANY_PREFIXES, cause)
        self.routes.update((route.prefix, route) for route in announce)
        gone = [prefix for prefix in withdraw if self.routes.pop(prefix, None)]
        return messages.announcements(announce, self.terms.med) + messages.withdrawals(gone)

    def end_of_rib(self) -> bytes:
        """Tell the peer to drop the routes of earlier sessions that this one has not repeated."""
        if self._has_sent_end_of_rib or self.state is not State.ESTABLISHED:
            return b""
        self._has_sent_end_of_rib = True
        return messages.END_OF_RIB

    def cease(self) -> bytes:
        """End the session so that the peer drops every route at once."""
        if self.state is State.CLOSED:
            return b""
        return self._notify(Code.PEER_DECONFIGURED, "the controller no longer steers it")

    def close(self, cause: str) -> None:
        """Note that the connection has ended, or is about to."""
        self.state, self.cause = State.CLOSED, self.cause or cause

    def require_established(self) -> None:
        if self.state is not State.ESTABLISHED:
            raise SwitchError(self.cause or "its BGP session is not established")

    def _handle(self, kind: Kind, message: bytes, now: float) -> bytes:
        if kind is Kind.NOTIFICATION:
            self.close(f"it closed the session: {messages.read_notification(message)}")
        elif kind not in _EXPECTED[self.state]:
            raise ProtocolError(Code.UNEXPECTED_MESSAGE, f"it sent an unexpected {kind.name}")
        elif kind is Kind.OPEN:
            return self._accept(messages.read_open(message), now)
        elif kind is Kind.KEEPALIVE:
            self.state = State.ESTABLISHED
        elif kind is Kind.UPDATE:
            messages.check_update(message)
        else:
            self._owes_refresh = True
        return b""

    def _accept(self, peer: messages.Open, now: float) -> bytes:
        if self.terms.asn not in (None, peer.asn):
            cause = f"its ASN is {peer.asn}, but the topology gives {self.terms.asn}"
            raise ProtocolError(Code.BAD_PEER_AS, cause)
        self.state = State.AWAITING_KEEPALIVE
        self._hold_seconds = min(peer.hold_seconds, HOLD_SECONDS) or math.inf
        self.has_graceful_restart = peer.has_graceful_restart and self.terms.restart_seconds > 0
        return (self._open(peer.asn) if self.terms.asn is None else b"") + self._keepalive(now)

    def _open(self, asn: int) -> bytes:
        restart_seconds = self.terms.restart_seconds
        return messages.open_message(asn, self._identifier, HOLD_SECONDS, restart_seconds)

    def _keepalive(self, now: float) -> bytes:
        self._keepalive_at = now + self._hold_seconds / 3
        return messages.KEEPALIVE

    def _notify(self, code: Code, cause: str) -> bytes:
        self.close(cause)
        return messages.notification(code)
