"""The sections of the configuration file that say who may do what."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum, auto
from functools import cached_property
from pathlib import Path
from typing import Annotated

from aidc import fields
from aidc.errors import InputError, Problem, refuse_if_any, suggestion
from aidc.fields import Bytes, Count, Hosts, Name, Parse, Positive
from aidc.status import MAX_MESSAGE_BYTES


def _digest(value: object) -> str:
    # The value is not repeated, since the likely mistake is to paste the token itself.
    if not isinstance(value, str) or not re.fullmatch("[0-9a-fA-F]{64}", value):
        raise ValueError("expected the 64 hexadecimal digits that `aidc token` prints")
    return value.lower()


File = Annotated[Path, Parse(lambda value: Path(fields.text(value)).absolute())]


class UserRole(StrEnum):
    ADMIN = auto()
    TENANT = auto()
    VIEWER = auto()
    AGENT = auto()
    HOST = auto()


@dataclass(frozen=True)
class User:
    name: Name
    role: UserRole
    token_sha256: Annotated[str, Parse(_digest)] | None = field(default=None, repr=False)
    certificate: str | None = None
    """The common name, or a DNS or URI name, of its client certificate."""
    tenant: Name | None = None
    """Whose jobs it is confined to. Set for the tenant role, and for no other."""
    switches: Hosts = ()
    """Those that an agent may speak for. Default: any."""
    hosts: Hosts = ()
    """Those that a host's daemon may speak for. Default: the one with the user's own name."""

    def __post_init__(self) -> None:
        if (self.role is UserRole.TENANT) != (self.tenant is not None):
            raise InputError.at("tenant", cause="give it for the tenant role, and for no other")
        if self.switches and self.role is not UserRole.AGENT:
            raise InputError.at("switches", cause="only the agent role has switches")
        if self.hosts and self.role is not UserRole.HOST:
            raise InputError.at("hosts", cause="only the host role has hosts")

    def speaks_for(self, host: str) -> bool:
        """Whether it may report that host's connections, and learn its paths."""
        return self.role is UserRole.ADMIN or host in (self.hosts or (self.name,))

    def sees(self, tenant: str) -> bool:
        """Whether it may know of that tenant's jobs."""
        return self.tenant in (None, tenant)


@dataclass(frozen=True)
class Tenant:
    hosts: Hosts
    max_weight: Positive | None = None

    @cached_property
    def host_set(self) -> frozenset[str]:
        return frozenset(self.hosts)


@dataclass(frozen=True)
class Tls:
    certificate: File
    key: File
    client_ca: File | None = None
    """If set, every client must show a certificate that it signed."""
    switch_ca: File | None = None
    """If set, OpenFlow runs over TLS, and every switch must show a certificate that it signed."""
    switch_names: bool | None = None
    """Whether that certificate must name the switch or its dpid. Default: in a site process."""
    site_ca: File | None = None
    """A planner calls the site processes over TLS, and trusts the certificates that this signed."""


@dataclass(frozen=True)
class Limits:
    """For each user. Admins are held only to `message_bytes` and `open_calls`."""

    message_bytes: Bytes = MAX_MESSAGE_BYTES
    """gRPC refuses a longer message by its header. It receives any other whole."""
    calls_per_second: Positive = 1000.0
    burst_calls: Count = 10_000
    open_calls: Count = 4096
    """Watches, waits and changes that are queued."""
    request_bytes: Bytes = 2**24
    open_bytes: Bytes = 2**28
    """Of the requests in all open calls, with their host lists written out."""

    def __post_init__(self) -> None:
        if self.message_bytes > MAX_MESSAGE_BYTES:
            raise InputError.at("message_bytes", cause=f"must be at most {MAX_MESSAGE_BYTES:,}")


@dataclass(frozen=True)
class Security:
    """The default asks nobody for credentials, and so listens only within this machine."""

    tls: Tls | None = None
    users: tuple[User, ...] = ()
    tenants: Mapping[Name, Tenant] = field(default_factory=dict)
    isolate_tenants: bool = False
    """Have first hops drop what one tenant's hosts send to others'."""
    limits: Limits = field(default_factory=Limits)
    audit_log: File | None = None
    """Default: audit.log in the state directory, if there are users."""
    insecure: bool = False
    """Listen beyond loopback even without TLS and credentials."""

    def __post_init__(self) -> None:
        if self.isolate_tenants and not any(tenant.hosts for tenant in self.tenants.values()):
            raise InputError.at("isolate_tenants", cause="needs 'tenants' that have hosts")
        refuse_if_any(_user_problems(self))

    @property
    def isolated(self) -> Mapping[str, frozenset[str]]:
        """The hosts of each tenant that is fenced in."""
        return {n: t.host_set for n, t in self.tenants.items()} if self.isolate_tenants else {}


def _user_problems(security: Security) -> Iterator[Problem]:
    seen: set[tuple[str, str]] = set()
    for index, user in enumerate(security.users):
        if not user.token_sha256 and not user.certificate:
            yield Problem("give 'token_sha256' or 'certificate'", ("users", index))
        if user.certificate and not (security.tls and security.tls.client_ca):
            yield Problem("needs tls.client_ca, to check it", ("users", index, "certificate"))
        if user.tenant and user.tenant not in security.tenants:
            hint = suggestion(user.tenant, security.tenants)
            yield Problem(f"'tenants' has no {user.tenant!r}{hint}", ("users", index, "tenant"))
        for key in ("name", "token_sha256", "certificate"):
            if (value := getattr(user, key)) and (key, value) in seen:
                yield Problem("an earlier user has the same", ("users", index, key))
            seen.add((key, value))
