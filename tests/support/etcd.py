"""A private etcd cluster on free loopback ports."""

import shutil
import socket
import subprocess
from contextlib import ExitStack, closing, contextmanager, suppress

from aidc.status import ControllerError
from aidc_controller.store.etcd.cluster import Cluster, Location
from tests.support.serving import eventually


def is_installed():
    return shutil.which("etcd") is not None


@contextmanager
def etcd_cluster(directory, size=3, *flags, credentials=None):
    """With `credentials`, it serves clients over TLS, by the files that `flags` name."""
    with ExitStack() as stack:
        ports = [stack.enter_context(reserved_port()) for _ in range(2 * size)]
        etcd = Etcd(directory, ports[:size], ports[size:], flags, credentials)
        try:
            for index in range(size):
                etcd.start(index)
            etcd.wait()
            yield etcd
        finally:
            for index in list(etcd.processes):
                etcd.kill(index)


@contextmanager
def reserved_port():
    """etcd can listen on it, but it is not handed to another test, even while a member is down."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


class Etcd:
    def __init__(self, directory, client_ports, peer_ports, flags, credentials):
        self._clients = [f"127.0.0.1:{port}" for port in client_ports]
        self._peers = [f"http://127.0.0.1:{port}" for port in peer_ports]
        self._directory, self._flags, self._credentials = directory, flags, credentials
        self.processes = {}

    def url(self, name="test"):
        return f"etcd://{','.join(self._clients)}/{name}"

    def start(self, index):
        scheme = "https" if self._credentials else "http"
        client, peer = f"{scheme}://{self._clients[index]}", self._peers[index]
        options = {
            "name": index,
            "data-dir": self._directory / f"etcd{index}",
            "listen-client-urls": client,
            "advertise-client-urls": client,
            "listen-peer-urls": peer,
            "initial-advertise-peer-urls": peer,
            "initial-cluster": ",".join(f"{n}={url}" for n, url in enumerate(self._peers)),
        }
        command = ["etcd", *(f"--{key}={value}" for key, value in options.items()), *self._flags]
        self.processes[index] = subprocess.Popen(command, stderr=subprocess.DEVNULL)

    def kill(self, index):
        process = self.processes.pop(index)
        process.kill()
        process.wait()

    def connect(self, index=None):
        url = self.url() if index is None else f"etcd://{self._clients[index]}"
        return closing(Cluster(Location.parse(url, self._credentials), 2))

    def wait(self):
        def is_up(index):
            with self.connect(index) as member, suppress(ControllerError):
                return member.read("nothing") is None

        eventually(lambda: all(map(is_up, self.processes)))

    def leader(self):
        """The member that leads etcd itself."""
        for index in self.processes:
            with self.connect(index) as member:
                status = member.post("maintenance/status", {})
            if status.get("leader") == status["header"]["member_id"]:
                return index
        raise AssertionError("etcd has no leader")
