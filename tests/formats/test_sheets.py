import pytest

from aidc.formats import Overrides, load_topology, open_topology
from tests.support.reading import notes, refusal, roles, unrouted
from tests.support.topology_files import HEADER, HOST_LIST, ROWS, SHEET

BARE = ROWS.replace("G,", ",").replace("m\n", "\n")


@pytest.mark.parametrize(
    "saved",
    [
        SHEET.replace("\n", "\r\n").encode("utf-8-sig"),
        SHEET.replace(",", "\t").encode("utf-16"),
        "sep=;\n" + SHEET.replace(",", ";").replace("2.5", "2,5"),
        "Hall 2 cabling,,,\n\n" + SHEET.replace("\n", "\n,,,,,\n") + "Total: 4\n",
        SHEET.replace(",", " , ").replace("400G", '"400 Gb/s"').replace("800G", "800gbps"),
        SHEET.replace("1500m", "1 500 m").replace("leaf2,2", 'LEAF2,="2"'),
        SHEET.replace(",9,", ",9.0,"),
        SHEET + SHEET + "leaf2,9,leaf-é,9,800G,1500m\n",
        "A End Device,A End Port,Z End Device,Z End Port,Speed (Gb/s),Length [m]\n" + BARE,
        "SRC_NODE,SRC_IF,DST_NODE,DST_IF,bandwidth_gbps,cable length\n" + BARE,
        "Device,Port,Device,Port,Speed,Length\n" + BARE,
        "Hostname,Interface,Peer,Peer Interface,Speed,Length\n" + ROWS,
        "side_a_device,side_a_name,side_b_device,side_b_name,speed,length,length_unit\n"
        + ROWS.replace("m\n", ",m\n"),
        "StartDevice,StartPort,EndDevice,EndPort,BandWidth,Length\n" + ROWS.replace("G,", "000,"),
        "a,b,capacity,length\n"
        + ROWS.replace(",eth", ":eth").replace("é,", "é:").replace("f2,", "f2:"),
        "\n".join(SHEET.splitlines()[i] for i in (0, 2, 1, 3, 4)),
        "Node,Node Interface,Peer Node,Peer Interface,Speed,Length\n" + ROWS,
        "Server,HCA/Port,Switch,Switch Port,Speed,Length\n" + ROWS,
        "Device A,Termination A,Device B,Termination B,Speed,Length\n" + ROWS,
        SHEET.replace("m\n", " Meters\n").replace("400G", "400GBASE-DR4").replace("800G", "800GE"),
    ],
    ids=range(20),
)
def test_sheets_as_people_save_them(write, saved):
    found, clean = load_topology(write(saved, "saved")), load_topology(write(SHEET))
    assert (set(found.nodes), found.links) == (set(clean.nodes), clean.links)


def test_the_clean_sheet(write):
    topology = load_topology(write(SHEET))
    assert roles(topology) == {"gpu1": "host", "leaf-é": "leaf", "leaf2": "leaf", "gpu2": "host"}
    assert [(link.capacity, link.length) for link in topology.links[::3]] == [
        (4e11, 2.5),
        (8e11, 1500),
    ]


def test_a_guessed_unit_and_a_misspelt_column_are_said(write):
    assert "no unit as Gbps" in notes(open_topology(write(f"{HEADER}\n{BARE}")))
    assert "did you mean 'speed'" in notes(open_topology(write(SHEET.replace("Speed", "Speeed"))))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1500m", '"1,500m"', "5: '1,500m' could mean 1500 or 1.5"),
        ("800G", "40.000", "5: '40.000' could mean 40000 or 40"),
        ("800G", "100GB/s", "5: '100GB/s' could mean bits or bytes"),
        ("800G", "40000000", "5: the capacity '40000000' needs a unit"),
        (",To,", ",Towards,", "1: a cabling sheet needs a column for the device at each end"),
        ("2.5m", "2,5m", "2: more cells than the header has"),
        ("gpu1,eth1", '"gpu1,eth1', "3: broken CSV: a quote is never closed"),
        ("leaf2,2", "leaf2,1", "4: port 'leaf2:1' is used twice: line 3 has it too"),
    ],
)
def test_what_is_ambiguous_is_refused(write, old, new, message):
    assert message in refusal(write(SHEET.replace(old, new)))


def test_faults_come_together(write):
    text = SHEET.replace("2.5m", "far").replace("800G", "0").replace("leaf2,2", "leaf2,1")
    assert [line.split(":")[1] for line in refusal(write(text)).splitlines()] == ["2", "4", "5"]


def test_sonic_links_take_types_from_the_device_list(write):
    links = "StartDevice,StartPort,EndDevice,EndPort,BandWidth,VlanID\n"
    links += "dut,Ethernet0,box,p4p1,100\ndut,Ethernet4,power,1,100,7\n"
    devices = write("Hostname,Type\ndut,DevSonic\nbox,Server\npower,Pdu\n", "lab_devices.csv")
    topology = load_topology(write(links, "lab_links.csv"))
    assert roles(topology) == {"dut": "leaf", "box": "host"}
    assert topology.links[0].capacity == 100e6
    assert "give the links file" in refusal(devices)


def test_a_port_column_goes_with_the_device_that_it_names(write):
    (link,) = load_topology(write("Host,Switch,Switch Port\ngpu1,leaf1,7\n")).links
    assert (link.a, link.b) == ("gpu1:eth0", "leaf1:7")


TYPED = "A-Node Name,A-Type,A-Port,Z-Node Name,Z-Type,Z-Port\nn,Host,1,x,PowerSwitch,1\n"


def test_an_end_s_type_is_its_role_or_says_that_the_cable_is_no_link(write):
    rows = "n,Host,2,y,Switch,1\nn,dcim.powerport,3,apc,dcim.poweroutlet,1\nn,,PSU2,apc,,2\n"
    source = open_topology(write(TYPED + rows))
    assert roles(source.topology) == {"n": "host", "x": "leaf", "y": "leaf"}
    assert "dropped 1 power, console or management cable(s): line 4" in notes(source)
    panel = TYPED + "n,dcim.interface,2,pp,dcim.frontport,1\n"
    assert "3: it ends at a patch panel" in refusal(write(panel))


def test_a_table_of_something_else_is_refused(write):
    assert "not cabling" in refusal(write("op,src,dst\nall_reduce,None,None\n"))


def test_a_host_list_becomes_a_tree_without_oversubscription(write):
    topology = load_topology(write(HOST_LIST), Overrides(link_speed=2e11))
    assert [node.name for node in topology.switches] == ["G1-P1-S1", "P1", "G1", "G1-P2-S1", "P2"]
    assert topology.link["G1-P1-S1:2"].capacity == 4e11
    assert (topology.sites, unrouted(topology)) == (("a",), [])


def test_case_and_the_form_of_an_accent_split_no_site(write):
    rows = "host,leaf,site\nn1,l1,Malmö\nn2,L1,MALMÖ\nn3,l1,Malmo\u0308\n"
    dot = 'graph { h1 [site="Malmö"] h2 [site="MALMO\u0308"] h1 -- leaf -- h2 }'
    for text in (rows, dot):
        topology = load_topology(write(text))
        assert (topology.sites, len(topology.switches)) == (("Malmö",), 1)


def test_a_host_has_one_place(write):
    assert "5: 'c' has another place on line 4" in refusal(write(HOST_LIST + "c,G1,P1,S1\n"))


NETBOX = "ID,Termination A,Termination B,Device A,Device B,Length (m)\n"
HOSTS = "1,eth0,swp1,gpu1,leaf1,\n2,eth0,swp1,gpu2,leaf2,\n"


def joined(source):
    return {(link.a, link.b): link.length for link in source.topology.links}


def test_an_export_without_its_device_columns_is_refused(write):
    sheet = "ID,Termination A,Termination B\n1,eth0,Ethernet1/1\n2,swp1,et-0/0/1\n"
    assert "1: its rows name ports but no devices" in refusal(write(sheet))


def test_a_breakout_cable_is_a_link_for_each_branch(write):
    rows = '1,swp1,"eth0, eth1",leaf1,gpu1,\n2,"eth0,eth0",swp2,"gpu2,gpu3",leaf1,\n'
    source = open_topology(write(NETBOX + rows))
    assert source.topology.nics == ("gpu1:eth0", "gpu1:eth1", "gpu2:eth0", "gpu3:eth0")
    assert ("gpu3:eth0", "leaf1:swp2/2") in joined(source)
    assert "split 2 breakout cable(s)" in notes(source)


@pytest.mark.parametrize(
    "row", ['swp1,"eth0,eth1",leaf1,"gpu1,gpu2"', '"1,2","eth0,eth1",leaf1,gpu1']
)
def test_branches_that_cannot_be_paired_are_refused(write, row):
    assert "4: a cable with several ends" in refusal(write(f"{NETBOX}{HOSTS}3,{row},\n"))


@pytest.mark.parametrize(
    "trunks", ["5,Rear 1,Rear 1,x,y,100\n", "5,Rear 1,Rear 1,x,y,100\n6,Rear 2,Rear 2,y,x,100\n"]
)
def test_links_are_traced_through_patch_panels(write, trunks):
    near = "3,swp9,Front 1,leaf1,x,2\n4,Front 2,swp9,x,leaf2,3\n"
    far = "7,Front 2,swp2,y,spine1,5\n8,swp1,Front 1,spine1,y,5\n"
    source = open_topology(write(NETBOX + HOSTS + near + trunks + far))
    lengths = {("leaf1:swp9", "spine1:swp1"): 107, ("leaf2:swp9", "spine1:swp2"): 108}
    assert (len(joined(source)), lengths.items() <= joined(source).items()) == (4, True)
    assert "through 2 patch panel(s)" in notes(source)
    assert "4: it ends at a patch panel" in refusal(write(NETBOX + HOSTS + near + trunks))


def test_a_circuit_is_a_long_link_and_parts_two_sites(write):
    rows = "3,swp9,C-1: Termination A,leaf1,,2\n4,C-1: Termination Z,swp9,,leaf2,2\n"
    source = open_topology(write(NETBOX + HOSTS + rows + "5,swp8,C-2: Termination A,leaf1,,\n"))
    assert (joined(source)["leaf1:swp9", "leaf2:swp9"], len(source.topology.sites)) == (100e3, 2)
    assert "1 cable(s) to a circuit that has no other end: leaf1:swp8" in notes(source)


def test_a_switch_that_serves_management_ports_is_dropped_whatever_its_name(write):
    rows = (
        "3,mgmt0,1,leaf1,sw9,\n4,fxp0,2,leaf2,sw9,\n5,eno1,3,gpu1,sw9,\n6,swp2,swp2,leaf1,leaf2,\n"
    )
    source = open_topology(write(NETBOX + HOSTS + rows))
    assert source.topology.nics == ("gpu1:eth0", "gpu2:eth0")
    assert "1 management node(s) and their 3 link(s): sw9" in notes(source)


@pytest.mark.parametrize(("front", "rear"), [("Port {} Front", "Port {} Rear"), ("{}F", "{}R")])
def test_a_panels_ports_may_name_their_side_last(write, front, rear):
    rows = f"3,swp9,{front.format(3)},leaf1,PP-1,\n4,{rear.format(3)},{rear.format(7)},PP-1,PP-2,\n"
    rows += f"5,{front.format(7)},swp9,PP-2,leaf2,\n6,rear-nic1,swp2,dispatcher1,leaf1,\n"
    found = joined(open_topology(write(NETBOX + HOSTS + rows)))
    assert {("leaf1:swp9", "leaf2:swp9"), ("dispatcher1:rear-nic1", "leaf1:swp2")} < found.keys()
