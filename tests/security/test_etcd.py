import pytest

from aidc.credentials import Credentials
from aidc.errors import AidcError
from aidc.status import Reason
from aidc_controller.store.etcd.cluster import Cluster, Location
from tests.support import etcd as members
from tests.support.cases import COPY
from tests.support.guarded import FABRIC, Authority, client_of, configuration
from tests.support.serving import refused


@pytest.fixture(scope="module")
def etcd(tmp_path_factory):
    """It takes only clients with a certificate."""
    if not members.is_installed():
        pytest.skip("etcd is not installed")
    directory = tmp_path_factory.mktemp("etcd")
    ca = Authority(directory)
    certificate, key = ca.issue("etcd", "127.0.0.1")
    flags = (f"--cert-file={certificate}", f"--key-file={key}", f"--trusted-ca-file={ca.pem}")
    own = Credentials(None, ca.pem, *ca.issue("aidc"))
    with members.etcd_cluster(directory, 1, *flags, "--client-cert-auth", credentials=own) as etcd:
        etcd.own = own
        yield etcd


def test_replicas_and_restore_use_mutual_tls(etcd, serve_with, ca, aidc, tmp_path):
    own = etcd.own
    files = {"store-ca": own.ca, "store-certificate": own.certificate, "store-key": own.key}
    content = configuration(fabric="model", tls=ca.server_tls(), store=etcd.url(), **files)
    leader = serve_with(content)
    with client_of(leader.address, "admin", ca.pem) as client:
        client.apply_topology(FABRIC)
        client.submit_job(COPY)
        (backup := tmp_path / "backup").write_bytes(client.backup().archive)

    # A standby tells only users who leads.
    standby = serve_with(content)
    with client_of(standby.address, None, ca.pem) as client, refused(Reason.UNAUTHENTICATED):
        client.leader()
    with client_of(standby.address, "viewer", ca.pem) as client:
        assert [job.name for job in client.list_jobs()] == ["copy"]

    flags = (f"--{flag}={file}" for flag, file in files.items())
    assert aidc.json("restore", backup, "--store", etcd.url("other"), *flags)["jobs"] == 1


def test_each_fault_of_tls_names_the_flag(etcd, ca):
    for credentials, hint in (
        (Credentials(), "check --store-ca"),
        (Credentials(ca=etcd.own.ca), "--store-certificate"),
        (Credentials(None, etcd.own.ca, *ca.issue("aidc")), "--store-certificate"),
        (Credentials(ca=ca.pem), "does not vouch"),
    ):
        cluster = Cluster(Location.parse(etcd.url(), credentials), 30)
        with refused(Reason.STORE_FAILED, hint):
            cluster.read("nothing")
        cluster.close()
    with pytest.raises(AidcError, match="no PEM certificate"):
        Location.parse(etcd.url(), Credentials(ca=etcd.own.key))
