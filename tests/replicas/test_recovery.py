"""A stored plan that cannot be read is made again, and none is stored that could not be read."""

import json
import math
from contextlib import closing
from dataclasses import replace

import pytest

from aidc.client import Client
from aidc.operations import Drain, Operations
from aidc.plan import Plan, Summary
from aidc.status import Reason
from aidc.telemetry_client import TelemetryClient
from aidc.v1 import job_pb2, plan_pb2, topology_pb2
from aidc_controller.embedded import EmbeddedController
from aidc_controller.planning.edits import Edit
from aidc_controller.planning.engine import Engine
from aidc_controller.planning.fabric import DEFAULT_SETTINGS
from aidc_controller.state.backup import backup_of
from aidc_controller.state.pages import UnreadablePlanError, overview_of, shares
from aidc_controller.state.stored import State, check_readable, pack, restore, writes
from aidc_controller.store import UNREADABLE
from aidc_controller.store.etcd.cluster import Location
from aidc_controller.store.etcd.log import held_store
from aidc_controller.store.sqlite import SqliteStore
from aidc_te.planning import plan
from aidc_te.traffic import expand
from tests.support.cases import BACK, COPY
from tests.support.ceiling_checks import one_shared_pair
from tests.support.guarded import FABRIC
from tests.support.serving import eventually, refused

PAGE = "plan/copy:0"


@pytest.fixture(scope="module")
def rows():
    engine, state = Engine(), State()
    jobs = {job.name: pack(job, job_pb2.Job) for job in (BACK, COPY)}
    for edit in (Edit(topology=pack(FABRIC, topology_pb2.Topology)), Edit(jobs=jobs)):
        state = engine.propose(state.revision, edit).state_after(state, edit)
    return writes(State(), state)


def with_flow(page, **values):
    message = plan_pb2.Plan.FromString(page)
    message.flows[0].MergeFrom(plan_pb2.PlannedFlow(**values))
    return message.SerializeToString()


def poisoned(rows):
    """As 0.1.0 left it, after a job with a weight of 1e-300."""
    return rows | {PAGE: with_flow(rows[PAGE], rate_bps=math.nan)}


def assert_replanned(client):
    assert [status.job for status in client.list_jobs()] == [BACK, COPY]
    assert [flow.rate_bps > 0 for flow in client.get_plan().flows] == [True] * 4
    (event,) = (event for event in TelemetryClient(client).events() if event.kind == "replanned")
    assert event.jobs == ("copy",)
    return event


DAMAGE = {
    "nan": lambda rows: {PAGE: poisoned(rows)[PAGE]},
    "infinity": lambda rows: {PAGE: with_flow(rows[PAGE], ceiling_bps=math.inf)},
    "unknown port": lambda rows: {PAGE: with_flow(rows[PAGE], path=["nowhere:1"])},
    "another job's page": lambda rows: {PAGE: rows["plan/back:0"]},
    "garbled page": lambda rows: {PAGE: b"garbage"},
    "empty page": lambda rows: {PAGE: b""},
    "lost page": lambda rows: {PAGE: None},
    "garbled overview": lambda rows: {"overview": UNREADABLE},
    "empty overview": lambda rows: {"overview": b""},
    "lost overview": lambda rows: {"overview": None},
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_the_plan_is_made_again_and_readable_paths_stay(rows, damage):
    whole, changes, engine = restore(rows), damage(rows), Engine()
    state = restore({key: row for key, row in (rows | changes).items() if row is not None})
    with pytest.raises(UnreadablePlanError):
        engine.load(state)
    after, lost, _ = engine.recover(state, DEFAULT_SETTINGS)
    assert lost == (("copy",) if PAGE in changes else ())
    assert engine.load(after).revision == whole.revision + 1
    assert after.jobs["back"].pages == whole.jobs["back"].pages
    assert after.plan().summary.max_load == whole.plan().summary.max_load
    assert [(r.spec, r.etag, r.created) for r in after.jobs.values()] == [
        (r.spec, r.etag, r.created) for r in whole.jobs.values()
    ]


def test_stored_ceilings_that_overfill_a_link_open_as_they_are_until_a_rebalance():
    (topology, jobs), engine, state = one_shared_pair(), Engine(), State()
    specs = {job.name: pack(job, job_pb2.Job) for job in jobs}
    for edit in (Edit(topology=pack(topology, topology_pb2.Topology)), Edit(jobs=specs)):
        state = engine.propose(state.revision, edit).state_after(state, edit)
    rows = writes(State(), state)
    for page in ("plan/turns:0", "plan/steady:0"):
        rows[page] = with_flow(rows[page], ceiling_bps=400e9)
    stored = restore(rows)
    assert engine.load(stored).revision == state.revision
    edit = Edit(rebalance=True)
    after = engine.propose(stored.revision, edit).state_after(stored, edit)
    assert after.plan().flows == state.plan().flows != stored.plan().flows
    assert engine.propose(after.revision, edit) is None


@pytest.mark.parametrize(
    ("key", "message"),
    [("topology", topology_pb2.Topology(nodes=[{}])), ("job/copy", job_pb2.Job(name="copy"))],
)
def test_what_users_gave_cannot_be_made_again(rows, key, message):
    with refused(Reason.STORE_FAILED, f"damaged: its row '{key}'.*aidc restore"):
        Engine().recover(restore(rows | {key: message.SerializeToString()}), DEFAULT_SETTINGS)


@pytest.mark.slow
def test_a_restart_replans_once_and_leaves_out_damaged_history(rows, tmp_path, caplog):
    old = [{"number": 7, "time": 1, "kind": "link_up", "subject": "x:1", "message": "it is up"}]
    kept = {"kept/events/0": json.dumps(old).encode(), "kept/figures/3": UNREADABLE}
    with closing(SqliteStore(tmp_path)) as store:
        store.commit(poisoned(rows) | kept | {"kept/events/1": b"7"})
    for _ in range(2):
        with EmbeddedController(tmp_path) as embedded, Client(embedded.address) as client:
            assert assert_replanned(client).number > 7
    assert "figures/3 is damaged" in caplog.text
    assert "events/1 is damaged" in caplog.text


@pytest.mark.lab
def test_a_replica_takes_over_a_poisoned_backup(rows, url, aidc, serve, tmp_path):
    (tmp_path / "backup").write_bytes(backup_of(restore(poisoned(rows))))
    assert aidc.json("restore", tmp_path / "backup", "--store", url)["jobs"] == 2
    with held_store(Location.parse(url)):
        standby = serve("--store", url, "--fabric", "model")
    with Client(f"{standby.address},{standby.address}") as client:
        eventually(client.leader)
        assert_replanned(client)


@pytest.mark.lab
def test_a_replica_stops_at_a_damaged_row(rows, url, serve, capfd):
    with held_store(Location.parse(url)) as store:
        store.overwrite(rows | {"topology": b"garbage"})
    assert serve("--store", url, "--fabric", "model").process.wait(60) == 1
    printed = capfd.readouterr().err
    assert ("its row 'topology'" in printed, "Traceback" in printed) == (True, False)


@pytest.mark.parametrize("key", ["rate_bps", "ceiling_bps"])
@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_a_plan_that_could_not_be_read_is_not_stored(key, value):
    made = plan(FABRIC, [expand(FABRIC, COPY)])
    flows = (made.flows[0], replace(made.flows[1], **{key: value}))
    with refused(Reason.PLANNER_FAILED, key):
        shares(replace(made, flows=flows), ["copy"], (), {})
    with refused(Reason.PLANNER_FAILED, "max_load"):
        overview_of(Plan(Summary(max_load=value)))


def test_nor_is_a_head_that_could_not_be_read(rows):
    state = restore(rows)
    check_readable(rows)
    ringing = replace(state, operations=Operations((Drain("a-s0", reason="\a"),)))
    with refused(Reason.STORE_FAILED, "nothing changed: its row 'head'"):
        check_readable(writes(state, ringing))
