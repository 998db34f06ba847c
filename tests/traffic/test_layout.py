import pytest
from hypothesis import given
from hypothesis import strategies as st

from aidc import schema
from aidc.job import AXES, Parallelism
from aidc_te.traffic.layout import lay_out
from tests.support.traffic_cases import refusal


def groups(axis, world, **fields):
    return lay_out(schema.read(Parallelism, fields), world, "ep" in fields).groups(axis).tolist()


def test_megatrons_default_order():
    assert groups("tp", 16, tp=2, pp=4)[:2] == [[0, 1], [2, 3]]
    assert groups("dp", 16, tp=2, pp=4)[:3] == [[0, 2], [1, 3], [4, 6]]
    assert groups("pp", 16, tp=2, pp=4)[0] == [0, 4, 8, 12]


@pytest.mark.parametrize(
    "order", ["tp-dp-pp", "deepspeed", "device_mesh", "DeviceMesh(pp, dp, tp)"]
)
def test_orders_that_end_with_the_pipeline(order):
    found = groups("dp", 24, tp=2, pp=4, order=order)
    assert (found[0], found[-1]) == ([0, 2, 4], [19, 21, 23])


def test_llama_3_puts_data_parallelism_last():
    assert groups("dp", 16, tp=2, cp=2, pp=2, order="llama3")[0] == [0, 8]
    assert groups("cp", 16, tp=2, cp=2, pp=2, order="llama3")[0] == [0, 2]


def test_experts_have_a_layout_of_their_own_on_the_same_ranks():
    degrees = {"tp": 2, "pp": 4, "ep": 16, "etp": 1}
    assert groups("ep", 64, **degrees)[1] == list(range(16, 32))
    assert len(groups("dp", 64, **degrees)[0]) == 8
    assert groups("edp", 128, **degrees)[0] == [0, 16]
    assert groups("ep", 16, tp=2, ep=4)[:2] == [[0, 2, 4, 6], [1, 3, 5, 7]]


@given(st.permutations(AXES), st.lists(st.integers(1, 3), min_size=4, max_size=4))
def test_a_group_differs_in_one_digit_of_the_rank(order, counts):
    sizes = dict(zip(("tp", "cp", "dp", "pp"), counts, strict=True), ep=1)
    world = counts[0] * counts[1] * counts[2] * counts[3]
    layout = lay_out(Parallelism(**sizes, order="-".join(order)), world, has_experts=False)
    stride = 1
    for axis in order:
        if axis != "ep":
            firsts = [rank for rank in range(world) if rank // stride % sizes[axis] == 0]
            wanted = [[first + n * stride for n in range(sizes[axis])] for first in firsts]
            assert layout.groups(axis).tolist() == wanted
        stride *= sizes[axis]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"tp": 8, "pp": 3}, "parallelism: tp 8 x pp 3 = 24 does not divide the 32 GPUs"),
        ({"tp": 2, "pp": 4, "ep": 16, "etp": 1}, "ep 16 x pp 4 = 64 does not divide"),
        ({"tp": 2, "dp": 4}, "parallelism.dp: 32 GPUs give dp 16, not 4"),
        ({"cp": 2, "order": "tp-dp-pp"}, "parallelism.order: tp-dp-pp leaves out cp"),
        ({"pp": 2, "ep": 4, "order": "llama3"}, "another pipeline stage"),
        ({"order": "tp-tp"}, "order: 'tp-tp' is not an order"),
    ],
)
def test_an_impossible_layout_is_refused_by_name(fields, message):
    assert message in refusal(groups, "dp", 32, **fields)
