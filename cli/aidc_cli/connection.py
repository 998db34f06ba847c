"""How a live command reaches the controller."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from aidc_cli.flags import SharedFlags, parameters_of

if TYPE_CHECKING:
    from aidc.client import Client
    from aidc.telemetry_client import TelemetryClient


def _file(text: str) -> object:
    return Annotated[Path | None, typer.Option(metavar="FILE", help=text)]


_FLAGS = {
    "token_file": _file("A file with your token. Or set AIDC_TOKEN_FILE or AIDC_TOKEN."),
    "ca": _file("Use TLS, and trust this CA. Or set AIDC_CA."),
    "certificate": _file("Your certificate, for mutual TLS. Or set AIDC_CERTIFICATE."),
    "key": _file("The key of that certificate. Or set AIDC_KEY."),
}
CREDENTIAL_FLAGS = SharedFlags(lambda command: "server" in parameters_of(command), **_FLAGS)


def connect(server: str) -> "Client":
    """A client with the running command's credentials."""
    from aidc.client import Client
    from aidc.credentials import Credentials

    given = {name: CREDENTIAL_FLAGS.given(name) for name in _FLAGS}
    return Client(server, credentials=Credentials.from_environment(**given))


@contextmanager
def connect_telemetry(server: str) -> Iterator["TelemetryClient"]:
    from aidc.telemetry_client import TelemetryClient

    with connect(server) as client:
        yield TelemetryClient(client)
