"""The controller's side of TLS, for gRPC and for plain sockets."""

import ssl
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import grpc

from aidc.credentials import Credentials, load_tls
from aidc_controller.access.settings import Tls


def server_context(tls: Tls, peer_ca: Path | None) -> ssl.SSLContext:
    """With a CA, it takes only peers whose certificate that CA signed."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.verify_mode = ssl.CERT_REQUIRED if peer_ca else ssl.CERT_NONE
    return load_tls(context, peer_ca, tls.certificate, tls.key)


def grpc_credentials(tls: Tls) -> grpc.ServerCredentials:
    server_context(tls, tls.client_ca)  # gRPC would only log what is wrong with a file.
    return grpc.ssl_server_credentials(
        [(tls.key.read_bytes(), tls.certificate.read_bytes())],
        tls.client_ca.read_bytes() if tls.client_ca else None,
        require_client_auth=tls.client_ca is not None,
    )


def site_credentials(tls: Tls) -> grpc.ChannelCredentials:
    """For a planner, which shows the site processes its own certificate."""
    Credentials(None, tls.site_ca, tls.certificate, tls.key).check_files()
    files = tls.site_ca, tls.key, tls.certificate
    return grpc.ssl_channel_credentials(*(file.read_bytes() if file else None for file in files))


def grpc_peer_names(auth_context: Mapping[str, Any]) -> list[str]:
    """The names in a checked certificate, the common name first."""
    keys = ("x509_common_name", "peer_dns", "peer_uri")
    return [name.decode(errors="replace") for key in keys for name in auth_context.get(key, ())]


def socket_peer_names(certificate: Mapping[str, Any]) -> list[str]:
    """The same, from what `getpeercert` gives."""
    pairs = [pair for part in certificate.get("subject", ()) for pair in part]
    pairs += certificate.get("subjectAltName", ())
    return [name for key in ("commonName", "DNS", "URI") for kind, name in pairs if kind == key]
