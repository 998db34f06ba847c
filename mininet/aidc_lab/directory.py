"""Where a lab keeps its sockets, logs and state.

A lab's processes hold a lock on its directory, so the lock is free exactly when all have ended,
however they ended. A directory whose lock is free is stale, and the next lab removes it.
"""

import fcntl
import os
import secrets
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from aidc.errors import AidcError
from aidc.topology import Topology

HOME_VARIABLE = "AIDC_LAB_DIR"
_NAME = "aidc-lab"
_LONGEST_SOCKET_PATH = 107


class LabError(AidcError):
    """The lab cannot do what was asked."""


@dataclass(frozen=True)
class Directory:
    path: Path

    @classmethod
    def shared(cls) -> "Directory":
        """That of the one lab that `aidc lab` commands talk to."""
        return cls(_home() / _NAME)

    @classmethod
    def private(cls) -> "Directory":
        return cls(_home() / f"{_NAME}-{secrets.token_hex(3)}")

    @property
    def layout(self) -> Path:
        return self.path / "lab-layout.json"

    @property
    def control(self) -> Path:
        return self.path / "lab.sock"

    @property
    def grpc(self) -> Path:
        return self.path / "grpc.sock"

    @property
    def http(self) -> Path:
        return self.path / "http.sock"

    @property
    def openflow(self) -> Path:
        return self.path / "of.sock"

    @property
    def state(self) -> Path:
        return self.path / "state"

    def switch(self, topology: Topology, name: str) -> Path:
        """The switch's own run directory. Node names need not be fit for paths."""
        return self.path / f"switch{topology.switches.index(topology.node[name])}"

    def host_socket(self, topology: Topology, name: str) -> Path:
        """Where the host's daemon listens for the wrapper. Its name is no longer than `grpc`'s."""
        return self.path / f"h{topology.hosts.index(topology.node[name])}.sock"

    def log(self, name: str) -> Path:
        return self.path / f"{name.replace('/', '_')[:60]}.log"

    def last_words(self, name: str) -> str:
        """The end of a log, for an error message."""
        return "\n".join(self.log(name).read_text(errors="replace").splitlines()[-12:])

    def claim(self) -> int:
        """Make the directory afresh. Returns the descriptor that holds its lock."""
        home = self.path.parent
        if len(bytes(self.grpc)) > _LONGEST_SOCKET_PATH:
            raise LabError(f"{home} is too long a path for a Unix socket; set {HOME_VARIABLE}")
        with _locked(home):
            for other in home.glob(f"{_NAME}*"):
                Directory(other)._remove_if_stale()
            if self.layout.exists():
                raise LabError("a lab is already running; end it with `aidc lab down`")
            try:
                self.path.mkdir(0o700)
                self.layout.touch()
            except OSError as error:
                cause = f"cannot make {self.path}: {error.strerror}; set {HOME_VARIABLE}"
                raise LabError(cause) from None
            lock = os.open(self.path, os.O_RDONLY)
            fcntl.flock(lock, fcntl.LOCK_EX)
            return lock

    def is_in_use(self) -> bool:
        try:
            with _locked(self.path, fcntl.LOCK_SH | fcntl.LOCK_NB):
                return False
        except BlockingIOError:
            return True
        except FileNotFoundError:
            return False

    def remove(self, timeout: float = 30) -> None:
        """Wait for the lab's processes to end, then delete what they wrote."""
        deadline = time.monotonic() + timeout
        while self.is_in_use():
            if time.monotonic() > deadline:
                raise LabError(f"the lab in {self.path} has not ended after {timeout:g} s")
            time.sleep(0.02)
        with _locked(self.path.parent):
            self._remove_if_stale()

    def _remove_if_stale(self) -> None:
        if self.layout.exists() and not self.is_in_use():
            shutil.rmtree(self.path, ignore_errors=True)


def _home() -> Path:
    chosen = os.environ.get(HOME_VARIABLE)
    home = Path(chosen or Path(tempfile.gettempdir(), f"{_NAME}s-{os.geteuid()}")).absolute()
    try:
        home.mkdir(0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise LabError(f"cannot make {home}: {error.strerror}; set {HOME_VARIABLE}") from None
    if not chosen and home.lstat().st_uid != os.geteuid():
        raise LabError(f"{home} belongs to another user; set {HOME_VARIABLE}")
    return home


@contextmanager
def _locked(directory: Path, how: int = fcntl.LOCK_EX) -> Iterator[None]:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, how)
        yield
    finally:
        os.close(descriptor)
