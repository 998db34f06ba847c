"""The session's state machine, with bytes and times made up by hand."""

import random

import pytest

from aidc_controller.southbound.bgp.session import Session, State, Terms
from aidc_controller.southbound.bgp.values import HostRoute
from aidc_controller.southbound.device import SwitchError
from tests.support.bgp_peers import (
    ASN,
    GRACEFUL_RESTART,
    KEEPALIVE,
    NOTIFICATION,
    OPEN,
    ROUTE_REFRESH,
    UPDATE,
    capabilities_in,
    message,
    open_message,
    read_update,
    split,
)

TERMS = Terms(ASN, prefix_limit=2000, restart_seconds=300)
HELLO = open_message() + message(KEEPALIVE)
REFRESH = message(ROUTE_REFRESH, bytes([0, 1, 0, 1]))


def route(n, is_anchored=True):
    return HostRoute(f"10.0.{n // 256}.{n % 256}/32", "172.16.0.1", "l0:1", is_anchored)


def established(terms=TERMS, hello=HELLO):
    session = Session(terms, "127.0.0.1", now=0)
    session.start()
    session.receive(hello, now=0)
    assert session.state is State.ESTABLISHED
    return session


def test_it_offers_graceful_restart_only_when_told_to():
    def offer(terms):
        ((kind, body),) = split(Session(terms, "127.0.0.1", 0).start())
        assert (kind, int.from_bytes(body[1:3])) == (OPEN, 23456)
        assert int.from_bytes(capabilities_in(body)[65]) == ASN
        return capabilities_in(body).get(GRACEFUL_RESTART)

    assert offer(TERMS) == bytes.fromhex("812c 0001 01 80")
    assert offer(TERMS._replace(restart_seconds=0)) is None


def test_without_an_asn_it_takes_the_one_of_the_peer():
    session = Session(TERMS._replace(asn=None), "127.0.0.1", 0)
    assert session.start() == b""
    (_, body), (kind, _) = split(session.receive(open_message(65011), 0))
    assert (int.from_bytes(body[1:3]), kind) == (65011, KEEPALIVE)


def test_messages_may_arrive_a_byte_at_a_time_and_no_route_goes_before_the_last():
    session = Session(TERMS, "127.0.0.1", 0)
    for byte in HELLO:
        with pytest.raises(SwitchError):
            session.update([route(1)], [])
        assert session.end_of_rib() == b""
        session.receive(bytes([byte]), 0)
    assert session.end_of_rib() == message(UPDATE, bytes(4))
    assert session.end_of_rib() == b""


def test_many_routes_fit_the_message_size_and_all_carry_no_advertise():
    session, routes = established(), [route(n) for n in range(2000)]
    prefixes = [each.prefix for each in routes]
    updates = [read_update(body) for _, body in split(session.update(routes, []))]
    assert [prefix for *_, announced in updates for prefix in announced] == prefixes
    assert [attributes[8].hex() for _, attributes, _ in updates] == ["ffffff02"] * 3
    updates = [read_update(body) for _, body in split(session.update([], prefixes))]
    assert [prefix for withdrawn, *_ in updates for prefix in withdrawn] == prefixes


def test_a_burst_of_route_refreshes_is_answered_once():
    session = established()
    sent = session.update([route(1)], [])
    assert session.receive(REFRESH * 100, 1) == sent


def test_a_pin_with_no_anchor_is_sent_only_without_graceful_restart():
    with pytest.raises(SwitchError, match="no anchor"):
        established().update([route(1, is_anchored=False)], [])
    assert established(TERMS._replace(restart_seconds=0)).update([route(1, False)], [])


def test_no_route_passes_the_prefix_limit():
    session = established(TERMS._replace(prefix_limit=2))
    for _ in range(2):
        session.update([route(1), route(2)], [])
    assert split(session.update([route(3)], [])) == [(NOTIFICATION, bytes([6, 1]))]
    assert session.cause == "3 pins would pass its prefix limit of 2"


def test_it_keeps_the_shorter_hold_time():
    session, sent = established(), []
    session.receive(message(KEEPALIVE), 4)
    while session.state is State.ESTABLISHED:
        now = session.deadline
        sent += [(now, *each) for each in split(session.tick(now))]
    assert sent == [*((t, KEEPALIVE, b"") for t in (3, 6, 9, 12)), (13, NOTIFICATION, b"\4\0")]


def test_a_hold_time_of_zero_stops_both_timers():
    session = established(hello=open_message(hold=0) + message(KEEPALIVE))
    assert session.tick(1e9) == b""


def test_a_notification_is_put_in_words_and_is_not_answered():
    session = established()
    assert session.receive(message(NOTIFICATION, b"\6\1") + REFRESH, 1) == session.cease() == b""
    assert session.cause.endswith("Maximum Number of Prefixes Reached")


@pytest.mark.parametrize(
    ("data", "code", "cause"),
    [
        (b"SSH-2.0-OpenSSH_9.2p1\r\n", (1, 1), "not BGP"),
        (b"\xff" * 16 + b"\0\0\4", (1, 2), "length of 0"),
        (b"\xff" * 16 + b"\xff\xff\2", (1, 2), "length of 65535"),
        (message(9), (1, 3), "unknown type 9"),
        (message(OPEN, open_message()[19:-1]), (2, 0), "malformed"),
        (open_message(version=3), (2, 1), "version 3"),
        (open_message(65011), (2, 2), f"its ASN is 65011, but the topology gives {ASN}"),
        (open_message(hold=2), (2, 6), "hold time of 2"),
        (open_message(family=2), (2, 7), "IPv4 unicast"),
        (HELLO + message(UPDATE, b"\0\1\0\0"), (3, 1), "malformed"),
        (HELLO + message(UPDATE, b"\0\0\0\1"), (3, 1), "malformed"),
        (message(KEEPALIVE), (5, 0), "unexpected KEEPALIVE"),
        (HELLO + open_message(), (5, 0), "unexpected OPEN"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_message_gets_its_notification(data, code, cause):
    session = Session(TERMS, "127.0.0.1", 0)
    assert split(session.receive(data, 0))[-1] == (NOTIFICATION, bytes(code))
    assert session.state is State.CLOSED
    assert cause in session.cause


def test_no_damage_to_a_conversation_raises():
    chance, states = random.Random(0), set()
    whole = HELLO + message(UPDATE, bytes(4)) + REFRESH + message(NOTIFICATION, b"\6\2")
    for _ in range(3000):
        damaged = bytearray(whole[: chance.randrange(len(HELLO), len(whole) + 1)])
        for _ in range(chance.randrange(1, 4)):
            damaged[chance.randrange(16, len(damaged))] = chance.randrange(256)
        session = Session(TERMS, "127.0.0.1", 0)
        split(session.receive(bytes(damaged), 0))
        states.add(session.state)
    assert states == set(State)
