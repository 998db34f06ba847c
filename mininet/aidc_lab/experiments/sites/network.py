"""The control network: a network namespace for each site, joined to each other one by a cable."""

import subprocess
from collections.abc import Iterable, Sequence
from itertools import combinations, permutations

from aidc_lab import sandbox
from aidc_lab.directory import LabError
from aidc_lab.lab import Lab

_NOBODY = "02:00:00:00:00:00"


class ControlNetwork:
    def __init__(self, lab: Lab, sites: Sequence[str]) -> None:
        self._lab, self.sites = lab, sites
        self.address = {site: f"192.0.2.{number}" for number, site in enumerate(sites, 1)}
        self._cut: set[tuple[str, str]] = set()
        for site in sites:
            (file := lab.directory.path / f"net-{site}").touch()
            self._outside(["unshare", f"--net={file}", "ip", "link", "set", "lo", "up"])
            self._ip(site, [f"address add {self.address[site]} dev lo"])
        for near, far in combinations(sites, 2):
            there = lab.directory.path / f"net-{far}"
            self._ip(near, [f"link add to-{far} type veth peer name to-{near} netns {there}"])
        for near, far in permutations(sites, 2):
            route = f"route add {self.address[far]} dev to-{far} src {self.address[near]}"
            self._ip(near, [f"link set to-{far} up", route])

    def inside(self, site: str, command: Sequence[str]) -> list[str]:
        """A command line for one of the lab's daemons."""
        return ["nsenter", f"--net={self._lab.directory.path / f'net-{site}'}", *command]

    def run(self, site: str, command: Sequence[str], stdin: str = "") -> str:
        return self._outside(self.inside(site, command), stdin)

    def cut_off(self, *sites: str) -> None:
        """Packets to and from these sites vanish, with no error and no loss of carrier."""
        self._cut = {ends for ends in permutations(self.sites, 2) if set(ends) & set(sites)}
        self._set_neighbours(f"replace {{}} lladdr {_NOBODY} nud permanent")

    def mend(self) -> None:
        self._set_neighbours("delete {}")
        self._cut = set()

    def _set_neighbours(self, command: str) -> None:
        for site in self.sites:
            far_ends = (far for near, far in self._cut if near == site)
            lines = (f"{command.format(self.address[far])} dev to-{far}" for far in far_ends)
            self._ip(site, (f"neighbour {line}" for line in lines))

    def _ip(self, site: str, commands: Iterable[str]) -> None:
        self.run(site, ["ip", "-batch", "-"], "".join(f"{line}\n" for line in commands))

    def _outside(self, command: Sequence[str], stdin: str = "") -> str:
        done = subprocess.run(
            sandbox.in_sandbox(self._lab.pid, command),
            input=stdin,
            capture_output=True,
            text=True,
            timeout=120,
            env=sandbox.environment(),
        )
        if done.returncode:
            raise LabError(f"{' '.join(command):.200} failed: {done.stderr.strip()}")
        return done.stdout
