import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest


@pytest.mark.slow
@pytest.mark.skipif(not find_spec("torch"), reason="needs PyTorch")
@pytest.mark.parametrize(
    ("sites", "shares"), [("abab", [300] * 4), ("aaabbc", [200, 200, 200, 300, 300, 600])]
)
def test_the_hook_gives_the_gradients_of_plain_ddp(tmp_path, sites, shares):
    done = subprocess.run(
        [sys.executable, Path(__file__).with_name("ddp_worker.py"), tmp_path / "store", sites],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    ranks = json.loads(done.stdout)
    assert all(rank["right_sums"] and rank["difference"] < 1e-5 for rank in ranks)
    assert [rank["crossing"] for rank in ranks] == shares
