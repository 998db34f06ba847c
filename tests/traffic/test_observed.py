from dataclasses import replace

from aidc.formats import load_job
from aidc.formats.nccl import read_logs
from aidc_te.traffic import expand
from tests.support.traffic_cases import collective, everywhere, fabric, flows, job, refusal


def connection(src, dst, ends="00/0 : 0[0] -> 1[0]", transport="IB"):
    """Both lines of one connection, between ends such as ``("a-h0", 1)``."""
    return "".join(
        f"{host}:71:72 [0] NCCL INFO Channel {ends} [{side}] via NET/{transport}/{device}/GDRDMA\n"
        for side, (host, device) in (("send", src), ("receive", dst))
    )


def started(host, communicator):
    return f"{host}:71:71 [0] NCCL INFO comm 0x55 rank 0 commId {communicator} - Init START\n"


def pairs(write, *texts):
    found, notes = read_logs(write(text, f"{index}.log") for index, text in enumerate(texts))
    return [(p.src.host, p.src.index, p.dst.host, p.dst.index, p.channels) for p in found], notes


def test_send_and_receive_lines_are_joined_across_files_and_channels(write):
    lines = [
        line
        for channel in ("00", "01")
        for line in connection(("n0", 1), ("n1", 0), f"{channel}/0 : 1[1] -> 8[0]").splitlines(True)
    ]
    sends, receives = "".join(lines[::2]), "".join(lines[1::2])
    assert pairs(write, sends, receives, sends) == ([("n0", 1, "n1", 0, 2)], [])


def test_other_dialects(write):
    log = (
        "[default3]:n0:1:2 [3] NCCL INFO Channel 15 : 5[bc00] -> 9[e] [send] via NET/IB/5(2)/Shared"
        " 12: \x1b[32mn1\x1b[0m:1:2 [4] NCCL INFO "
        "Channel 15 : 5[bc00] -> 9[e] [receive] via NET/IB/6\n"
        "loss 2.31\n" + connection(("n1", 0), ("n0", 0), transport="Socket")
    )
    found, notes = pairs(write, log)
    assert found == [("n0", 5, "n1", 6, 1), ("n1", 0, "n0", 0, 1)]
    assert notes == ["NCCL used TCP sockets, not RDMA."]


def test_communicators_with_the_same_ranks_are_told_apart_or_left_out(write):
    both = connection(("n0", 0), ("n1", 0)) + connection(("n2", 0), ("n3", 0))
    starts = "".join(started(f"n{n}", hex(n // 2)) for n in range(4))
    assert pairs(write, starts + both)[0] == [("n0", 0, "n1", 0, 1), ("n2", 0, "n3", 0, 1)]
    found, (note,) = pairs(write, both)
    assert not found
    assert "several communicators log alike (2)" in note


def test_what_joins_no_two_hosts_is_counted(write):
    half = connection(("n0", 0), ("n1", 0), "03/1 : 0[0] -> 1[0]").splitlines(True)[0]
    found, notes = pairs(write, half + connection(("n0", 0), ("n0", 1)))
    assert not found
    assert "in no log (1)" in notes[0]
    assert "inside one host (1)" in notes[1]
    assert "run with NCCL_DEBUG=INFO" in refusal(pairs, write, "loss 2.31\n")


def test_lines_that_lack_their_host_or_are_cut_are_counted(write):
    whole = connection(("n0", 0), ("n1", 0))
    bare, cut = whole.replace(":71:72 [0]", ""), whole.replace("-> 1[0]", "loss 2.31")
    assert pairs(write, whole + bare, cut) == (
        [("n0", 0, "n1", 0, 1)],
        ["Left out of the logs: lines that lack a host or are cut (4)."],
    )
    assert "keep the 'host:pid:tid [gpu]'" in refusal(pairs, write, bare)


def test_a_job_is_planned_from_its_logs_alone(write):
    write(connection(("a-h0", 1), ("a-h1", 0)), "nccl.0.log")
    write(connection(("a-h1", 1), ("a-h0", 0), "00/0 : 1[0] -> 0[0]"), "nccl.1.log")
    seen = load_job(write({"name": "job", "observed": "nccl.*.log"}))
    assert set(flows(fabric(2, rails=2), seen, "observed")) == {
        ("a-h0:eth1", "a-h1:eth0"),
        ("a-h1:eth1", "a-h0:eth0"),
    }


def observed(src, dst, channels=1):
    ends = [dict(zip(("host", "index", "name"), end, strict=False)) for end in (src, dst)]
    return {"src": ends[0], "dst": ends[1], "channels": channels}


def test_expected_bytes_move_onto_the_pairs_that_were_seen():
    topology = fabric(2, rails=2)
    seen = [observed(("a-h0", 0), ("a-h1", 1), 3), observed(("a-h0", 9, "eth1"), ("a-h1", 0))]
    ring = everywhere(topology, collectives=collective(size=800), observed=seen)
    assert flows(topology, ring, "all-reduce") == {
        ("a-h0:eth0", "a-h1:eth1"): 900,
        ("a-h0:eth1", "a-h1:eth0"): 300,
        ("a-h1:eth0", "a-h0:eth0"): 600,
        ("a-h1:eth1", "a-h0:eth1"): 600,
    }
    assert flows(topology, ring).total() == flows(topology, replace(ring, observed=())).total()


def test_a_device_that_the_topology_lacks_is_refused():
    for src, message in (
        (("x", 0), "logs name x, but the topology has no such host"),
        (("a-h0", 4), "NCCL used device 4 of a-h0"),
    ):
        seen = job(observed=[observed(src, ("a-h1", 0))])
        assert message in refusal(expand, fabric(2), seen)


def test_explain_compares_logs_with_what_was_expected(aidc, examples, write):
    log = connection(("a-h0", 0), ("b-h0", 0)) + connection(("a-h0", 1), ("b-h0", 0), "01 : 1 -> 2")
    files = (examples / "two-sites.yaml", examples / "all-reduce.yaml", write(log, "nccl.log"))
    found = aidc.json("job", "explain", *files)["observed"]
    assert found["matching"] == [["a-h0:eth0", "b-h0:eth0"]]
    assert found["unexpected"] == [["a-h0:eth1", "b-h0:eth0"]]
    assert len(found["unseen"]) == 7
    assert "1 as expected, 1 only in the logs, 7 only expected" in aidc.text(
        "job", "explain", *files
    )
