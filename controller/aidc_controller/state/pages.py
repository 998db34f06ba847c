"""A plan cut into jobs and pages, so that an edit encodes and stores only the pages that differ.

The planner hands back the very objects of the flows that it left alone, which makes comparing
pages cheap. Nothing depends on that for being right.

What is encoded here is also checked, so that no plan is stored that could not be read again.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, groupby, zip_longest
from operator import attrgetter
from typing import NamedTuple

from google.protobuf.message import DecodeError

from aidc.errors import AidcError, InputError
from aidc.operations import SpareNic
from aidc.plan import Plan, PlannedFlow, Unrouted
from aidc.status import ControllerError, Reason
from aidc.topology import Topology, node_of
from aidc.v1 import plan_pb2
from aidc.wire import from_message, to_message
from aidc_controller.state.stored import JobRecord, pack, unpack

PAGE_FLOWS = 64

_NO_SUMMARY = plan_pb2.Plan(summary=plan_pb2.Summary()).SerializeToString()
_route = attrgetter(
    "src", "dst", "path", "whole_path", "queue_pair", "source_port", "pinned", "pinned_ports"
)
_rates = attrgetter(
    *(f.name for f in plan_pb2.PlannedFlow.DESCRIPTOR.fields if f.type == f.TYPE_DOUBLE)
)


class UnreadablePlanError(AidcError):
    """Part of a stored plan cannot be read. The message says which, and why."""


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
    unrouted = defaultdict(list)
    for pair in plan.unrouted:
        unrouted[pair.job].append(pair)
    faults = {shortfall.job: str(shortfall) for shortfall in plan.shortfalls}
    faults |= {job: no_route(pairs, spares) for job, pairs in unrouted.items()}
    return {
        job: Share(
            tuple(_pages(flows.get(job, ()), earlier.get(job, Share()).pages)),
            tuple(unrouted[job]),
            faults.get(job, ""),
        )
        for job in jobs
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
        part = from_message(plan_pb2.Plan.FromString(_NO_SUMMARY + message), Plan)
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
        for flow in (flow for page in share.pages if id(page) not in known for flow in page.flows):
            ports = {flow.src, flow.dst, *flow.path[:1], *flow.steered_ports}
            if flow.job != name or not flow.path or not topology.link.keys() >= ports:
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


def disturbed_switches(before: Mapping[str, Share], after: Mapping[str, Share]) -> set[str]:
    """Those on the old or new path of a flow that came, went, moved or was bound to a port."""
    moved: list[PlannedFlow] = []
    for job in before.keys() | after.keys():
        old, new = (side.get(job, Share()).pages for side in (before, after))
        for a, b in zip_longest(old, new):
            if a is not b:
                for x, y in zip_longest(a.flows if a else (), b.flows if b else ()):
                    if x is not y and not (x and y and _route(x) == _route(y)):
                        moved.extend(filter(None, (x, y)))
    return _switches(moved)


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
            message = plan_pb2.Plan(flows=[to_message(flow, plan_pb2.PlannedFlow) for flow in own])
            page = _page(own, message.SerializeToString())
            # Reading a page costs more than making it, and only its rates can be unreadable.
            if not math.isfinite(sum(filter(None, chain.from_iterable(map(_rates, own))))):
                with _reading_back():
                    stored_share([page.message], Share())
            yield page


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
    return Page(flows, message, frozenset(_switches(flows)))


def _switches(flows: Iterable[PlannedFlow]) -> set[str]:
    return set(map(node_of, set(chain.from_iterable(flow.steered_ports for flow in flows))))
