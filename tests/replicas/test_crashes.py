"""A few rounds of what `python -m benchmarks.crashes` does 200 times."""

import subprocess

import pytest

from tests.support.crashes import kill_repeatedly, on_a_full_disk


def test_kills_lose_no_acknowledged_change_and_apply_none_by_half(serve):
    acknowledged, refused = kill_repeatedly(3, lambda: serve("--fabric", "model"))
    assert (acknowledged >= 3, refused) == (True, 0)


@pytest.mark.lab
def test_nor_does_a_full_disk(tmp_path, examples):
    if subprocess.run(["unshare", "--map-root-user", "--mount", "true"], check=False).returncode:
        pytest.skip("cannot make a mount namespace")
    printed = subprocess.check_output(on_a_full_disk(3, tmp_path), cwd=examples.parent)
    _, refused = map(int, printed.split())
    assert refused > 0
