"""LLDP for a lab's router: it announces its name on each link to a switch, and hears the others."""

import select
import socket
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import NoReturn

from aidc_flowctl import lldp
from aidc_lab.gnmi.service import Entry, Tree

ANNOUNCE_SECONDS = 2.0


class Neighbours:
    def __init__(self, system: str, interfaces: Iterable[str]) -> None:
        self._system = system
        self._heard: dict[str, tuple[str, str]] = {}
        self._sockets: dict[socket.socket, str] = {}
        for name in interfaces:
            opened = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
            opened.bind((name, lldp.LLDP_ETHERTYPE))
            self._sockets[opened] = name

    def tree(self) -> Tree:
        interfaces = {
            Entry("interface", "name", name): {
                "neighbors": {
                    Entry("neighbor", "id", "1"): {
                        "state": {"system-name": system, "port-id": port}
                    }
                }
            }
            for name, (system, port) in dict(self._heard).items()
        }
        return {"state": {"system-name": self._system}, "interfaces": interfaces}

    def run(self) -> NoReturn:
        """A socket on a link that is cut gives errors, and works again once the link is mended."""
        while True:
            for opened, name in self._sockets.items():
                with suppress(OSError):
                    opened.send(lldp.named_announcement(self._system, name))
            due = time.monotonic() + ANNOUNCE_SECONDS
            while (left := due - time.monotonic()) > 0:
                for opened in select.select(self._sockets, [], [], left)[0]:
                    with suppress(OSError):
                        if names := lldp.names_in(opened.recv(2048)):
                            self._heard[self._sockets[opened]] = names
