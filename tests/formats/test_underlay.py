"""The underlay export's own logic. FRR judges its files in tests/lab/test_routers.py."""

from ipaddress import IPv4Address

import pytest

from aidc.errors import AidcError
from aidc.formats import load_topology
from aidc_controller.southbound.exports.underlay import Peering, Underlay

TOPOLOGY = """\
nodes:
  - {name: h0, role: host}
  - {name: l0, role: leaf, driver: bgp, asn: 65001, anchor: 10.8.0.1/24, max_rules: 50}
  - {name: s0, role: spine, driver: none}
  - {name: s1, role: spine, driver: none}
links:
  - {a: "h0:eth0", b: "l0:Ethernet0", capacity: 1G, a_address: 172.16.0.1/31}
  - {a: "l0:Ethernet8", b: "s0:1", capacity: 1G, a_address: 10.0.0.0/31, b_address: 10.0.0.1/31}
  - {a: "l0:Ethernet16", b: "s1:1", capacity: 1G}
"""
RUNNING = """\
Building configuration...
!
router bgp 65001
 neighbor UP peer-group
 neighbor 10.0.0.1 peer-group UP
 neighbor Ethernet16 interface v6only peer-group UP
 !
 address-family ipv4 unicast
  neighbor UP route-map OF-GROUP in
  neighbor UP route-map EXPORT out
  neighbor 10.0.0.1 route-map OWN in
 exit-address-family
 !
 address-family ipv6 unicast
  neighbor UP route-map FOR-IPV6 in
 exit-address-family
exit
!
router bgp 65099 vrf tenant
 address-family ipv4 unicast
  neighbor Ethernet16 route-map OF-TENANT in
 exit-address-family
exit
!
end
"""
PEERING = Peering([IPv4Address("192.0.2.1"), IPv4Address("192.0.2.2")])


@pytest.fixture
def underlay(write):
    return Underlay(load_topology(write(TOPOLOGY)), PEERING)


@pytest.fixture
def arguments(write, tmp_path):
    (tmp_path / "before").mkdir()
    (tmp_path / "before/l0.conf").write_text(RUNNING)
    folders = "--running", tmp_path / "before", "--write", tmp_path / "change"
    return "export", "underlay", write(TOPOLOGY), "--controller", "192.0.2.1", *folders


def lines(text):
    return [line.strip() for line in text.splitlines()]


def test_each_neighbour_keeps_its_import_policy(underlay):
    apply, undo = map(lines, underlay.change("l0", RUNNING))
    assert "neighbor 10.0.0.1 route-map AIDC-0-OWN in" in apply
    assert "neighbor Ethernet16 route-map AIDC-1-OF-GROUP in" in apply
    calls = [line for line in apply if line.startswith("call")]
    assert calls == ["call OWN"] * 3 + ["call OF-GROUP"] * 3
    assert "neighbor 10.0.0.1 route-map OWN in" in undo
    assert "no neighbor Ethernet16 route-map AIDC-1-OF-GROUP in" in undo


def test_every_replica_may_connect_once_the_policy_is_there(underlay):
    apply = lines(underlay.change("l0", RUNNING).apply)
    members = [
        apply.index(f"neighbor {address} peer-group AIDC") for address in PEERING.controllers
    ]
    assert apply.index("neighbor AIDC route-map AIDC-PINS in") < min(members)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("router bgp 65001", "router bgp 65002", "its ASN is 65002, but the topology gives 65001"),
        ("router bgp 65001", "router ospf", "no line `router bgp ASN`"),
        ("10.0.0.1", "10.0.0.9", "no BGP neighbour Ethernet8 or 10.0.0.1, for l0:Ethernet8"),
        ("OWN", "AIDC-0", "aidc's changes already"),
        ("end\n", "", "no line `end`"),
        ("neighbor UP peer-group", "neighbor 192.0.2.2 remote-as 1", "192.0.2.2 is one of its"),
    ],
)
def test_a_configuration_that_does_not_fit_is_refused(underlay, old, new, message):
    with pytest.raises(AidcError, match=message):
        underlay.change("l0", RUNNING.replace(old, new))


def test_the_command_writes_only_for_switches_that_change(aidc, arguments, tmp_path):
    assert aidc.json(*arguments)["files"].keys() == {"l0"}
    assert "network 10.8.1.1/32" in lines((tmp_path / "change/l0.conf").read_text())
    assert "no network 10.8.1.1/32" in lines((tmp_path / "change/undo/l0.conf").read_text())


def test_a_file_left_by_an_earlier_export_is_named(aidc, arguments, tmp_path):
    assert "did not write" not in aidc.run(*arguments).stderr
    (tmp_path / "change/s0.conf").touch()
    assert "1 file(s) that this export did not write, such as s0" in aidc.run(*arguments).stderr


def test_a_password_goes_only_into_a_private_folder(aidc, arguments, tmp_path):
    (tmp_path / "key").write_text("open-sesame\n")
    assert "open-sesame" not in aidc.text(*arguments, "--password-file", tmp_path / "key")
    assert "neighbor AIDC password open-sesame" in lines((tmp_path / "change/l0.conf").read_text())
    assert (tmp_path / "change").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("password", ["", "two words", "a\nrouter bgp 1", "why?", "x" * 81])
def test_a_password_that_frr_would_misread_is_refused(password):
    with pytest.raises(AidcError, match="1 to 80"):
        Peering([], password)
