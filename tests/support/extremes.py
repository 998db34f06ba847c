"""Extreme numbers, small valid inputs to put them in, and how to judge what comes back."""

import dataclasses
import math
import os
import random
import re
import signal
import traceback
import typing
import warnings
from collections.abc import Mapping
from contextlib import contextmanager

from typer.testing import CliRunner

from aidc import schema
from aidc.errors import AidcError
from aidc.fields import LARGEST, SMALLEST
from aidc.formats import compact
from aidc_cli.app import app

REALS = (0.0, -1.0, 5e-324, SMALLEST, 1.0, LARGEST, 1e308, math.inf, -math.inf, math.nan)
WHOLES = (0, -1, 1, -(2**31), 2**31 - 1, 2**32 - 1, 2**60, -(2**63), 2**63 - 1, 2**64 - 1)
ENDS = (SMALLEST, 1, LARGEST, 2**31 - 1, 2**60)
"""Those at the ends of ranges. They are mostly accepted, and so cost a plan or prediction each."""
DEADLINE_SECONDS = 60

_SITE = {"leaves": 2, "hosts_per_leaf": 1, "spines": 2, "gateways": 1}
COMPACT = {
    "capacity": 400e9,
    "sites": [{"name": "a", **_SITE}, {"name": "b", **_SITE}],
    "long_links": [{"links": 2, "length": 1e4}],
}
TOPOLOGY = compact.expand(schema.read(compact.Fabric, COMPACT))

_HOSTS = "a-h[0-1],b-h[0-1]"
_PAIR = {"src": "a-h0:eth0", "dst": "b-h0:eth0"}
_SHAPE = {"layers": 4, "hidden": 64, "heads": 4, "ffn": 64, "vocabulary": 64}
_EXPERTS = {"count": 4, "active": 1, "ffn": 64}
_LATENT = {"kv_rank": 8, "key_dim": 8, "rotary_dim": 8, "value_dim": 8}
_DEVICES = {"src": {"host": "a-h0", "index": 0}, "dst": {"host": "b-h0", "index": 0}}
_JOBS = {
    "training": {
        "hosts": _HOSTS,
        "parallelism": {"pp": 2},
        "training": {"global_batch": 4, "sequence": 64},
        "shape": {**_SHAPE, "experts": _EXPERTS, "latent": _LATENT},
    },
    "collectives": {"hosts": _HOSTS, "collectives": [{"op": "all-reduce", "bytes": 10**5}]},
    "flows": {"flows": [{**_PAIR, "bytes": 10**5}], "connections": [_PAIR], "period": 1e-3},
    "storage": {"hosts": "a-h0", "storage": {"hosts": "b-h0"}, "shape": _SHAPE, "period": 1},
    "inference": {
        "inference": {"prefill": "a-h0", "decode": "b-h0", "prompt": 64},
        "shape": _SHAPE,
        "period": 1,
    },
    "observed": {"observed": [_DEVICES]},
}
JOBS = [{"name": name, **job} for name, job in _JOBS.items()]
"""One of each kind, as in a file. Between them they hold every part that a job can have."""

RIVAL = {"name": "rival", "tenant": "other", "period": 1e-3, "flows": [{**_PAIR, "bytes": 10**5}]}
"""It shares links with each of the others, so that weights and minimums count."""


def some(cases, count, seed):
    """A seeded sample, or all of the cases if AIDC_ALL_EXTREMES is set."""
    cases = list(cases)
    if os.environ.get("AIDC_ALL_EXTREMES") or len(cases) <= count:
        return cases
    return random.Random(str(seed)).sample(cases, count)


def is_finite(text):
    """Whether some output holds no infinity or nan, as Python, JSON or protobuf writes it."""
    return not re.search(r"\b(inf|infinity|nan)\b", text, re.I)


# These refusals are about several numbers together, and name the others or their total.
_JOINT_LIMITS = (
    "the limit is",
    "larger than 1 EiB",
    "faults: simulate",
    "does not divide",
    "free hosts",
    "unknown host",
)


def keys_in(path):
    return [step for step in path if isinstance(step, str)]


def names(refusal, path):
    """Whether a refusal names the field, a record that holds it, or a limit on the whole."""
    refusal = re.sub(r"/\S*/", "", refusal)
    keys = (re.sub("_(bps|bytes|seconds|metres)$", "", key) for key in keys_in(path))
    words = (*keys, *_JOINT_LIMITS)
    return any(re.search(word.replace("_", "[-_ ]"), refusal, re.I) for word in words)


def numeric_keys(kind, path=()):
    """Each number in a file that this type reads: its path, and the values to try there.

    In a path, `list` stands for every item of a list, and `dict` for every value of a mapping.
    """
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if kind in (int, float):
        yield path, REALS if kind is float else (*WHOLES, 5e-324, 1e308, math.inf, math.nan)
    elif dataclasses.is_dataclass(kind):
        for key, hint in typing.get_type_hints(kind).items():
            yield from numeric_keys(hint, (*path, key))
    elif origin is Mapping:
        yield from numeric_keys(arguments[1], (*path, dict))
    elif origin is tuple:
        yield from numeric_keys(arguments[0], (*path, list))
    else:
        for argument in arguments:
            yield from numeric_keys(argument, path)


def _interrupt(*_):
    raise RuntimeError(f"over {DEADLINE_SECONDS} s")


@contextmanager
def strictly():
    """Raise an error at an overflow or a nan in numpy, and at the deadline, in CPU time."""
    previous = signal.signal(signal.SIGPROF, _interrupt)
    signal.setitimer(signal.ITIMER_PROF, DEADLINE_SECONDS)
    try:
        with warnings.catch_warnings(action="error", category=RuntimeWarning):
            yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, previous)


def fault_of(words, path):
    """Run `aidc` in this process. Returns what it did wrong with the number at `path`, or None."""
    with strictly():
        done = CliRunner().invoke(app, [*map(str, words), "--output", "json"])
    if not isinstance(done.exception, AidcError | SystemExit | None):
        return "".join(traceback.format_exception(done.exception)[-3:])
    if not is_finite(done.stdout):
        return "the result is not finite"
    # After a result, an error is a verdict on it, such as a minimum rate that cannot be met.
    refusal = f"{done.exception} {done.stderr}" if done.exit_code and not done.stdout else None
    return refusal if refusal and not names(refusal, path) else None


def assert_none(faults):
    found = list(faults)
    assert not found, "\n".join(found)
