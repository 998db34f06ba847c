"""The observer of one switch that is watched by gNMI, and the life of its connection."""

import asyncio
import itertools
import logging
import time
from collections.abc import AsyncIterator, Callable, Collection, Mapping
from contextlib import asynccontextmanager, suppress
from typing import NoReturn

from aidc.fields import Port
from aidc.topology import Node, Topology
from aidc_controller.southbound.device import SwitchError
from aidc_controller.southbound.gnmi import naming, sonic
from aidc_controller.southbound.gnmi.connection import Connection, connect, endpoint
from aidc_controller.southbound.gnmi.openconfig import OpenConfig
from aidc_controller.southbound.gnmi.schema import Interface, Lldp, Schema
from aidc_controller.southbound.gnmi.settings import GnmiSettings
from aidc_flowctl.accounting.port_counts import PortReading

log = logging.getLogger(__name__)

STATE_SECONDS = 1.0
"""How often the ports' state is read, unless it has just come with their counters."""
SLOW_SECONDS = 5.0
"""How often queue drops and LLDP neighbours are read."""
RETRY_SECONDS = (1.0, 15.0)
"""The first pause after a failure, and the longest. Each one doubles it."""

_epochs = itertools.count(1)


class GnmiSwitch:
    """An `Observer` while `is_connected`. A fault of any kind ends only this one's connection."""

    colour_counter = None

    def __init__(
        self, name: str, topology: Topology, settings: GnmiSettings, on_change: Callable[[], None]
    ) -> None:
        """`on_change` is called when the connection, a port's state or a neighbour has changed."""
        self.fault = ""
        """Why the last connection ended or could not be made, until the next one works."""
        self.lldp = Lldp("", {})
        self.peers: Mapping[Port, Port] = {}
        """`lldp` in the topology's names, which takes what other switches call themselves."""
        self._name, self._topology = name, topology
        self._settings, self._on_change = settings, on_change
        self._link: tuple[Connection, Schema] | None = None
        self._failure: asyncio.Queue[SwitchError] = asyncio.Queue()
        self._interfaces: dict[str, Interface] = {}
        self._declared: dict[Port, str] = {}
        """The interface of each of the topology's ports that the switch has."""
        self._queue_drops: dict[str, int] = {}
        self._fallen: set[str] = set()
        self._epoch, self._state_read_at = 0, 0.0

    @property
    def node(self) -> Node:
        return self._topology.node[self._name]

    @property
    def is_connected(self) -> bool:
        return self._link is not None

    @property
    def names(self) -> naming.SwitchNames:
        ports = naming.port_of_each_name(self._name, self._interfaces, self._declared)
        return naming.SwitchNames(self.lldp.system, ports)

    @property
    def unknown_ports(self) -> list[Port]:
        """The topology's ports that match none of the switch's interfaces."""
        return [port for port in self._topology.ports[self._name] if port not in self._declared]

    def use(self, topology: Topology) -> None:
        """Take a new topology, in which this switch has the same address."""
        self._topology = topology
        self._declared = naming.interface_of_each_port(topology, self._name, self._interfaces)

    def port_states(self) -> dict[Port, bool]:
        states = {port: self._interfaces[name].is_up for port, name in self._declared.items()}
        return {port: is_up for port, is_up in states.items() if is_up is not None}

    async def port_counters(self) -> PortReading:
        began, epoch = time.monotonic(), self._epoch
        async with self._asking(is_vital=True) as schema:
            counters, interfaces = await schema.counters(set(self._declared.values()))
            self._take_interfaces(interfaces)
        ours = {port: name for port, name in self._declared.items() if name in counters}
        fallen, self._fallen = self._fallen, set()
        return PortReading(
            earliest=began - self._settings.counter_age,
            latest=time.monotonic(),
            counts={
                port: counters[name].counts._replace(queue_drops=self._queue_drops.get(name))
                for port, name in ours.items()
            },
            lifetimes={port: (epoch, counters[name].lifetime) for port, name in ours.items()},
            down={port for port, name in self._declared.items() if name in fallen},
        )

    async def neighbours(self) -> Mapping[Port, Port]:
        """LLDP remembers the neighbour of a port that has gone down, and perhaps been recabled."""
        states = self.port_states()
        return {port: peer for port, peer in self.peers.items() if states.get(port, True)}

    async def routes(self, prefixes: Collection[str]) -> dict[str, frozenset[Port]] | None:
        async with self._asking(is_vital=False) as schema:
            if (routes := await schema.routes()) is None:
                return None
        ports = {name: port for port, name in self._declared.items()}
        return {
            prefix: frozenset(ports.get(name, f"{self._name}:{name}") for name in routes[prefix])
            for prefix in prefixes
            if prefix in routes
        }

    async def refresh_neighbours(self) -> None:
        async with self._asking(is_vital=True) as schema:
            self._take_lldp(await schema.lldp())

    async def run(self) -> NoReturn:
        """Keep a connection to the switch."""
        pause, longest = RETRY_SECONDS
        while True:
            began = time.monotonic()
            try:
                async with connect(self.node, self._settings) as connection:
                    await self._watch(connection)
            except (SwitchError, OSError) as error:
                fault = f"gNMI at {endpoint(self.node, self._settings)}: {error}"
                if not self.fault:
                    log.warning("%s: %s", self._name, fault)
                self.fault = fault
            finally:
                self._link = None
            self._on_change()
            if time.monotonic() - began > longest:
                pause = RETRY_SECONDS[0]
            await asyncio.sleep(pause)
            pause = min(2 * pause, longest)

    async def _watch(self, connection: Connection) -> NoReturn:
        async with _guarded(connection):
            offered = await connection.capabilities()
            is_sonic = any(model.name == sonic.ORIGIN for model in offered.models)
            schema = (
                sonic.Sonic(connection) if is_sonic else OpenConfig(connection, offered.encodings)
            )
            self._take_interfaces(await schema.interfaces())
            await self._read_slow_parts(schema)
        # Nothing is known of what the counters did while there was no connection.
        self._link, self._epoch, self._failure = (
            (connection, schema),
            next(_epochs),
            asyncio.Queue(),
        )
        self.fault = ""
        self._on_change()
        slow_read_at = time.monotonic()
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(STATE_SECONDS / 2):
                    raise await self._failure.get()
            async with _guarded(connection):
                if time.monotonic() > self._state_read_at + STATE_SECONDS:
                    self._take_interfaces(await schema.interfaces())
                if time.monotonic() > slow_read_at + SLOW_SECONDS:
                    await self._read_slow_parts(schema)
                    slow_read_at = time.monotonic()

    async def _read_slow_parts(self, schema: Schema) -> None:
        self._queue_drops = await schema.queue_drops(set(self._declared.values()))
        self._take_lldp(await schema.lldp())

    def _take_lldp(self, lldp: Lldp) -> None:
        if lldp != self.lldp:
            self.lldp = lldp
            self._on_change()

    def _take_interfaces(self, interfaces: dict[str, Interface]) -> None:
        old, self._interfaces, self._state_read_at = self._interfaces, interfaces, time.monotonic()
        self._fallen.update(
            name
            for name, now in interfaces.items()
            if now.is_up is False or old.get(name, now) != now
        )
        if interfaces != old:
            self.use(self._topology)
            self._on_change()

    @asynccontextmanager
    async def _asking(self, *, is_vital: bool) -> AsyncIterator[Schema]:
        """For a request of another task. If one that `is_vital` fails, the connection ends."""
        if self._link is None:
            raise SwitchError("it is not connected")
        (connection, schema), failure = self._link, self._failure
        try:
            async with _guarded(connection):
                yield schema
        except SwitchError as error:
            if is_vital:
                failure.put_nowait(error)
            raise


@asynccontextmanager
async def _guarded(connection: Connection) -> AsyncIterator[None]:
    """Whatever goes wrong in a request, or in reading its answer, is a SwitchError."""
    try:
        yield
    except SwitchError:
        raise
    except asyncio.CancelledError:
        # gRPC raises this in every call of a channel that is closed.
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        raise SwitchError("its connection has ended") from None
    except Exception as error:
        cause = connection.without_secret(f"{type(error).__name__}: {error}")
        raise SwitchError(f"its answer cannot be understood ({cause})") from None
