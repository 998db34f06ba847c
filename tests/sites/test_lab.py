"""Separate processes on three etcd members, over Open vSwitch and under traffic."""

import pytest

from aidc_lab.experiments import sites

pytestmark = [pytest.mark.lab, pytest.mark.usefixtures("lab_home", "etcd")]


def test_traffic_and_rules_outlive_kills_freezes_and_a_cut():
    """How long each takes depends on the machine: see benchmarks/sites.py."""
    result = sites.run(is_short=True)
    assert len(result.events) == 5
    for trial in result.events:
        assert trial.sent_packets > 0
        assert (trial.lost_packets, trial.changed_rules, trial.changed_keys or 0) == (0, 0, 0), (
            trial
        )
    assert result.cut_off.lost_packets == 0
    assert "site b has been out of touch" in result.cut_off.held_job_reason
    drops = result.drops
    assert drops.injected_drops > 0
    counts = {drops.lost_packets, drops.reported_link_packets, drops.reported_flow_packets}
    assert counts == {drops.injected_drops}
