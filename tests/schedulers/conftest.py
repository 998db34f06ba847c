import pytest

from tests.support.serving import Served


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory, two_sites):
    """On a Unix socket, which Slurm's network namespace can reach."""
    home = tmp_path_factory.mktemp("serve")
    served = Served("--state", home, "--fabric", "model", "--listen", f"unix:{home}/api")
    try:
        served.client.apply_topology(two_sites)
        yield served
    finally:
        served.kill()


@pytest.fixture
def served(shared_server):
    yield shared_server
    for job in shared_server.client.list_jobs():
        shared_server.client.delete_job(job.name, allow_missing=True)
