"""The one place where a file's bytes become text."""

import json
import sys
from pathlib import Path

from aidc.errors import InputError, Problem
from aidc.units import SIZE

MAX_FILE_BYTES = 256_000_000

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_text(path: str | Path) -> str:
    """A file's text with Unix line ends, from UTF-8, UTF-16 or UTF-32. ``-`` is standard input."""
    file = str(path)
    try:
        if file == "-":
            raw = sys.stdin.buffer.read(MAX_FILE_BYTES + 1)
        else:
            with Path(path).open("rb") as stream:
                raw = stream.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(Problem(f"cannot read it: {error.strerror}", file=file)) from None
    if len(raw) > MAX_FILE_BYTES:
        raise InputError(Problem(f"larger than {SIZE.format(MAX_FILE_BYTES)}", file=file))
    if raw.startswith(_WORKBOOKS):
        raise InputError(Problem("a workbook or an archive; save it as CSV", file=file))
    try:
        text = raw.decode(json.detect_encoding(raw))
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InputError(Problem("not UTF-8 text; save it as UTF-8", (), file, line)) from None
    # Joining files leaves byte-order marks in the middle, and DOS ends a file with Ctrl-Z.
    text = text.replace("\ufeff", "").rstrip("\x1a\0")
    if "\0" in text:
        raise InputError(Problem("not a text file", file=file))
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\N{NO-BREAK SPACE}", " ")
