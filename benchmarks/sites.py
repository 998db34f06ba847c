"""Site processes: what one costs as the fabric grows, etcd's size, and how soon faults are over.

Run from the repository's root:

    python -m benchmarks.sites scale [PODS]   2 and then 8 sites, of 8 pods (16,384 GPUs) each
    python -m benchmarks.sites churn          etcd's size, while jobs come and go
    python -m benchmarks.sites lab            `aidc lab run sites`, held to its limits
"""

import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from statistics import median

import yaml

from aidc import schema
from aidc.formats import compact
from aidc.status import SwitchState
from aidc_cli.options import Format
from aidc_cli.printing.experiments import print_result
from aidc_controller.sites import keys
from aidc_controller.store.etcd.cluster import Cluster, Location, get
from aidc_lab.experiments import sites as experiment
from tests.support.cases import flows_job
from tests.support.etcd import etcd_cluster
from tests.support.serving import Served, eventually, process_stat
from tests.support.sites import THREE_SITES

MAX_RATIO = 1.5
MAX_GROWTH = 1.25
MAX_SECONDS = 5.0
EDITS = 10
IDLE_SECONDS = 10
CHURN_EDITS = 1800
PATIENCE_SECONDS = 900


@contextmanager
def deployed(topology, *etcd_flags):
    """The planner, a process on model switches for each site, and a connection to etcd."""
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        url = stack.enter_context(etcd_cluster(directory, 1, *etcd_flags)).url()

        def serve(*flags):
            usual = "--store", url, "--state", directory, "--http", "none", "--log-level", "warning"
            stack.callback((served := Served(*usual, *flags)).kill)
            return served

        def is_installed(site):
            own = (each for each in client.get_fabric(1).switches if each.name[0] == site)
            return all(switch.state is SwitchState.INSTALLED for switch in own)

        client, sites = serve("--sites").client, {}
        client.apply_topology(topology)
        # One at a time, as they all share this machine.
        for name in topology.sites:
            sites[name] = serve("--site", name, "--fabric", "model")
            eventually(partial(is_installed, name), PATIENCE_SECONDS)
        client.wait_installed(PATIENCE_SECONDS)
        yield client, sites, stack.enter_context(closing(Cluster(Location.parse(url), 60)))


def cpu_seconds(served):
    threads = Path(f"/proc/{served.process.pid}/task").iterdir()
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e9


def idle_share(served):
    """Of a core: for its lease, and to read its switches in turn."""
    used, began = cpu_seconds(served), time.monotonic()
    time.sleep(IDLE_SECONDS)
    return (cpu_seconds(served) - used) / (time.monotonic() - began)


def edit_costs(client, edit, site, idle):
    """The site's CPU time beyond idling, and the seconds from the commit until it is installed.

    The site has nothing to do while the edit is planned, so the count begins at the end of that.
    """
    samples = []
    with ThreadPoolExecutor(1) as pool:
        editing = pool.submit(edit)
        while not samples or wait([editing], timeout=0.05).not_done:
            samples.append((time.monotonic(), cpu_seconds(site)))
    editing.result()
    stored, (began, used) = time.monotonic(), samples[-2:][0]
    client.wait_installed(PATIENCE_SECONDS)
    now = time.monotonic()
    return cpu_seconds(site) - used - idle * (now - began), now - stored


def resident_bytes(served):
    return int(process_stat(served.process.pid)[21]) * os.sysconf("SC_PAGE_SIZE")


def written_since(cluster, location, revision):
    read = get(*location.span, min_mod_revision=revision + 1)
    return sum(len(item.value) for item in cluster.transact([read]).items)


def large_fabric(names, pods):
    described = yaml.safe_load(Path("examples/large/fabric.yaml").read_text())
    described["sites"] = [{**described["sites"][0], "name": n, "pods": pods} for n in names]
    del described["long_links"][0]["between"]
    return compact.expand(schema.read(compact.Fabric, described))


def ring(name, nics):
    """Each NIC sends to one of its own rail, on the next leaf."""
    return flows_job(name, *zip(nics, nics[256:] + nics[:256], strict=True))


def costs_of_site_a(names, pods):
    """Nearly every NIC sends one flow, and a job of 32 flows comes and goes beside them."""
    topology = large_fabric(names, pods)
    nics = {name: [nic for nic in topology.nics if nic[0] == name] for name in names}
    few = {name: own[:32] for name, own in nics.items()}
    jobs = {
        "within a": flows_job("small", *zip(few["a"], nics["a"][-32:], strict=True)),
        "from a to b": flows_job("small", *zip(few["a"], few["b"], strict=True)),
    }
    found, began = {}, time.monotonic()
    with deployed(topology) as (client, sites, cluster):
        for name, own in nics.items():
            client.submit_job(ring(f"fill-{name}", own[256:-256]))
        client.wait_installed(PATIENCE_SECONDS)
        print(f"{len(topology.nics):,} GPUs installed in {time.monotonic() - began:.0f} s")
        idle = idle_share(sites["a"])
        print(f"  idle, a site process uses {idle:.1%} of a core")
        for kind, job in jobs.items():
            revision = cluster.transact([]).revision
            edits = [partial(client.submit_job, job), partial(client.delete_job, job.name)]
            costs = [edit_costs(client, each, sites["a"], idle) for each in edits * (EDITS // 2)]
            used, seconds = map(median, zip(*costs, strict=True))
            intents = {name: keys.intent_of(cluster.location, name) for name in names}
            sent = {name: written_since(cluster, own, revision) for name, own in intents.items()}
            found[f"CPU ms for an edit {kind}"] = used * 1e3
            found[f"kB sent to it for an edit {kind}"] = sent["a"] / EDITS / 1e3
            others = sum(size for name, size in sent.items() if name not in kind.split())
            print(f"  {kind}: installed in {seconds:.2f} s; {others} B to other sites", flush=True)
            found["bytes to other sites"] = found.get("bytes to other sites", 0) + others
        found["resident MB"] = resident_bytes(sites["a"]) / 1e6
    return found


def scale(pods=8):
    two, eight = (costs_of_site_a(names, int(pods)) for names in ("ab", "abcdefgh"))
    stray = two.pop("bytes to other sites") + eight.pop("bytes to other sites")
    print(f"{'the process of site a':40}{'2 sites':>9}{'8 sites':>9}{'ratio':>7}")
    for name in two:
        print(f"{name:40}{two[name]:9.1f}{eight[name]:9.1f}{eight[name] / two[name]:7.2f}")
    return not stray and all(eight[name] <= MAX_RATIO * two[name] for name in two)


def churn():
    """A log grows until its next snapshot, so the peaks of each third are compared."""
    job = flows_job("ring", ("a-h0", "b-h0"), ("b-h1", "c-h1"), ("c-h0", "a-h1"))
    compaction = "--auto-compaction-mode=periodic", "--auto-compaction-retention=5s"
    peaks = []
    with deployed(THREE_SITES, *compaction) as (client, _, cluster):
        for third in range(1, 4):
            live, used = [], []
            for count in range(CHURN_EDITS // 3):
                client.delete_job(job.name) if count % 2 else client.submit_job(job)
                client.wait_installed()
                if count % 20 == 0:
                    live.append(written_since(cluster, cluster.location, 0))
                    used.append(int(cluster.post("maintenance/status", {})["dbSizeInUse"]))
            peaks.append((max(live), max(used)))
            said = f"at most {max(live) / 1e6:.2f} MB of values, {max(used) / 1e6:.2f} MB in use"
            print(f"to edit {third * CHURN_EDITS // 3:,}: {said}", flush=True)
    return all(last <= MAX_GROWTH * max(earlier) for *earlier, last in zip(*peaks, strict=True))


def lab():
    print_result(result := experiment.run(), Format.TEXT)
    # Without a quorum there is no planner either, so that recovery has no limit.
    limited = [trial for trial in result.events if "apart" not in trial.event]
    seconds = [result.cut_off.catch_up_seconds, *(t.recovery_seconds or 0 for t in limited)]
    harm = sum(t.lost_packets + t.changed_rules + (t.changed_keys or 0) for t in result.events)
    return not harm and max(seconds) <= MAX_SECONDS


if __name__ == "__main__":
    parts = {part.__name__: part for part in (scale, churn, lab)}
    if len(sys.argv) < 2 or sys.argv[1] not in parts:
        raise SystemExit(__doc__)
    raise SystemExit(not parts[sys.argv[1]](*sys.argv[2:]))
