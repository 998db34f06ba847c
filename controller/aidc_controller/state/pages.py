"""A plan cut into jobs and pages, so that an edit encodes and stores only the pages that differ.

The planner hands back the very objects of the flows that it left alone, which makes comparing
pages cheap. Nothing depends on that for being right.

What is encoded here is also checked, so that no plan is stored that could not be read again.
"""

import math
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain, groupby, zip_longest
from operator import attrgetter, itemgetter
from typing import NamedTuple

import numpy as np
from google.protobuf.message import DecodeError

from aidc.errors import AidcError, InputError
from aidc.fields import Port
from aidc.operations import SpareNic
from aidc.plan import Plan, PlannedFlow, Summary, Unrouted
from aidc.status import ControllerError, Reason
from aidc.topology import Topology
from aidc.v1 import plan_pb2
from aidc.wire import from_message, to_message
from aidc_controller.state.stored import JobRecord, pack, unpack
from aidc_te.flows import Ints
from aidc_te.planning.ledger import Ledger

PAGE_FLOWS = 64

_NO_SUMMARY = plan_pb2.Plan(summary=plan_pb2.Summary()).SerializeToString()
_route = attrgetter(
    "src", "dst", "path", "whole_path", "queue_pair", "source_port", "pinned", "pinned_ports"
)
_paths = attrgetter("path", "whole_path", "pinned_ports")
_rates = attrgetter(
    *(f.name for f in plan_pb2.PlannedFlow.DESCRIPTOR.fields if f.type == f.TYPE_DOUBLE)
)


class UnreadablePlanError(AidcError):
    """Part of a stored plan cannot be read. The message says which, and why."""


@dataclass(frozen=True)
class _Flows:
    """The one field of a Plan message that a page has."""

    flows: tuple[PlannedFlow, ...]


class Page(NamedTuple):
    flows: tuple[PlannedFlow, ...]
    message: bytes
    """A Plan message with these flows alone."""
    switches: frozenset[str]


class Share(NamedTuple):
    """One job's part of a plan."""

    pages: tuple[Page, ...] = ()
    unrouted: tuple[Unrouted, ...] = ()
    fault: str = ""

    @property
    def flows(self) -> Iterator[PlannedFlow]:
        return chain.from_iterable(page.flows for page in self.pages)

    @property
    def messages(self) -> tuple[bytes, ...]:
        pairs = [to_message(pair, plan_pb2.Unrouted) for pair in self.unrouted]
        rest = [plan_pb2.Plan(unrouted=pairs).SerializeToString()] if pairs else []
        return *(page.message for page in self.pages), *rest


def shares(
    plan: Plan, jobs: Collection[str], spares: Sequence[SpareNic], earlier: Mapping[str, Share]
) -> dict[str, Share]:
    flows = {job: tuple(own) for job, own in groupby(plan.flows, attrgetter("job"))}
    pages = {
        job: tuple(_pages(flows.get(job, ()), earlier.get(job, Share()).pages)) for job in jobs
    }
    return _with_faults(pages, plan, spares)


def patched_shares(
    overview: Plan, ledger: Ledger, spares: Sequence[SpareNic], earlier: Mapping[str, Share]
) -> dict[str, Share]:
    """As `shares`, but only the flows that the ledger has changed are looked at."""
    pages = {job: earlier.get(job, Share()).pages for job in ledger.entries}
    for job, rows in ledger.changed.items():
        flows = ledger.flows_of(job, rows)
        if len(rows) == len(ledger.entries[job]):
            pages[job] = tuple(_pages(flows, pages[job]))
        else:
            pages[job] = _patched(pages[job], rows, flows)
    return _with_faults(pages, overview, spares)


def _patched(pages: Sequence[Page], rows: Ints, flows: Sequence[PlannedFlow]) -> tuple[Page, ...]:
    """With other flows in some rows. These are counted across the pages, and are in order."""
    new, firsts = list(pages), np.cumsum([0, *(len(page.flows) for page in pages)])
    numbers = np.searchsorted(firsts, rows, "right") - 1
    changes = zip(numbers.tolist(), (rows - firsts[numbers]).tolist(), flows, strict=True)
    for number, own in groupby(changes, itemgetter(0)):
        held, message = list(pages[number].flows), plan_pb2.Plan.FromString(pages[number].message)
        for _, place, flow in own:
            held[place] = flow
            message.flows[place].CopyFrom(to_message(flow, plan_pb2.PlannedFlow))
        new[number] = _checked_page(tuple(held), message)
    return tuple(new)


def _with_faults(
    pages: Mapping[str, tuple[Page, ...]], plan: Plan, spares: Sequence[SpareNic]
) -> dict[str, Share]:
    unrouted = defaultdict(list)
    for pair in plan.unrouted:
        unrouted[pair.job].append(pair)
    faults = {shortfall.job: str(shortfall) for shortfall in plan.shortfalls}
    faults |= {job: no_route(pairs, spares) for job, pairs in unrouted.items()}
    return {
        job: Share(own, tuple(unrouted[job]), faults.get(job, "")) for job, own in pages.items()
    }


def stored_share(messages: Iterable[bytes], earlier: Share) -> Share:
    """The share that gave these messages, but for its fault. Known pages are not read again."""
    known = {page.message: page for page in earlier.pages}
    pages: list[Page] = []
    unrouted: list[Unrouted] = []
    for message in messages:
        if message in known:
            pages.append(known[message])
            continue
        part = _decoded(plan_pb2.Plan.FromString(_NO_SUMMARY + message))
        unrouted += part.unrouted
        if part.flows:
            pages.append(_page(part.flows, message))
    return Share(tuple(pages), tuple(unrouted))


def checked_share(name: str, record: JobRecord, topology: Topology, earlier: Share) -> Share:
    """As `stored_share`, for pages that come from a store. Raises UnreadablePlanError."""
    with _reading(f"the plan of job {name}"):
        share, known = stored_share(record.pages, earlier), set(map(id, earlier.pages))
        if not all(record.pages) or sum(len(page.flows) for page in share.pages) != record.flows:
            raise InputError.at(cause="some of its flows are missing")
        for flows in (page.flows for page in share.pages if id(page) not in known):
            is_whole = all(flow.job == name and flow.path and flow.phase for flow in flows)
            ends = (map(attrgetter(end), flows) for end in ("src", "dst"))
            if not is_whole or not topology.link.keys() >= _ports(flows).union(*ends):
                raise InputError.at(cause="a flow is not of this job and topology")
    return share


def overview_of(plan: Plan) -> bytes:
    """A Plan message with all that is in no job's share."""
    overview = pack(replace(plan, flows=(), unrouted=()), plan_pb2.Plan)
    with _reading_back():
        unpack(overview, plan_pb2.Plan, Plan)
    return overview


def stored_overview(overview: bytes) -> Plan:
    with _reading("the plan's summary"):
        return unpack(overview, plan_pb2.Plan, Plan)


def rerouted(before: Mapping[str, Share], after: Mapping[str, Share]) -> list[PlannedFlow]:
    """The old and the new form of each flow that came, went, moved or was bound to a port."""
    moved: list[PlannedFlow] = []
    for job in before.keys() | after.keys():
        old, new = (side.get(job, Share()).pages for side in (before, after))
        for a, b in zip_longest(old, new) if old is not new else ():
            if a is not b:
                for x, y in zip_longest(a.flows if a else (), b.flows if b else ()):
                    if x is not y and not (x and y and _route(x) == _route(y)):
                        moved.extend(filter(None, (x, y)))
    return moved


def no_route(pairs: Sequence[Unrouted], spares: Sequence[SpareNic] = ()) -> str:
    others = f", nor for {len(pairs) - 1:,} more of its NIC pairs" if pairs[1:] else ""
    ends = (pairs[0].src, pairs[0].dst)
    advice = "".join(f"; use {s.use} in place of {s.failed}" for s in spares if s.failed in ends)
    return f"no route from {pairs[0].src} to {pairs[0].dst}{others}{advice}"


def _pages(flows: tuple[PlannedFlow, ...], earlier: Sequence[Page]) -> Iterator[Page]:
    for number, start in enumerate(range(0, len(flows), PAGE_FLOWS)):
        own = flows[start : start + PAGE_FLOWS]
        if number < len(earlier) and earlier[number].flows == own:
            yield earlier[number]
        else:
            yield _checked_page(own, to_message(_Flows(own), plan_pb2.Plan))


def _checked_page(flows: tuple[PlannedFlow, ...], message: plan_pb2.Plan) -> Page:
    page = _page(flows, message.SerializeToString())
    # Reading a page costs more than making it, and only its rates can be unreadable.
    if not _has_finite_rates(flows):
        with _reading_back():
            stored_share([page.message], Share())
    return page


def _decoded(page: plan_pb2.Plan) -> Plan:
    """As `from_message`, and ten times as fast. It leaves the names to `checked_share`."""
    flows = tuple(map(_flow, page.flows))
    is_plain = not page.unrouted and _has_finite_rates(flows)
    return Plan(Summary(), flows) if is_plain else from_message(page, Plan)


def _flow(message: plan_pb2.PlannedFlow) -> PlannedFlow:
    # A large plan names each port many times.
    path, has = tuple(map(sys.intern, message.path)), message.HasField
    return PlannedFlow(
        sys.intern(message.job),
        sys.intern(message.phase),
        sys.intern(message.src),
        sys.intern(message.dst),
        message.bytes,
        message.rate_bps,
        path,
        message.ceiling_bps if has("ceiling_bps") else None,
        message.queue_pair if has("queue_pair") else None,
        message.source_port if has("source_port") else None,
        message.pinned or not has("pinned"),
        tuple(message.whole_path) or None,
        tuple(message.pinned_ports) or None,
    )


def _has_finite_rates(flows: Iterable[PlannedFlow]) -> bool:
    return math.isfinite(sum(filter(None, chain.from_iterable(map(_rates, flows)))))


@contextmanager
def _reading(what: str) -> Iterator[None]:
    try:
        yield
    except (DecodeError, InputError) as error:
        cause = error.problems[0] if isinstance(error, InputError) else "it is garbled"
        raise UnreadablePlanError(f"{what} cannot be read ({cause})") from None


@contextmanager
def _reading_back() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        message = f"the new plan could not be read back ({error.problems[0]}); nothing changed"
        raise ControllerError(Reason.PLANNER_FAILED, message) from None


def _page(flows: tuple[PlannedFlow, ...], message: bytes) -> Page:
    return Page(flows, message, frozenset(switches_of(flows)))


def switches_of(flows: Sequence[PlannedFlow]) -> set[str]:
    steered = _ports(flows).difference(map(attrgetter("src"), flows))
    return {port.partition(":")[0] for port in steered}


def _ports(flows: Iterable[PlannedFlow]) -> set[Port]:
    return set().union(*filter(None, chain.from_iterable(map(_paths, flows))))
