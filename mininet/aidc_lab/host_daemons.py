"""`aidc host run`, in the lab's hosts."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from aidc_lab.lab import Lab


class HostDaemons:
    """`Lab.host_daemons`."""

    def __init__(self, lab: "Lab") -> None:
        self._lab = lab

    def start(self, *hosts: str) -> None:
        """In these hosts, or in all. A job that needs them waits until they have its ports."""
        command = [sys.executable, "-P", "-m", "aidc_cli", "host", "run"]
        for host in hosts or [host.name for host in self._lab.topology.hosts]:
            line = [*command, "--server", self._lab.server, "--", host]
            self._lab.start_daemon(self.daemon(host), line, node=host)

    def socket(self, host: str) -> Path:
        """Programs in the host find it by AIDC_HOST_SOCKET."""
        return self._lab.directory.host_socket(self._lab.topology, host)

    def daemon(self, host: str) -> str:
        """Its name to `Lab.stop_daemon`, and in the lab's logs."""
        return f"host-{host}"
