"""Telling systemd how the service is doing (sd_notify). Without systemd this does nothing."""

import os
import socket
from contextlib import suppress


def notify(news: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
            manager.sendto(news.encode(), f"\0{address[1:]}" if address[0] == "@" else address)
