"""Counts what a request holds in its wire bytes, before protobuf builds any of it.

An empty list item takes two bytes on the wire and about a hundred once it is parsed, so a limit on
a request's size does not limit its cost. This walk over the bytes keeps only counts. It refuses:

- a list with too many items, in any message of any RPC;
- a text that is too long;
- a flood of fields that are unknown, sent again and again, or scattered among others;
- a list of records in which one of a sample, such as every 1,024th flow, is itself refused.

It does not look inside small list items, so a request that passes must still be read in full.
"""

import re
from collections import Counter
from functools import cache, lru_cache
from typing import Any

from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from aidc.errors import InputError, KeyPath, Problem
from aidc.hostlist import MAX_HOSTS
from aidc.job import MAX_COLLECTIVES, MAX_FLOWS, MAX_RANKS, Job
from aidc.topology import MAX_LINKS, MAX_NODES, Topology
from aidc.v1 import job_pb2, topology_pb2
from aidc.wire import from_message, records_in

SMALL_REQUEST_BYTES = 2**16
"""A request or a list item of up to this size is too small to be worth counting."""
MAX_TEXT_BYTES = 2**22
MAX_STEPS = 100_000
"""Fields that are looked at one by one. A list that is written in one piece takes few steps."""
DEFAULT_MAX_ITEMS = 2**16
MAX_ITEMS = {
    "aidc.v1.AttachHostRequest.counters": 4096,
    "aidc.v1.Collective.ranks": MAX_RANKS,
    "aidc.v1.Constraints.free": MAX_HOSTS,
    "aidc.v1.Constraints.without": MAX_HOSTS,
    "aidc.v1.Inference.decode": MAX_HOSTS,
    "aidc.v1.Inference.prefill": MAX_HOSTS,
    "aidc.v1.Job.collectives": MAX_COLLECTIVES,
    "aidc.v1.Job.connections": MAX_FLOWS,
    "aidc.v1.Job.flows": MAX_FLOWS,
    "aidc.v1.Job.hosts": MAX_HOSTS,
    "aidc.v1.Job.observed": MAX_FLOWS,
    "aidc.v1.Job.rank_map": MAX_RANKS,
    "aidc.v1.RenewJobsRequest.names": 1_000_000,
    "aidc.v1.Storage.hosts": MAX_HOSTS,
    "aidc.v1.SyncJobsRequest.live": 1_000_000,
    "aidc.v1.Topology.links": MAX_LINKS,
    "aidc.v1.Topology.nodes": MAX_NODES,
}

_DOCUMENTS = {job_pb2.Job.DESCRIPTOR: Job, topology_pb2.Topology.DESCRIPTOR: Topology}
"""The path of a fault starts at one of these, as it does in the file that the user wrote."""
_RECORDS = {
    descriptor: kind
    for document, document_kind in _DOCUMENTS.items()
    for descriptor, kind in records_in(document_kind, document)
}

# Protobuf's wire types.
_VARINT, _DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}
_CONTINUATION_BYTES = bytes(range(0x80, 0x100))

_SHORT_ITEM_BYTES = 1023
"""Items of up to this size are counted by a pattern. A request can hold few longer ones."""
_RUN_ITEMS = 1024


def check_counts(data: bytes, descriptor: Any) -> int:
    """Raise InputError or DecodeError if the request is refused. Returns the steps it took."""
    walk = _Walk(data)
    try:
        walk.message(descriptor, 0, len(data), (), Counter())
    except IndexError:
        raise DecodeError("the request ends within a field") from None
    return walk.steps


def max_items(field: Any) -> int:
    return MAX_ITEMS.get(field.full_name, DEFAULT_MAX_ITEMS)


class _Walk:
    def __init__(self, data: bytes) -> None:
        self._data, self.steps = data, 0
        self._next_sample: Counter[KeyPath] = Counter()

    def message(self, kind: Any, at: int, end: int, path: KeyPath, counts: Counter[Any]) -> None:
        """Parts of one message merge when they are parsed, so they share their `counts`."""
        fields, path = _fields(kind), () if kind in _DOCUMENTS else path
        while at < end:
            self._step()
            first = at
            tag, start, at = self._field(at, end)
            if (field := fields.get(tag >> 3)) is None:
                continue
            place = (*path, field.name)
            if tag & 7 != _DELIMITED:
                counts[place] += 1
            elif not field.is_repeated:
                self._value(field, start, at, place, counts)
            elif field.is_packed:
                counts[place] += self._packed_items(field, start, at)
            else:
                at, counts[place] = self._list(field, first, end, place, counts[place])
            if counts[place] > (most := max_items(field)):
                raise InputError.at(*place, cause=f"has too many items; the limit is {most:,}")

    def _value(self, field: Any, start: int, end: int, path: KeyPath, counts: Counter[Any]) -> None:
        if field.message_type:
            self.message(field.message_type, start, end, path, counts)
        elif end - start > MAX_TEXT_BYTES:
            raise InputError.at(*path, cause=f"has a text of over {MAX_TEXT_BYTES:,} bytes")

    def _list(self, field: Any, at: int, end: int, path: KeyPath, count: int) -> tuple[int, int]:
        """Count the adjacent items that start here. Returns where they end, and the new count."""
        data, most, kind = self._data, max_items(field), field.message_type
        tag = data[at : self._varint(at)[1]]
        short_item, run = _patterns(tag)
        while count <= most and data.startswith(tag, at, end):
            size, start = self._varint(at + len(tag))
            if (at := start + size) > end:
                raise DecodeError("an item outruns its message")
            if size <= _SHORT_ITEM_BYTES:
                self._step()
            elif size > SMALL_REQUEST_BYTES:
                self._value(field, start, at, (*path, count), Counter())
            if count >= self._next_sample[path] and kind in _RECORDS:
                self._next_sample[path] = count + _RUN_ITEMS
                self._read_sample(kind, start, at, (*path, count))
            count += 1
            if found := run.match(data, at, end):
                count, at = count + len(short_item.findall(data, at, found.end())), found.end()
        return at, count

    def _read_sample(self, kind: Any, start: int, end: int, path: KeyPath) -> None:
        if end - start > len(self._data) / 8:
            return  # To read so much twice would slow a good request.
        try:
            from_message(GetMessageClass(kind).FromString(self._data[start:end]), _RECORDS[kind])
        except InputError as error:
            above = () if kind in _DOCUMENTS else path
            found = (Problem(each.cause, (*above, *each.path)) for each in error.problems)
            raise InputError(*found) from None

    def _packed_items(self, field: Any, start: int, end: int) -> int:
        """The API packs only whole numbers, each of which ends in its one byte below 0x80."""
        # No number takes over ten bytes, so a longer list is over its limit without being copied.
        numbers = self._data[start : min(end, start + 10 * (max_items(field) + 1))]
        return max(len(numbers.translate(None, _CONTINUATION_BYTES)), len(numbers) // 10)

    def _field(self, at: int, end: int) -> tuple[int, int, int]:
        """The tag of the field that starts here, and where its value starts and ends."""
        tag, start = self._varint(at)
        if (wire_type := tag & 7) == _DELIMITED:
            length, start = self._varint(start)
            stop = start + length
        elif wire_type == _VARINT:
            stop = self._varint(start)[1]
        elif wire_type in _FIXED_BYTES:
            stop = start + _FIXED_BYTES[wire_type]
        else:
            raise DecodeError(f"proto3 has no wire type {wire_type}")
        if stop > end or not tag >> 3:
            raise DecodeError("a field has no number, or outruns its message")
        return tag, start, stop

    def _varint(self, at: int) -> tuple[int, int]:
        """The number that starts here, and where it ends."""
        if (byte := self._data[at]) < 0x80:
            return byte, at + 1
        value = 0
        for count in range(10):
            value |= ((byte := self._data[at + count]) & 0x7F) << 7 * count
            if byte < 0x80:
                return value, at + count + 1
        raise DecodeError("a number has over ten bytes")

    def _step(self) -> None:
        self.steps += 1
        if self.steps > MAX_STEPS:
            cause = f"the request has over {MAX_STEPS:,} fields that are unknown or scattered"
            raise InputError.at(cause=cause)


@cache
def _fields(descriptor: Any) -> dict[int, Any]:
    return dict(descriptor.fields_by_number)


@lru_cache(64)
def _patterns(tag: bytes) -> tuple[re.Pattern[bytes], re.Pattern[bytes]]:
    """A short item, and a run of them. These are many times faster than a loop in Python."""
    # A length's first byte has its low seven bits. If its top bit is set, the rest follow.
    rest = b"|".join(b"\\x%02x.{%d}" % (n, n << 7) for n in range(1, (_SHORT_ITEM_BYTES >> 7) + 1))
    one_byte = (b"\\x%02x.{%d}" % (low, low) for low in range(0x80))
    two_bytes = (b"\\x%02x(?:%s).{%d}" % (0x80 | low, rest, low) for low in range(0x80))
    item = b"(?s:%s(?:%s))" % (re.escape(tag), b"|".join((*one_byte, *two_bytes)))
    return re.compile(item), re.compile(b"%s{1,%d}+" % (item, _RUN_ITEMS - 1))
