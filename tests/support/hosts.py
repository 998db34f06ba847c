"""Hosts that report over gRPC as their daemons would, and that probe nothing."""

from contextlib import closing, contextmanager
from dataclasses import replace

from aidc.client import Client
from aidc.topology import Driver, Role, Topology
from aidc_flowctl.host.calls import attach
from aidc_flowctl.host.values import HostConnection
from aidc_lab.routed import as_routed


def steered_by_hosts(topology):
    """The fabric as an operator would have it, with addresses, and `driver: hosts` throughout."""
    nodes = (n if n.role is Role.HOST else replace(n, driver=Driver.HOSTS) for n in topology.nodes)
    return as_routed(Topology(tuple(nodes), topology.links))


@contextmanager
def attached(address, host):
    with closing(attach(Client(address), host)) as uplink:
        yield uplink


def connection(topology, src, dst, source_port=50000, **more):
    ends = (topology.address[end if ":" in end else f"{end}:eth0"] for end in (src, dst))
    return HostConnection(*ends, 17, 18, source_port, **more)


def planned_pairs(client, job=None):
    return {(flow.src, flow.dst) for flow in client.get_plan(job).flows}
