"""Notifications read alike however a switch divides and encodes them. pygnmi's messages, which are
made from gNMI's own definition, write them."""

import json

import pytest
from pygnmi.create_gnmi_path import gnmi_path_generator as path
from pygnmi.spec.v080 import gnmi_pb2

from aidc_controller.southbound.gnmi import messages_pb2
from aidc_controller.southbound.gnmi.tree import at, count, entries, tree_of

NAME = "Ethernet1/1"
INTERFACE = f"/interfaces/interface[name={NAME}]"
STATE = {"oper-status": "UP", "counters": {"in-pkts": "18446744073709551615"}}
ENTRY = {"name": NAME, "state": STATE}


def as_json(value):
    return {"json_ietf_val": json.dumps(value).encode()}


@pytest.mark.parametrize(
    ("prefix", "updates"),
    [
        (
            f"{INTERFACE}/state",
            {"oper-status": {"string_val": "UP"}, "counters/in-pkts": {"uint_val": 2**64 - 1}},
        ),
        (
            "",
            {
                f"{INTERFACE}/state": as_json(
                    {f"openconfig-interfaces:{k}": STATE[k] for k in STATE}
                )
            },
        ),
        ("", {f"{INTERFACE}/state": as_json({"openconfig-interfaces:state": STATE})}),
        ("", {INTERFACE: as_json({"openconfig-interfaces:interface": [ENTRY]})}),
        ("/interfaces", {"": {"json_val": json.dumps({"interface": [ENTRY]}).encode()}}),
        ("", {"": as_json({"openconfig-interfaces:interfaces": {"interface": [ENTRY]}})}),
    ],
)
def test_every_division_gives_the_same_tree(prefix, updates):
    listed = [{"path": path(where), "val": value} for where, value in updates.items()]
    sent = gnmi_pb2.Notification(timestamp=1, prefix=path(prefix), update=listed)
    tree = tree_of([messages_pb2.Notification.FromString(sent.SerializeToString())])
    interface = entries(tree, "interfaces/interface")[NAME]
    assert at(interface, "state/oper-status") == "UP"
    assert count(at(interface, "state/counters/in-pkts")) == 2**64 - 1
    assert count(at(interface, "state/counters/in-errors")) is None


@pytest.mark.parametrize("value", [-1, 1.5, "1e3", True, {}, "9" * 21])
def test_only_a_whole_number_is_a_counter(value):
    with pytest.raises(ValueError, match="not a counter"):
        count(value)


@pytest.mark.parametrize(
    "ours",
    ["CapabilityResponse", "GetRequest", "GetResponse", "SubscribeRequest", "SubscribeResponse"],
)
def test_each_field_has_the_number_and_type_that_gnmi_gives_it(ours):
    def compare(mine, theirs):
        for field in mine.fields:
            other = theirs.fields_by_number[field.number]
            assert (field.type, field.is_repeated) == (other.type, other.is_repeated), field.name
            if field.message_type:
                compare(field.message_type, other.message_type)
            for value in field.enum_type.values if field.enum_type else ():
                assert other.enum_type.values_by_number[value.number].name == value.name

    compare(getattr(messages_pb2, ours).DESCRIPTOR, getattr(gnmi_pb2, ours).DESCRIPTOR)
