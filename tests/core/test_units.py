import pytest

from aidc.units import DURATION, LENGTH, RATE, SIZE, count_of


@pytest.mark.parametrize(
    ("dimension", "text", "value"),
    [
        *((RATE, text, 4e11) for text in ("400G", "400 Gb/s", "400gbps", "400GbE", "4e11", 4e11)),
        (RATE, "100mbps", 1e8),
        (SIZE, "64MB", 64e6),
        (SIZE, "1GiB", 2**30),
        (SIZE, "1_000", 1000),
        (DURATION, "20ms", 0.02),
        (DURATION, "0.1ms", 1e-4),
        (DURATION, "100 µs", 1e-4),
        (LENGTH, "120km", 120e3),
    ],
)
def test_spellings(dimension, text, value):
    assert dimension.parse(text) == value


@pytest.mark.parametrize(
    ("dimension", "text", "cause"),
    [
        (RATE, "50GB/s", "bits or bytes"),
        (SIZE, "1Gb", "bits or bytes"),
        (RATE, "1,6T", "decimals with a point"),
        (RATE, "20ms", "not a rate"),
        (RATE, "1e999", "finite"),
        (RATE, 10**400, "finite"),
        (RATE, True, "expected a rate"),
        (DURATION, "-1ms", "not negative"),
    ],
)
def test_refusals(dimension, text, cause):
    with pytest.raises(ValueError, match=cause):
        dimension.parse(text)


def test_format():
    assert RATE.format(1.6e12) == "1.6 Tbit/s"
    assert DURATION.format(0.0004) == "400 µs"
    assert DURATION.format(1e-6) == "1 µs"
    assert SIZE.format(0) == "0 B"


def test_a_noun_agrees_with_its_count():
    counts = [(0, "flow"), (1, "packet"), (2, "leaf"), (2048, "switch")]
    expected = ["0 flows", "1 packet", "2 leaves", "2,048 switches"]
    assert [count_of(*count) for count in counts] == expected
