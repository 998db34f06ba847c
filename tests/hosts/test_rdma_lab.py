"""Linux's Soft-RoCE in QEMU guests. Times are in benchmarks/hosts.py."""

from contextlib import suppress

import pytest

from aidc_flowctl import frames
from aidc_flowctl.host.calls import list_hosts
from aidc_flowctl.host.counters import read_counters
from aidc_flowctl.host.labels import source_port_of
from aidc_lab import doctor
from aidc_lab.capture import capture
from aidc_lab.experiments.rdma import control, steering
from aidc_lab.guests.image import WRAPPER_DIRECTORY
from tests.support import verbs

pytestmark = pytest.mark.lab


@pytest.fixture(scope="module", autouse=True)
def guests_can_run(lab_home):
    if reason := doctor.obstacle(rdma=True):
        pytest.skip(f"guests cannot run here: {reason}")


class TestSteering:
    @pytest.fixture(scope="class")
    @classmethod
    def bench(cls, tmp_path_factory):
        program = verbs.like_nccl(tmp_path_factory.mktemp("verbs"))
        with steering.bench({"/bin/like_nccl": program}) as bench:
            yield bench

    def test_every_queue_pair_takes_its_planned_path_with_no_router_written(self, bench):
        found = steering.measure(bench, messages=5)
        assert found.confirmed_queue_pairs == found.queue_pairs == 8
        assert (found.changed_routes, found.lost_packets) == (0, 0)

    @pytest.mark.parametrize(
        "loading",
        [
            f"NCCL_IBVERBS_LIB={WRAPPER_DIRECTORY}/libibverbs.so.1",
            f"LD_LIBRARY_PATH={WRAPPER_DIRECTORY}",
            "NCCL_IBVERBS_LIB=libibverbs.so.1",
        ],
        ids=["by name", "by the library path", "not at all"],
    )
    def test_a_program_that_loads_it_as_nccl_does_is_steered(self, bench, loading):
        """Without the wrapper, the kernel picks the port that the daemon would report."""
        lab, (src, dst) = bench.lab, (bench.lab.topology.address[f"h{n}:eth0"] for n in (0, 1))
        lab.client.submit_job(steering.JOB)
        lab.client.wait_job(steering.JOB.name, 300)
        chosen = {(c.src, c.dst): c.source_port for c in list_hosts(lab.client, "h0")[0].choices}
        variables = loading, "SEND=1", "AIDC_HOST_WAIT_MS=60000"
        with capture(lab, ["h0:eth0"]) as passed:
            said = bench.sender.run(["env", *variables, "like_nccl", f"::ffff:{dst}", "1"])
        on_the_wire = set()
        for _, frame in passed:
            with suppress(frames.FrameError):
                if (packet := frames.parse(frame)).is_data:
                    on_the_wire.add(packet.source_port)
        unsteered = source_port_of(0, int(said.split()[0]), 0x4321)
        assert on_the_wire == {chosen[src, dst] if WRAPPER_DIRECTORY in loading else unsteered}


class TestFirstHop:
    @pytest.fixture(scope="class")
    @classmethod
    def bench(cls):
        with control.bench() as bench:
            yield bench

    @pytest.mark.parametrize("program", control.PROGRAMS)
    def test_an_unmodified_program_draws_cnps_that_name_its_queue_pair(self, bench, program):
        found = control.slowed(bench, program)
        assert found.cnps_naming_sender == found.cnps > 0
        assert found.paused_priorities == (4,)

    def test_drops_are_counted_exactly_and_the_nic_counts_errors(self, bench, tmp_path):
        drops = control.dropping(bench)
        assert drops.lost_packets == drops.injected_packets > 0

        listing = "cd /sys/class/infiniband; grep . */ports/1/hw_counters/* */ports/1/gids/[01]"
        for line in bench.sender.run(["sh", "-c", listing]).splitlines():
            name, _, text = line.partition(":")
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        counted = {(each.nic, each.name): each.value for each in read_counters(tmp_path)}
        assert counted[bench.lab.topology.address[control.SENDER], "rcvd_seq_err"] > 0
