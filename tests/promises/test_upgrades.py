"""What each release promised beyond its first record: its rules, and all that its manual taught."""

import json
from pathlib import Path

import pytest

from tests.promises import contents, rules, surface

RELEASES = sorted((Path(__file__).parent / "releases").iterdir())
pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)


def test_switches_get_the_same_rules_and_group_ids(release):
    recorded = json.loads((release / "rules.json").read_text())
    assert contents.missing(recorded, rules.of_cases(release)) == []


def test_the_modules_that_the_manual_teaches_take_the_same_calls(release):
    now = surface.python_surface(surface.TAUGHT_MODULES)
    for name, parameters in json.loads((release / "taught.json").read_text()).items():
        assert surface.takes_the_same_calls(parameters, now[name]), name
