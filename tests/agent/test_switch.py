"""One agent's pure core, on made-up frames and time."""

import math
from dataclasses import replace
from socket import inet_aton

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aidc_flowctl import frame_layers, frames, law, notification
from aidc_flowctl.agent import switch as switches
from aidc_flowctl.agent.packets import HEAD_BYTES, Sighting
from aidc_flowctl.agent.policy import Grant, Policy, PortPolicy, Region, SenderQueuePair
from aidc_flowctl.notification import FlowId, Notification

KEY, PERIOD, RATE = b"k" * 32, 0.004, 8e6
SRC, DST, NIC, UPLINK, TRANSIT = "10.0.0.1", "10.0.1.1", 1, 2, 3
MACS = "02:00:00:00:00:01", "02:00:00:00:00:02"
CHANNEL = frames.Channel(*MACS, SRC, DST, 49152, dst_qp=9)
DATA = CHANNEL.data(0, bytes(1000 - frames.DATA_OVERHEAD - 2))
FLOW = FlowId(inet_aton(SRC), inet_aton(DST), 49152)
POLICY = Policy(
    datapath_id=1,
    buffer_bytes=10**6,
    ports=(PortPolicy("s:1", 1, RATE, SRC), PortPolicy("s:2", 2, RATE), PortPolicy("s:3", 3, RATE)),
    regions=(Region(SRC, DST, RATE),),
)


class Bench:
    """A switch, and the hardware under it."""

    def __init__(self, **policy):
        self.now, self.queue, self.sent = 1.0, 0, []
        self.switch = switches.Switch(self, PERIOD)
        self.switch.apply(replace(POLICY, **policy), KEY)

    def send(self, port, frame):
        self.sent.append((self.now, port, frame))

    def queue_bytes(self, port):
        return self.queue

    def mac(self, port):
        return MACS[1]

    def time_ns(self):
        return round(self.now * 1e9)

    def see(self, frame, port, leaving=False):
        seen = Sighting(port, leaving, len(frame), frame[:HEAD_BYTES], self.time_ns())
        self.switch.see(seen, self.now)

    def notify(self, limit, flow=FLOW, key=KEY):
        payload = notification.encode(Notification(2, 1, self.time_ns(), flow, limit), key)
        self.see(notification.frame(payload, bytes(12), flow.src), UPLINK)

    def run(self, seconds, way_in=NIC, frame=DATA):
        """A sender at line rate that heeds pauses alone. Returns its share of line rate."""
        packets, free_at = 0, self.now
        for _ in range(round(seconds / 1e-4)):
            self.now += 1e-4
            if self.switch.due <= self.now:
                self.switch.tick(self.now)
            if self.now >= max(free_at - 1e-9, self._paused_until()):
                self.see(frame, way_in)
                self.see(frame, UPLINK, leaving=True)
                packets, free_at = packets + 1, self.now + 8 * len(frame) / RATE
        return packets * len(frame) * 8 / seconds / RATE

    def _paused_until(self):
        pauses = (sent for sent in reversed(self.sent) if sent[2][12:14] == b"\x88\x08")
        return next((at + frames.parse(frame).seconds(RATE) for at, _, frame in pauses), 0)


def test_without_congestion_it_sends_nothing_and_then_sleeps():
    bench = Bench()
    assert bench.run(0.1) == pytest.approx(1, abs=0.02)
    bench.switch.tick(bench.now + 2 * switches.IDLE_SECONDS)
    assert (bench.sent, bench.switch.due) == ([], math.inf)


@pytest.mark.parametrize("share", [0.02, 0.25, 0.7])
def test_a_planned_flow_keeps_under_its_ceiling(share):
    bench = Bench(grants=(Grant(SRC, DST, RATE / 100, share * RATE),))
    assert bench.run(2) == pytest.approx(share, rel=0.05)


def test_a_limit_holds_while_it_is_renewed_and_then_expires():
    bench, shares = Bench(), []
    bench.run(0.01)
    for _ in range(50):
        bench.notify(round(RATE / 4))
        shares.append(bench.run(PERIOD))
    assert sum(shares) / 50 == pytest.approx(0.25, abs=0.03)
    bench.run((law.LIFETIME_PERIODS + law.LONGEST_PAUSE_PERIODS) * PERIOD)
    assert bench.run(0.1) == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize(
    ("known_by", "is_known"),
    [({}, True), ({"dst_qp": 9}, True), ({"source_port": 49152}, True), ({"dst_qp": 8}, False)],
)
def test_cnp_where_the_queue_pair_is_known_and_pfc_otherwise(known_by, is_known):
    known = SenderQueuePair(SRC, DST, 0x118, **known_by)
    bench = Bench(grants=(Grant(SRC, DST, 1.0, RATE / 2),), queue_pairs=(known,))
    bench.run(0.02)
    _, port, frame = bench.sent[0]
    assert port == NIC
    if is_known:
        assert frame == bytes(frame_layers.cnp(frames.Channel(*MACS[::-1], DST, SRC, 49152, 0x118)))
    else:
        assert frame == bytes(frame_layers.pause(MACS[1], frames.parse(frame).quanta[3]))


@pytest.mark.parametrize("tag", [b"", b"\x81\x00\x0f\xfd"])
def test_a_queue_sends_a_notification_each_period_back_the_way_the_flow_came(tag):
    bench = Bench()
    bench.queue = 20_000
    bench.run(10 * PERIOD, way_in=TRANSIT, frame=DATA[:12] + tag + DATA[12:])
    assert [port for _, port, _ in bench.sent] == [TRANSIT] * 10
    message = notification.decode(bench.sent[-1][2][42:], KEY)
    assert (message.switch, message.port, message.flow) == (1, UPLINK, FLOW)
    assert message.limit < RATE / 2


def test_a_new_unplanned_flow_is_admitted_slowly_to_a_long_link():
    ports = (POLICY.ports[0], PortPolicy("s:2", UPLINK, RATE, admission_bps=RATE / 10))
    bench = Bench(ports=ports, regions=(Region(SRC, SRC, RATE), Region(DST, DST, RATE, 0.1, True)))
    assert bench.run(0.15) < 0.15
    bench.run(0.4)
    assert bench.run(0.1) > 0.95


@pytest.mark.slow
def test_a_far_port_that_lends_tells_the_first_hop_of_an_idle_planned_flow():
    """The unplanned flow comes from SRC, and the planned one would come from its neighbour."""
    idle, remote = "10.0.0.2", Region(SRC, "10.0.0.2", RATE, 0.01, remote=True)
    regions = remote, Region(DST, DST, RATE)
    far = Bench(regions=regions)
    far.run(0.1, way_in=TRANSIT)
    grant = Grant(idle, DST, RATE, RATE, in_port=TRANSIT, out_port=UPLINK)
    far.switch.apply(replace(POLICY, regions=regions, grants=(grant,)), KEY)
    far.run(3 * switches.IDLE_SECONDS / 2, way_in=TRANSIT)
    _, port, frame = far.sent[-1]
    message = notification.decode(frame[42:], KEY)
    assert (port, message.flow.src) == (TRANSIT, inet_aton(idle))
    assert 0 < message.limit < 0.02 * RATE

    far.switch.tick(far.now + 1)
    count = len(far.sent)
    far.switch.tick(far.now + 1 + PERIOD)
    assert len(far.sent) == count, "the limit must end with the unplanned flow"


def test_a_limit_that_came_while_a_planned_flow_was_idle_holds_from_its_first_packet():
    bench = Bench(grants=(Grant(SRC, DST, RATE, RATE, in_port=NIC, out_port=UPLINK),))
    bench.notify(round(RATE / 20), flow=FLOW._replace(source_port=0))
    assert bench.run(8 * PERIOD) < 0.1


@pytest.mark.parametrize("burst_bytes", [40_000, None])
def test_a_long_link_pauses_the_switch_that_brings_more_than_the_ceilings(burst_bytes):
    ports = (PortPolicy("s:2", UPLINK, RATE, burst_bytes=burst_bytes), POLICY.ports[2])
    grant = Grant(SRC, DST, RATE / 4, RATE / 4, in_port=TRANSIT, out_port=UPLINK)
    bench = Bench(ports=ports, grants=(grant,))
    assert bench.run(0.05, way_in=TRANSIT) == pytest.approx(1, abs=0.03)
    assert bench.run(1, way_in=TRANSIT) == pytest.approx(0.25 if burst_bytes else 1, abs=0.03)
    assert {port for _, port, _ in bench.sent} == ({TRANSIT} if burst_bytes else set())


def test_over_budget_the_flows_take_turns():
    bench, sources = Bench(), range(1, 1001)
    bench.queue = 10**6
    for _ in range(20):
        for source_port in sources:
            frame = DATA[:34] + source_port.to_bytes(2) + DATA[36:]
            bench.see(frame, TRANSIT)
            bench.see(frame, UPLINK, leaving=True)
        bench.switch.tick(bench.now)
        bench.now += PERIOD
    told = [notification.decode(frame[42:], KEY).flow.source_port for *_, frame in bench.sent]
    assert len(told) <= (20 + 4) * notification.MOST_PER_PERIOD
    assert set(told) == set(sources)


def test_bad_notifications_are_counted_and_slow_nobody():
    bench = Bench()
    bench.run(0.01)
    bench.notify(1, key=b"guess")
    bench.notify(1, flow=FLOW._replace(source_port=1))
    bench.notify(round(RATE))
    bench.notify(1)
    bench.see(notification.frame(b"\x01cut", bytes(12), FLOW.src), UPLINK)
    assert bench.run(0.1) == pytest.approx(1, abs=0.02)
    dropped = ("forged", "unknown_flow", "replayed", "malformed")
    assert bench.switch.counters == {"notifications_accepted": 1} | {
        f"dropped_{fault}": 1 for fault in dropped
    }


@settings(max_examples=300)
@given(st.booleans(), st.integers(0, 128), st.dictionaries(st.integers(0, 97), st.integers(0, 255)))
def test_no_damaged_frame_breaks_the_agent_or_limits_a_flow(is_data, length, damage):
    bench = Bench()
    bench.run(0.002)
    forged = notification.encode(Notification(2, 1, bench.time_ns(), FLOW, 1), b"guess")
    frame = bytearray(DATA if is_data else notification.frame(forged, bytes(12), FLOW.src))
    for offset, value in damage.items():
        frame[offset] = value
    for port in (NIC, UPLINK, 99):
        bench.see(bytes(frame[:length]), port)
        bench.see(bytes(frame[:length]), port, leaving=True)
    bench.run(0.004)
    assert bench.sent == []


def limited():
    return Bench(grants=(Grant(SRC, DST, 1.0, RATE / 2),))


def back(qp, source_port=49152):
    return frames.Channel(*MACS[::-1], DST, SRC, source_port, qp)


def named_by_cnps(bench):
    packets = (frames.parse(frame) for _, _, frame in bench.sent)
    return {(p.source_port, p.dst_qp) for p in packets if isinstance(p, frames.Roce)}


@pytest.mark.parametrize(
    ("opcode", "is_data"),
    [
        *((opcode, True) for opcode in (0x0A, 0x0D, 0x0E, 0x0F, 0x10, 0x17, 0x20, 0x2B, 0x64)),
        *((opcode, False) for opcode in (0x0C, 0x11, 0x12, 0x81)),
    ],
)
def test_all_data_counts_and_nothing_else(opcode, is_data):
    share = limited().run(1, frame=CHANNEL.data(0, bytes(940), opcode))
    assert share == pytest.approx(0.5 if is_data else 1, abs=0.05)


@pytest.mark.parametrize(
    ("dscp", "given", "priority"), [(26, {}, 3), (33, {}, 4), (0, {}, 0), (3, {3: 3}, 3)]
)
def test_a_pause_is_for_the_priority_of_the_data(dscp, given, priority):
    bench = Bench()
    bench.switch = switches.Switch(bench, PERIOD, given)
    bench.switch.apply(replace(POLICY, grants=(Grant(SRC, DST, 1.0, RATE / 2),)), KEY)
    for _ in range(20):
        bench.see(replace(CHANNEL, dscp=dscp).data(0, bytes(940)), NIC)
    quanta = frames.parse(bench.sent[0][2]).quanta
    assert [n for n, each in enumerate(quanta) if each is not None] == [priority]


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (back(0x77).ack(0), {(49152, 0x77)}),
        (back(0x77, source_port=60000).nak(0), {(49152, 0x77)}),
        (back(0x77).ack(1), set()),
        (back(0x77).ack(2**24 - 1), set()),
    ],
    ids=["ACK", "NAK from another port", "PSN ahead", "PSN never sent"],
)
def test_an_answer_that_fits_the_data_names_its_sender(answer, expected):
    bench = limited()
    bench.see(DATA, NIC)
    bench.see(answer, NIC, leaving=True)
    bench.run(0.02)
    assert named_by_cnps(bench) == expected


def test_a_read_request_names_the_sender_of_its_responses():
    bench = limited()
    for qp, psn in ((0x76, 400), (0x77, 500)):
        bench.see(back(qp).data(psn, bytes(16), opcode=0x0C), NIC, leaving=True)
    bench.run(0.02, frame=CHANNEL.data(500, bytes(940), opcode=0x0D))
    assert named_by_cnps(bench) == {(49152, 0x77)}


@pytest.mark.parametrize(("other_port", "expected"), [(50000, {(49152, 0x77)}), (49152, set())])
def test_queue_pairs_in_step_are_told_apart_by_source_port_or_not_at_all(other_port, expected):
    bench = limited()
    bench.see(DATA, NIC)
    bench.see(replace(CHANNEL, dst_qp=10, source_port=other_port).data(0, b""), NIC)
    bench.see(back(0x77).ack(0), NIC, leaving=True)
    bench.run(0.02)
    assert named_by_cnps(bench) == expected


def test_a_queue_pair_whose_number_is_used_again_is_learnt_anew():
    bench = limited()
    bench.see(DATA, NIC)
    bench.see(back(0x77).ack(0), NIC, leaving=True)
    bench.run(0.02, frame=CHANNEL.data(2**20, bytes(940)))
    assert named_by_cnps(bench) == set()
