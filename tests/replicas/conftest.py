import pytest

from tests.support import etcd as members
from tests.support.controllers import client, embedded, ovs, serve, shared_controller  # noqa: F401


@pytest.fixture(scope="module")
def etcd(tmp_path_factory):
    if not members.is_installed():
        pytest.skip("etcd is not installed")
    with members.etcd_cluster(tmp_path_factory.mktemp("etcd")) as cluster:
        yield cluster


@pytest.fixture
def url(etcd, tmp_path):
    """An empty store."""
    return etcd.url(tmp_path.name)
