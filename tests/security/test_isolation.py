from ipaddress import IPv4Address, IPv4Network
from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aidc.status import JobState, Reason
from aidc.topology import node_of
from aidc_controller.forwarding.fences import Fences
from tests.support.cases import NARROW, flows_job
from tests.support.serving import UNCABLED, refused

# a-h2 is shared, as storage would be, and a-h5 is nobody's.
TENANTS = {"red": {"hosts": "a-h[0,2,3]"}, "blue": {"hosts": "a-h[1,2,4]"}}
ISOLATED = {"tenants": TENANTS, "isolate_tenants": True}
OPEN = {pair for hosts in ((0, 2, 3), (1, 2, 4)) for pair in permutations(hosts, 2)}


@given(
    st.dictionaries(st.integers(0, 2**32 - 1) | st.integers(0, 40), st.sets(st.sampled_from("xy")))
)
def test_prefixes_hold_the_barred_nics_and_no_other(owners):
    tenants = {name: [f"h{at}" for at in owners if name in owners[at]] for name in "xy"}
    fences = Fences(tenants, {f"h{at}:eth0": at for at in owners})
    for src in owners:
        prefixes = [*map(IPv4Network, fences.barred_to(f"h{src}:eth0"))]
        for dst in owners:
            may_talk = bool(owners[src] & owners[dst]) or not owners[src] | owners[dst]
            assert any(IPv4Address(dst) in prefix for prefix in prefixes) != may_talk


def test_a_job_across_a_fence_is_refused_or_shown_as_degraded(serve_with):
    across = flows_job("across", ("a-h0", "a-h4"))

    def restarted(served, isolate):
        served.kill()
        served = serve_with({**ISOLATED, "isolate_tenants": isolate, "fabric": "model"})
        served.client.wait_installed()
        return served

    served = serve_with({"fabric": "model"})
    served.client.apply_topology(NARROW)
    served.client.submit_job(across)

    served = restarted(served, isolate=True)
    status = served.client.get_job("across")
    assert status.state is JobState.DEGRADED
    assert "from a-h0:eth0 to a-h4:eth0" in status.reason
    with refused(Reason.NO_ROUTE, "isolate_tenants drops"):
        served.client.submit_job(flows_job("another", ("a-h5", "a-h0")))
    served.client.submit_job(flows_job("within", ("a-h0", "a-h3"), ("a-h4", "a-h2")))
    served.client.apply_topology(NARROW.with_links_down(["a-l0:4"]))  # which stores the fault
    assert served.client.get_job("across").state is JobState.DEGRADED

    assert restarted(served, isolate=False).client.get_job("across").state is JobState.INSTALLED


@pytest.mark.lab
def test_open_vswitch_drops_what_crosses_a_fence(serve_with, ovs):
    served = serve_with(ISOLATED, UNCABLED)
    served.client.apply_topology(NARROW)
    ovs.build(NARROW, served.openflow)
    served.client.submit_job(flows_job("within", ("a-h0", "a-h3")))

    def is_forwarded(host, src, dst):
        """What the first hop does when a host sends with those hosts' addresses."""
        port, address = NARROW.peer(f"a-h{host}:eth0"), NARROW.address
        packet = (
            f"in_port={NARROW.port_number[port]},udp,udp_dst=4791,"
            f"nw_src={address[f'a-h{src}:eth0']},nw_dst={address[f'a-h{dst}:eth0']}"
        )
        trace = ovs.run("ovs-appctl", "ofproto/trace", ovs.bridge[node_of(port)], packet)
        return "Datapath actions: drop" not in trace

    for bypass in (False, True):
        served.client.set_bypass(bypass)
        served.client.wait_installed()
        assert {(a, b) for a, b in permutations(range(6), 2) if is_forwarded(a, a, b)} == OPEN
        assert not is_forwarded(1, 0, 3)
    assert ovs.walk("a-h0:eth0", "a-h3:eth0")[-1] == NARROW.peer("a-h3:eth0")
    assert served.client.verify().differences == ()
