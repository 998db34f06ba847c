"""What etcd may answer when it is in trouble, put into the conversation with a real cluster."""

import json
import threading

import pytest
import requests

from aidc.status import Reason
from aidc_controller.store.etcd import cluster, log
from aidc_controller.store.etcd.cluster import Location
from aidc_controller.store.etcd.log import held_store
from tests.support.serving import refused

pytestmark = pytest.mark.lab

# The HTTP status, gRPC's code and etcd's message.
BUSY = 429, 8, "too many requests"
FULL = 429, 8, "mvcc: database space exceeded"
CORRUPT = 500, 15, "corrupt cluster"
NO_LEADER = 503, 14, "no leader"
TIMED_OUT = 503, 14, "request timed out"


@pytest.fixture
def failures(monkeypatch):
    """Failures that the test puts in this list answer its next writes, one each.

    A write that times out is carried out all the same.
    """
    waiting, send = [], requests.Session.send

    def failing(session, request, **options):
        is_ours = threading.current_thread() is threading.main_thread()
        if not (waiting and is_ours and b"request_put" in request.body):
            return send(session, request, **options)
        if (failure := waiting.pop(0)) == TIMED_OUT:
            send(session, request, **options)
        answer = requests.Response()
        answer.status_code, code, message = failure
        answer._content = json.dumps({"code": code, "message": f"etcdserver: {message}"}).encode()
        return answer

    monkeypatch.setattr(requests.Session, "send", failing)
    for module in (cluster, log):
        monkeypatch.setattr(module, "PAUSES", (0.01,) * 9)
    return waiting


@pytest.mark.parametrize("failure", [BUSY, NO_LEADER, TIMED_OUT], ids=lambda failure: failure[2])
def test_a_passing_failure_is_retried_and_the_commit_made_once(url, failures, failure):
    with held_store(Location.parse(url)) as store:
        store.load()
        failures += [failure] * 7
        store.commit({"a": b"1"})
        store.commit({"b": b"2"})
        assert (store.load(), failures) == ({"a": b"1", "b": b"2"}, [])


def test_a_restore_waits_for_a_busy_etcd(url, failures):
    failures += [BUSY] * 7
    with held_store(Location.parse(url)) as store:
        assert (store.load(), failures) == ({}, [])


@pytest.mark.parametrize("answers", [[BUSY] * 30, [FULL], [CORRUPT]], ids=lambda a: a[0][2])
def test_a_certain_refusal_is_named_and_keeps_the_term(url, failures, answers):
    with held_store(Location.parse(url)) as store:
        store.load()
        failures += answers
        with refused(Reason.STORE_FAILED, answers[0][2]):
            store.commit({"a": b"1"})
        store.commit({"b": b"2"})
        assert store.load() == {"b": b"2"}


def test_a_write_that_may_yet_take_effect_is_not_called_refused(url, failures):
    with held_store(Location.parse(url)) as store:
        store.load()
        failures += [NO_LEADER, FULL, FULL]
        with refused(Reason.NOT_LEADER, "cannot tell"):
            store.commit({"a": b"1"})
