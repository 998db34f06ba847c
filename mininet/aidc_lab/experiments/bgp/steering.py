"""One flow is pinned, and then each link of its path is cut while the controller is dead."""

import json
from functools import partial

from aidc.fields import Port
from aidc.job import Flow, Job
from aidc.topology import Topology
from aidc_lab.experiments.bgp.result import Cut, Steering
from aidc_lab.experiments.bgp.traffic import SOURCE_PORTS, Traffic, wait
from aidc_lab.hosts import Hosts
from aidc_lab.lab import Lab
from aidc_lab.layout import Settings, Switches
from aidc_lab.routed import CONTROLLER_ADDRESS

SETTINGS = Settings(payload_bytes=256, switches=Switches.FRR)
JOB = "steady"

_SECONDS_AFTER_A_CUT = 1.0


def run(fabric: str, topology: Topology) -> Steering:
    with Lab.start(topology, SETTINGS) as lab, Hosts(lab) as hosts:
        traffic = Traffic(lab, hosts, topology.nics[0], topology.nics[-1])
        return measure(fabric, traffic, lab.topology)


def measure(fabric: str, traffic: Traffic, topology: Topology) -> Steering:
    """`topology` is the controller's. This leaves the job running and the controller dead."""
    lab, by_ecmp = traffic.lab, traffic.survey()
    lab.client.submit_job(Job(JOB, flows=(Flow(traffic.src, traffic.dst, 10**9),)))
    wait_for_pins(lab)
    path = planned_path(lab)
    pinned, leaked = traffic.survey(), _leaked_pins(traffic)
    lab.stop_controller()
    return Steering(
        fabric,
        path,
        SOURCE_PORTS,
        on_path_by_ecmp=by_ecmp.on_path(path),
        on_path=pinned.on_path(path),
        lost_packets=pinned.lost_packets,
        leaked_pins=leaked,
        cuts=tuple(_cut(traffic, topology, path, port) for port in path[1:-1]),
    )


def planned_path(lab: Lab) -> tuple[Port, ...]:
    return lab.client.get_plan(JOB).flows[0].path


def wait_for_pins(lab: Lab) -> None:
    """Until the routers' kernels hold the pins that the controller wants, and no others."""
    lab.client.wait_installed()
    switches = [switch.name for switch in lab.topology.switches]
    wanted = {(s, p.dst, p.port) for s in switches for p in lab.client.get_intent(s).pins}

    def held() -> set[tuple[str, str, Port]]:
        return {
            (switch, address, port)
            for switch, routes in lab.routers.routes().items()
            for address in lab.topology.address.values()
            for port in routes.get(f"{address}/32", ())
            if not lab.layout.is_nic(lab.topology.peer(port))
        }

    wait(lambda: held() == wanted, "the routers do not hold the controller's pins")


def _cut(traffic: Traffic, topology: Topology, path: tuple[Port, ...], port: Port) -> Cut:
    lab = traffic.lab
    pinned = lab.routers.routes()
    loss = traffic.during(partial(lab.set_link, port, up=False), _SECONDS_AFTER_A_CUT)
    lab.routers.wait_converged(topology, down=[port])
    afterwards = traffic.survey()
    lab.set_link(port, up=True)
    wait(lambda: lab.routers.routes() == pinned, f"the routes did not return with {port}")
    return Cut(
        port,
        loss.sent_packets,
        loss.lost_packets,
        loss.interruption_seconds,
        lost_afterwards=afterwards.lost_packets,
        has_loop=afterwards.has_loop,
        on_path_when_mended=traffic.survey().on_path(path),
    )


def _leaked_pins(traffic: Traffic) -> int:
    lab, leaked = traffic.lab, 0
    show = f"show bgp ipv4 unicast {lab.topology.address[traffic.dst]}/32 json"
    for switch in lab.topology.switches:
        paths = json.loads(lab.run(switch.name, ["vtysh", "-c", show])).get("paths", [])
        leaked += sum(path["peer"]["peerId"] != str(CONTROLLER_ADDRESS) for path in paths)
    return leaked
