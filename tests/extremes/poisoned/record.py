"""Make the backups in this folder. Run it with release 0.1.0, which stored these odd numbers."""

from dataclasses import replace
from pathlib import Path

from aidc.client import Client
from aidc.formats import load_job, load_topology
from aidc.job import Flow, Job
from aidc_controller.embedded import EmbeddedController

HERE = Path(__file__).parent
RELEASE = HERE.parent.parent / "promises/releases/0.1.0"
TWO_SITES = load_topology(RELEASE / "topologies/two-sites.yaml")
FLOW = Flow("a-h0:eth0", "b-h0:eth0", 10**9)
ODD = Job("odd", tenant="other", flows=(FLOW,))


def with_link(port, **values):
    links = (replace(k, **values) if port in (k.a, k.b) else k for k in TWO_SITES.links)
    return replace(TWO_SITES, links=tuple(links))


CASES = {
    "tiny-weight": (TWO_SITES, replace(ODD, weight=1e-300)),
    "huge-weight": (TWO_SITES, replace(ODD, weight=1e300)),
    "tiny-period": (TWO_SITES, replace(ODD, period=5e-324)),
    "tiny-capacity": (with_link("a-h0:eth0", capacity=1e-320), ODD),
    "huge-link-and-times": (
        with_link("a-h1:eth0", capacity=1e299, length=1e299),
        replace(ODD, period=1e299, flows=(replace(FLOW, start=1e299),)),
    ),
}

if __name__ == "__main__":
    for name, (topology, job) in CASES.items():
        with EmbeddedController() as embedded, Client(embedded.address) as client:
            client.apply_topology(topology)
            client.submit_job(load_job(RELEASE / "jobs/copy.yaml"))
            client.submit_job(job)
            (HERE / f"{name}.aidc").write_bytes(client.backup().archive)
