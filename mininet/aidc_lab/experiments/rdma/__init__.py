"""Real RDMA in the lab: Linux's Soft-RoCE and perftest, in two QEMU guests."""

from aidc.progress import Progress, silent
from aidc_lab import doctor
from aidc_lab.experiments.rdma import control, steering
from aidc_lab.experiments.rdma.result import Rdma
from aidc_lab.guests import image
from aidc_lab.layout import Switches


def run(progress: Progress = silent) -> Rdma:
    for switches in Switches:
        doctor.require(switches, rdma=True)
    progress("fetching the guests' kernel, unless it is cached")
    image.kernel()
    progress("steering by source port, on FRR routers", 0.05)
    with steering.bench() as routed:
        steered = steering.measure(routed)
    progress("first-hop control and accounting, on Open vSwitch", 0.6)
    with control.bench() as switched:
        slowed = tuple(control.slowed(switched, program) for program in control.PROGRAMS)
        drops = control.dropping(switched)
    return Rdma(steered, slowed, drops, steered.lost_packets + sum(s.lost_packets for s in slowed))
