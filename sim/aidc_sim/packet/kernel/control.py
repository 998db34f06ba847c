"""First-hop control: the law's functions, wired to ports and messages as in a switch agent."""

import math

from aidc_flowctl import law
from aidc_sim.packet.kernel import events
from aidc_sim.packet.kernel.state import NONE, Hop, State


def observe(state: State, hop: Hop, size: int) -> None:
    """A packet has reached a switch."""
    run, port = state.runs[0], state.ports[hop.port]
    law.count(hop, size, run.now, run.period)
    if not port.controlling and law.needs_control(
        hop, port.queue_bytes, port.capacity, run.now, run.period
    ):
        port.controlling = True
        events.post(state, 0.0, events.TICK, hop.port, 0, 0.0)
    if hop.burst != NONE:
        law.charge(state.bursts[hop.burst].meter, size, run.now, run.period)
        inlet = state.ports[hop.previous_port]
        if inlet.headroom and not inlet.held:
            hold(state, hop.previous_port, hop.burst)


def tick(state: State, index: int) -> None:
    run, port = state.runs[0], state.ports[index]
    hops = state.hops[port.first_hop : port.end_hop]
    port.controlling = port.capacity > 0 and law.share_out(
        hops, port.queue_bytes, port.capacity, run.now, run.period, port.admission_rate
    )
    if port.controlling:
        for hop in hops:
            stream = state.routes[hop.route].stream
            if hop.weight or (hop.limit < math.inf and state.streams[stream].route == hop.route):
                run.notifications += 1
                events.post(state, hop.feedback_delay, events.LIMIT, stream, index, hop.limit)
        events.post(state, run.period, events.TICK, index, 0, 0.0)


def police(state: State, connection: int, size: int) -> None:
    """A packet of this connection has reached its first hop."""
    run, index = state.runs[0], state.connections[connection].stream
    stream = state.streams[index]
    law.charge(stream.meter, size, run.now, run.period)
    if stream.by_cnp and law.wants_cnp(stream.meter, run.now, run.period):
        events.post(state, state.ports[stream.nic].delay, events.CNP, connection, 0, 0.0)
    if stream.meter.debt > 0 and not stream.watched:
        pause(state, index)


def pause(state: State, index: int) -> None:
    """Pause the stream's whole NIC if the law says so, and look again when that ends."""
    run, stream = state.runs[0], state.streams[index]
    seconds = law.pause_seconds(stream.meter, run.now, run.period, stream.by_cnp)
    stream.watched = seconds > 0
    if stream.watched:
        events.post(state, seconds, events.PAUSE_ENDS, index, 0, 0.0)
        _send_pause(state, stream.nic, seconds)


def hold(state: State, inlet: int, index: int) -> None:
    """Pause a link that feeds a burst if the law says so, and look again when that ends."""
    run, burst = state.runs[0], state.bursts[index]
    seconds = law.hold_seconds(burst.meter, burst.tolerated, run.now, run.period)
    state.ports[inlet].held = seconds > 0
    if seconds > 0:
        events.post(state, seconds, events.HOLD_ENDS, inlet, index, 0.0)
        _send_pause(state, inlet, seconds)


def _send_pause(state: State, index: int, seconds: float) -> None:
    now, port = state.runs[0].now, state.ports[index]
    # A new pause replaces the one in force, which may be a longer one that was sent for others.
    if now + seconds > port.pause_sent_until:
        port.pause_sent_until = now + seconds
        port.pauses += 1
        events.post(state, port.delay, events.PAUSE, index, 0, seconds)
