import subprocess
from dataclasses import replace

import networkx as nx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aidc.errors import AidcError, InputError
from aidc.topology import Link, Node, Role, Topology
from aidc_flowctl.audit import audit
from aidc_flowctl.audit.profiles import read_profiles
from aidc_flowctl.audit.settings import settings
from aidc_flowctl.headroom import headroom_bytes, in_flight_bytes


def found(topology, kind, **options):
    return [finding for finding in audit(topology, **options).findings if finding.kind == kind]


def with_long_links(topology, **changes):
    links = (replace(k, **changes) if topology.is_long(k) else k for k in topology.links)
    return Topology(topology.nodes, tuple(links))


def switches(edges, access, **link):
    """Leaves named by number, joined by `edges`, with one host on each of `access`."""
    names = {*access, *(end for edge in edges for end in edge)}
    nodes = [Node(f"s{n}", Role.LEAF) for n in names] + [Node(f"h{n}", Role.HOST) for n in access]
    links = [Link(f"s{a}:a{i}", f"s{b}:b{i}", 1e11, **link) for i, (a, b) in enumerate(edges)]
    links += [Link(f"h{n}:eth0", f"s{n}:0", 1e11) for n in access]
    return Topology(tuple(nodes), tuple(links))


def test_headroom_is_a_round_trip_and_a_third():
    assert in_flight_bytes(400e9, 500e-6) == 50_000_000 + 905 * 64 + 2 * 9216
    assert headroom_bytes(400e9, 500e-6) == pytest.approx(66.7e6, rel=0.005)


def test_a_sound_fabric_only_has_to_keep_long_link_pfc_off(two_sites):
    (finding,) = audit(two_sites).findings
    assert (finding.severity, finding.kind, len(finding.places)) == ("note", "long-link-pfc", 8)


def test_pfc_on_a_long_link_fits_only_when_it_is_short(two_sites):
    far = with_long_links(two_sites, pfc=True)
    assert found(far, "headroom")[0].places == ("a-otn0", "a-otn1", "b-otn0", "b-otn1")
    assert found(far, "long-link-pfc")[0].severity == "error"
    assert not audit(with_long_links(two_sites, pfc=True, length=10e3)).findings
    with pytest.raises(AidcError, match="does not fit a-otn0"):
        settings(far, 9216)


def test_a_ring_within_a_tier_can_deadlock_unless_pfc_is_off():
    ring = [(0, 1), (1, 2), (2, 3), (3, 0)]
    assert found(switches(ring, [0]), "pfc-cycle")[0].places == ("s0", "s1", "s2", "s3")
    assert not found(switches(ring, [0], pfc=False), "pfc-cycle")
    assert not found(switches([*ring[:3], (0, 1)], [0]), "pfc-cycle")


def test_oversubscription_counts_only_links_that_are_up(two_sites):
    damaged = with_long_links(two_sites, capacity=1e11).with_links_down(["a-l0:3"])
    messages = [finding.message for finding in found(damaged, "oversubscription")]
    assert "leaf uplinks are oversubscribed up to 2:1 on a-l0" in messages
    assert any(message.startswith("site b is oversubscribed 4:1") for message in messages)


def test_one_duct_is_a_single_point_of_failure(two_sites):
    (finding,) = found(with_long_links(two_sites, risk_groups=("duct",)), "single-point-of-failure")
    assert finding.places == ("duct",)


@given(
    st.lists(st.tuples(st.integers(0, 6), st.integers(0, 6)).filter(lambda e: e[0] != e[1])),
    st.sets(st.integers(0, 6), min_size=1),
)
def test_single_points_are_those_whose_removal_parts_hosts(edges, access):
    def parts_hosts(kept, among):
        before, after = nx.MultiGraph(edges), nx.MultiGraph(kept)
        for graph in (before, after):
            graph.add_nodes_from(access)
        pairs = [(a, b) for a in among for b in among]
        return any(nx.has_path(before, *pair) and not nx.has_path(after, *pair) for pair in pairs)

    expected = {
        f"s{n}" for n in range(7) if parts_hosts([e for e in edges if n not in e], access - {n})
    }
    expected |= {
        f"s{a}:a{i}"
        for i, (a, _) in enumerate(edges)
        if parts_hosts(edges[:i] + edges[i + 1 :], access)
    }
    findings = found(switches(edges, access), "single-point-of-failure")
    assert {place for finding in findings for place in finding.places} == expected


def test_written_profiles_pass_our_own_check(two_sites):
    profiles = read_profiles(settings(two_sites, 9216).files["sonic/pg_profile_lookup.ini"], "pg")
    assert [(profile.capacity, profile.length) for profile in profiles] == [(4e11, 300)]
    assert audit(two_sites, profiles=profiles).findings == audit(two_sites).findings


@pytest.mark.parametrize(
    ("xoff", "severities"), [(1000, ["error"]), (200_000, ["warning"]), (235_000, [])]
)
def test_only_the_row_that_links_use_is_judged_and_for_their_own_length(
    two_sites, xoff, severities
):
    """All cables with PFC on count as 200 m, which needs 235 kB. At 300 m it would be 302 kB."""
    unused = "400000 5m 0 0 1\n400000 2000m 0 0 1\n100000 300m 0 0 1\n400000 300m 0 0 1\n"
    profiles = read_profiles(f"{unused}400000 300m 0 0 {xoff}", "pg.ini")
    small = found(two_sites, "profile-too-small", profiles=profiles)
    assert [(f.severity, f.places) for f in small] == [(s, ("pg.ini:5",)) for s in severities]
    assert not found(two_sites, "profile-missing", profiles=profiles)


def test_links_that_no_profile_covers_are_named(two_sites):
    table = '{"BUFFER_PROFILE": {"pg_lossless_400000_5m_profile": {"xoff": "999999"}}}'
    (finding,) = found(two_sites, "profile-missing", profiles=read_profiles(table, "db.json"))
    assert len(finding.places) == 32


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("400000 5m 0", "pg:1: expected the columns"),
        ("\nx 5m 0 0 1", "pg:2"),
        ("{}", "no lossless"),
    ],
)
def test_broken_tables(text, message):
    with pytest.raises(InputError, match=message):
        read_profiles(text, "pg")


def test_a_name_cannot_lead_out_of_the_folder():
    assert "sonic/..%2Fx.json" in settings(Topology((Node("../x", Role.LEAF),)), 9216).files


def test_command(aidc, examples, tmp_path, write):
    topology = examples / "two-sites.yaml"
    report = aidc.json("audit", topology, "--write", tmp_path / "out")
    headroom = {link["port"]: link["headroom_bytes"] for link in report["links"]}
    assert headroom["a-otn0:3"] == headroom["b-otn0:3"] == headroom_bytes(4e11, 5e-3)
    subprocess.run(["sh", "-n", tmp_path / "out/nic.sh"], check=True)
    too_small = write("400000 300m 0 0 1000")
    assert "1 error" in aidc.refusal("audit", topology, "--check", too_small, "--strict")
