"""What a site's credentials can do in etcd, and who may pose as a switch or as the planner."""

import asyncio
import re
from contextlib import closing
from dataclasses import replace

import pytest

from aidc.credentials import Credentials
from aidc.errors import AidcError
from aidc.status import Reason, SwitchState
from aidc_controller.access.settings import Security, Tls, User, UserRole
from aidc_controller.server import Settings, running
from aidc_controller.sites import keys
from aidc_controller.store.etcd.cluster import Cluster, Location, delete, get, key_range, put
from tests.support import etcd as members
from tests.support.cases import flows_job, leaf_spine
from tests.support.guarded import Authority
from tests.support.manual import ROOT
from tests.support.parts import apply_topology, put_job
from tests.support.serving import refused
from tests.support.sites import THREE_SITES, Fabric, soon

pytestmark = [pytest.mark.lab, pytest.mark.usefixtures("one_process")]

ONE_SWITCH = leaf_spine(leaves=1, hosts_per_leaf=2, spines=0)


def documented_grants(site):
    """Those that the manual gives for site a."""
    manual = (ROOT / "docs/sites.md").read_text()
    grants = re.findall(r"grant-permission site-a (\w+) (\S+) --prefix", manual)
    assert grants
    return [(kind.upper(), prefix.replace("/a/", f"/{site}/")) for kind, prefix in grants]


@pytest.fixture
def guarded_etcd(etcd, tmp_path):
    """The URL of an etcd under mutual TLS with a user for each site, and each one's credentials."""
    ca = Authority(tmp_path)
    certificate, key = ca.issue("root", "127.0.0.1")
    flags = f"--cert-file={certificate}", f"--key-file={key}", f"--trusted-ca-file={ca.pem}"
    flags += "--client-cert-auth", "--bcrypt-cost=4"
    nameless = Credentials(None, ca.pem, *ca.issue(None))
    with members.etcd_cluster(tmp_path, 1, *flags, credentials=nameless) as guarded:
        with guarded.connect() as root:
            for name in ("root", *"abc"):
                root.post("auth/user/add", {"name": name, "password": f"secret-of-{name}"})
                root.post("auth/role/add", {"name": name})
                root.post("auth/user/grant", {"user": name, "role": name})
                for kind, prefix in documented_grants(name) if name != "root" else ():
                    allowed = {"permType": kind, **key_range(prefix, prefix[:-1] + "0")}
                    root.post("auth/role/grant", {"name": name, "perm": allowed})
            root.post("auth/enable", {})
        yield guarded.url("prod"), lambda user: replace(nameless, token=f"{user}:secret-of-{user}")


async def test_a_site_reads_its_intent_and_writes_its_reports_and_nothing_else(
    guarded_etcd, tmp_path, monkeypatch
):
    monkeypatch.setattr("aidc_controller.store.etcd.watch.CHECK_SECONDS", 600)
    guarded_url, login = guarded_etcd
    fabric = Fabric(guarded_url, tmp_path, THREE_SITES)
    fabric.settings = replace(fabric.settings, store_credentials=login("root"))
    async with fabric.stack, fabric.planner_stack:
        fabric.model.build(THREE_SITES)
        for name in "abc":
            await fabric.add_site(name, store_credentials=login(name))
        await fabric.start_planner()
        await apply_topology(fabric.controller, THREE_SITES)
        await fabric.settle()

        # A change to a user voids its tokens, and the site logs in again.
        with closing(Cluster(Location.parse(guarded_url, login("root")), 30)) as root:
            root.post("auth/user/changepw", {"name": "a", "password": "secret-of-a"})
        await put_job(fabric.controller, flows_job("copy", ("a-h0", "b-h0")))
        await fabric.settle()

    store = Location.parse(guarded_url, login("a"))
    own, others = keys.intent_of(store, "a"), keys.intent_of(store, "b")
    with closing(Cluster(store, 30)) as site:
        assert site.read(own.key("head"))
        for step in (
            *(get(*each.span) for each in (store, others, keys.written_by(store, "b"))),
            *(get(store.key(key)) for key in ("head", "log/", "intent/a2/head")),
            *(put(each.key("head"), b"") for each in (store, own, others)),
            put(keys.written_by(store, "b").key("report"), b""),
            put(store.key("leader"), b""),
            delete(*own.span),
        ):
            with refused(Reason.STORE_FAILED, "permission denied"):
                site.transact([step])
    for token, cause in (("a:wrong", "invalid user ID or password"), (None, "user name is empty")):
        wrong = Location.parse(guarded_url, replace(login("a"), token=token))
        with closing(Cluster(wrong, 30)) as site, refused(Reason.STORE_FAILED, cause):
            site.read(own.key("head"))


def test_a_password_leaves_this_machine_only_under_tls():
    with pytest.raises(AidcError, match="not sent in the clear"):
        Location.parse("etcd://192.0.2.1:2379", Credentials("a:secret"))


async def test_a_report_that_is_garbage_puts_only_its_own_site_out_of_touch(fabric):
    await fabric["b"].stop()
    with closing(Cluster(fabric.location, 30)) as cluster:
        own, lease = keys.written_by(fabric.location, "b"), cluster.post("lease/grant", {"TTL": 60})
        cluster.transact([put(own.key(key), b"\xff", lease["ID"]) for key in ("leader", "report")])
    await put_job(fabric.controller, flows_job("copy", ("a-h0", "c-h0")))
    await soon(lambda: fabric.in_touch() == {"a", "c"})
    assert await fabric.controller.rollout.installed(60)


@pytest.mark.parametrize(("name", "is_heard"), [("planner", True), ("stranger", False)])
async def test_a_site_answers_only_the_planner_s_certificate(
    url, tmp_path, monkeypatch, name, is_heard
):
    monkeypatch.setattr("aidc_controller.sites.planner.calls.PATIENCE_SECONDS", 0)
    ca, fabric = Authority(tmp_path), Fabric(url, tmp_path, ONE_SWITCH)
    own = Tls(*ca.issue(name, "127.0.0.1"), site_ca=ca.pem)
    fabric.settings = replace(fabric.settings, security=Security(own))
    admin = User("planner", UserRole.ADMIN, certificate="planner")
    security = Security(Tls(*ca.issue("site", "127.0.0.1"), client_ca=ca.pem), (admin,))
    async with fabric.stack, fabric.planner_stack:
        fabric.model.build(ONE_SWITCH)
        await fabric.add_site("a", security=security)
        await fabric.start_planner()
        await apply_topology(fabric.controller, ONE_SWITCH)
        await fabric.settle()
        assert bool((await fabric.controller.operator.verify(repair=False)).differences) != is_heard
        troubles = (await fabric.controller.monitor.look())[1].troubles
        found = [
            (each.kind, "certificate of one of its users" in each.message) for each in troubles
        ]
        assert found == ([] if is_heard else [("not_observed", True)])


@pytest.mark.parametrize("is_site", [True, False])
async def test_a_switch_s_certificate_must_name_it(url, tmp_path, ovs, caplog, is_site):
    """One Open vSwitch has one certificate, so its second bridge poses as another switch."""
    topology = leaf_spine(leaves=1, hosts_per_leaf=2, spines=1)
    ca, switch_ca = Authority(tmp_path), Authority(tmp_path, "switches")
    tls = Tls(*ca.issue("controller", "127.0.0.1"), switch_ca=switch_ca.pem)
    listening = {"openflow": "127.0.0.1:0", "security": Security(tls)}
    fabric = Fabric(url, tmp_path, topology, has_model=False)
    async with fabric.stack, fabric.planner_stack:
        if is_site:
            site = await fabric.add_site("a", **listening)
            await fabric.start_planner()
            controller, openflow = fabric.controller, await soon(lambda: site.openflow)
        else:
            listening["security"] = Security(replace(tls, switch_names=True))
            server = await fabric.stack.enter_async_context(
                running(Settings(tmp_path, **listening))
            )
            controller, openflow = server.controller, server.openflow
        await apply_topology(controller, topology)
        certificate, key = switch_ca.issue("a-l0")
        ovs.run("ovs-vsctl", "set-ssl", key, certificate, ca.pem)
        await asyncio.to_thread(ovs.build, topology, f"ssl:{openflow}")
        await soon(lambda: "it claims to be a-s0" in caplog.text)
        await soon(lambda: controller.reconciler.status("a-l0").state is SwitchState.INSTALLED)
        assert controller.reconciler.status("a-s0").state is SwitchState.DISCONNECTED
        assert ovs.tables()["a-s0"] == []
