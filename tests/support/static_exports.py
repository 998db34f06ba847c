"""A fabric with its operator's addresses, and planning for the FRR and SONiC exports."""

from aidc import schema
from aidc.topology import Topology
from aidc_te import planning
from aidc_te.traffic import expand
from tests.support.cases import flows_job


def routed_fabric():
    """As data to edit. Links at the spines s0 are numbered, and those at s1 are unnumbered.

    Two parallel long links join the spines s0, and together match the one between the spines s1.
    """
    nodes, links = [], []

    def cable(a, b, subnet=None, capacity="400G"):
        ends = {"a_address": f"{subnet}.0/31", "b_address": f"{subnet}.1/31"} if subnet else {}
        links.append({"a": a, "b": b, "capacity": capacity, **ends})

    for n, site in enumerate("ab", start=1):
        switches = [("l0", "leaf", 1), ("s0", "spine", 0), ("s1", "spine", 0)]
        for index, (name, role, asn) in enumerate(switches):
            keys = {"asn": 65000 + 10 * n + asn, "loopback": f"10.255.{n}.{index + 1}"}
            nodes.append({"name": f"{site}-{name}", "role": role, "site": site, **keys})
        for host in range(4):
            nodes.append({"name": f"{site}-h{host}", "role": "host", "site": site})
            cable(f"{site}-l0:Ethernet{8 * host}", f"{site}-h{host}:eth0", f"172.{15 + n}.{host}")
        cable(f"{site}-l0:Ethernet256", f"{site}-s0:Ethernet0", f"10.10.{n}")
        cable(f"{site}-l0:Ethernet264", f"{site}-s1:Ethernet0")
    cable("a-s0:Ethernet8", "b-s0:Ethernet8", "10.20.0", "200G")
    cable("a-s0:Ethernet16", "b-s0:Ethernet16", "10.20.1", "200G")
    cable("a-s1:Ethernet8", "b-s1:Ethernet8")
    return {"nodes": nodes, "links": links}


def routed_topology(data=None):
    return schema.read(Topology, data or routed_fabric())


ACROSS = flows_job("across", *((f"a-h{n}", f"b-h{n}") for n in range(4)))
"""On that fabric, its best plan uses every long link."""


def plan_for(export, *jobs):
    traffic = [expand(export.topology, job) for job in jobs]
    return planning.plan(export.topology, traffic, abilities=export.abilities)
