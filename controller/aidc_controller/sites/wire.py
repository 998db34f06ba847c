"""Between reports and counters as the controller holds them, and their messages."""

import zlib

import numpy as np
from google.protobuf.message import DecodeError

from aidc_controller.sites import site_pb2 as api
from aidc_flowctl.accounting.counters import Ints
from aidc_flowctl.accounting.port_counts import PortCounts, PortReading

MAX_REPORT_BYTES = 2**26
_INT64 = np.dtype("<i8")
_LACKING = -1


def pack_report(report: api.Report) -> bytes:
    return zlib.compress(report.SerializeToString(), level=1)


def unpack_report(data: bytes) -> api.Report | None:
    """None if it is no report."""
    inflater = zlib.decompressobj()
    try:
        report = api.Report.FromString(inflater.decompress(data, MAX_REPORT_BYTES))
    except (zlib.error, DecodeError):
        return None
    return report if inflater.eof else None


def pack_counts(counts: Ints) -> bytes:
    return counts.astype(_INT64).tobytes()


def unpack_counts(data: bytes, columns: int) -> Ints:
    """Raises ValueError if the rows are not whole."""
    return np.frombuffer(data, _INT64).reshape(-1, columns).astype(np.int64)


def pack_reading(reading: PortReading, asked_at: float) -> api.Answer:
    """`asked_at` is by the clock that the reading's times are from."""
    counts = (n for row in reading.counts.values() for n in row)
    numbers = (_LACKING if n is None else n & (2**63 - 1) for n in counts)
    return api.Answer(
        counts=pack_counts(np.fromiter(numbers, np.int64)),
        ports=reading.counts,
        lifetimes=(str(reading.lifetimes.get(port)) for port in reading.counts),
        down_ports=reading.down,
        age_seconds=max(asked_at - reading.earliest, 0),
    )


def unpack_reading(answer: api.Answer, owner: object, asked_at: float, now: float) -> PortReading:
    """Another `owner` numbers lifetimes afresh. Raises ValueError if the answer is malformed."""
    rows = unpack_counts(answer.counts, len(PortCounts._fields)).tolist()
    counts = (PortCounts(*[None if n == _LACKING else n for n in row]) for row in rows)
    return PortReading(
        asked_at - answer.age_seconds,
        now,
        dict(zip(answer.ports, counts, strict=True)),
        {port: (owner, each) for port, each in zip(answer.ports, answer.lifetimes, strict=True)},
        set(answer.down_ports),
    )
