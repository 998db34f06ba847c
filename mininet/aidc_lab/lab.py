"""The lab's Python API: a handle on a sandbox that holds Mininet and a real controller."""

import json
import os
import shlex
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, cast

from aidc import schema
from aidc.errors import InputError
from aidc.fields import Port, listed
from aidc.status import ControllerError, Reason
from aidc.topology import Topology
from aidc_lab import control, doctor, sandbox
from aidc_lab.agents import Agents
from aidc_lab.counters import PortCounters
from aidc_lab.directory import Directory, LabError
from aidc_lab.gnmi.servers import GnmiServers
from aidc_lab.host_daemons import HostDaemons
from aidc_lab.layout import Layout, Settings

if TYPE_CHECKING:
    from aidc.client import Client
    from aidc_lab.routers import Routers

CONTROLLER = "controller"
"""The controller's name as a daemon."""
_START_TIMEOUT = 180


class Lab:
    """A running lab. Get one from `start` or `attach`; leaving a ``with`` block ends it."""

    def __init__(self, directory: Directory, layout: Layout) -> None:
        self.directory = directory
        self.layout = layout
        self.topology = layout.topology
        self.agents = Agents(self)
        self.gnmi = GnmiServers(self)
        self.host_daemons = HostDaemons(self)
        self._sandbox: subprocess.Popen[bytes] | None = None

    @classmethod
    def start(
        cls,
        topology: Topology,
        settings: Settings | None = None,
        *,
        serve_arguments: Sequence[str] = (),
        shared: bool = False,
        terminal: bool = False,
    ) -> Self:
        """Build the fabric, start a controller and return once it has programmed every switch.

        The lab ends with this process, unless it is told to `stay`. A `shared` lab is the one that
        `attach` and the `aidc lab` commands find. `prompt` needs one that shares our `terminal`.
        """
        layout = Layout(topology, settings or Settings())
        layout = Layout(_as_built(layout), layout.settings)
        doctor.require(layout.settings.switches)
        lab = cls(Directory.shared() if shared else Directory.private(), layout)
        lock = lab.directory.claim()
        try:
            try:
                lab.directory.layout.write_text(json.dumps(schema.plain(layout)))
                lab._sandbox = sandbox.start_keeper(lab.directory, lock, terminal)
            finally:
                os.close(lock)
            lab._build(serve_arguments)
        except BaseException:
            lab.stop()
            raise
        return lab

    @classmethod
    def attach(cls) -> Self:
        """The shared lab, such as one that `aidc lab up` left running."""
        directory = Directory.shared()
        control.server_pid(directory.control)
        return cls(directory, schema.read(Layout, json.loads(directory.layout.read_text())))

    @classmethod
    def stop_shared(cls) -> bool:
        """End the shared lab, or clear away what a killed one wrote. True if one was running."""
        try:
            cls.attach().stop()
        except control.NotRunningError:
            Directory.shared().remove()
            return False
        return True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stay(self) -> None:
        """Keep running after this process ends."""
        self._call("stay")

    def stop(self) -> None:
        """End every process of the lab, and return when nothing of it is left."""
        if "client" in vars(self):
            self.client.close()
        try:
            os.kill(self.pid, signal.SIGKILL)
        except (control.NotRunningError, ProcessLookupError):
            if self._sandbox:
                self._sandbox.kill()
        if self._sandbox:
            self._sandbox.wait()
        self.directory.remove()

    @property
    def pid(self) -> int:
        """The keeper. Killing it ends the whole lab."""
        return control.server_pid(self.directory.control)

    @property
    def server(self) -> str:
        """The controller's gRPC address."""
        return f"unix:{self.directory.grpc}"

    def open_console(self) -> str:
        """Let browsers on this machine reach the controller's web console. Returns its URL."""
        return f"http://127.0.0.1:{self._call('open_console')}/"

    @cached_property
    def client(self) -> "Client":
        from aidc.client import Client

        return Client(self.server)

    @cached_property
    def routers(self) -> "Routers":
        """For a lab whose switches are FRR."""
        from aidc_lab.routers import Routers

        return Routers(self)

    @property
    def notes(self) -> list[str]:
        """Where this machine keeps the lab from being what was asked for."""
        return list(self._call("notes"))

    def prompt(self) -> None:
        """Open Mininet's own prompt, and end the lab when the user leaves it."""
        if self._sandbox is None:
            raise LabError("only the process that started a lab can open its prompt")
        interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the prompt
        try:
            self._call("open_prompt")
            self._sandbox.wait()
        finally:
            signal.signal(signal.SIGINT, interrupt)
            self.stop()

    # Links

    def set_link(self, port: Port, up: bool) -> None:
        """Cut or mend the link at `port`. Both ends see their carrier change."""
        self._call("set_link", port=port, up=up)

    def drop_every(self, port: Port, n: int) -> None:
        """Silently lose every `n`-th packet that leaves by `port` from now on; 0 for none."""
        if n < 0:
            raise InputError.at(cause=f"cannot drop every {n}th packet: give 0 or more")
        self._call("drop_every", port=port, n=n)

    def mark_above(self, port: Port, queue_bytes: int | None) -> None:
        """Set ECN's mark on packets that leave more than this queued at `port`; None for never."""
        self._call("mark_above", port=port, queue_bytes=queue_bytes)

    def shape(self, port: Port, rate: float | None = None, queue_bytes: int | None = None) -> None:
        """Set a port's rate in the lab and its queue limit. None is as the lab started."""
        self._call("shape", port=port, rate=rate, queue_bytes=queue_bytes)

    def counters(self) -> dict[Port, PortCounters]:
        return {port: PortCounters(**values) for port, values in self._call("counters").items()}

    # Nodes

    def command(self, node: str, command: Sequence[str]) -> list[str]:
        """A command line that runs `command` in a node. A switch's own tools find it there."""
        return sandbox.in_sandbox(self.pid, [*self._call("entrance", node=node), *listed(command)])

    def popen(self, node: str, command: Sequence[str], **options: Any) -> "subprocess.Popen[str]":
        """Start a process in a node. It takes `subprocess.Popen`'s options."""
        return subprocess.Popen(self.command(node, command), text=True, **options)

    def run(self, node: str, command: Sequence[str], timeout: float = 60) -> str:
        """Run a command in a node and return its output. Raises LabError if it fails."""
        line = self.command(node, command)
        done = subprocess.run(line, capture_output=True, text=True, timeout=timeout)
        if done.returncode:
            raise LabError(f"{listed(command)[0]} failed in {node}: {done.stderr.strip()}")
        return done.stdout

    def ofctl(self, switch: str, verb: str, *arguments: str) -> str:
        """Ask the switch itself, as in ``lab.ofctl("a-l0", "dump-flows")``."""
        bridge = self.layout.bridge(switch)
        return self.run(switch, ["ovs-ofctl", "-O", "OpenFlow13", verb, bridge, *arguments])

    def open_socket(self, node: str, family: int, kind: int, protocol: int = 0) -> socket.socket:
        """A socket that lives in a node, for use in this process. The caller closes it."""
        opened = self._call("open_socket", node=node, family=family, kind=kind, protocol=protocol)
        return cast(socket.socket, opened)

    # Daemons

    def start_daemon(self, name: str, command: Sequence[str], node: str | None = None) -> None:
        """Start a process that lives as long as the lab, and logs to ``directory.log(name)``."""
        self._call("start_daemon", name=name, command=list(listed(command)), node=node)

    def stop_daemon(self, name: str, how: signal.Signals = signal.SIGKILL) -> None:
        """Send the signal and wait for the daemon to end."""
        self._call("stop_daemon", name=name, how=how)

    def signal_daemon(self, name: str, how: signal.Signals) -> None:
        """Send a signal that does not end the daemon, such as SIGSTOP."""
        self._call("signal_daemon", name=name, how=how)

    def is_running(self, name: str) -> bool:
        return bool(self._call("is_running", name=name))

    def start_controller(self, arguments: Sequence[str] = ()) -> None:
        """Start the controller on the state that it last had, as after `stop_controller`."""
        self._launch_controller(arguments)
        self._await_controller()

    def stop_controller(self, how: signal.Signals = signal.SIGKILL) -> None:
        self.stop_daemon(CONTROLLER, how)

    def _build(self, serve_arguments: Sequence[str]) -> None:
        assert self._sandbox
        deadline = time.monotonic() + _START_TIMEOUT
        while not _accepts(self.directory.control):
            if self._sandbox.poll() is not None or time.monotonic() > deadline:
                raise LabError(f"the lab did not start:\n{self.directory.last_words('lab')}")
            time.sleep(0.02)
        self._launch_controller(serve_arguments)
        self._call("build")
        if self.layout.is_routed:
            self.routers.start()
        if self.layout.settings.agents:
            self.agents.start()
        self._await_controller()
        self.client.apply_topology(self.topology)
        # A switch may connect before it has seen all its carriers come up.
        while down := [
            port
            for port in self.client.wait_installed(_START_TIMEOUT).down_ports
            if self.topology.link[port].up
        ]:
            if time.monotonic() > deadline:
                raise LabError(f"the link at {down[0]} did not come up")
            time.sleep(0.05)
        if self.layout.settings.agents:
            self.agents.wait(timeout=_START_TIMEOUT)
        if self._can_account and "--no-accounting" not in serve_arguments:
            self._await_counting(deadline)

    @property
    def _can_account(self) -> bool:
        """A coloured packet that waits in a queue for a whole interval would count as lost."""
        from aidc_flowctl.accounting.marking import INTERVAL_SECONDS

        return self.layout.is_routed or self.layout.settings.queue_seconds < INTERVAL_SECONDS

    def _await_counting(self, deadline: float) -> None:
        """Counters that are first read at zero make the very first interval known."""
        from aidc.telemetry_client import TelemetryClient

        while not (found := TelemetryClient(self.client).accounting()).counting:
            if time.monotonic() > deadline:
                raise LabError(f"no counts came from {', '.join(found.uncounted_switches)}")
            time.sleep(0.05)

    def _launch_controller(self, arguments: Sequence[str]) -> None:
        serve = [sys.executable, "-P", "-m", "aidc_cli", "serve", "--listen", self.server]
        serve += ["--http", f"unix:{self.directory.http}"]
        state, openflow = str(self.directory.state), f"unix:{self.directory.openflow}"
        if not self._can_account:
            serve.append("--no-accounting")
        if self.layout.is_routed:
            # The routers read their kernels' counters as they answer.
            serve += ["--gnmi", "--gnmi-plaintext", "--gnmi-counter-age", "0s"]
        if self.topology.spare_links:
            driver = [sys.executable, "-P", "-m", "aidc_lab.optical", str(self.directory.control)]
            serve += ["--optical-driver", shlex.join(driver)]
        self.start_daemon(
            CONTROLLER, [*serve, "--state", state, "--openflow", openflow, *listed(arguments)]
        )

    def _await_controller(self) -> None:
        deadline = time.monotonic() + _START_TIMEOUT
        while not (_accepts(self.directory.grpc) and self._reaches_controller()):
            if not self.is_running(CONTROLLER) or time.monotonic() > deadline:
                said = self.directory.last_words(CONTROLLER)
                raise LabError(f"the controller did not start:\n{said}")
            time.sleep(0.05)

    def _reaches_controller(self) -> bool:
        """A client that has failed to connect refuses calls until its next attempt."""
        try:
            self.client.leader()
        except ControllerError as error:
            return error.reason is not Reason.UNREACHABLE
        return True

    def _call(self, method: str, /, **arguments: object) -> Any:
        return control.call(self.directory.control, method, **arguments)


def _as_built(layout: Layout) -> Topology:
    """The topology with the drivers, and all else, that suit the lab's kind of switch."""
    topology = layout.topology
    if layout.is_routed:
        from aidc_lab.routed import as_routed

        return as_routed(topology, layout.settings.anchors)
    if not any(node.driver or node.management for node in topology.switches):
        return topology
    nodes = (
        replace(node, driver=None, management=None, bgp_port=None, gnmi_port=None)
        for node in topology.nodes
    )
    return Topology(tuple(nodes), topology.links)


def _accepts(path: os.PathLike[str]) -> bool:
    with socket.socket(socket.AF_UNIX) as probe, suppress(OSError):
        probe.connect(os.fspath(path))
        return True
    return False
