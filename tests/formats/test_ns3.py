import pytest

from aidc.errors import InputError
from aidc.formats import open_topology
from tests.support.topology_files import NS3

# Two sites of host, leaf and gateway, with host and switch ids interleaved.


def test_sites_and_roles_follow_from_the_cabling(write):
    source = open_topology(write(NS3))
    assert [(node.name, node.role, node.site) for node in source.topology.nodes] == [
        ("h0", "host", "a"),
        ("s1", "leaf", "a"),
        ("s2", "gateway", "a"),
        ("h3", "host", "b"),
        ("s4", "leaf", "b"),
        ("s5", "gateway", "b"),
    ]
    assert source.topology.links[-1].delay == 0.0005
    assert "ignored the error rate of 1 link(s)" in source.notes


def test_lines_past_the_header_count_are_ignored_aloud(write):
    source = open_topology(write(NS3 + "0 4 100Gbps 1us 0\n\nFirst line: counts\n"))
    assert len(source.topology.links) == 5
    assert "ignored 2 line(s) after the 5 links that the header counts" in source.notes


def test_a_link_between_hosts_is_dropped_aloud(write):
    source = open_topology(write(NS3.replace("3 4 100", "3 0 100")))
    assert "dropped 1 link(s) between hosts: h0:eth1" in source.notes


def test_one_long_delay_everywhere_parts_no_sites(write):
    text = "4 2 3\n1 2\n0 1 1Gbps 1ms 0\n1 2 1Gbps 1ms 0\n2 3 1Gbps 1ms 0\n"
    assert open_topology(write(text)).topology.sites == ("a",)


def test_simai_gpus_are_gathered_into_hosts_in_rail_order(write):
    inside = [f"{gpu} {4 + gpu // 2} 2400Gbps 25ns 0" for gpu in range(4)]
    nics = [f"{6 + gpu % 2} {gpu} 200Gbps 500ns 0" for gpu in (1, 0, 2, 3)]
    topology = open_topology(
        write("\n".join(["8 2 2 2 8 H100", "4 5 6 7", *inside, *nics]))
    ).topology
    assert [(host.name, host.gpus) for host in topology.hosts] == [("h0", 2), ("h1", 2)]
    assert [topology.peer(nic)[:2] for nic in topology.nics] == ["s6", "s7", "s6", "s7"]
    assert topology.nics == ("h0:eth0", "h0:eth1", "h1:eth0", "h1:eth1")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("6 4 5", "6 4 6", ":1: the header counts 6 links, but the file has 5"),
        ("6 4 5", "99999999999 4 5", ":1: a count in the header must be at most"),
        ("1 2 4 5", "1 2 4 4", ":2: the header counts 4 switches, but 3 different"),
        ("3 4 100", "3 6 100", ":5: in a link: must be at most 5"),
        ("0.5ms", "soon", ":7: 'soon' is not a duration"),
    ],
)
def test_refusals(write, old, new, message):
    with pytest.raises(InputError, match=message):
        open_topology(write(NS3.replace(old, new)))
