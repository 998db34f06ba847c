"""The event loop, and the jobs that feed it."""

from aidc_flowctl import dcqcn, law
from aidc_flowctl.frames import DATA_OVERHEAD
from aidc_sim.packet.kernel import control, events, link, nic, switch
from aidc_sim.packet.kernel.state import NEVER, NONE, Message, State


def advance(state: State, until: float, most_events: int) -> None:
    """Run up to `until`. Stops sooner when the jobs are done, when nothing more can happen, after
    `most_events`, or when the caller must make room for packets or messages."""
    run, first = state.runs[0], state.timers[1]
    for _ in range(most_events):
        if run.jobs_left == 0 or first.at == NEVER or needs_room(state):
            return
        if first.at > until:
            run.now = until
            return
        run.now = first.at
        port = (first.slot - 1) >> 1
        if first.slot == events.MESSAGE_SLOT:
            _deliver(state, events.take(state))
        elif first.slot == events.departure_slot(port):
            _depart(state, port)
        else:
            _arrive(state, port)


def needs_room(state: State) -> bool:
    """One event takes at most one packet, and posts at most a message for each flow or route."""
    run = state.runs[0]
    most_posted = len(state.flows) + len(state.routes) + 8
    return run.free_packet == NONE or run.messages + most_posted >= len(state.messages)


def _depart(state: State, index: int) -> None:
    port = state.ports[index]
    if port.stopped:
        at = NEVER
    elif port.paused_until > state.runs[0].now:
        at = port.paused_until
    else:
        is_nic = port.switch == NONE
        packet = nic.next_packet(state, index) if is_nic else switch.next_packet(state, index)
        if packet != NONE:
            link.transmit(state, index, packet)
        at = nic.next_departure(state, index) if is_nic else switch.next_departure(state, index)
    events.set_timer(state, events.departure_slot(index), at)


def _arrive(state: State, index: int) -> None:
    packet = link.take_arrival(state, index)
    if state.ports[index].far_switch == NONE:
        nic.receive(state, packet)
    else:
        switch.receive(state, index, packet)


def _deliver(state: State, message: Message) -> None:
    if message.kind == events.START_PHASE:
        _start_phase(state, message.target)
    elif message.kind == events.START_FLOW:
        flow = state.flows[message.target]
        flow.started_at, flow.finished_at = state.runs[0].now, NEVER
        nic.send_flow(state, message.target)
    elif message.kind >= events.STOP:
        _deliver_to_port(state, message)
    elif message.kind >= events.LIMIT:
        _deliver_to_stream(state, message)
    else:
        _deliver_to_connection(state, message)


def _deliver_to_port(state: State, message: Message) -> None:
    index = message.target
    if message.kind == events.STOP:
        state.ports[index].stopped = message.number == 1
        link.wake(state, index)
    elif message.kind == events.PAUSE:
        state.ports[index].paused_until = state.runs[0].now + message.value
    elif message.kind == events.TICK:
        control.tick(state, index)
    elif message.kind == events.HOLD_ENDS:
        control.hold(state, index, message.number)
    else:
        link.set_capacity(state, index, message.value)


def _deliver_to_stream(state: State, message: Message) -> None:
    run, stream = state.runs[0], state.streams[message.target]
    if message.kind == events.LIMIT:
        law.accept(stream.meter, message.value, message.number, run.now, run.period)
    elif message.kind == events.PAUSE_ENDS:
        control.pause(state, message.target)
    else:
        stream.route = message.number
        stream.meter.ceiling = state.routes[message.number].ceiling


def _deliver_to_connection(state: State, message: Message) -> None:
    run, connection = state.runs[0], state.connections[message.target]
    if message.kind == events.CNP:
        connection.cnps += 1
        dcqcn.receive_cnp(connection.reaction, run.tuning, run.now)
    elif message.kind == events.TIMEOUT:
        nic.check_timeout(state, message.target)
    elif nic.acknowledge(state, message.target, message.number, message.kind == events.NAK):
        _finish_flow(state, connection.flow)


def _start_phase(state: State, index: int) -> None:
    run, job = state.runs[0], state.jobs[index]
    if job.next_flow == job.first_flow:
        job.iteration_start = run.now
    while True:
        flow = state.flows[job.next_flow]
        # Senders in perfect step would always win or always lose the last free byte of a buffer.
        line_rate = state.streams[state.connections[flow.connection].stream].meter.line_rate
        jitter = events.random(state) * (run.mtu + DATA_OVERHEAD) * 8 / line_rate
        events.post(state, flow.start + jitter, events.START_FLOW, job.next_flow, 0, 0.0)
        job.running += 1
        job.next_flow += 1
        if flow.ends_phase:
            return


def _finish_flow(state: State, index: int) -> None:
    run, flow = state.runs[0], state.flows[index]
    job = state.jobs[flow.job]
    flow.finished_at = run.now
    state.connections[flow.connection].flow = NONE
    job.running -= 1
    if job.running:
        return
    wait = 0.0
    if job.next_flow == job.end_flow:
        job.next_flow, job.finished_at = job.first_flow, run.now
        job.iterations_done += 1
        wait = max(job.iteration_start + job.period - run.now, 0.0)
    if job.iterations_done == job.iterations:
        run.jobs_left -= 1
    else:
        events.post(state, wait, events.START_PHASE, flow.job, 0, 0.0)
