"""The whole controller under random jobs, cuts, dead switches, drains, edits and restarts."""

import os
from random import Random

import pytest

from tests.support.fabrics import FABRICS
from tests.support.random_events import Machine

EVENTS = 80

pytestmark = pytest.mark.usefixtures("planner_in_this_process")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["two sites", "planes", "mesh"])
async def test_tables_end_equal_to_the_plan_and_every_joined_pair_is_reachable(name, tmp_path):
    random = Random(name + os.environ.get("AIDC_TEST_SEED", ""))
    await Machine(FABRICS[name], random, tmp_path).play(EVENTS)
