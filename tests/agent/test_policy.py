"""Policies from the real controller, over real gRPC."""

import select
from contextlib import closing

import pytest

from aidc.client import Client
from aidc.job import Connection, Flow, Job
from aidc.topology import node_of
from aidc_controller.embedded import EmbeddedController
from aidc_flowctl.agent.uplink import Uplink, list_agents
from tests.support.serving import eventually

SRC, DST = "a-h0:eth0", "b-h0:eth0"
JOB = Job("copy", flows=(Flow(SRC, DST, 10**9),), connections=(Connection(SRC, DST, src_qp=7),))


def next_update(uplink):
    """As an agent waits. It may be woken for an update that it has already taken."""
    return eventually(lambda: select.select([uplink], [], [], 60)[0] and uplink.take())


def test_an_agent_gets_each_change_and_the_key_outlives_a_restart(two_sites, tmp_path, caplog):
    leaf, keys = node_of(two_sites.peer(SRC)), []
    for _ in range(2):
        with (
            EmbeddedController(tmp_path) as controller,
            Client(controller.address) as client,
            closing(Uplink(Client(controller.address), leaf)) as uplink,
        ):
            client.apply_topology(two_sites)
            idle = next_update(uplink)
            assert uplink.take() is None
            assert {port.port for port in idle.policy.ports} == set(two_sites.ports[leaf])
            assert {(r.remote, r.delay_seconds > 0) for r in idle.policy.regions} == {
                (False, False),
                (True, True),
            }
            client.submit_job(JOB)
            update, [flow] = next_update(uplink), client.get_plan().flows
            [grant], [known] = update.policy.grants, update.policy.queue_pairs
            assert (grant.rate_bps, grant.ceiling_bps) == (flow.rate_bps, flow.ceiling_bps)
            ports = two_sites.peer(SRC), flow.path[1]
            assert [grant.in_port, grant.out_port] == [two_sites.port_number[p] for p in ports]
            assert (known.src, known.src_qp) == (two_sites.address[SRC], 7)

            assert [agent.current for agent in list_agents(client)] == [False]
            uplink.report(update.serial, {"cnps_sent": 3})
            [agent] = eventually(lambda: [a for a in list_agents(client) if a.current])
            assert (agent.switch, agent.counters) == (leaf, {"cnps_sent": 3})

            client.delete_job(JOB.name)
            assert next_update(uplink).policy == idle.policy
            keys.append(update.key)
            assert repr(update.key) not in repr(update) + caplog.text
    assert keys[0] == keys[1]
    assert len(keys[0]) == 32


@pytest.mark.parametrize("option", ["--period=1h", "--slowdown=nan", "--interfaces=eth0"])
def test_a_bad_option_is_refused_by_name(aidc, option):
    assert option.partition("=")[0] in aidc.refusal("agent", "a-l0", option, timeout=60)
