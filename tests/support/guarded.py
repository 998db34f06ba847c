"""Real certificates, and a configuration with a user of every role."""

import json

import trustme

from aidc import schema
from aidc.client import Client
from aidc.credentials import Credentials, token_digest
from aidc.formats import compact

_SITE = {"leaves": 2, "hosts_per_leaf": 2, "spines": 2, "gateways": 1}
FABRIC = compact.expand(
    schema.read(
        compact.Fabric,
        {
            "capacity": "400G",
            "sites": [{"name": "a", **_SITE}, {"name": "b", **_SITE}],
            "long_links": [{"between": ["a", "b"], "links": 2, "length": "100km"}],
        },
    )
)
TENANTS = {
    "red": {"hosts": "a-h[0-1],b-h[0-1]", "max_weight": 2},
    "blue": {"hosts": "a-h[2-3],b-h[2-3]"},
}
USERS = {
    "admin": {"role": "admin"},
    "viewer": {"role": "viewer"},
    "agent": {"role": "agent", "switches": "a-l0"},
    "a-h0": {"role": "host"},
    "red": {"role": "tenant", "tenant": "red"},
    "blue": {"role": "tenant", "tenant": "blue"},
}


def token(user):
    return f"secret-of-{user}"


def configuration(**more):
    users = [{"name": n, "token_sha256": token_digest(token(n)), **u} for n, u in USERS.items()]
    return {"tenants": TENANTS, "users": users, **more}


def write_configuration(directory, content):
    path = directory / "aidc.json"
    path.write_text(json.dumps(content, default=str, indent=1))
    return path


def client_of(address, user, ca=None):
    return Client(address, credentials=Credentials(user and token(user), ca))


class Authority:
    def __init__(self, directory, name="ca"):
        self._ca, self._directory, self._name = trustme.CA(), directory, name
        self.pem = directory / f"{name}.pem"
        self._ca.cert_pem.write_to_path(self.pem)

    def issue(self, common_name, *names, **options):
        """The paths of a certificate and its key."""
        issued = self._ca.issue_cert(*names or ["unused.test"], common_name=common_name, **options)
        stem = self._directory / f"{self._name}-{common_name}"
        certificate, key = stem.with_suffix(".pem"), stem.with_suffix(".key")
        issued.cert_chain_pems[0].write_to_path(certificate)
        issued.private_key_pem.write_to_path(key)
        return certificate, key

    def server_tls(self, **more):
        """The `tls` section for a controller on loopback."""
        certificate, key = self.issue("controller", "127.0.0.1")
        return {"certificate": str(certificate), "key": str(key), **more}
