"""Passive BGP peers on loopback that stand in for switches. They decode by hand, from RFC 4271."""

import asyncio
import math
import socket
import struct
import time
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace
from ipaddress import IPv4Network

from aidc.anchors import with_anchors
from aidc.topology import Driver, Topology
from aidc_controller.southbound.bgp.switch import sign_with

OPEN, UPDATE, NOTIFICATION, KEEPALIVE, ROUTE_REFRESH = range(1, 6)
ASN = 4_200_000_001
GRACEFUL_RESTART = 64


def message(kind, body=b""):
    return b"\xff" * 16 + struct.pack("!HB", 19 + len(body), kind) + body


def open_message(asn=ASN, hold=9, version=4, family=1, graceful=True):
    capabilities = struct.pack("!BBHxB BBI", 1, 4, family, 1, 65, 4, asn)
    capabilities += struct.pack("!BBH", GRACEFUL_RESTART, 2, 120) if graceful else b""
    fixed = struct.pack("!BHH4B", version, asn if asn < 2**16 else 23456, hold, 10, 0, 0, 1)
    return message(
        OPEN, fixed + bytes([len(capabilities) + 2, 2, len(capabilities)]) + capabilities
    )


def split(data):
    """The type and body of each message."""
    found = []
    while data:
        length, kind = struct.unpack_from("!HB", data, 16)
        assert data[:16] == b"\xff" * 16
        assert 19 <= length <= min(len(data), 4096)
        found.append((kind, data[19:length]))
        data = data[length:]
    return found


def capabilities_in(body):
    """Those of an OPEN, by code. The speaker puts each in a parameter of its own."""
    return {value[0]: value[2:] for _, value in _fields(body[10:], 1)}


def read_update(body):
    """The withdrawn /32s, the attributes by type, and the announced /32s."""
    middle = 2 + int.from_bytes(body[:2])
    end = middle + 2 + int.from_bytes(body[middle : middle + 2])
    attributes = dict(_fields(body[middle + 2 : end], 2))
    return _prefixes(body[2:middle]), attributes, _prefixes(body[end:])


def _fields(data, head):
    while data:
        end = head + 1 + data[head]
        yield data[head - 1], data[head + 1 : end]
        data = data[end:]


def _prefixes(data):
    return [f"{socket.inet_ntoa(ip)}/{length}" for length, ip in struct.iter_unpack("B4s", data)]


class Peer:
    """It keeps the routes of a lost session as a graceful-restart helper does, with no timer."""

    def __init__(self, asn=ASN, hold=9):
        self.open, self.hold = open_message(asn, hold), hold
        self.routes, self.stale = {}, set()
        """The next hop of each prefix, and the prefixes that an earlier session left."""
        self.changes = self.connections = self.ends_of_rib = 0
        self.notifications, self.capabilities = [], {}
        self.longest_silence, self.changed_at = 0.0, -math.inf
        self.writer, self._tasks = None, set()

    @asynccontextmanager
    async def listening(self, password=None):
        listener = socket.create_server(("127.0.0.1", 0))
        if password:
            sign_with(listener, "127.0.0.1", password)
        self.port = listener.getsockname()[1]
        async with await asyncio.start_server(self._serve, sock=listener) as self.server:
            try:
                yield self
            finally:
                if self.writer:
                    self.writer.transport.abort()
                await asyncio.gather(*self._tasks)

    async def _serve(self, reader, writer):
        self._tasks.add(asyncio.current_task())
        self.connections, self.writer = self.connections + 1, writer
        writer.write(self.open)
        keepalives, heard = asyncio.create_task(self._keep_alive(writer)), time.monotonic()
        with suppress(EOFError, OSError):
            while True:
                length, kind = struct.unpack_from("!HB", await reader.readexactly(19), 16)
                body, now = await reader.readexactly(length - 19), time.monotonic()
                self.longest_silence, heard = max(self.longest_silence, now - heard), now
                if kind == OPEN:
                    self.capabilities = capabilities_in(body)
                elif kind == UPDATE:
                    self._update(*read_update(body))
                elif kind == NOTIFICATION:
                    self.notifications.append(tuple(body[:2]))
                    self.capabilities = {}
                    break
        keepalives.cancel()
        writer.close()
        if self.writer is writer:
            self.writer, self.stale = None, set(self.routes)
            if GRACEFUL_RESTART not in self.capabilities:
                self._remove(self.stale)

    async def _keep_alive(self, writer):
        while not writer.is_closing():
            writer.write(message(KEEPALIVE))
            await asyncio.sleep(self.hold / 3)

    def _update(self, withdrawn, attributes, announced):
        if not (withdrawn or announced):
            self.ends_of_rib += 1
        self._remove(withdrawn if withdrawn or announced else self.stale)
        for prefix in announced:
            self.stale.discard(prefix)
            if self.routes.get(prefix) != (next_hop := socket.inet_ntoa(attributes[3])):
                self.routes[prefix] = next_hop
                self.changes, self.changed_at = self.changes + 1, time.monotonic()

    def _remove(self, prefixes):
        for prefix in list(prefixes):
            self.stale.discard(prefix)
            self.changes += self.routes.pop(prefix, None) is not None


def changed(topology, names=None, **keys):
    """The topology, with these keys set on some switches, or on all of them."""
    names = names or {switch.name for switch in topology.switches}
    nodes = (replace(node, **keys) if node.name in names else node for node in topology.nodes)
    return Topology(tuple(nodes), topology.links)


def on_bgp(topology):
    return with_anchors(changed(topology, driver=Driver.BGP), IPv4Network("172.16.0.0/12"))


@asynccontextmanager
async def peers_for(topology, password=None):
    """A peer for each BGP switch, by name, and the topology with their addresses."""
    async with AsyncExitStack() as stack:
        peers = {
            switch.name: await stack.enter_async_context(Peer().listening(password))
            for switch in topology.switches
            if switch.driver is Driver.BGP
        }
        nodes = (
            replace(node, management="127.0.0.1", bgp_port=peers[node.name].port, asn=ASN)
            if node.name in peers
            else node
            for node in topology.nodes
        )
        yield Topology(tuple(nodes), topology.links), peers


async def until(condition, seconds=30):
    async with asyncio.timeout(seconds):
        while not (result := condition()):
            await asyncio.sleep(0.01)
    return result
