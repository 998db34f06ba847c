import asyncio
from types import SimpleNamespace

import pytest

from aidc_controller.planning.rollout import Rollout
from aidc_controller.state.stored import State
from aidc_controller.waiting import Notifier


@pytest.mark.parametrize(("then_behind", "reported"), [({"a-l0": 2}, 1), ({}, 2)])
async def test_a_revision_that_came_during_the_wait_is_installed_only_if_confirmed(
    then_behind, reported
):
    revisions, behind = SimpleNamespace(state=State(revision=1)), {"a-l0": 1}
    switches = SimpleNamespace(
        behind=lambda: behind, statuses=tuple, switches={"a-l0": SimpleNamespace(device=True)}
    )
    rollout = Rollout(
        revisions, switches, SimpleNamespace(rerouted_at=0, is_pending=False), Notifier()
    )
    waiting = asyncio.create_task(rollout.status(60))
    await asyncio.sleep(0)
    revisions.state, behind = State(revision=2), then_behind
    rollout.progress.notify()
    status = await waiting
    assert (status.revision, status.installed) == (reported, True)
