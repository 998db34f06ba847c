"""A store that has lost something says so, and a backup can be put in its place."""

import random
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from aidc.credentials import Credentials
from aidc.status import Reason
from aidc_controller.state.backup import read_backup, restore_backup
from aidc_controller.state.stored import State, restore, writes
from aidc_controller.store import UNREADABLE, DamagedStoreError
from aidc_controller.store.etcd.cluster import Location, delete, get, put
from aidc_controller.store.etcd.log import held_store
from aidc_controller.store.sqlite import COUNT_FILE_NAME, FILE_NAME, SqliteStore
from tests.support.serving import refused

RELEASE = Path(__file__).parents[1] / "promises" / "releases" / "0.1.0"
LOG = f"{FILE_NAME}-wal"
ROWS = {f"row/{number}": bytes([number]) * 300 for number in range(20)}


@pytest.fixture(scope="module")
def backup():
    return read_backup(RELEASE / "backup.aidc")


@pytest.fixture
def killed(tmp_path):
    """The files as a kill leaves them: 12 commits in the database, and 8 more in its log."""
    rows, live = list(ROWS.items()), tmp_path / "live"
    for part in (rows[:12], rows[12:]):
        with closing(SqliteStore(live)) as store:
            for key, value in part:
                store.commit({key: value})
            shutil.copytree(live, tmp_path / "killed", dirs_exist_ok=True)
    return tmp_path / "killed"


def loaded(directory):
    with closing(SqliteStore(directory)) as store:
        return store.load()


def flip(path, place):
    data = bytearray(path.read_bytes())
    data[place] ^= 0x55
    path.write_bytes(data)


FILE_DAMAGE = {
    "log deleted": (lambda d: (d / LOG).unlink(), "12 of 20 commits"),
    "log emptied": (lambda d: (d / LOG).write_bytes(b""), "12 of 20 commits"),
    "log's header altered": (lambda d: flip(d / LOG, 17), "12 of 20 commits"),
    "log's last byte altered": (lambda d: flip(d / LOG, -1), "19 of 20 commits"),
    "emptied": (lambda d: (d / FILE_NAME).write_bytes(b""), "is empty"),
    "deleted": (lambda d: (d / FILE_NAME).unlink(), "is missing"),
    "both deleted": (lambda d: [f.unlink() for f in d.glob(f"{FILE_NAME}*")], "is missing"),
    "all emptied": (lambda d: [f.write_bytes(b"") for f in d.iterdir()], "is empty"),
    "overwritten": (lambda d: [f.write_text("x" * 5000) for f in d.iterdir()], "not a database"),
}


@pytest.mark.parametrize(("damage", "cause"), FILE_DAMAGE.values(), ids=FILE_DAMAGE)
def test_damaged_files_are_named_until_a_backup_replaces_them(killed, backup, damage, cause):
    damage(killed)
    for _ in range(2):
        with refused(Reason.STORE_FAILED, f"damaged: .*{cause}.*aidc restore FILE --replace"):
            loaded(killed)
    with pytest.raises(DamagedStoreError):
        restore_backup(backup, killed, Credentials(), replace=False)
    restore_backup(backup, killed, Credentials(), replace=True)
    assert restore(loaded(killed)) == backup


def test_a_log_that_is_put_back_is_whole(killed):
    (killed / LOG).rename(killed / "aside")
    with pytest.raises(DamagedStoreError):
        loaded(killed)
    (killed / "aside").rename(killed / LOG)
    assert loaded(killed) == ROWS


def test_the_operator_can_start_with_what_is_left(killed, caplog):
    (killed / LOG).unlink()
    (killed / COUNT_FILE_NAME).unlink()
    assert loaded(killed) == dict(list(ROWS.items())[:12])
    assert "cannot be checked" in caplog.text


def test_a_restore_that_is_cut_short_leaves_the_store_damaged(killed):
    (killed / FILE_NAME).write_bytes(b"")
    SqliteStore(killed, discard_damaged=True).close()
    with pytest.raises(DamagedStoreError):
        loaded(killed)


def test_no_altered_byte_of_the_database_goes_unnoticed(killed):
    assert loaded(killed) == ROWS
    whole, draw, noticed = (killed / FILE_NAME).read_bytes(), random.Random(0), 0
    for place in draw.sample([place for place, byte in enumerate(whole) if byte], 150):
        (killed / FILE_NAME).write_bytes(whole)
        flip(killed / FILE_NAME, place)
        try:
            found = loaded(killed)
        except DamagedStoreError:
            found = dict.fromkeys(ROWS, UNREADABLE)
        assert all(found[key] in (value, UNREADABLE) for key, value in ROWS.items())
        noticed += found != ROWS
    assert noticed > 100


@pytest.mark.parametrize(
    "statement",
    ["DELETE FROM state", *(f"UPDATE state SET value = {v}" for v in ("x'00'", "'text'", "7"))],
)
def test_rows_of_an_earlier_release_get_checksums_with_the_first_commit(tmp_path, statement):
    shutil.copy(RELEASE / "state" / FILE_NAME, tmp_path)
    with closing(SqliteStore(tmp_path)) as store:
        keys = [*store.load(), "new"]
        store.commit({"new": b"row"})
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as database, database:
        database.execute(statement)
    assert loaded(tmp_path) == dict.fromkeys(keys, UNREADABLE)


@pytest.mark.parametrize(
    "garbage",
    [None, b"", UNREADABLE, b"garbage", b"{}", b"[]", b"7", b"[" * 10**5, b"\x78\x01"],
    ids=range(9),
)
def test_every_row_that_cannot_be_made_again_is_named(backup, garbage):
    stored = writes(State(), backup)
    for key in (key for key in stored if not key.startswith(("plan/", "overview"))):
        if key == "notification_key" and garbage not in (None, b"", UNREADABLE):
            continue  # Any bytes are a key: only its checksum can tell.
        rows = {k: row for k, row in (stored | {key: garbage}).items() if row is not None}
        with refused(Reason.STORE_FAILED, f"damaged: its row '{key}'"):
            restore(rows)


def lose(key):
    return delete(key, key + "\0")


ETCD_DAMAGE = {
    "first entry lost": lambda head, keys: lose(keys[0]),
    "middle entry lost": lambda head, keys: lose(keys[1]),
    "last entry lost": lambda head, keys: lose(keys[2]),
    "entry altered": lambda head, keys: put(keys[1], b"garbage"),
    "head lost": lambda head, keys: lose(head),
    "head altered": lambda head, keys: put(head, b"\xff\xfe"),
    "head set back": lambda head, keys: put(head, keys[1].split("/")[-2].encode()),
}


@pytest.mark.lab
@pytest.mark.parametrize("damage", ETCD_DAMAGE.values(), ids=ETCD_DAMAGE)
def test_damage_in_etcd_is_named_until_a_backup_replaces_it(etcd, url, backup, damage):
    with held_store(location := Location.parse(url)) as store:
        store.load()
        for key in "abc":
            store.commit({key: b"row"})
    with etcd.connect() as cluster:
        chunks = cluster.transact([get(location.key("log/"), location.key("log0"))]).items
        garbage = [put(location.key(key), b"\xff") for key in ("leader", "generation")]
        cluster.transact([damage(location.key("head"), [c.key for c in chunks]), *garbage])
    with held_store(location) as store, refused(Reason.STORE_FAILED, "damaged: under /aidc/"):
        store.load()
    restore_backup(backup, url, Credentials(), replace=True)
    with held_store(location) as store:
        assert store.load() == writes(State(), backup)
