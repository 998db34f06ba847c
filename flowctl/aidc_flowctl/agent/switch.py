"""One switch under flow control: frames and times go in, and frames come out.

Invariants:

- The agent only watches. No packet waits for it, and it installs nothing that outlives it.
- It needs no routing table: it learns a flow's way in and way out from the packets. So a flow is
  counted as it leaves until its way out is known, and from then on as it arrives. Only for a
  planned flow that is idle does it take the two ports from the policy.
- A new policy changes the terms of running flows, and keeps their limits and debts.
- Memory is bounded: at most MAX_FLOWS flows, each forgotten once it is idle.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from aidc_flowctl import frames, notification
from aidc_flowctl.agent.bursts import Burst, BurstKey, bursts
from aidc_flowctl.agent.congestion import Egress
from aidc_flowctl.agent.first_hop import Ingress, Origin
from aidc_flowctl.agent.packets import Data, Reverse, Sighting, classify
from aidc_flowctl.agent.policy import Policy
from aidc_flowctl.agent.queue_pairs import QueuePairs
from aidc_flowctl.agent.terms import Index, Terms
from aidc_flowctl.notification import Budget, Fault, FlowId, Gate, Notification, NotificationError

MAX_FLOWS = 16_384
IDLE_SECONDS = 2.0


class Hardware(Protocol):
    """What the agent needs of a switch. Ports go by their numbers."""

    def send(self, port: int, frame: bytes) -> None:
        """Ahead of whatever is queued there."""

    def queue_bytes(self, port: int) -> int: ...

    def mac(self, port: int) -> str: ...

    def time_ns(self) -> int:
        """Since 1970."""


@dataclass(slots=True)
class _Track:
    """How a flow passes through this switch."""

    terms: Terms
    way_in: int
    seen_at: float
    way_out: int | None = None


class Switch:
    def __init__(
        self, hardware: Hardware, period: float, priorities: Mapping[int, int] | None = None
    ) -> None:
        """`priorities` has the DSCPs that the NICs do not map by their top three bits."""
        self.counters: Counter[str] = Counter()
        self._hardware, self._period = hardware, period
        self._datapath_id, self._key = 0, b""
        self._index = Index(Policy(datapath_id=0, buffer_bytes=0))
        self._egress: dict[int, Egress] = {}
        self._ingress: dict[int, Ingress] = {}
        self._bursts: dict[BurstKey, Burst] = {}
        self._tracks: dict[FlowId, _Track] = {}
        self._queue_pairs = QueuePairs()
        self._priority = [(priorities or {}).get(d, frames.priority_of(d)) for d in range(64)]
        self._macs: dict[int, bytes] = {}
        """Those of the latest data packet that came in by each port."""
        self._gate, self._budget = Gate(period, hardware.time_ns()), Budget(period)
        self._sweep_at = math.inf

    @property
    def due(self) -> float:
        """When to call `tick`. Infinite while there is no traffic."""
        ports: list[Egress | Ingress] = [*self._egress.values(), *self._ingress.values()]
        return min([self._sweep_at, *(port.due for port in ports)])

    def apply(self, policy: Policy, key: bytes) -> None:
        self._datapath_id, self._key, self._index = policy.datapath_id, key, Index(policy)
        hardware, egress, ingress = self._hardware, {}, {}
        far = defaultdict(list)
        for flow, planned in self._index.with_ceilings():
            if planned.is_far:
                far[planned.out_port].append((flow, planned))
        for number, port in self._index.ports.items():
            queue, send = partial(hardware.queue_bytes, number), partial(hardware.send, number)
            egress[number] = self._egress.get(number) or Egress(port, self._period, queue)
            egress[number].policy = port
            egress[number].expect(far[number])
            ingress[number] = self._ingress.get(number) or Ingress(
                port, self._period, hardware.mac(number), send, self.counters
            )
            ingress[number].policy = port
        self._egress, self._ingress = egress, ingress
        self._bursts = bursts(self._index, self._bursts, self._period)
        for flow, track in list(self._tracks.items()):
            if terms := self._index.terms(flow):
                track.terms = terms
            else:
                del self._tracks[flow]

    def see(self, seen: Sighting, now: float) -> None:
        if seen.port not in self._egress:
            return
        packet = classify(seen.head)
        if isinstance(packet, Data):
            (self._departure if seen.leaving else self._arrival)(seen, packet, now)
        elif isinstance(packet, Reverse):
            if seen.leaving and self._egress[seen.port].policy.nic:
                self._queue_pairs.note(packet)
        elif packet and not seen.leaving and packet.dst in self._index.own_nics:
            self._hear(packet.payload, seen, now)

    def tick(self, now: float) -> None:
        # The port that has waited longest is first to spend the budget.
        for egress in sorted(self._egress.values(), key=lambda egress: egress.due):
            if egress.due <= now:
                self._share_out(egress, now)
        for ingress in self._ingress.values():
            ingress.renew_pauses(now)
        if self._sweep_at <= now:
            self._sweep(now)

    def _arrival(self, seen: Sighting, packet: Data, now: float) -> None:
        flow = packet.flow
        if (track := self._tracks.get(flow)) is None:
            if len(self._tracks) >= MAX_FLOWS or not (terms := self._index.terms(flow)):
                self.counters["untracked_packets"] += 1
                return
            track = self._tracks[flow] = _Track(terms, seen.port, now)
            self._sweep_at = min(self._sweep_at, now + IDLE_SECONDS)
        track.way_in, track.seen_at = seen.port, now
        terms, ingress = track.terms, self._ingress[seen.port]
        macs = self._macs[seen.port] = seen.head[:12]
        priority = self._priority[packet.dscp]
        if ingress.policy.nic:
            learnt = self._queue_pairs.sender(packet, now)
            src_qp = learnt or self._index.sender_queue_pair(flow, packet.dst_qp)
            ingress.police(flow, terms, Origin(macs, priority, src_qp), seen.size, now)
        if terms.out_port and (burst := self._bursts.get((terms.out_port, flow.dst))):
            ingress.charge_burst(burst, priority, seen.size, now)
        if track.way_out in self._egress:
            self._egress[track.way_out].count(flow, terms, seen.size, now)

    def _departure(self, seen: Sighting, packet: Data, now: float) -> None:
        if track := self._tracks.get(packet.flow):
            egress = self._egress[seen.port]
            if track.way_out != seen.port:
                track.way_out = seen.port
                egress.count(packet.flow, track.terms, seen.size, now)
            egress.look(track.terms.stream, now)

    def _share_out(self, egress: Egress, now: float) -> None:
        sent_ns = self._hardware.time_ns()
        for flow, limit, is_running in egress.limits(now):
            terms, ingress = self._source(flow)
            if terms is None or ingress is None:
                continue
            port = egress.policy.number
            message = Notification(self._datapath_id, port, sent_ns, flow, round(limit))
            if ingress.policy.nic:
                _obey(message, terms, ingress, now)
            elif self._budget.spend(now, is_urgent=is_running):
                self.counters["notifications_sent"] += 1
                payload = notification.encode(message, self._key)
                way_in = ingress.policy.number
                frame = notification.frame(payload, self._macs_back(way_in), flow.src)
                self._hardware.send(way_in, frame)
            else:
                self.counters["periods_over_budget"] += 1
                break

    def _hear(self, payload: bytes, seen: Sighting, now: float) -> None:
        try:
            message = self._gate.admit(payload, self._key, seen.time_ns)
        except NotificationError as error:
            self.counters[f"dropped_{error.fault}"] += 1
            return
        terms, ingress = self._source(message.flow)
        if terms and ingress and ingress.policy.nic:
            self.counters["notifications_accepted"] += 1
            _obey(message, terms, ingress, now)
        else:
            self.counters[f"dropped_{Fault.UNKNOWN_FLOW}"] += 1

    def _source(self, flow: FlowId) -> tuple[Terms | None, Ingress | None]:
        """A flow's terms, and the port by which it comes in or, if it is idle, is planned to."""
        if track := self._tracks.get(flow):
            return track.terms, self._ingress.get(track.way_in)
        terms = self._index.terms(flow)
        return terms, self._ingress.get(terms.in_port) if terms and terms.in_port else None

    def _macs_back(self, port: int) -> bytes:
        """For a frame to the neighbour. Until that has sent data, the port's own stands for it."""
        if macs := self._macs.get(port):
            return macs[6:] + macs[:6]
        return 2 * bytes.fromhex(self._hardware.mac(port).replace(":", ""))

    def _sweep(self, now: float) -> None:
        self._tracks = {f: t for f, t in self._tracks.items() if now < t.seen_at + IDLE_SECONDS}
        streams = {track.terms.stream for track in self._tracks.values()}
        for ingress in self._ingress.values():
            ingress.keep_only(streams, now)
        for egress in self._egress.values():
            egress.forget_ended(now)
        self._queue_pairs.forget_idle(now)
        self._sweep_at = now + IDLE_SECONDS if self._tracks else math.inf


def _obey(message: Notification, terms: Terms, ingress: Ingress, now: float) -> None:
    ingress.accept(terms, message.limit, message.switch << 16 | message.port, now)
