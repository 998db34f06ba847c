"""aidc beside BGP on FRR routers: what pins do, what failures cost, and what is left behind."""

from aidc.formats import load_topology
from aidc.progress import Progress, silent
from aidc_lab.experiments.bgp import adoption, job, steering
from aidc_lab.experiments.bgp.result import Bgp
from aidc_lab.experiments.result import INPUTS

_METHOD = (
    "Measured in Mininet, on Linux routers that run eBGP and BFD by FRR, under the real controller."
    " No packet is sent twice, except in the job. An interruption is the packets that the worst of"
    " ten source ports lost, divided by their rate."
)


def run(progress: Progress = silent) -> Bgp:
    fabrics = []
    for done, name in enumerate(("two tiers", "three tiers")):
        progress(f"pinning a path over {name}, and cutting each of its links", done / 4)
        topology = load_topology(INPUTS / f"bgp-{name.replace(' ', '-')}.yaml")
        fabrics.append(steering.run(name, topology))
    progress("watching, steering and leaving two sites", 2 / 4)
    adopted, across_sites = adoption.run()
    progress("the demo's job", 3 / 4)
    return Bgp(_METHOD, (*fabrics, across_sites), adopted, job.run())
