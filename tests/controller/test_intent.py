"""A switch's Intent as a user reads it."""

from aidc.topology import node_of
from tests.support.cases import COPY


def test_it_pins_each_flow_of_the_plan_and_says_what_happens_on_a_failure(aidc, embedded, client):
    client.submit_job(COPY)
    address, flow = client.get_topology().address, client.get_plan().flows[0]
    asking = "paths", "--switch", node_of(flow.path[1]), "--server", embedded.address
    src, dst, port = address[flow.src], address[flow.dst], flow.path[1]
    (other,) = {"a-l0:3", "a-l0:4"} - {port}
    lines = aidc.text(*asking).splitlines()
    assert f"pin     {src} to {dst}: {port}, else {other}" in lines
    assert f"route   {src}/32: a-l0:1" in lines
    assert {"src": src, "dst": dst, "port": port, "alternates": [other]} in aidc.json(*asking)[
        "pins"
    ]


def test_a_spine_has_a_detour_for_its_only_way_down(client):
    down = next(route for route in client.get_intent("a-s0").routes if route.ports == ["a-s0:1"])
    assert down.detour.port not in ("", "a-s0:1")
    assert down.detour.dscp in (7, 9)


def test_an_unknown_switch_is_refused_with_a_hint(aidc, embedded):
    said = aidc.refusal("paths", "--switch", "a-l00", "--server", embedded.address)
    assert "no switch is named 'a-l00'" in said
    assert "a-l0" in said.partition("'a-l00'")[2]
