"""What happens next: timers for packets, and messages for everything else.

Each port has two timers, one for its next departure and one for its next arrival. They are the
leaves of a tournament tree whose root is the earliest, so its depth does not grow with the packets
in a long fibre. Messages wait in a heap, whose top is one more leaf. Those due together keep the
order in which they were posted.
"""

from aidc_sim.packet.kernel.state import NEVER, Message, State

MESSAGE_SLOT = 0

# A message's kind, and what its target is.
START_PHASE = 0  # job
START_FLOW = 1  # flow
ACK = 2  # connection; number: the PSN that the receiver expects
NAK = 3  # likewise
CNP = 4  # connection
TIMEOUT = 5  # connection
LIMIT = 6  # stream; number: the port that sent it; value: the limit
PAUSE_ENDS = 7  # stream
REROUTE = 8  # stream; number: the new route
STOP = 9  # port, like all that follow; number: 1 to stop, 0 to resume
PAUSE = 10  # value: for how long
TICK = 11
CAPACITY = 12  # value: the new capacity
HOLD_ENDS = 13  # number: the burst that it was paused for


def departure_slot(port: int) -> int:
    return 2 * port + 1


def arrival_slot(port: int) -> int:
    return 2 * port + 2


def timer(state: State, slot: int) -> float:
    return state.timers[len(state.timers) // 2 + slot].at


def set_timer(state: State, slot: int, at: float) -> None:
    timers = state.timers
    node = len(timers) // 2 + slot
    while node > 1:
        timers[node].at, timers[node].slot = at, slot
        rival_at = timers[node ^ 1].at
        # Indexing by the comparison avoids a branch that the processor would miss half the time.
        slot = timers[node ^ (rival_at < at)].slot
        at = min(at, rival_at)
        node >>= 1
    timers[1].at, timers[1].slot = at, slot


def post(state: State, delay: float, kind: int, target: int, number: int, value: float) -> None:
    run, heap = state.runs[0], state.messages
    at = run.now + delay
    run.messages += 1
    run.posted += 1
    node = run.messages
    while node > 1 and at < heap[node >> 1].at:
        heap[node] = heap[node >> 1]
        node >>= 1
    message = heap[node]
    message.at, message.order, message.kind = at, run.posted, kind
    message.target, message.number, message.value = target, number, value
    if node == 1:
        set_timer(state, MESSAGE_SLOT, at)


def take(state: State) -> Message:
    """Remove the earliest message. It waits in row 0, which the heap leaves free."""
    run, heap = state.runs[0], state.messages
    heap[0] = heap[1]
    last = heap[run.messages]
    run.messages -= 1
    node = 1
    while 2 * node <= run.messages:
        child = 2 * node
        if child < run.messages and _is_before(heap[child + 1], heap[child]):
            child += 1
        if _is_before(last, heap[child]):
            break
        heap[node] = heap[child]
        node = child
    heap[node] = last
    set_timer(state, MESSAGE_SLOT, heap[1].at if run.messages else NEVER)
    return heap[0]


def random(state: State) -> float:
    """Uniform in (0, 1), by Park and Miller's generator, whose state is part of the run."""
    run = state.runs[0]
    run.random = run.random * 48271 % 2147483647
    return run.random / 2147483647


def _is_before(one: Message, other: Message) -> bool:
    return one.at < other.at or (one.at == other.at and one.order < other.order)
