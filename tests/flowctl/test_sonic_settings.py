"""The tables and fields that these tests expect passed SONiC's YANG models: see docs/audit.md.

Validate against those models again before you change one.
"""

import json

import pytest

from aidc.formats.sonic import SwitchConfig
from aidc.topology import Link, Node, Role, Topology
from aidc_flowctl.audit.profiles import read_profiles
from aidc_flowctl.audit.settings import settings
from aidc_flowctl.headroom import headroom_bytes

TABLE = """\
# speed cable size xon xoff threshold
400000 5m 260000 20000 240000 1
400000 40m 310000 20000 290000 1
400000 300m 700000 20000 680000 1
"""
"""A chip that needs more than twice the formula, as some do."""


def written(metres, *, pfc=True, table="", present=None, **options):
    """The fragment and the headroom table for a switch with one cable, at Ethernet8."""
    link = Link("h:eth0", "s:Ethernet8", 4e11, length=metres, pfc=pfc)
    topology = Topology((Node("h", Role.HOST), Node("s", Role.LEAF)), (link,))
    own = read_profiles(table, "pg.ini") if table else ()
    configs = {"s": SwitchConfig("db", {"PORT": {"Ethernet8": {}}} | present)} if present else {}
    files = settings(topology, 9216, own=own, configs=configs, **options).files
    return json.loads(files["sonic/s.json"]), files["sonic/pg_profile_lookup.ini"]


def set_to(length, name="AZURE"):
    return {"CABLE_LENGTH": {name: {"Ethernet8": length}}}


def test_a_fragment_uses_the_shipped_keys_and_turns_the_watchdog_on():
    maps = ["dscp_to_tc_map", "tc_to_pg_map", "tc_to_queue_map", "pfc_to_queue_map"]
    assert written(30)[0] == {
        "DSCP_TO_TC_MAP": {"AZURE": {"26": "3", "48": "6"}},
        "TC_TO_PRIORITY_GROUP_MAP": {"AZURE": {"3": "3"}},
        "TC_TO_QUEUE_MAP": {"AZURE": {"3": "3", "6": "6"}},
        "MAP_PFC_PRIORITY_TO_QUEUE": {"AZURE": {"3": "3"}},
        "PORT_QOS_MAP": {
            "Ethernet8": dict.fromkeys(maps, "AZURE")
            | {"pfc_enable": "3,4", "pfcwd_sw_enable": "3,4"}
        },
        "CABLE_LENGTH": {"AZURE": {"Ethernet8": "300m"}},
        "FLEX_COUNTER_TABLE": {"PFCWD": {"FLEX_COUNTER_STATUS": "enable"}},
        "PFC_WD": {
            "GLOBAL": {"POLL_INTERVAL": "200"},
            "Ethernet8": {"action": "drop", "detection_time": "200", "restoration_time": "200"},
        },
        "WRED_PROFILE": {
            "aidc_ecn_400000": {
                "ecn": "ecn_all",
                "wred_green_enable": "true",
                "green_min_threshold": "1600000",
                "green_max_threshold": "6400000",
                "green_drop_probability": "20",
            }
        },
        "SCHEDULER": {"aidc_strict": {"type": "STRICT"}},
        "QUEUE": {
            "Ethernet8|3": {"wred_profile": "aidc_ecn_400000"},
            "Ethernet8|6": {"scheduler": "aidc_strict"},
        },
    }


def test_what_the_switch_ships_with_is_turned_off_in_so_many_words():
    tables, _ = written(100e3, pfc=False, first_hop=True)
    port = tables["PORT_QOS_MAP"]["Ethernet8"]
    assert port["pfc_enable"] == port["pfcwd_sw_enable"] == ""
    assert tables.keys().isdisjoint({"CABLE_LENGTH", "PFC_WD", "BUFFER_PG"})
    marking = tables["WRED_PROFILE"][tables["QUEUE"]["Ethernet8|3"]["wred_profile"]]
    assert marking == {"ecn": "ecn_none", "wred_green_enable": "false"}


def test_a_switchs_own_keys_priorities_and_timers_are_kept():
    present = set_to("40m", "site") | {
        "PORT_QOS_MAP": {"Ethernet8": {"dscp_to_tc_map": "UP", "pfc_enable": "2,4,6"}},
        "QUEUE": {"Ethernet8|3-4": {"scheduler": "s"}},
        "PFC_WD": {"GLOBAL": {"POLL_INTERVAL": "400"}},
    }
    tables, _ = written(2000, table=TABLE, present=present)
    assert tables["CABLE_LENGTH"] == {"site": {"Ethernet8": "2000m"}}
    assert list(tables["DSCP_TO_TC_MAP"]) == ["UP"]
    assert tables["PORT_QOS_MAP"]["Ethernet8"]["pfc_enable"] == "2,3,4,6"
    assert list(tables["BUFFER_PG"]) == ["Ethernet8|2-4", "Ethernet8|6"]
    assert list(tables["QUEUE"]) == ["Ethernet8|3-4", "Ethernet8|6"]
    assert tables["PFC_WD"] == {
        "Ethernet8": {"action": "drop", "detection_time": "400", "restoration_time": "400"}
    }


@pytest.mark.parametrize(
    ("metres", "table", "present", "length"),
    [
        (3, "", None, None),
        (300, "", None, "300m"),
        (30, TABLE, None, "300m"),
        (30, TABLE, set_to("5m"), "40m"),
        (3, TABLE, set_to("300m"), "300m"),
        (30, "", set_to("500m"), "500m"),
        (3, TABLE.replace("240000", "9"), set_to("5m"), "40m"),
        (900, "", {"DEVICE_METADATA": {"localhost": {"buffer_model": "dynamic"}}}, "900m"),
    ],
)
def test_the_switch_keeps_its_own_headroom_where_that_is_enough(metres, table, present, length):
    tables, _ = written(metres, table=table, present=present)
    assert tables.get("CABLE_LENGTH") == (length and set_to(length)["CABLE_LENGTH"])
    assert not [name for name in tables if name.startswith("BUFFER")]


def test_a_longer_cable_gets_a_row_that_adds_to_the_switchs_own():
    tables, table = written(400, table=TABLE)
    xoff = 680_000 + headroom_bytes(4e11, 2e-6) - headroom_bytes(4e11, 1.5e-6)
    name = "pg_lossless_400000_400m_profile"
    assert tables["BUFFER_PG"] == {"Ethernet8|3-4": {"profile": name}}
    assert tables["BUFFER_PROFILE"] == {
        name: {
            "pool": "ingress_lossless_pool",
            "size": str(xoff + 20_000),
            "xon": "20000",
            "xoff": str(xoff),
            "dynamic_th": "1",
        }
    }
    added = f"400000 400m {xoff + 20_000} 20000 {xoff} 1"
    assert table.splitlines()[1:] == [*TABLE.splitlines()[1:], added]


def test_a_row_that_is_too_small_is_raised():
    _, table = written(300, table="400000 300m 1000 0 2000 -5 7")
    assert table.splitlines()[1:] == [f"400000 300m 1000 0 {headroom_bytes(4e11, 1.5e-6)} -5 7"]


def test_with_no_table_a_row_is_no_lower_than_any_that_sonic_ships():
    """The largest xoff for 400 Gbit/s and 300 m in release 202605 is 1,495,040 bytes."""
    (row,) = read_profiles(written(300)[1], "pg.ini")
    assert row.xoff_bytes >= 1_495_040


def test_the_command_writes_for_the_switches_that_it_can_name(aidc, examples, write, tmp_path):
    ports = write("".join(f"Ethernet{8 * n} {n} etp{n + 1} {n + 1}\n" for n in range(4)), "p.ini")
    flags = ["--switch-config", f"a-l*={ports}", "--check", write(TABLE, "pg.ini")]
    done = aidc.run("audit", examples / "two-sites.yaml", "--write", tmp_path / "out", *flags)
    assert "no SONiC file for a-s0" in done.stderr
    files = {path.name: path.read_text() for path in (tmp_path / "out/sonic").iterdir()}
    assert files.keys() == {"a-l0.json", "a-l1.json", "pg_profile_lookup.ini"}
    assert "Ethernet24" in json.loads(files["a-l0.json"])["PFC_WD"]
    assert files["pg_profile_lookup.ini"].splitlines()[1:] == TABLE.splitlines()[1:]
