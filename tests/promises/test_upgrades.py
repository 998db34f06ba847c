"""What each release promised beyond its first record: its rules, and all that its manual taught."""

import json
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.promises import contents, rules, surface

DDP = "aidc_te.ddp"
RELEASES = sorted((Path(__file__).parent / "releases").iterdir())
pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)


@pytest.mark.slow
def test_switches_get_the_same_rules_and_group_ids(release):
    recorded = json.loads((release / "rules.json").read_text())
    assert contents.missing(recorded, rules.of_cases(release)) == []


def changed_calls(release, modules, wanted):
    """The wanted names of the release's record that no longer take the calls that they took."""
    now = surface.python_surface(modules)
    recorded = json.loads((release / "taught.json").read_text())
    names = list(filter(wanted, recorded))
    assert names
    return [name for name in names if not surface.takes_the_same_calls(recorded[name], now[name])]


def test_the_modules_that_the_manual_teaches_take_the_same_calls(release):
    modules = surface.TAUGHT_MODULES.replace(DDP, "")
    assert changed_calls(release, modules, lambda name: not name.startswith(DDP)) == []


@pytest.mark.skipif(not find_spec("torch"), reason="needs PyTorch")
def test_the_ddp_hook_takes_the_same_calls(release):
    assert changed_calls(release, DDP, lambda name: name.startswith(DDP)) == []
