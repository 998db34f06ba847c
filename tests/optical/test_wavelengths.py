"""The controller lights and releases wavelengths of the model fabric."""

import asyncio
import itertools
import shlex
import sys
from contextlib import asynccontextmanager
from unittest.mock import patch

import pytest

from aidc.operations import Wavelength
from aidc.operations import WavelengthStage as Stage
from aidc.status import ControllerError, Reason
from aidc_controller.optical import wavelengths
from aidc_controller.optical.driver import CommandDriver, OpticalError
from aidc_controller.server import Settings, running
from tests.support.optical_cases import FABRIC, SPARES, across, sites
from tests.support.parts import apply_topology, delete_job, put_job


@pytest.fixture(autouse=True)
def no_fibre_to_empty(monkeypatch):
    monkeypatch.setattr(wavelengths, "EMPTYING_SECONDS", 0)


class Bench:
    """A controller, and a driver that checks and records its calls on their way to the model's."""

    def __init__(self, server):
        self.controller, self.model = server.controller, server.model
        self.calls, self.broken, self.gate = [], set(), asyncio.Event()
        self.gate.set()
        self._driver, self.controller.wavelengths._driver = (
            self.controller.wavelengths._driver,
            self,
        )

    async def light(self, wavelength):
        self.calls.append(("light", wavelength.port))
        await self.gate.wait()
        if wavelength.port in self.broken:
            raise OpticalError("no transponder")
        await self._driver.light(wavelength)

    async def release(self, wavelength):
        self.calls.append(("release", wavelength.port))
        assert wavelength.port not in self.long_links_walked().values()
        await self._driver.release(wavelength)

    async def apply(self, topology):
        await apply_topology(self.controller, topology)
        await self.until(lambda: len(self.stages) == len(topology.spare_links))

    async def put(self, *jobs):
        for job in jobs:
            await put_job(self.controller, job)

    async def delete(self, *names):
        for name in names:
            await delete_job(self.controller, name)

    @property
    def stages(self):
        return {w.port: w.stage for w in self.controller.state.operations.wavelengths}

    async def until(self, condition):
        while not condition():
            await asyncio.sleep(0.01)

    async def lit(self, *ports):
        """Wait until exactly these are lit, and all is installed."""

        def is_settled():
            busy = {port: stage for port, stage in self.stages.items() if stage is not Stage.DARK}
            own = [drain for drain in self.controller.drains.all if drain.owner == "optical"]
            return busy == dict.fromkeys(ports, Stage.LIT) and not own

        await self.until(is_settled)
        assert (await self.controller.rollout.status(60)).installed

    def long_links_walked(self):
        """By source. Every planned pair is walked through the switches' own tables."""
        flows = self.controller.state.plan().flows
        return {f.src: self.model.walk(f.src, f.dst, 49152).path[2] for f in flows}

    def events(self, port):
        return [event.kind for event in self.controller.events.after(0) if event.subject == port]

    def rates(self):
        return [flow.rate_bps for flow in self.controller.state.plan().flows]


@asynccontextmanager
async def bench(state, hold=0.0):
    settings = Settings(state, model_fabric=True, wavelength_hold=hold)
    async with asyncio.timeout(180), running(settings) as server:
        yield Bench(server)


@pytest.mark.slow
def test_wavelengths_follow_jobs_failures_and_the_topology(tmp_path):
    async def scenario():
        async with bench(tmp_path) as b:
            for story in (come_and_go, guarantees, churn, failures, hidden_bottleneck, only_spares):
                await b.apply(FABRIC)
                await story(b)
                await b.delete(*b.controller.state.jobs)
                await b.lit()
                b.calls.clear()

    asyncio.run(scenario())


async def come_and_go(b):
    await b.put(across("first", 0), across("second", 1))
    await b.lit(SPARES[0])
    assert b.rates() == [4e11, 4e11]
    walked = b.long_links_walked()
    assert sorted(walked.values()) == ["a-otn0:2", SPARES[0]]

    # The job that stays is the one on the wavelength, so it has to be moved.
    await b.delete("first" if walked["a-h0:eth0"] == "a-otn0:2" else "second")
    await b.lit()
    assert list(b.long_links_walked().values()) == ["a-otn0:2"]
    assert b.calls == [("light", SPARES[0]), ("release", SPARES[0])]
    await b.until(lambda: "wavelength_released" in b.events(SPARES[0]))
    assert b.events(SPARES[0]) == ["wavelength_lit", "wavelength_released"]
    assert set(SPARES) <= b.controller.state.down_ports
    assert (await b.controller.rollout.status()).down_ports == ()


async def guarantees(b):
    await b.put(across("three", 0, 1, 2, min_rate=4e11))
    await b.lit(*SPARES[:2])
    assert b.controller.jobs.get("three").state == "INSTALLED"
    await b.controller.drains.drain(SPARES[2], "no lease")
    with pytest.raises(ControllerError) as refusal:
        await b.put(across("fourth", 3, min_rate=4e11))
    assert refusal.value.reason is Reason.NOT_ADMITTED
    await b.controller.drains.undrain(SPARES[2])


async def failures(b):
    await b.put(across("first", 0))
    b.model.set_link("a-otn0:2", up=False)
    await b.lit(SPARES[0])
    assert b.long_links_walked() == {"a-h0:eth0": SPARES[0]}
    b.model.set_link("a-otn0:2", up=True)
    await b.lit()

    b.broken.add(SPARES[0])
    await b.put(across("second", 1))
    await b.lit(SPARES[1])
    assert b.controller.state.operations.wavelengths[0].fault == "cannot light it: no transponder"
    assert b.events(SPARES[0]).count("wavelength_failed") == 1
    # It has gone dark again and again by now, but that is no flapping.
    assert "quarantined" not in b.events(SPARES[0])
    b.broken.clear()

    await b.apply(sites({}))
    assert b.calls[-1] == ("release", SPARES[1])


async def churn(b):
    """Every decision is out of date by the time that it is made."""
    worker, weights = b.controller.wavelengths._worker, itertools.cycle((2, 3))
    decide = worker.call

    async def overtaken(*arguments):
        needed = await decide(*arguments)
        if b.stages[SPARES[0]] is not Stage.LIT:
            await b.put(across("both", 0, 1, weight=next(weights)))
        return needed

    with patch.object(worker, "call", overtaken):
        await b.put(across("both", 0, 1))
        await b.until(lambda: b.stages[SPARES[0]] is Stage.LIT)


async def hidden_bottleneck(b):
    """A link elsewhere that is far fuller must not keep flows from the new wavelength."""
    to_b, to_c = {"between": ["a", "b"], "spares": 1}, {"between": ["a", "c"], "capacity": "50G"}
    await b.apply(sites(to_b, to_c, names="abc"))
    await b.put(across("slow", 2, 3, to="c"), across("first", 0), across("second", 1))
    await b.lit("a-otn0:4")
    assert b.rates() == [25e9, 25e9, 4e11, 4e11]


async def only_spares(b):
    await b.apply(sites({"links": 0, "spares": 2}))
    await b.put(across("both", 0, 1))
    await b.lit("a-otn0:2", "a-otn0:3")
    assert sorted(b.long_links_walked().values()) == ["a-otn0:2", "a-otn0:3"]


@pytest.mark.slow
def test_a_restart_finishes_lighting_and_an_idle_wavelength_is_held(tmp_path):
    async def scenario():
        async with bench(tmp_path) as b:
            await b.apply(FABRIC)
            b.gate.clear()
            await b.put(across("both", 0, 1))
            await b.until(lambda: b.calls)
            assert b.rates() == [2e11, 2e11]
        async with bench(tmp_path, hold=3600) as b:
            await b.lit(SPARES[0])
            await b.delete("both")
            await b.until(lambda: b.controller.wavelengths._is_idle(SPARES[0]))
            await b.put(across("next", 2, 3))
            await b.lit(SPARES[0])
            assert b.rates() == [4e11, 4e11]
            assert ("release", SPARES[0]) not in b.calls

    asyncio.run(scenario())


async def test_a_quarantine_keeps_a_wavelength_lit_and_never_keeps_one_dark(tmp_path):
    async with bench(tmp_path) as b:
        drains = b.controller.drains
        await b.apply(FABRIC)
        await b.put(across("both", 0, 1))
        await b.lit(SPARES[0])
        await drains.drain(SPARES[0], "it loses packets", "healing")
        await b.until(lambda: b.stages[SPARES[1]] is Stage.LIT)
        await b.delete("both")
        await b.until(lambda: b.stages[SPARES[1]] is Stage.DARK)
        assert b.stages[SPARES[0]] is Stage.LIT
        await drains.undrain(SPARES[0], "healing")
        await b.lit()

        await drains.drain(SPARES[2], "a late verdict", "healing")
        await b.until(lambda: not drains.all)


def test_a_command_gets_plain_arguments_and_its_failures_are_explained(tmp_path):
    wavelength = Wavelength("a;b:$(1)", "b-otn0:3", 4e11)

    def light(code, timeout=60):
        command = shlex.join([sys.executable, "-S", "-c", f"import sys, time; {code}"])
        asyncio.run(CommandDriver(command, timeout).light(wavelength))

    light(f"print(*sys.argv[1:], file=open({str(tmp_path / 'called')!r}, 'w'), flush=True)")
    assert (tmp_path / "called").read_text() == "light a;b:$(1) b-otn0:3 400000000000\n"
    with pytest.raises(OpticalError, match=r"^no free channel$"):
        light(r"sys.exit('no free\nchannel')")
    with pytest.raises(OpticalError, match=r"took over 0\.1 s"):
        light("time.sleep(60)", timeout=0.1)
    with pytest.raises(OpticalError, match="not a program"):
        CommandDriver(str(tmp_path / "missing"))
