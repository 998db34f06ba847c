"""How the controller reaches the switches' gNMI servers."""

from dataclasses import dataclass, field
from pathlib import Path

from aidc.credentials import Credentials
from aidc.errors import AidcError, InputError

DEFAULT_PORT = 9339
DEFAULT_COUNTER_AGE = 2.0
MAX_COUNTER_AGE = 30.0


@dataclass(frozen=True)
class GnmiSettings:
    tls: Credentials = field(default_factory=Credentials)
    """Without a CA, the connections are neither encrypted nor authenticated."""
    server_name: str | None = None
    """What a switch's certificate must name, with ``{name}`` for the switch's name. Default: its
    management address."""
    login: tuple[str, str] | None = field(default=None, repr=False)
    """A user and a password."""
    port: int = DEFAULT_PORT
    """For the switches that have no `gnmi_port`."""
    counter_age: float = DEFAULT_COUNTER_AGE
    """The most seconds for which a switch may answer with counters that it read earlier."""

    def __post_init__(self) -> None:
        if self.login and not self.tls.ca:
            raise AidcError("a gNMI password is not sent in the clear: give the CA (--gnmi-ca)")
        if not 0 <= self.counter_age <= MAX_COUNTER_AGE:
            raise InputError.at("gnmi_counter_age", cause=f"must be 0 to {MAX_COUNTER_AGE:g} s")
        self.tls.check_files()


def read_login(file: Path) -> tuple[str, str]:
    """The user and the password in a file that holds ``USER:PASSWORD``."""
    try:
        with file.open(encoding="utf-8-sig", errors="replace") as stream:
            line = stream.read(4096).rstrip("\r\n")
    except OSError as error:
        raise AidcError(f"{file}: cannot read it: {error.strerror}") from None
    user, _, password = line.partition(":")
    if not (user and password and line.isascii() and line.isprintable()):
        raise AidcError(f"{file}: expected one line of ASCII, USER:PASSWORD")
    return user, password
