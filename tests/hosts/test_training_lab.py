"""Real PyTorch, and plain UDP, on Open vSwitch. Times are in benchmarks/hosts.py."""

import socket
from dataclasses import replace
from importlib.util import find_spec

import pytest

from aidc.formats import load_job
from aidc.telemetry_client import TelemetryClient
from aidc_flowctl import frames
from aidc_lab.experiments import training
from aidc_lab.experiments.result import INPUTS
from aidc_lab.experiments.training.measuring import measure
from aidc_lab.experiments.training.ranks import Ranks
from tests.support.cases import flows_job
from tests.support.hosts import planned_pairs
from tests.support.serving import eventually

pytestmark = pytest.mark.lab
needs_torch = pytest.mark.skipif(not find_spec("torch"), reason="needs PyTorch")

STEPS = 3


@pytest.fixture(scope="module")
def lab(lab_home):
    with training.start_lab() as lab:
        yield lab


@pytest.fixture(scope="module")
def ranks(lab):
    with Ranks(lab) as ranks:
        yield ranks


@needs_torch
def test_a_gloo_job_that_is_announced_as_nccls_ring_is_learnt_with_no_warning(lab, ranks):
    job = replace(load_job(INPUTS / "training-job.yaml"), library=None)
    run = measure(lab, ranks, job, ranks.train(job, STEPS, on_one_host=True), planned=True)
    assert run.warnings == ()
    ring = [f"{host}:eth0" for host in job.hosts]
    assert {(nic, ring[rank - 1]) for rank, nic in enumerate(ring)} <= planned_pairs(lab.client)


@needs_torch
def test_training_follows_the_plan_and_learns_as_it_does_without_aidc(lab, ranks):
    plain, hooked, *_ = runs = training.compare(lab, ranks, STEPS).runs
    assert all(run.same_losses for run in runs)
    assert plain.warnings == hooked.warnings == ()
    assert min(plain.on_plan, hooked.on_plan) >= 0.99
    assert hooked.in_site_share == pytest.approx(1.05, abs=0.1), "S, and the headers"


@pytest.mark.parametrize("payload", [b"hello", bytes(1000)], ids=["short", "long"])
def test_plain_udp_in_a_direction_that_the_model_lacks_joins_the_plan(lab, payload):
    near, far = ("a-h2", "a-h3") if payload == b"hello" else ("a-h3", "a-h2")
    lab.client.update_job(flows_job("udp", (far, near)), allow_missing=True)
    with lab.open_socket(near, socket.AF_INET, socket.SOCK_DGRAM) as udp:

        def has_joined():
            udp.sendto(payload, (lab.topology.address[f"{far}:eth0"], frames.ROCE_PORT))
            return (f"{near}:eth0", f"{far}:eth0") in planned_pairs(lab.client, "udp")

        eventually(has_joined)


def test_traffic_that_leaves_the_job_is_still_a_warning(lab):
    lab.client.update_job(flows_job("udp", ("b-h0", "b-h1")), allow_missing=True)
    telemetry, src = TelemetryClient(lab.client), "b-h0:eth0"

    def warning():
        troubles = lab.client.get_status().troubles
        found = (t for t in troubles if (t.kind, t.subject) == ("unannounced_traffic", src))
        return next((trouble.message for trouble in found), "")

    telemetry.loss(wait=True)
    earlier = warning()
    with lab.open_socket("b-h0", socket.AF_INET, socket.SOCK_DGRAM) as udp:

        def is_told():
            udp.sendto(bytes(1000), (lab.topology.address["a-h3:eth0"], frames.ROCE_PORT))
            return warning() not in ("", earlier)

        eventually(is_told)
    assert planned_pairs(lab.client, "udp") == {(src, "b-h1:eth0")}
