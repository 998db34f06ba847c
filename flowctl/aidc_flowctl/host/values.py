"""What a daemon and the controller exchange. proto/aidc/v1/host.proto explains each field."""

from dataclasses import dataclass

from aidc.fields import Address


@dataclass(frozen=True, slots=True)
class ProbedHop:
    switch: str
    choices: int
    next_switch: str
    ttl: int
    addresses: tuple[Address, ...] = ()


@dataclass(frozen=True, slots=True)
class HostPath:
    src: Address
    dst: Address
    hops: tuple[ProbedHop, ...] = ()
    source_port: int | None = None


@dataclass(frozen=True, slots=True)
class Assignment:
    serial: int = 0
    fabric: str = ""
    paths: tuple[HostPath, ...] = ()


@dataclass(frozen=True, slots=True)
class HostConnection:
    src: Address
    dst: Address
    src_qp: int
    dst_qp: int
    source_port: int
    on_plan: bool | None = None


@dataclass(frozen=True, slots=True)
class PortChoice:
    src: Address
    dst: Address
    source_port: int | None = None
    problem: str = ""


@dataclass(frozen=True, slots=True)
class NicCounter:
    nic: Address
    name: str
    value: int


@dataclass(frozen=True, slots=True)
class Report:
    """The fields of an AttachHostRequest."""

    host: str
    serial: int = 0
    connections: tuple[HostConnection, ...] = ()
    choices: tuple[PortChoice, ...] = ()
    counters: tuple[NicCounter, ...] = ()


@dataclass(frozen=True, slots=True)
class HostStatus:
    host: str
    settled: bool = False
    path_count: int = 0
    steered_path_count: int = 0
    connection_count: int = 0
    off_plan_count: int = 0
    problems: tuple[str, ...] = ()
    counters: tuple[NicCounter, ...] = ()
    connections: tuple[HostConnection, ...] = ()
    choices: tuple[PortChoice, ...] = ()
