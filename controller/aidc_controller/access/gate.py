"""The one way in, for every protocol: who is calling, and whether they may.

Invariants:
- With no users configured, every caller is an admin. With any, a caller is one of them or nobody.
- A token that is given decides, even if it is wrong and a certificate is right.
- Nothing listens beyond loopback without both TLS and credentials, unless `insecure` says so.
"""

import logging
import ssl
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import grpc

from aidc.credentials import is_local, is_unix, token_digest
from aidc.errors import AidcError
from aidc.status import ControllerError, Reason
from aidc_controller.access import tls
from aidc_controller.access.audit import AuditLog, Entry
from aidc_controller.access.limits import Allowance
from aidc_controller.access.rules import Roles
from aidc_controller.access.settings import Security, User, UserRole
from aidc_controller.process.listening import place_of

log = logging.getLogger(__name__)

_ANYONE = User("anyone", UserRole.ADMIN)


class Gate:
    """Threads may share it."""

    def __init__(self, security: Security, state: Path) -> None:
        self.security = security
        users = security.users
        self._by_token = {user.token_sha256: user for user in users if user.token_sha256}
        self._by_name = {user.certificate: user for user in users if user.certificate}
        self.allowances = {
            user.name: Allowance(security.limits, is_admin=user.role is UserRole.ADMIN)
            for user in users or [_ANYONE]
        }
        if users and not security.audit_log:
            with suppress(OSError):
                state.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.audit = AuditLog(security.audit_log or (state / "audit.log" if users else None))

    def admit(self, entry: Entry, roles: Roles, authorization: str, names: Iterable[str]) -> User:
        """The caller, who is also written into `entry`. `names` are from a checked certificate."""
        user = self._identify(authorization, names)
        entry.user, entry.role = user.name, user.role
        self.allowances[user.name].count_call()
        if user.role not in roles:
            message = (
                f"{user.name} has the {user.role} role, and {entry.call.rpartition('.')[2]} "
                f"needs {' or '.join(sorted(roles))}"
            )
            raise ControllerError(Reason.PERMISSION_DENIED, message)
        return user

    def admit_http(
        self,
        path: str,
        roles: Roles,
        *,
        peer: str,
        authorization: str | None,
        certificate: Mapping[str, Any] | None,
    ) -> User:
        """The user behind an HTTP request, from its Authorization header and `getpeercert()`.

        Raises ControllerError, with a reason from `HTTP_STATUS`.
        """
        entry = Entry(f"HTTP {path.partition('?')[0]}", peer)
        try:
            names = tls.socket_peer_names(certificate or {})
            return self.admit(entry, roles, authorization or "", names)
        except ControllerError as error:
            entry.outcome = error.reason.name
            self.audit.denied(entry)
            raise

    def grpc_tls(self, address: str) -> grpc.ServerCredentials | None:
        """What to listen with. Like its two siblings, it refuses an address that is unsafe."""
        settings = self.security.tls
        self._check_exposure(address, "tls and users", bool(settings and self.security.users))
        return tls.grpc_credentials(settings) if settings and not is_unix(address) else None

    def http_tls(self, address: str) -> ssl.SSLContext | None:
        settings = self.security.tls
        self._check_exposure(address, "tls and users", bool(settings and self.security.users))
        if not settings or is_unix(address):
            return None
        return tls.server_context(settings, settings.client_ca)

    def openflow_tls(self, address: str) -> ssl.SSLContext | None:
        settings = self.security.tls
        self._check_exposure(address, "tls.switch_ca", bool(settings and settings.switch_ca))
        if not settings or not settings.switch_ca or is_unix(address):
            return None
        return tls.server_context(settings, settings.switch_ca)

    def _check_exposure(self, address: str, needed: str, is_protected: bool) -> None:
        place_of(address)
        if is_protected or is_local(address):
            return
        if not self.security.insecure:
            raise AidcError(
                f"{address} is not a loopback address, and would be open to all who reach it: "
                f"set {needed} in the file that --config names, or pass --insecure"
            )
        log.warning("listening on %s without %s", address, needed)

    def _identify(self, authorization: str, names: Iterable[str]) -> User:
        if not self.security.users:
            return _ANYONE
        if authorization:
            # Looking up a digest tells a timing attacker nothing of any token.
            user = self._by_token.get(token_digest(_token_in(authorization)))
            cause = "the controller does not know this token"
        else:
            user = next((self._by_name[name] for name in names if name in self._by_name), None)
            cause = "the controller needs a token, or the certificate of one of its users"
        if user is None:
            raise ControllerError(Reason.UNAUTHENTICATED, cause)
        return user


HTTP_STATUS = {
    Reason.UNAUTHENTICATED: 401,
    Reason.PERMISSION_DENIED: 403,
    Reason.LIMIT_EXCEEDED: 429,
}


def _token_in(authorization: str) -> str:
    scheme, _, value = authorization.partition(" ")
    if scheme.lower() != "bearer" or not value.strip():
        raise ControllerError(Reason.UNAUTHENTICATED, "write the header as `Bearer TOKEN`")
    return value.strip()
