"""What an operator sees when `aidc serve` meets a state that was damaged after a kill."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from aidc_controller.store.sqlite import COUNT_FILE_NAME, FILE_NAME
from tests.support.cases import flows_job
from tests.support.guarded import FABRIC
from tests.support.serving import Served

MODEL = ("--fabric", "model")
NAMES = [f"job-{number:02}" for number in range(20)]


@pytest.fixture(scope="module")
def killed(tmp_path_factory):
    """The state and a backup of a controller that was killed with 20 acknowledged jobs."""
    directory = tmp_path_factory.mktemp("killed")
    served = Served("--state", directory / "state", *MODEL)
    try:
        served.client.apply_topology(FABRIC)
        for name in NAMES:
            served.client.submit_job(flows_job(name, ("a-h0", "b-h0")))
        (directory / "backup").write_bytes(served.client.backup().archive)
    finally:
        served.kill()
    return directory


@pytest.fixture
def state(killed, tmp_path):
    return shutil.copytree(killed / "state", tmp_path / "state")


def garble_log(state):
    with (log := state / f"{FILE_NAME}-wal").open("r+b") as file:
        file.seek(log.stat().st_size // 2)
        file.write(b"garbage" * 1000)


def garble_row(state, key):
    with closing(sqlite3.connect(state / FILE_NAME)) as database, database:
        changed = database.execute("UPDATE state SET value = ? WHERE key = ?", (b"garbage", key))
        assert changed.rowcount == 1


def garble_topology_without_checksums(state):
    (state / COUNT_FILE_NAME).unlink()
    garble_row(state, "topology")


DAMAGE = {
    "log": (garble_log, "state.sqlite-wal, may be lost or damaged"),
    "emptied": (lambda state: (state / FILE_NAME).write_bytes(b""), "state.sqlite is empty"),
    "topology": (lambda state: garble_row(state, "topology"), "its row 'topology'"),
    "topology, no checksums": (garble_topology_without_checksums, "its row 'topology'"),
}


@pytest.mark.parametrize(("damage", "cause"), DAMAGE.values(), ids=DAMAGE)
def test_the_damage_and_the_remedy_are_named(aidc, state, damage, cause):
    damage(state)
    said = aidc.refusal("serve", "--state", state, "--listen", "127.0.0.1:0", *MODEL, timeout=60)
    for words in ("the state is damaged", cause, "aidc restore FILE --replace"):
        assert words in said


def test_the_remedy_brings_every_job_back(aidc, killed, state, serve):
    garble_log(state)
    aidc.text("restore", killed / "backup", "--replace", "--state", state)
    assert [status.name for status in serve(*MODEL).client.list_jobs()] == NAMES


def test_a_garbled_plan_is_made_again(aidc, state, serve):
    garble_row(state, "plan/job-07:0")
    served = serve(*MODEL)
    assert sorted(flow.job for flow in served.client.get_plan().flows) == NAMES
    assert "the plan of job job-07 cannot be read" in aidc.text(
        "events", "--server", served.address
    )
