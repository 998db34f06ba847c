import pytest

from tests.support import etcd as members
from tests.support.controllers import ovs, planner_in_this_process, serve  # noqa: F401
from tests.support.labs import lab_home  # noqa: F401
from tests.support.sites import running_fabric


@pytest.fixture(scope="module")
def etcd(tmp_path_factory):
    if not members.is_installed():
        pytest.skip("etcd is not installed")
    with members.etcd_cluster(tmp_path_factory.mktemp("etcd"), 1) as cluster:
        yield cluster


@pytest.fixture
def url(etcd, tmp_path):
    """An empty store."""
    return etcd.url(tmp_path.name)


@pytest.fixture
def one_process(planner_in_this_process, monkeypatch):  # noqa: F811
    """A plan then stalls every part at once, which must cost none of them its lease."""
    monkeypatch.setattr("aidc_controller.sites.keys.LEASE_SECONDS", 20)
    monkeypatch.setattr("aidc_controller.store.etcd.election.TERM_SECONDS", 20)


@pytest.fixture
async def fabric(url, tmp_path, one_process):
    """Three sites with a process each, all in touch and installed."""
    async with running_fabric(url, tmp_path) as started:
        yield started
