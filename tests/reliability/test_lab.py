"""Real packets through Open vSwitch, while links are cut and drained."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from aidc.operations import DrainStage
from aidc_lab import Hosts, Lab, Transfer
from aidc_lab.experiments import failover
from aidc_lab.layout import Settings
from tests.support.cases import flows_job
from tests.support.fabrics import sites
from tests.support.serving import eventually

pytestmark = [pytest.mark.lab, pytest.mark.usefixtures("lab_home")]


def test_traffic_outlives_cuts_drains_and_the_controller():
    result = failover.run(outage_seconds=1)
    assert [trial.lost_packets for trial in (*result.drains, result.restart)] == [0, 0, 0]
    assert result.changed_rules == 0
    # How soon a switch sees a cut depends on the machine: see benchmarks/failover.py.
    assert all(trial.lost_packets < trial.sent_packets / 2 for trial in result.cuts)


def test_draining_one_of_two_full_long_links_loses_nothing():
    topology = sites("ab", [{"length": "1000km"}], leaves=1, hosts_per_leaf=2, gateways=2)
    job = flows_job("full", ("a-h0", "b-h0"), ("a-h1", "b-h1"))
    transfers = [Transfer(flow.src, flow.dst, 10**9) for flow in job.flows]
    # Slow enough that a stall of a busy machine does not fill a queue.
    with Lab.start(topology, Settings(nic_rate=1e6, agents=True)) as lab, Hosts(lab) as hosts:
        lab.client.submit_job(job)
        lab.client.wait_installed()
        lab.agents.wait()
        drained, kept = (flow.path[2] for flow in lab.client.get_plan().flows)

        def send_more(port, packets):
            goal = lab.counters()[port].sent_packets + packets
            eventually(lambda: lab.counters()[port].sent_packets > goal)

        def drain():
            send_more(drained, 50)
            lab.client.drain(drained)
            assert [each.stage for each in lab.client.wait_drains()] == [DrainStage.DRAINED]
            send_more(kept, 200)

        with ThreadPoolExecutor(1) as pool:
            draining = pool.submit(drain)
            deliveries = hosts.send(transfers, 120, until=draining.done).deliveries
            draining.result()
    assert [delivery.lost_packets for delivery in deliveries] == [0, 0]
    assert all(delivery.slowed_seconds for delivery in deliveries)
