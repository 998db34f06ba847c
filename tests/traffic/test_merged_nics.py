"""NCCL's logs, where a device is several NICs, and where a name is a pod's."""

import pytest

from aidc.formats import load_job, load_topology
from aidc_te.traffic import expand
from tests.support.traffic_cases import refusal

FOUR = "Using [0]ib0:1/RoCE [1]ib1:1/RoCE [2]ib2:1/RoCE [3]ib3:1/RoCE [RO]"
MERGED = "Using [0]={[0] ib0:1/RoCE, [1] ib1:1/RoCE} [1]={[2] ib2:1/RoCE, [3] ib3:1/RoCE} [RO]"
FUSED = "Made virtual device [4] name=ib2+ib3 speed=800000 ndevs=2"


@pytest.fixture
def sent(write):
    def sent(lines, device, label="ib", names=("m", "n"), **keys):
        nodes = [{"name": "m", "role": "host"}, {"name": "n", "role": "host"}]
        links = [
            {"a": f"{host}:{label}{n}", "b": f"leaf:{host}{n}", "capacity": "400G"}
            for host in "mn"
            for n in range(4)
        ]
        fabric = write({"nodes": [*nodes, {"name": "leaf", "role": "leaf"}], "links": links})
        topology = load_topology(fabric)
        channel = "Channel 00/0 : 0[0] -> 1[0] [{}] via NET/IB/" + str(device)
        log = [
            f"{name}:1:2 [0] NCCL INFO {message}\n"
            for name, side in zip(names, ("send", "receive"), strict=True)
            for message in (*(f"NET/IB : {line}" for line in lines), channel.format(side))
        ]
        write("".join(log), "nccl.log")
        traffic = expand(topology, load_job(write({"name": "j", "observed": "nccl.log", **keys})))
        rows = zip(traffic.src, traffic.dst, traffic.bytes.tolist(), strict=True)
        return {(topology.nics[src], topology.nics[dst]): size for src, dst, size in rows}

    return sent


@pytest.mark.parametrize(("lines", "device"), [([MERGED], 1), ([FOUR, FUSED], 4)])
def test_a_merged_device_shares_its_bytes_between_its_nics(sent, lines, device):
    assert sent(lines, device) == {("m:ib2", "n:ib2"): 5e8, ("m:ib3", "n:ib3"): 5e8}


def test_without_nccls_labels_merged_devices_are_counted_and_fused_ones_refused(sent):
    assert list(sent([MERGED], 1, "eth")) == [("m:eth2", "n:eth2"), ("m:eth3", "n:eth3")]
    assert "as NCCL names them, such as ib3" in refusal(sent, [FOUR, FUSED], 4, "eth")


def test_the_job_says_which_host_a_pod_stands_for(sent):
    pods = "pod-0", "pod-1"
    assert "logs name pod-0, pod-1, but" in refusal(sent, [FOUR], 1, "ib", pods)
    assert list(sent([FOUR], 1, "ib", pods, host_names={"pod-0": "n", "pod-1": "m"})) == [
        ("n:ib1", "m:ib1")
    ]
