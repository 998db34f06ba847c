"""What Slurm's own commands say of its running jobs."""

import getpass
import os
import re
import secrets
import subprocess
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import product

from aidc import hostlist
from aidc.errors import AidcError
from aidc.schedulers.slurm import Allocation

COMMAND_SECONDS = 30
FOLLOWS_TOPOLOGY_FROM = (26, 5)
"""From this release on, tasks are numbered leaf by leaf, and not in the order of the nodes."""

_GPUS_OF_NODES = re.compile(r"^ +Nodes=(\S+) .*GRES=(\S+)", re.M)
_GPU_NUMBERS = re.compile(r"\bgpu[^(,]*\(IDX:([\d,-]+)\)")
_GPU_COUNT = re.compile(r"\bgpu(?::[\w.-]+)?:(\d+)(?![\w.:-])")
_LEAF = re.compile(r"^(?:SwitchName=\S+ Level=0|BlockName=\S+) .*?\bNodes=(\S+)", re.M)


def run(*command: str) -> str:
    # By these variables, the commands would leave jobs and nodes out.
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("SQUEUE_", "SINFO_"))}
    try:
        done = subprocess.run(
            command, capture_output=True, timeout=COMMAND_SECONDS, check=False, env=kept
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise AidcError(f"cannot run {command[0]}: {error}") from None
    if done.returncode:
        raise AidcError(f"{command[0]} failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout.decode(errors="replace")


class Cluster:
    """It asks each question about the cluster once, so make a new one for each look."""

    def __init__(self, ask: Callable[..., str] = run) -> None:
        self._ask = ask

    def allocations(self) -> list[Allocation]:
        """The jobs with a description that hold nodes now. Raises AidcError unless that is all."""
        if not self._sees_all_jobs():
            raise AidcError(
                f"Slurm hides other users' jobs from {getpass.getuser()} (PrivateData=jobs), so"
                " they would be released: run this as root, as the SlurmUser or as an operator"
            )
        return self._listed()

    def completed(self, hook: Allocation, is_heterogeneous: bool) -> Allocation:
        """What a hook's environment lacks: other components, the GPUs and the order of tasks."""
        try:
            (found,) = self._listed(f"--jobs={hook.job_id}")
        except (AidcError, ValueError) as error:
            cause = str(error) if isinstance(error, AidcError) else "squeue does not list it"
            if is_heterogeneous:
                raise AidcError(f"its other components are not known: {cause}") from None
            return replace(hook, caveat=f"assumed whole nodes, in their order: {cause}")
        return found

    def _listed(self, *filters: str) -> list[Allocation]:
        # A comment may hold line breaks, and so pose as further jobs. It cannot hold this word.
        end = f"#{secrets.token_hex(16)}"
        *records, rest = self._ask(
            *("squeue", "--all", "--noheader", "--states=CONFIGURING,RUNNING,SUSPENDED,STOPPED"),
            f"--Format=JobID:|,HetJobID:|,HetJobOffset:|,RestartCnt:|,NodeList:|,Comment:{end}",
            *filters,
        ).split(f"{end}\n")
        if rest.strip():
            raise AidcError(f"squeue failed: {rest!r}")
        jobs: dict[int, dict[int, Allocation]] = defaultdict(dict)
        for own, leader, offset, restarts, nodes, comment in (r.split("|", 5) for r in records):
            number, place = (int(leader), int(offset)) if leader.isdecimal() else (int(own), 0)
            jobs[number][place] = Allocation(number, int(restarts), nodes, comment)
        whole = (self._joined([job[place] for place in sorted(job)]) for job in jobs.values())
        return list(filter(None, whole))

    def _joined(self, components: Sequence[Allocation]) -> Allocation | None:
        """Tasks are numbered through one component after another. The first description holds."""
        if not (first := next((c for c in components if c.description is not None), None)):
            return None
        each = (self._in_task_order(hostlist.expand(part.nodes)) for part in components)
        hosts = list(dict.fromkeys(host for part in each for host in part))
        gpus = self._gpus(first.job_id, hosts)
        return replace(first, nodes=",".join(hosts), gpus=gpus, caveat=self._order_caveat())

    def _gpus(self, job_id: int, hosts: Sequence[str]) -> tuple[str, ...]:
        held: dict[str, set[int]] = defaultdict(set)
        if self._gpu_counts:
            # The job may have ended since it was listed.
            with suppress(AidcError):
                details = self._ask("scontrol", "--details", "show", "job", str(job_id))
                for nodes, resources in _GPUS_OF_NODES.findall(details):
                    for host, numbers in product(
                        hostlist.expand(nodes), _GPU_NUMBERS.findall(resources)
                    ):
                        held[host].update(map(int, hostlist.expand(f"[{numbers}]")))
        if not held or all(len(held[h]) == self._gpu_counts.get(h) for h in hosts):
            return ()
        return tuple(f"{host}:{gpu}" for host in hosts for gpu in sorted(held[host]))

    @cached_property
    def _gpu_counts(self) -> Mapping[str, int]:
        rows = self._ask("sinfo", "--all", "--noheader", "--format=%N %G").splitlines()
        return {
            host: count
            for nodes, _, resources in (row.partition(" ") for row in rows)
            if (count := sum(map(int, _GPU_COUNT.findall(resources))))
            for host in hostlist.expand(nodes)
        }

    def _in_task_order(self, hosts: Sequence[str]) -> list[str]:
        return sorted(hosts, key=lambda host: self._leaf_numbers.get(host, -1))

    @cached_property
    def _leaf_numbers(self) -> Mapping[str, int]:
        """By host, the place of its first leaf switch or block, where tasks follow those."""
        if self._ordering_plugin() not in ("tree", "block"):
            return {}
        leaves = list(enumerate(_LEAF.findall(self._ask("scontrol", "show", "topology"))))
        return {host: place for place, nodes in reversed(leaves) for host in hostlist.expand(nodes)}

    def _order_caveat(self) -> str:
        if (plugin := self._ordering_plugin()) in ("", "tree", "block", "flat", "default", "none"):
            return ""
        return (
            f"assumed tasks in the order of the nodes, though topology/{plugin} may choose another"
        )

    def _ordering_plugin(self) -> str:
        release = tuple(map(int, re.findall(r"\d+", self._setting("SLURM_VERSION"))[:2]))
        is_off = "NO_DIST_TOPO_BLOCK" in self._setting("SelectTypeParameters")
        if (
            release < FOLLOWS_TOPOLOGY_FROM
            or is_off
            or "cons_tres" not in self._setting("SelectType")
        ):
            return ""
        return self._setting("TopologyPlugin").rpartition("/")[2]

    def _sees_all_jobs(self) -> bool:
        is_privileged = os.getuid() == 0 or self._setting("SlurmUser").endswith(f"({os.getuid()})")
        if is_privileged or "jobs" not in self._setting("PrivateData"):
            return True
        with suppress(AidcError):
            own = self._ask(
                "scontrol", "show", "assoc_mgr", "flags=users", f"users={getpass.getuser()}"
            )
            return re.search("AdminLevel=(Operator|Administrator)", own) is not None
        return False

    def _setting(self, name: str) -> str:
        found = re.search(rf"^{name} *= *(.*)", self._configuration, re.M)
        return found[1].strip() if found else ""

    @cached_property
    def _configuration(self) -> str:
        return self._ask("scontrol", "show", "config")
