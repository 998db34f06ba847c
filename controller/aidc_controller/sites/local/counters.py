"""Puts the planner's questions to a site's own observers."""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping, Sequence

from aidc.topology import Topology
from aidc_controller.sites import site_pb2 as api
from aidc_controller.sites.local.switches import LocalSwitches
from aidc_controller.sites.wire import pack_counts, pack_reading
from aidc_controller.southbound.device import SwitchError
from aidc_controller.southbound.observer import ColourCounter, Observer, Observers
from aidc_flowctl.accounting.marking import Pair, Points

GATHER_SECONDS = 0.05
"""The switches that have answered wait no longer than this for the others."""


class Counters:
    def __init__(self, switches: LocalSwitches, observers: Observers) -> None:
        self._switches, self._observers = switches, observers
        self._flows: dict[str, Mapping[Pair, int]] = {}
        """The slots of each switch. Its NIC pairs are addresses, as many lie in other sites."""
        self._points: Points | None = None
        self._turns: dict[str, asyncio.Lock] = {}
        self._tasks: set[asyncio.Task[api.Answer]] = set()

    async def answers(self, questions: Sequence[api.Question]) -> AsyncIterator[api.AskResponse]:
        """Work that has begun is finished even if the planner hangs up."""
        if not (site := self._switches.in_force.site):
            return
        observers = self._observers.by_name(site.topology)
        points = self._take_flows(site.topology, questions)
        waiting = {
            asyncio.create_task(self._attempt(observers.get(each.switch), each, points)): index
            for index, each in enumerate(questions)
        }
        self._tasks = {task for task in self._tasks if not task.done()} | waiting.keys()
        while waiting:
            done, _ = await asyncio.wait(waiting, timeout=GATHER_SECONDS)
            if done:
                yield api.AskResponse(answers={waiting.pop(t): t.result() for t in done})

    def _take_flows(self, topology: Topology, questions: Sequence[api.Question]) -> Points:
        for each in questions:
            if each.count.HasField("flows"):
                flows = each.count.flows
                pairs = zip(flows.sources, flows.destinations, strict=False)
                self._flows[each.switch] = dict(zip(pairs, flows.slots, strict=False))
                self._points = None
        if self._points is None or self._points.topology is not topology:
            self._points = Points(topology, slots=dict(self._flows))
        return self._points

    async def _attempt(
        self, observer: Observer | None, question: api.Question, points: Points
    ) -> api.Answer:
        try:
            if observer is None:
                raise SwitchError("it is not connected")
            return await self._answer(observer, question, points)
        except SwitchError as error:
            return api.Answer(fault=str(error))
        except (KeyError, OSError) as error:
            # The site has taken a new topology since the planner asked.
            return api.Answer(fault=f"the question does not fit its site's topology: {error}")

    async def _answer(
        self, observer: Observer, question: api.Question, points: Points
    ) -> api.Answer:
        match question.WhichOneof("kind"):
            case "port_counters":
                asked_at = time.monotonic()
                return pack_reading(await observer.port_counters(), asked_at)
            case "neighbours":
                return api.Answer(neighbours=await observer.neighbours())
            case "colour_counts":
                counts = await (counter := _counter(observer)).colour_counts()
                return api.Answer(counts=pack_counts(counts), epoch=counter.epoch)
            case "send_probes":
                probes = question.send_probes
                await _counter(observer).send_probes(probes.port, probes.count)
            case "count":
                count = question.count
                async with self._turns.setdefault(question.switch, asyncio.Lock()):
                    await _counter(observer).count(points, count.colour, set(count.sampled_ports))
            case "stop_counting":
                async with self._turns.setdefault(question.switch, asyncio.Lock()):
                    await _counter(observer).stop_counting()
        return api.Answer()


def _counter(observer: Observer) -> ColourCounter:
    if observer.colour_counter is None:
        raise SwitchError("it cannot count by colour")
    return observer.colour_counter
