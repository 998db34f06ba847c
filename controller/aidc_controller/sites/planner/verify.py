"""`aidc verify` over all sites. Each site process reads its own switches."""

import asyncio
import time

import grpc

from aidc.errors import InputError
from aidc.operations import SwitchDifference, Verification
from aidc.status import PinCounts
from aidc.wire import from_message
from aidc_controller.sites import site_pb2 as api
from aidc_controller.sites.planner.calls import CALL_ERRORS, Connections
from aidc_controller.sites.planner.process import SiteProcess
from aidc_controller.sites.planner.processes import Processes
from aidc_controller.sites.planner.switches import SiteSwitches, printable
from aidc_controller.waiting import Notifier

CONNECT_SECONDS = 2.0
VERIFY_SECONDS = 600.0


class SiteVerifier:
    def __init__(
        self,
        switches: SiteSwitches,
        processes: Processes,
        connections: Connections,
        progress: Notifier,
    ) -> None:
        self._switches, self._processes = switches, processes
        self._connections, self._progress = connections, progress

    async def verify(self, *, repair: bool) -> Verification:
        sites = await asyncio.gather(*(self._verify(each, repair) for each in self._processes))
        found = {difference.switch: difference for site in sites for difference in site}
        for name in self._switches.unpublished - found.keys():
            process = self._processes.owning(name)
            if not process or process.intents.get(name) != self._switches.switches[name].intent:
                fault = "a part of its Intent waits until other sites have installed theirs"
                found[name] = SwitchDifference(name, fault=fault)
        statuses = self._switches.statuses()
        differences = tuple(found[each.name] for each in statuses if each.name in found)
        rules = sum(switch.rules for switch in statuses)
        return Verification(len(statuses), rules, differences, PinCounts.total(statuses))

    async def _verify(self, process: SiteProcess, repair: bool) -> list[SwitchDifference]:
        opened, site = self._connections.open, process.status
        await self._progress.until(lambda: process in opened or not process.owner, CONNECT_SECONDS)
        if connection := opened.get(process):
            request = api.VerifyRequest(planner=connection.planner, repair=repair)
            # The end of the owner's term cancels the call, but must not cancel this caller.
            call = asyncio.ensure_future(connection.stub.Verify(request, timeout=VERIFY_SECONDS))
            await asyncio.wait([call])
            try:
                found = from_message(call.result(), Verification).differences
                return [each for each in found if each.switch in process.switches]
            except (*CALL_ERRORS, asyncio.CancelledError, InputError) as error:
                cause = error.details() if isinstance(error, grpc.aio.AioRpcError) else error
                fault = printable(f"site {site.name} gave no answer: {cause}".removesuffix(": "))
        elif process.owner:
            fault = f"site {site.name} does not answer at {process.owner.address}"
        else:
            age = f" ({time.time() - site.heard_time:.0f} s)" if site.heard_time else ""
            fault = site.absence + age
        return [SwitchDifference(name, fault=fault) for name in process.switches]
