"""The search for source ports, on a model of ECMP. test_probing_lab.py has real routers."""

import asyncio
import errno
from dataclasses import replace
from random import Random

import pytest

from aidc_flowctl.host import steering as steering_module
from aidc_flowctl.host.labels import SOURCE_PORTS, label_for, source_port_of
from aidc_flowctl.host.search import NoPortError, PortSearch
from aidc_flowctl.host.steering import Steering
from aidc_flowctl.host.values import Assignment, HostConnection, HostPath, ProbedHop

SRC, DST = "192.0.2.1", "192.0.2.2"


def path(spine, core):
    hops = (
        ProbedHop("leaf", 8, f"spine{spine}", 2, (f"198.51.2.{spine}",)),
        ProbedHop(f"spine{spine}", 8, f"core{core}", 3, (f"198.51.3.{core}",)),
    )
    return HostPath(SRC, DST, hops)


class Fabric:
    """Two tiers, each of which chooses among eight."""

    def __init__(self, hashed=lambda port, qp: port, answers=lambda count: True):
        self.seed, self.probes, self._hashed, self._answers = 0, 0, hashed, answers

    def choice(self, port, ttl, qp=0):
        return Random(f"{self.seed} {ttl} {self._hashed(port, qp)}").randrange(8)

    def way(self, port):
        return self.choice(port, 2), self.choice(port, 3)

    async def probe(self, src, dst, port, ttl, qp):
        assert (src, dst) == (SRC, DST)
        await asyncio.sleep(0)
        self.probes += 1
        return f"198.51.{ttl}.{self.choice(port, ttl, qp)}" if self._answers(self.probes) else None


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.001)


def test_each_port_has_a_label_that_gives_it():
    assert all(source_port_of(label_for(port), 17, 18) == port for port in SOURCE_PORTS)


async def test_it_finds_every_one_of_64_paths_and_remembers_what_it_heard():
    fabric = Fabric()
    search, ways = PortSearch(fabric.probe), [(s, c) for s in range(8) for c in range(8)]
    assert [fabric.way(await search.find(path(*way))) for way in ways] == ways
    assert (sent := fabric.probes) < 1000
    assert [fabric.way(await search.find(path(*way))) for way in ways] == ways
    assert fabric.probes == sent


async def test_it_copes_with_a_switch_that_answers_one_probe_in_three():
    fabric = Fabric(answers=lambda count: count % 3 == 0)
    assert fabric.way(await PortSearch(fabric.probe).find(path(3, 4))) == (3, 4)


@pytest.mark.parametrize(
    ("fabric", "wanted", "cause"),
    [
        (Fabric(lambda port, qp, chance=Random(1): chance.random()), 1, "leaf sprays packets"),  # noqa: B008
        (Fabric(lambda port, qp: (port, qp)), 1, "leaf hashes the queue pair"),
        (Fabric(answers=lambda count: False), 1, "no switch after leaf answers"),
        (Fabric(), 9, "leaf never chooses spine9, which should answer from 198.51.2.9"),
    ],
)
async def test_it_says_why_there_is_no_port(fabric, wanted, cause):
    with pytest.raises(NoPortError, match=cause):
        await PortSearch(fabric.probe).find(path(wanted, 0))
    assert fabric.probes < 150


async def test_a_port_that_a_program_holds_is_passed_over_and_a_foreign_address_is_a_problem():
    fabric = Fabric()

    async def probe(src, dst, port, *more):
        if port % 2 or src != SRC:
            code = errno.EADDRINUSE if src == SRC else errno.EADDRNOTAVAIL
            raise OSError(code, errno.errorcode[code])
        return await fabric.probe(src, dst, port, *more)

    assert await PortSearch(probe).find(path(1, 1)) % 2 == 0
    with pytest.raises(NoPortError, match=r"cannot probe from 192\.0\.2\.9"):
        await PortSearch(probe).find(replace(path(1, 1), src="192.0.2.9"))


@pytest.mark.parametrize("is_told", [True, False])
async def test_after_a_change_new_queue_pairs_get_a_new_port_and_old_ones_are_off_plan(
    monkeypatch, is_told
):
    """It also looks again by itself, as the controller may know of no change."""
    monkeypatch.setattr(steering_module, "RECHECK_SECONDS", 1000 if is_told else 0.01)
    fabric, live = Fabric(), []
    steering = Steering(fabric.probe, lambda: live, lambda: None)
    running = asyncio.create_task(steering.run())
    steering.assign(Assignment(1, "before", (path(2, 5),)))
    assert steering.next_port(SRC, DST) is None
    await until(lambda: steering.next_port(SRC, DST))
    live.append(HostConnection(SRC, DST, 17, 18, steering.next_port(SRC, DST)))
    steering.connected(SRC)
    await until(lambda: steering.is_on_plan(live[0]))

    fabric.seed = 1
    if is_told:
        steering.assign(Assignment(2, "after", (path(2, 5),)))
    await until(lambda: steering.is_on_plan(live[0]) is False)
    assert fabric.way(steering.next_port(SRC, DST)) == (2, 5)
    assert steering.next_port(SRC, "192.0.2.3") is None
    running.cancel()
