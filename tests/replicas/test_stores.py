"""The contract that both stores keep, and what only etcd's must."""

import asyncio
import random
import threading
from contextlib import closing

import pytest

from aidc.errors import AidcError
from aidc.status import ControllerError, Reason
from aidc_controller.store.etcd import log
from aidc_controller.store.etcd.cluster import Cluster, Location, NoAnswerError, delete, get
from aidc_controller.store.etcd.election import Election
from aidc_controller.store.etcd.log import held_store
from aidc_controller.store.sqlite import SqliteStore
from tests.support.etcd import etcd_cluster
from tests.support.serving import refused

LARGE = random.Random(0).randbytes(3 * log.CHUNK_BYTES + 5)


@pytest.fixture(params=["sqlite", pytest.param("etcd", marks=pytest.mark.lab)])
def opened(request, tmp_path):
    if request.param == "sqlite":
        return lambda: closing(SqliteStore(tmp_path))
    location = Location.parse(request.getfixturevalue("url"))
    return lambda: held_store(location)


def test_random_commits_come_back_after_reopening(opened, monkeypatch):
    monkeypatch.setattr(log, "MAX_ENTRIES", 7)
    draw, expected = random.Random(1), {}
    keys = ["a", "a/b", "a/b0", "jöb/\N{SNOWMAN}", "head", "log/1"]
    for _ in range(4):
        with opened() as store:
            assert store.load() == expected
            for _ in range(10):
                values = (None, b"", draw.randbytes(20))
                writes = {key: draw.choice(values) for key in draw.sample(keys, draw.randrange(4))}
                store.commit(writes)
                expected = {k: v for k, v in (expected | writes).items() if v is not None}
            assert store.load() == expected


def test_a_commit_may_be_of_any_size(opened):
    writes = {"large": LARGE, **{f"job/{number}": b"x" for number in range(5000)}}
    with opened() as store:
        store.load()
        store.commit(writes)
    with opened() as store:
        assert store.load() == writes


def test_a_second_writer_is_kept_out(opened):
    with opened(), refused(Reason.STORE_FAILED, "another controller is using"), opened():
        pass


def log_keys(etcd, location):
    with etcd.connect() as cluster:
        found = cluster.transact([get(location.key("log/"), location.key("log0"))])
    return len(found.items)


@pytest.mark.lab
@pytest.mark.parametrize("sent", range(4))
def test_a_large_commit_that_is_cut_short_leaves_nothing(etcd, url, monkeypatch, sent):
    location, transact, calls = Location.parse(url), Cluster.transact, iter(range(sent))

    def dying(cluster, then, *rest, **more):
        # The thread that renews the lease shares the cluster, and is no part of the commit.
        is_commit = threading.current_thread() is threading.main_thread()
        if is_commit and then and next(calls, None) is None:
            raise SystemExit
        return transact(cluster, then, *rest, **more)

    with held_store(location) as store:
        store.load()
        store.commit({"a": b"old"})
        with monkeypatch.context() as patch:
            patch.setattr(Cluster, "transact", dying)
            with pytest.raises(SystemExit):
                store.commit({"a": b"new", "b": LARGE})
    with held_store(location) as store:
        assert store.load() == {"a": b"old"}
        store.commit({"c": b""})
        assert store.load() == {"a": b"old", "c": b""}
    assert log_keys(etcd, location) == 2


@pytest.mark.lab
def test_a_commit_whose_answer_is_lost_is_made_once(url, monkeypatch):
    transact, lost = Cluster.transact, []

    def deaf(cluster, then, *rest, **more):
        answer = transact(cluster, then, *rest, **more)
        if then and not lost:
            lost.append(answer)
            raise NoAnswerError(Reason.STORE_FAILED, "timed out")
        return answer

    with held_store(Location.parse(url)) as store:
        store.load()
        monkeypatch.setattr(Cluster, "transact", deaf)
        store.commit({"a": b"1"})
        store.commit({"b": b"2"})
        assert lost[0].succeeded
        assert store.load() == {"a": b"1", "b": b"2"}


@pytest.mark.lab
def test_etcd_refuses_a_deposed_leader_whose_clock_has_stood_still(etcd, url):
    location = Location.parse(url)
    with closing(Election(location)) as election, closing(log.EtcdStore(location)) as old:
        old.term = election.campaign("old")
        old.load()
        with etcd.connect() as cluster:
            cluster.post("lease/revoke", {"ID": old.term.lease})
        with held_store(location) as new:
            assert old.term.is_current
            with refused(Reason.NOT_LEADER):
                old.commit({"a": b"late"})
            assert new.load() == {}
            assert new.term.generation > old.term.generation


@pytest.mark.lab
def test_a_former_leader_does_not_wait_for_its_own_lease_and_others_do(etcd, url, monkeypatch):
    with closing(Election(Location.parse(url), 600)) as earlier:
        old = earlier.campaign("first")
    with closing(Election(Location.parse(url), 600)) as election, etcd.connect() as cluster:
        assert election.campaign("second") == "first"
        new = election.campaign("first")
        assert new.generation > new.previous == old.generation
        assert not cluster.transact([], only_if=[old.fence]).succeeded
        cluster.post("lease/revoke", {"ID": old.lease})
        assert cluster.transact([], only_if=[new.fence]).succeeded
        # Another process, which advertises the same address by mistake.
        monkeypatch.setattr("aidc_controller.store.etcd.election._own_leases", {})
        assert election.campaign("first") == "first"


@pytest.mark.lab
def test_a_campaign_that_fails_midway_still_knows_the_old_lease(url, monkeypatch):
    transact = Cluster.transact

    def only_reading(cluster, operations, only_if=()):
        if only_if:
            raise ControllerError(Reason.STORE_FAILED, "no quorum")
        return transact(cluster, operations)

    with closing(Election(Location.parse(url), 600)) as election:
        old = election.campaign("first")
        with monkeypatch.context() as patch:
            patch.setattr(Cluster, "transact", only_reading)
            for _ in range(2):
                with refused(Reason.STORE_FAILED, "no quorum"):
                    election.campaign("first")
        assert election.campaign("first").previous == old.generation


@pytest.mark.lab
def test_a_member_without_quorum_renews_no_term(etcd, tmp_path, monkeypatch):
    """etcd's leader answers a keep-alive alone, until it notices that it is cut off."""
    post = Cluster.post

    def unaware(cluster, path, body):
        return {"result": {"TTL": "5"}} if path == "lease/keepalive" else post(cluster, path, body)

    with etcd_cluster(tmp_path, 2) as pair, closing(Election(Location.parse(pair.url()))) as one:
        term = one.campaign("address")
        pair.kill(1)
        monkeypatch.setattr(Cluster, "post", unaware)
        with refused(Reason.STORE_FAILED, "no quorum"):
            one.renew(term)


@pytest.mark.lab
def test_a_standby_reads_each_change_once_and_needs_no_term(url):
    location = Location.parse(url)
    with held_store(location) as store, closing(log.EtcdStore(location)) as standby:
        store.load()
        assert standby.peek() is None
        store.commit({"a": LARGE})
        store.commit({"b": b"2"})
        assert [standby.peek(), standby.peek()] == [{"a": LARGE, "b": b"2"}, None]


@pytest.mark.lab
def test_a_standby_reads_no_entry_twice_until_a_snapshot_or_damage(url, monkeypatch):
    location, decode, decoded = Location.parse(url), log.archive.decode, []
    monkeypatch.setattr(log.archive, "decode", lambda data: decoded.append(data) or decode(data))
    monkeypatch.setattr(log, "MAX_ENTRIES", 6)
    with held_store(location) as store, closing(log.EtcdStore(location)) as standby:
        store.load()
        for count in range(1, 10):
            store.commit({f"key{count}": b"", "latest": b"%d" % count})
            assert (len(standby.peek()), len(decoded)) == (count + 1, count)
        standby.term = store.term
        assert (len(standby.load()), len(decoded)) == (10, 9)

        standby.peek()
        with closing(Cluster(location, 30)) as cluster:
            first = cluster.transact([get(*location.within("log").span)]).items[0].key
            cluster.transact([delete(first, first + "\0")])
        with refused(Reason.STORE_FAILED, "is missing"):
            standby.load()


@pytest.mark.lab
async def test_a_watch_wakes_its_reader(url, monkeypatch):
    monkeypatch.setattr("aidc_controller.store.etcd.watch.CHECK_SECONDS", 600)
    location = Location.parse(url)
    with held_store(location) as store, closing(log.EtcdStore(location)) as standby:
        store.load()
        async with asyncio.timeout(60), standby.watched() as changed:
            await changed()
            store.commit({"a": b"1"})
            await changed()
            assert standby.peek() == {"a": b"1"}


@pytest.mark.lab
def test_the_log_stays_in_proportion_to_the_state(etcd, url):
    with held_store(location := Location.parse(url)) as store:
        store.load()
        for _ in range(30):
            store.commit({"plan": bytes(500_000)})
    assert log_keys(etcd, location) <= 5


@pytest.mark.lab
def test_a_full_etcd_refuses_a_commit_whole(etcd, tmp_path):
    with (
        etcd_cluster(tmp_path, 1, "--quota-backend-bytes=2500000") as small,
        held_store(Location.parse(small.url())) as store,
    ):
        store.load()
        store.commit({"a": b"old"})
        with refused(Reason.STORE_FAILED, "space exceeded; compact"):
            store.commit({"a": b"new", "b": LARGE * 4})
        assert store.load() == {"a": b"old"}


@pytest.mark.parametrize("text", ["", "etcd://", "etcd://host", "http://h:1", "etcd://u:pw@h:1"])
def test_a_bad_address_is_refused(text):
    with pytest.raises(AidcError, match="etcd://HOST:PORT"):
        Location.parse(text)
