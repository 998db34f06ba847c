"""``NCCL_DEBUG=INFO`` logs as the pairs of network devices that NCCL connected.

Each end of a connection logs only its own device, so a send line is joined with the receive line
that names the same channel, ranks and GPUs. Ranks count within a communicator: where several
hosts log the same words, the communicator that each process set up last tells them apart.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from aidc.errors import InputError, Problem
from aidc.formats.text import read_text
from aidc.job import Device, ObservedPair

_COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_MESSAGE = re.compile(r" NCCL INFO ((?:(?! NCCL INFO ).){0,2000})")
_PROCESS = re.compile(r"(?<![\w.-])([\w.-]+):(\d+):\d+ \[-?\d+\]$")
_CONNECTION = re.compile(
    r"(?:Channel|Ring) (?P<ends>\d+(?:/\d+)? : \d+(?:\[\w+\])? -> \d+(?:\[\w+\])?) "
    r"\[(?P<side>send|receive)\] via NET/(?P<transport>[^/]+)/(?P<device>\d{1,9})"
)
_DEVICES = re.compile(r"NET/[^:]+ : Using ")
_DEVICE = re.compile(r"\[(\d{1,9})\](?:([\w.+-]+)|=\{([^{}]*)\})")
_MERGED_PORT = re.compile(r"\] ?([\w.-]+)")
_FUSED = re.compile(r"NET/[^:]+ : Made virtual device \[(\d{1,9})\] name=([\w.+-]+)")
_COMMUNICATOR = re.compile(r"(commId \w+|color -?\d+).*- Init START")

_End = tuple[str, int]
"""A host, and its device's number."""
_Sides = dict[str, dict[_End, set[str]]]
"""For ``send`` and ``receive``, who logged a connection, and in which communicators."""


@dataclass
class _Log:
    host_names: Mapping[str, str]
    connections: dict[str, _Sides] = field(default_factory=dict)
    names: dict[_End, str] = field(default_factory=dict)
    transports: set[str] = field(default_factory=set)
    unread: int = 0
    """Lines of connections that lack their host, or that another process wrote into."""

    def read(self, text: str) -> None:
        self.unread += text.count("[send] via NET/") + text.count("[receive] via NET/")
        communicators: dict[tuple[str, str], str] = {}
        for process, message in _messages(text):
            host = self.host_names.get(process[0], process[0])
            if line := _CONNECTION.match(message):
                sides = self.connections.setdefault(line["ends"], {"send": {}, "receive": {}})
                seen = sides[line["side"]].setdefault((host, int(line["device"])), set())
                seen.add(communicators.get(process, ""))
                self.transports.add(line["transport"])
                self.unread -= 1
            elif _DEVICES.match(message):
                for number, name, ports in _DEVICE.findall(message):
                    self.names[host, int(number)] = name or "+".join(_MERGED_PORT.findall(ports))
            elif fused := _FUSED.match(message):
                self.names[host, int(fused[1])] = fused[2]
            elif started := _COMMUNICATOR.search(message):
                communicators[process] = started[1]


def read_logs(
    paths: Iterable[Path], host_names: Mapping[str, str] | None = None
) -> tuple[tuple[ObservedPair, ...], list[str]]:
    """The pairs between hosts, and a note on everything that was left out.

    `host_names` has the host for each name in the logs that is no host's, such as a pod's.
    """
    log, files = _Log(host_names or {}), []
    for path in paths:
        log.read(read_text(path))
        files.append(str(path))
    if not log.connections:
        cause = "no '[send] via NET' or '[receive] via NET' line: run with NCCL_DEBUG=INFO"
        if log.unread:
            cause = "no 'via NET' line is whole: keep the 'host:pid:tid [gpu]' that NCCL puts first"
        raise InputError(Problem(cause, file=", ".join(files[:3])))

    channels: Counter[tuple[_End, _End]] = Counter()
    left_out: Counter[str] = Counter()
    for sides in log.connections.values():
        for senders, receivers in _by_communicator(sides):
            if not senders or not receivers:
                left_out["whose other end is in no log"] += len(senders + receivers)
            elif len(senders + receivers) > 2:
                left_out["that several communicators log alike"] += len(senders)
            elif senders[0][0] == receivers[0][0]:
                left_out["inside one host"] += 1
            else:
                channels[senders[0], receivers[0]] += 1
    notes = [f"Left out of the logs: connections {why} ({n:,})." for why, n in left_out.items()]
    if log.unread:
        notes.append(f"Left out of the logs: lines that lack a host or are cut ({log.unread:,}).")
    if "Socket" in log.transports:
        notes.append("NCCL used TCP sockets, not RDMA.")
    pairs = (
        ObservedPair(Device(*src, log.names.get(src)), Device(*dst, log.names.get(dst)), count)
        for (src, dst), count in sorted(channels.items())
    )
    return tuple(pairs), notes


def _messages(text: str) -> Iterator[tuple[tuple[str, str], str]]:
    """Each message with its host and process, behind whatever a launcher put before them."""
    text = _COLOUR.sub("", text)
    for message in _MESSAGE.finditer(text):
        before = text[max(message.start() - 100, 0) : message.start()]
        if process := _PROCESS.search(before):
            yield (process[1], process[2]), message[1]


def _by_communicator(sides: _Sides) -> Iterable[tuple[list[_End], list[_End]]]:
    senders, receivers = sides["send"], sides["receive"]
    if len(senders) <= 1 and len(receivers) <= 1:
        return [(list(senders), list(receivers))]
    split: dict[str, tuple[list[_End], list[_End]]] = defaultdict(lambda: ([], []))
    for side, ends in enumerate((senders, receivers)):
        for end, communicators in ends.items():
            for communicator in sorted(communicators):
                split[communicator][side].append(end)
    return split.values()
