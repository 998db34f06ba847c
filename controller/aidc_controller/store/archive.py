"""A set of writes as one compressed, checksummed string: an entry of a log, or a backup."""

import struct
import zlib
from collections.abc import Iterator, Mapping

MAX_BYTES = 2**32
"""Uncompressed."""

_LENGTHS = struct.Struct("!Iq")
_DELETED = -1


def encode(writes: Mapping[str, bytes | None]) -> bytes:
    return zlib.compress(b"".join(_pieces(writes)), level=1)


def decode(archive: bytes) -> dict[str, bytes | None]:
    """Raises ValueError if it is damaged or cut short."""
    inflater = zlib.decompressobj()
    try:
        data = inflater.decompress(archive, MAX_BYTES)
        if not inflater.eof or inflater.unused_data:
            raise ValueError("it does not end where it should")
        return dict(_writes(data))
    except (zlib.error, struct.error):
        raise ValueError("its contents are garbled") from None


def applied(contents: Mapping[str, bytes], writes: Mapping[str, bytes | None]) -> dict[str, bytes]:
    return {key: value for key, value in {**contents, **writes}.items() if value is not None}


def difference(old: Mapping[str, bytes], new: Mapping[str, bytes]) -> dict[str, bytes | None]:
    """The writes that, `applied` to the old contents, give the new."""
    changed = {key: value for key, value in new.items() if old.get(key) != value}
    return {**dict.fromkeys(key for key in old if key not in new), **changed}


def _pieces(writes: Mapping[str, bytes | None]) -> Iterator[bytes]:
    for key, value in writes.items():
        name = key.encode()
        yield _LENGTHS.pack(len(name), _DELETED if value is None else len(value)) + name
        yield value or b""


def _writes(data: bytes) -> Iterator[tuple[str, bytes | None]]:
    place = 0
    while place < len(data):
        key_length, length = _LENGTHS.unpack_from(data, place)
        start = place + _LENGTHS.size + key_length
        if start + length > len(data):
            raise ValueError("it does not end where it should")
        key, place = data[start - key_length : start].decode(), start + max(length, 0)
        yield key, None if length == _DELETED else data[start:place]
