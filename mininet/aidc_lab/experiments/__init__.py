"""The experiments of `aidc lab run`, one module each.

To add one, write a module with ``run(progress: Progress) -> Result`` and list it here. It starts
a private lab of its own. Its topology and job files go in ``inputs``, to ship in the wheel.
"""

from importlib import import_module

from aidc.errors import InputError, suggestion
from aidc.progress import Progress, silent
from aidc_lab.experiments.result import Result

EXPERIMENTS = {
    "accounting": "injected loss, delay and flapping, against what the controller reports",
    "balance": "one training job over two sites, under ECMP and under the plan",
    "bgp": "pins on FRR routers: their paths, cuts with no controller, and the way back",
    "collectives": "three all-reduce schedules over a slow, delayed long link",
    "failover": "a steady flow while links are cut and drained, and the controller is killed",
    "flow-control": "4:1 onto a long link: no control, end-to-end CNP, and first-hop control",
    "interleave": "two periodic jobs on one long link: started together, and taking turns",
    "rdma": "Soft-RoCE and perftest in QEMU guests: steered by source port, slowed, and counted",
    "sites": "a process in each of three sites, on etcd: killed, frozen and cut apart",
    "training": "PyTorch DDP over gloo across two sites, under ECMP and under the plan",
    "wavelengths": "a wavelength is lit for a second job and given back, beside a job that sends",
}


def run(name: str, progress: Progress = silent) -> Result:
    if name not in EXPERIMENTS:
        hint = suggestion(name, EXPERIMENTS) or f"; there are {', '.join(EXPERIMENTS)}"
        raise InputError.at(cause=f"no experiment is named {name!r}{hint}")
    result: Result = import_module(f"{__name__}.{name.replace('-', '_')}").run(progress)
    return result
