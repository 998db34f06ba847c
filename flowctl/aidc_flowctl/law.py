"""The control law: a congested port shares itself out, and each first hop holds its senders to it.

    port:       count every packet -> needs_control? -> each period: share_out -> send the limits
    first hop:  accept each limit;  charge every packet -> pause_seconds or wants_cnp
    long link:  charge every packet to its receiver's meter -> hold_seconds

Invariants:

- A limit is an absolute rate. A notification that is lost, late or repeated does no harm.
- A flow's limit is the lowest that any port has sent lately, and never above its ceiling.
- A limit that is not renewed expires, and every pause ends by itself within a few periods.
- While a queue is at its target, each flow may have its granted rate, plus a part of what is idle.
- A far port that lends to unplanned flows limits its idle planned flows before they start.
- All times are multiples of `period` or of a round trip, so the law runs at any time scale.

There is no I/O and no clock here. A function changes nothing but the records handed to it. The
simulator compiles these same functions with numba, so they keep to numbers, loops and attributes.
Rates are in bit/s, sizes in bytes and times in seconds.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

TARGET_QUEUE_PERIODS = 0.5
"""The queue that a port aims for, as the time that it takes to send."""
DRAIN_ROUND_TRIPS = 3.0
"""An excess queue is drained over this many round trips. Fewer would overshoot."""
LEAST_FACTOR = 0.1
LEAST_FACTOR_BESIDE_FAR = 0.005
"""For a planned flow that can slow down at once, while it shares the port with one that cannot."""
GREEDY_ABOVE = 0.8
"""A flow that uses this much of its limit is taken to want more."""
UNPLANNED_SHARE = 0.01
"""What unplanned flows get together of a port that is fully granted."""
ADMISSION_ROUND_TRIPS = 1.5
"""Far ports make room for a new flow after one round trip. In the half that follows, the room is
unused, which drains what admitting the flow had queued there."""
LEAST_START_SHARE = 0.005
"""Of its ceiling: enough for a far port to see that a planned flow has started."""

LIFETIME_PERIODS = 10.0
LEAST_LIMIT = 1e-6
"""Of line rate."""
LONGEST_WINDOW_PERIODS = 32.0
LONGEST_PAUSE_PERIODS = 4.0
SHORTEST_PAUSE_PERIODS = 0.1
CREDIT_PERIODS = 2.0
"""For how long a sender may save up what it leaves unused."""
CNP_GAP_PERIODS = 0.2
CNP_REPAY_PERIODS = 50.0
CNP_MOST_REPAYMENT = 0.05
"""Of the limit. A port has already lowered the limit to drain the same bytes from its queue."""
CNP_PATIENCE_PERIODS = 8.0
"""A sender that is this far ahead, at line rate, is not heeding CNPs and is paused as well."""


@dataclass(slots=True)
class Share:
    """What a port knows of one flow. The first five fields and the last one are policy."""

    line_rate: float
    """Of the sender's NIC."""
    round_trip: float
    """From the sender to this port and back."""
    granted: float = 0.0
    """Zero for a flow that is in no plan."""
    ceiling: float = math.inf
    admission: float = 0.0
    """For an unplanned flow that crosses sites, at its first long link and at each port beyond:
    the round trip of its whole path. Else zero."""

    limit: float = math.inf
    """What to tell the first hop. Infinite if there is nothing to tell."""
    rate: float = 0.0
    window_bytes: float = 0.0
    window_start: float = 0.0
    greedy_until: float = 0.0
    admitted_at: float = 0.0
    gone_at: float = -math.inf
    """When the flow counts as ended, unless more of it arrives. It may then be forgotten."""
    weight: float = 0.0
    demand: float = 0.0
    start_limit: float = math.inf
    """The limit under which a planned flow starts while its capacity is lent to unplanned ones."""
    recall_seconds: float = 0.0
    """The longest round trip of those unplanned flows: how long they take to slow down."""
    recalled_at: float = 0.0
    """When a higher limit would reach the sender no sooner than their lower ones reach theirs."""

    is_far: bool = False
    """Whether the flow has a ceiling, and this port comes after its first long link."""


@dataclass(slots=True)
class Meter:
    """What a first hop knows of one flow. The first two fields are policy."""

    line_rate: float
    ceiling: float = math.inf

    limit: float = math.inf
    source: int = -1
    """The port that set `limit`."""
    expires_at: float = -math.inf
    debt: float = 0.0
    """Bytes sent beyond the limit; below zero, credit."""
    settled_at: float = 0.0
    look_bytes: float = 0.0
    looked_at: float = 0.0


# At every port


def target_queue(capacity: float, period: float) -> float:
    return capacity / 8 * TARGET_QUEUE_PERIODS * period


def count(share: Share, size: float, now: float, period: float) -> None:
    """Note that `size` bytes of the flow have arrived for this port."""
    if now > share.gone_at:
        share.limit = math.inf
        share.window_start, share.window_bytes, share.rate = now, 0.0, 0.0
        wait = ADMISSION_ROUND_TRIPS * share.admission + 2 * period if share.admission else 0.0
        if share.is_far and share.start_limit < GREEDY_ABOVE * share.ceiling:
            # The flow will only trickle until a higher limit reaches it, so its place is kept.
            wait = ADMISSION_ROUND_TRIPS * max(share.round_trip, share.recall_seconds)
            share.recalled_at = now + share.recall_seconds - share.round_trip
        share.admitted_at = now + wait
        share.greedy_until = now + wait + _hold(share, period)
    share.window_bytes += size
    # After a rest of less than a round trip a flow is not admitted anew, so its place is kept.
    share.gone_at = max(now, share.admitted_at) + _window(share, period) + share.admission


def needs_control(share: Share, queue: float, capacity: float, now: float, period: float) -> bool:
    """Whether, after counting this flow, an idle port must start to call `share_out`."""
    return queue > target_queue(capacity, period) or now < share.admitted_at


def share_out(
    shares: Sequence[Share],
    queue: float,
    capacity: float,
    now: float,
    period: float,
    admission: float,
) -> bool:
    """Set each flow's `limit`. Returns whether to send them and go on; if not, the port is idle.

    `admission` is the port's entry in `admission.admission_rates`, and otherwise infinite.
    """
    granted, unplanned, entering, far = 0.0, 0, 0, 0
    for share in shares:
        if now <= share.gone_at:
            _measure(share, now, period)
            granted += share.granted
            unplanned += share.granted == 0
            entering += now < share.admitted_at
            far += share.is_far

    ungranted = max(capacity - granted, UNPLANNED_SHARE * capacity)
    entry_rate = admission / max(entering, 1)
    for share in shares:
        share.weight = share.demand = 0.0
        if now <= share.gone_at:
            share.weight = share.granted if share.granted else ungranted / unplanned
            wanted = share.line_rate if now < share.greedy_until else share.rate
            share.demand = min(wanted, share.ceiling, _entry_limit(share, entry_rate, now))

    level = fair_level(shares, capacity)
    needed = queue > target_queue(capacity, period)
    for share in shares:
        share.limit = math.inf
        if share.weight:
            gives_way = far > 0 and share.granted > 0 and not share.is_far
            least = LEAST_FACTOR_BESIDE_FAR if gives_way else LEAST_FACTOR
            factor = queue_factor(queue, capacity, share.round_trip, period, least)
            fair = share.weight * level * factor
            share.limit = min(fair, _entry_limit(share, entry_rate, now))
            # Letting go of an admitted flow would undo its admission, even if it is modest now.
            eager = now < share.greedy_until or share.admission > 0
            held = eager and share.limit < min(share.line_rate, share.ceiling)
            needed = needed or held or now < share.admitted_at
    return _limit_starts(shares, capacity, level, now) or needed


def fair_level(shares: Sequence[Share], capacity: float) -> float:
    """The rate per unit of weight that fills the port, once modest flows have what they want."""
    weight = 0.0
    for share in shares:
        weight += share.weight
    if weight == 0:
        return math.inf
    level = capacity / weight
    # Each pass can only raise the level, so stopping early errs on the safe side.
    for _ in range(8):
        left, wanting = capacity, 0.0
        for share in shares:
            if share.demand <= share.weight * level:
                left -= share.demand
            else:
                wanting += share.weight
        if wanting == 0:
            return level + left / weight
        if left / wanting <= level:
            break
        level = left / wanting
    return level


def queue_factor(
    queue: float, capacity: float, round_trip: float, period: float, least: float = LEAST_FACTOR
) -> float:
    """The part of its fair rate that a flow may use, so that the queue moves to its target."""
    excess_seconds = (queue - target_queue(capacity, period)) * 8 / capacity
    factor = 1 - excess_seconds / (DRAIN_ROUND_TRIPS * (round_trip + 2 * period))
    return max(factor, least)


def _limit_starts(shares: Sequence[Share], capacity: float, level: float, now: float) -> bool:
    """Limit the far planned flows that are idle, if unplanned flows use what was kept for them.

    Their ceilings fit into what is free plus what is lent, so scaled down to the free part they can
    all start at once. Returns whether the port lends what a far planned flow may want back.
    """
    free, lent, recall_seconds = capacity, 0.0, 0.0
    for share in shares:
        if share.weight:
            used = min(share.demand, share.weight * level)
            free = max(free - used, 0.0)
            if share.admission:
                lent += used
                recall_seconds = max(recall_seconds, share.round_trip)
    part = max(free / (free + lent), LEAST_START_SHARE) if lent else math.inf
    is_lending = False
    for share in shares:
        if share.is_far and now > share.gone_at:
            share.start_limit, share.recall_seconds = part * share.ceiling, recall_seconds
        if share.is_far and (now > share.gone_at or now < share.recalled_at):
            share.limit = min(share.limit, share.start_limit)
        # The port stays awake while it lends, since a flow that runs now may go idle.
        is_lending = is_lending or (share.is_far and lent > 0)
    return is_lending


def _measure(share: Share, now: float, period: float) -> None:
    elapsed = now - share.window_start
    if elapsed >= _window(share, period):
        share.rate = share.window_bytes * 8 / elapsed
        share.window_start, share.window_bytes = now, 0.0
        if share.rate >= GREEDY_ABOVE * min(share.limit, share.ceiling, share.line_rate):
            share.greedy_until = max(share.greedy_until, now + _hold(share, period))


def _window(share: Share, period: float) -> float:
    """Long enough to see a slow flow's rate, although pauses cut it into bursts at line rate."""
    periods = share.line_rate / min(share.limit, share.ceiling, share.line_rate)
    return period * min(max(periods, 2.0), LONGEST_WINDOW_PERIODS)


def _hold(share: Share, period: float) -> float:
    """For how long a flow stays greedy: until a raised limit has had time to show."""
    return 1.5 * share.round_trip + 3 * _window(share, period)


def _entry_limit(share: Share, entry_rate: float, now: float) -> float:
    return entry_rate if share.admission and now < share.admitted_at else math.inf


# At the first hop


def accept(meter: Meter, limit: float, source: int, now: float, period: float) -> None:
    """Take a limit that port `source` sent, unless another port's lower one is in force."""
    if limit <= meter.limit or source == meter.source or now >= meter.expires_at:
        _settle(meter, now, period)
        meter.limit, meter.source = max(limit, LEAST_LIMIT * meter.line_rate), source
        meter.expires_at = now + LIFETIME_PERIODS * period


def allowed_rate(meter: Meter, now: float) -> float:
    """The flow's limit at this moment. The draft's proportion is 1 - this / line rate."""
    limit = meter.limit if now < meter.expires_at else math.inf
    return min(limit, meter.ceiling, meter.line_rate)


def charge(meter: Meter, size: float, now: float, period: float) -> None:
    """Note that `size` bytes of the flow have come from the sender."""
    _settle(meter, now, period)
    meter.debt += size
    meter.look_bytes += size


def pause_seconds(meter: Meter, now: float, period: float, by_cnp: bool) -> float:
    """For how long to pause the sender, if at all. Ask after `charge`, and as each pause ends."""
    tolerated = _cnp_patience(meter.line_rate, period) if by_cnp else 0.0
    return hold_seconds(meter, tolerated, now, period)


def tolerated_burst(allowance: float, line_rate: float, period: float) -> float:
    """The debt that a long link allows the flows to one receiver, which has this line rate.

    It is the link's entry in `admission.burst_allowances`, but never so little that one sender
    would use it up while CNPs are slowing it.
    """
    return max(allowance, _cnp_patience(line_rate, period))


def hold_seconds(meter: Meter, tolerated: float, now: float, period: float) -> float:
    """For how long to pause the link that feeds the meter, until its debt is `tolerated` bytes."""
    _settle(meter, now, period)
    rate = allowed_rate(meter, now)
    if meter.debt <= tolerated or rate >= meter.line_rate:
        return 0.0
    periods = (meter.debt - tolerated) * 8 / rate / period
    return period * min(max(periods, SHORTEST_PAUSE_PERIODS), LONGEST_PAUSE_PERIODS)


def wants_cnp(meter: Meter, now: float, period: float) -> bool:
    """Whether to send a CNP now. Ask after `charge`.

    A CNP holds no rate, so the first hop sends them for as long as the sender is in debt and too
    fast to repay it. It needs no knowledge of how deep the NIC cuts.
    """
    elapsed = now - meter.looked_at
    if elapsed < CNP_GAP_PERIODS * period:
        return False
    measured = meter.look_bytes * 8 / elapsed
    meter.looked_at, meter.look_bytes = now, 0.0
    rate = allowed_rate(meter, now)
    repayment = min(meter.debt * 8 / (CNP_REPAY_PERIODS * period), CNP_MOST_REPAYMENT * rate)
    return meter.debt > 0 and rate < meter.line_rate and measured > rate - repayment


def _cnp_patience(line_rate: float, period: float) -> float:
    return line_rate / 8 * CNP_PATIENCE_PERIODS * period


def _settle(meter: Meter, now: float, period: float) -> None:
    rate = allowed_rate(meter, now)
    repaid = meter.debt - rate / 8 * (now - meter.settled_at)
    credit = rate / 8 * CREDIT_PERIODS * period
    meter.debt = max(repaid, -credit) if rate < meter.line_rate else 0.0
    meter.settled_at = now
