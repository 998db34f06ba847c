from contextlib import ExitStack

import pytest

from tests.support.controllers import ovs, serve  # noqa: F401
from tests.support.guarded import (
    FABRIC,
    USERS,
    Authority,
    client_of,
    configuration,
    write_configuration,
)
from tests.support.serving import Served


@pytest.fixture(scope="package")
def guarded(tmp_path_factory):
    """A real `aidc serve` with TLS and users, and in `.clients` one for each of them."""
    directory = tmp_path_factory.mktemp("guarded")
    ca = Authority(directory)
    content = configuration(state="state", fabric="model", tls=ca.server_tls())
    served = Served("--config", write_configuration(directory, content))
    with ExitStack() as stack:
        stack.callback(served.kill)
        served.ca, served.audit_log = ca.pem, directory / "state" / "audit.log"
        served.clients = {
            user: stack.enter_context(client_of(served.address, user, ca.pem))
            for user in (*USERS, "stranger", None)
        }
        served.clients["admin"].apply_topology(FABRIC)
        yield served


@pytest.fixture
def clients(guarded):
    yield guarded.clients
    for job in guarded.clients["admin"].list_jobs():
        guarded.clients["admin"].delete_job(job.name)


@pytest.fixture
def ca(tmp_path):
    return Authority(tmp_path)


@pytest.fixture
def serve_with(serve, tmp_path):  # noqa: F811
    """Start `aidc serve` with a configuration."""
    return lambda content, *more: serve("--config", write_configuration(tmp_path, content), *more)
