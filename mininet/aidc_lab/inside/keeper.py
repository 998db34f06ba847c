"""The keeper: the process that owns Mininet, answers calls, and whose end is the lab's end."""

import json
import os
import resource
import shutil
import socket
import subprocess
import sys
import threading
from typing import NoReturn

from aidc import schema
from aidc_lab import control
from aidc_lab.directory import Directory, LabError
from aidc_lab.inside.names import resolve_only
from aidc_lab.inside.network import Network
from aidc_lab.inside.prompt import Prompt
from aidc_lab.inside.relay import relay
from aidc_lab.layout import Layout


class Keeper:
    def __init__(self, directory: Directory) -> None:
        if os.getppid() != 1:
            sys.exit("the keeper runs only in a lab's sandbox; use `aidc lab up`")
        _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 8192), most_files))
        sys.setswitchinterval(0.0002)  # a call being answered must not hold up the delay line
        self._directory = directory
        layout = schema.read(Layout, json.loads(directory.layout.read_text()))
        resolve_only(layout.topology, directory.path)
        self._network = Network(layout, directory)
        self._daemons: dict[str, subprocess.Popen[bytes]] = {}
        self._staying = threading.Event()
        self._prompt_wanted = threading.Event()

    def run(self, lifeline: int, console: int) -> NoReturn:
        """Both are descriptors from outside: a pipe, and a socket that is bound to loopback."""
        network = self._network
        self._console = socket.socket(fileno=console)
        methods = (
            *(network.build, network.notes, network.entrance, network.open_socket),
            *(network.set_link, network.drop_every, network.shape, network.counters),
            *(network.mark_above, network.configure_routers, network.routes, self.open_console),
            *(self.stay, self.open_prompt, self.start_daemon, self.stop_daemon, self.is_running),
            self.signal_daemon,
        )
        listener = socket.create_server(str(self._directory.control), family=socket.AF_UNIX)
        by_name = {method.__name__: method for method in methods}
        threading.Thread(target=control.serve, args=(listener, by_name), daemon=True).start()
        threading.Thread(target=self._follow_owner, args=(lifeline,), daemon=True).start()
        self._prompt_wanted.wait()
        os.dup2(sys.stdout.fileno(), sys.stderr.fileno())  # Mininet prints everything there
        Prompt(network)
        self._end()

    def stay(self) -> None:
        self._staying.set()

    def open_console(self) -> int:
        """The port that leads to the controller's console. Until now it took no connection."""
        if not self._console.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
            self._console.listen()
            ends = self._console, self._directory.http
            threading.Thread(target=relay, args=ends, daemon=True).start()
        return int(self._console.getsockname()[1])

    def open_prompt(self) -> None:
        self._prompt_wanted.set()

    def start_daemon(self, name: str, command: list[str], node: str | None) -> None:
        if self.is_running(name):
            raise LabError(f"{name} is already running")
        entrance = [] if node is None else self._network.entrance(node)
        with self._directory.log(name).open("ab") as log:
            self._daemons[name] = subprocess.Popen(
                [*entrance, *command],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def signal_daemon(self, name: str, how: int) -> None:
        if name not in self._daemons:
            raise LabError(f"no daemon is named {name!r}")
        self._daemons[name].send_signal(how)

    def stop_daemon(self, name: str, how: int) -> None:
        self.signal_daemon(name, how)
        self._daemons[name].wait(timeout=60)

    def is_running(self, name: str) -> bool:
        return name in self._daemons and self._daemons[name].poll() is None

    def _follow_owner(self, lifeline: int) -> None:
        os.read(lifeline, 1)
        if not self._staying.is_set():
            shutil.rmtree(self._directory.path, ignore_errors=True)
            self._end()

    def _end(self) -> NoReturn:
        """There is nothing to undo: the kernel takes the sandbox down with this process."""
        sys.stdout.flush()
        os._exit(0)
