"""The wrapper, under AddressSanitizer. test_rdma.py runs it on a real device."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import pytest

from aidc_flowctl.host import wrapper
from aidc_flowctl.host.calls import list_hosts
from aidc_flowctl.host.labels import source_port_of
from aidc_flowctl.host.programs import MESSAGE
from tests.support import verbs
from tests.support.cases import NARROW, SPLIT, flows_job
from tests.support.hosts import planned_pairs
from tests.support.serving import eventually

pytestmark = pytest.mark.skipif(not verbs.can_build(), reason="needs cc and libibverbs-dev")

PORTS = (50001, 60002)
PATIENT = {"AIDC_HOST_WAIT_MS": 60_000}
"""Where an answer is expected, a busy machine must not pass for a frozen daemon."""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    directory = tmp_path_factory.mktemp("verbs")
    library = verbs.wrapper_without_device(directory, *verbs.SANITISERS)
    return verbs.like_nccl(directory, *verbs.SANITISERS), library


@pytest.fixture
def path():
    # pytest's own directories can be too long for a Unix socket.
    with tempfile.TemporaryDirectory() as directory:
        yield Path(directory, "host.sock")


@pytest.fixture
def program(built, path):
    def start(destination="10.0.1.1", **variables):
        loading = {"NCCL_IBVERBS_LIB": built[1], "AIDC_HOST_SOCKET": path}
        return verbs.Program(built[0], destination, **loading | variables)

    return start


@pytest.fixture
def daemon(embedded, client, path):
    """Starts a real daemon. Switches split its one pair by source port, so it never probes."""
    client.apply_topology(NARROW)
    client.submit_job(flows_job("others", ("a-h1", "a-h4"), ("a-h2", "a-h5")))
    client.submit_job(replace(SPLIT, flows=SPLIT.flows[:1], source_ports=PORTS))
    started = []

    def start():
        command = [sys.executable, "-m", "aidc_cli", "host", "run", "a-h0", "--socket", path]
        started.append(subprocess.Popen([*command, "--server", embedded.address]))
        eventually(lambda: [h.steered_path_count for h in list_hosts(client)] == [2])
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()
    eventually(lambda: not list_hosts(client))


def reported(client):
    return sorted(each.source_port for each in list_hosts(client, "a-h0")[0].connections)


@contextmanager
def answering(path, answer):
    """Something at the daemon's socket that answers each message in its own way."""

    def serve():
        with suppress(OSError):
            while True:
                with listener.accept()[0] as peer, suppress(OSError):
                    while (message := peer.recv(MESSAGE.size)) and (reply := answer(message)):
                        peer.sendall(reply)

    with socket.create_server(str(path), family=socket.AF_UNIX) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield
        listener.shutdown(socket.SHUT_RDWR)


@pytest.mark.slow
def test_queue_pairs_get_the_planned_ports_in_turn_and_are_reported(client, daemon, program):
    daemon()
    with program(**PATIENT) as nccl:
        ports = [source_port_of(nccl.connect(), 0, 0) for _ in range(4)]
        assert ports == [*PORTS, *PORTS]
        eventually(lambda: reported(client) == sorted(ports))
        nccl.destroy()
        eventually(lambda: reported(client) == sorted(ports[:3]))
    eventually(lambda: reported(client) == [])


def test_it_is_found_by_the_library_path_too(built, daemon, path):
    daemon()
    found = {"LD_LIBRARY_PATH": built[1].parent, "AIDC_HOST_SOCKET": path}
    with verbs.Program(built[0], **found, **PATIENT) as nccl:
        assert source_port_of(nccl.connect(), 0, 0) == PORTS[0]


def test_a_pair_with_no_path_connects_unchanged_and_then_joins_its_job(client, daemon, program):
    daemon()
    client.update_job(replace(client.get_job("split").job, hosts=("a-h0", "a-h3", "a-h1")))
    with program(NARROW.address["a-h1:eth0"], **PATIENT) as nccl:
        assert nccl.connect() == 0
        eventually(lambda: ("a-h0:eth0", "a-h1:eth0") in planned_pairs(client, "split"))


def test_a_driver_that_refuses_the_label_gets_the_programs_own_request(client, daemon, program):
    daemon()
    with program(REFUSE_LABELS=1, **PATIENT) as nccl:
        assert nccl.connect() == 0
        eventually(lambda: reported(client) == [source_port_of(0, 17, 0x4321)])


def test_a_daemon_that_restarts_is_told_of_the_earlier_connections(client, daemon, program):
    first = daemon()
    with program(**PATIENT) as nccl:
        nccl.connect()
        first.kill()
        eventually(lambda: not list_hosts(client))
        daemon()
        assert nccl.connect()
        eventually(lambda: len(reported(client)) == 2)


def test_it_fails_open_with_the_daemon_absent(program):
    with program() as nccl:
        assert [nccl.connect() for _ in range(3)] == [0] * 3
        nccl.destroy()


def test_it_fails_open_with_the_daemon_frozen(client, daemon, program):
    """So many queue pairs also fill the socket. Once thawed, the daemon is believed again."""
    frozen = daemon()
    frozen.send_signal(signal.SIGSTOP)
    with program() as nccl:
        assert {nccl.connect() for _ in range(400)} == {0}
        frozen.send_signal(signal.SIGCONT)

        def is_steered():
            label = nccl.connect()
            nccl.destroy()
            return label

        assert source_port_of(eventually(is_steered), 0, 0) in PORTS


@pytest.mark.parametrize(
    "answer",
    [
        lambda message: b"",
        lambda message: b"\x01",
        lambda message: b"HTTP/1.1 400 Bad Request\r\n\r\n",
        lambda message: message[:-4] + b"\xff\xff\xff\xff",
        lambda message: message[:4] + bytes(19) + b"\x07",
        lambda message: (b"\x01" + bytes(22) + b"\x07") * 100_000,
    ],
    ids=["hangs up", "short", "text", "no label", "another question", "flood"],
)
def test_it_fails_open_with_the_daemon_talking_nonsense(path, program, answer):
    with answering(path, answer), program() as nccl:
        assert [nccl.connect() for _ in range(3)] == [0] * 3


def test_nonsense_from_a_program_harms_no_other(client, daemon, path, program):
    daemon()
    for nonsense in (b"\x01", bytes(100), b"\x01\x09" + bytes(22)):
        with socket.socket(socket.AF_UNIX) as other:
            other.connect(str(path))
            other.sendall(nonsense)
    with program(**PATIENT) as nccl:
        assert nccl.connect()


def test_a_second_daemon_leaves_the_socket_to_the_first(aidc, daemon, embedded, path):
    daemon()
    said = aidc.refusal("host", "run", "a-h0", "--socket", path, "--server", embedded.address)
    assert "another daemon listens there" in said


def test_it_stands_in_for_this_machines_libibverbs(aidc, tmp_path):
    """The dynamic linker judges: a program must find every symbol, at its version."""
    library = Path(aidc.json("host", "build", tmp_path / "my verbs")["library"])
    calls = "import ctypes; ctypes.CDLL('librdmacm.so.1'); print(open('/proc/self/maps').read())"
    variables = os.environ | {"LD_LIBRARY_PATH": str(library.parent), "LD_BIND_NOW": "1"}
    mapped = subprocess.check_output([sys.executable, "-c", calls], env=variables, text=True)
    assert str(library) in mapped
    assert str(wrapper.system_library().resolve()) in mapped


def test_without_a_compiler_the_error_says_what_to_install(aidc, tmp_path):
    said = aidc.refusal("host", "build", tmp_path, env=os.environ | {"CC": "no-such-cc"})
    assert "needs a C compiler and libibverbs-dev" in said
