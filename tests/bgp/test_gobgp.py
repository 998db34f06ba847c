"""GoBGP decodes what `aidc serve` sends. Both run in a network namespace of their own."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import pytest

from aidc.client import Client
from aidc.topology import Driver
from tests.support.bgp_controller import BOTH_WAYS, FABRIC
from tests.support.bgp_peers import ASN, changed
from tests.support.serving import eventually

pytestmark = [
    pytest.mark.lab,
    pytest.mark.skipif(not shutil.which("gobgpd"), reason="GoBGP is not installed"),
]

PASSWORD, SOURCE = "s3cret-key", "127.0.0.2"
CONFIGURATION = {
    "global": {
        "config": {"as": ASN, "router-id": "192.0.2.1", "local-address-list": ["127.0.0.1"]}
    },
    "neighbors": [
        {
            "config": {"neighbor-address": SOURCE, "peer-as": ASN, "auth-password": PASSWORD},
            "transport": {"config": {"passive-mode": True}},
            "graceful-restart": {"config": {"enabled": True, "helper-only": True}},
            "afi-safis": [
                {
                    "config": {"afi-safi-name": "ipv4-unicast"},
                    "mp-graceful-restart": {"config": {"enabled": True}},
                }
            ],
        }
    ],
}


@contextmanager
def process(command):
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as started:
        try:
            yield started
        finally:
            started.kill()


class Namespace:
    def __init__(self, stack, directory):
        self._stack, self._directory = stack, directory
        user = ["--user", "--map-root-user"] if os.geteuid() else []
        script = "ip link set lo up && echo && exec sleep 300"
        holder = self._start(["unshare", *user, "--net", "sh", "-c", script])
        assert holder.stdout.readline()
        user = ["--user", "--preserve-credentials"] if os.geteuid() else []
        self._enter = ["nsenter", f"--target={holder.pid}", *user, "--net"]

    def start_gobgp(self):
        (file := self._directory / "gobgpd.json").write_text(json.dumps(CONFIGURATION))
        flags = ["-t", "json", "-f", file, "--pprof-disable", "--api-hosts", "127.0.0.1:50051"]
        self._start([*self._enter, "gobgpd", *flags])
        eventually(lambda: self.gobgp("neighbor"))

    def gobgp(self, *words):
        command = [*self._enter, "gobgp", "--host", "127.0.0.1", "--json", *words]
        done = subprocess.run(command, capture_output=True, timeout=30, check=False)
        return None if done.returncode else json.loads(done.stdout)

    def routes(self):
        return {prefix: paths[0] for prefix, paths in self.gobgp("global", "rib").items()}

    def serve(self, password):
        directory = self._directory
        (directory / "password").write_text(f"{password}\n")
        flags = ["--state", directory / "state", "--listen", f"unix:{directory}/grpc"]
        flags += ["--bgp-password-file", directory / "password", "--bgp-source", SOURCE]
        served = self._start([*self._enter, sys.executable, "-m", "aidc_cli", "serve", *flags])
        assert served.stdout.readline().startswith("serving")
        return served, self._stack.enter_context(Client(f"unix:{directory}/grpc"))

    def _start(self, command):
        return self._stack.enter_context(process(command))


def test_gobgp_takes_pins_with_the_right_key_and_keeps_them_until_a_cease(tmp_path):
    watched = changed(FABRIC, driver=Driver.NONE)
    steered = changed(watched, {"a-l0"}, driver=Driver.BGP, management="127.0.0.1", asn=ASN)
    with ExitStack() as stack:
        space = Namespace(stack, tmp_path)
        space.start_gobgp()
        served, client = space.serve("another")
        client.apply_topology(steered)
        client.submit_job(BOTH_WAYS)
        eventually(lambda: "TCP-MD5" in client.get_fabric().switches[0].reason)
        assert not space.gobgp("neighbor", SOURCE)["state"]["messages"]["received"]
        served.kill()

        served, client = space.serve(PASSWORD)
        eventually(lambda: len(space.routes()) == 2)
        routes = space.routes()
        assert sorted(routes) == ["10.0.1.1/32", "10.0.1.2/32"]
        assert sorted((route["attrs"] for route in routes.values()), key=str) == [
            [
                {"type": 1, "value": 0},
                {"type": 2, "as_paths": []},
                {"type": 3, "nexthop": anchor},
                {"type": 5, "value": 0},
                {"type": 8, "communities": [0xFFFFFF02]},
            ]
            for anchor in ("172.16.0.2", "172.16.1.2")
        ]

        served.kill()
        eventually(lambda: [route["stale"] for route in space.routes().values()] == [True] * 2)
        served, client = space.serve(PASSWORD)
        eventually(lambda: [route["stale"] for route in space.routes().values()] == [False] * 2)

        client.apply_topology(watched)
        eventually(lambda: not space.routes(), seconds=10)
