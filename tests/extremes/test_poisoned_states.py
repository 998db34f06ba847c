"""States that odd numbers left behind in release 0.1.0 open with all of their jobs."""

from pathlib import Path

import pytest

from aidc.client import Client
from aidc.credentials import Credentials
from aidc.telemetry_client import TelemetryClient
from aidc_controller.embedded import EmbeddedController
from aidc_controller.state.backup import read_backup, restore_backup
from tests.support.extremes import is_finite

CLAMPED = {
    "tiny-weight": [],
    "huge-weight": [],
    "tiny-period": ["job odd", "period was 5e-324, and is now 1e-30"],
    "tiny-capacity": ["the topology", "capacity was 1e-320, and is now 1e-30"],
    "huge-link-and-times": [
        "capacity was 1e+299",
        "length was",
        "flows[0].start was",
        "period was",
    ],
}
"""By the backup's name: what the events must say."""


@pytest.mark.slow
@pytest.mark.parametrize("name", CLAMPED)
def test_it_is_replanned_once_and_takes_changes_again(name, tmp_path):
    backup = read_backup(Path(__file__).parent / "poisoned" / f"{name}.aidc")
    restore_backup(backup, tmp_path, Credentials(), replace=False)
    with EmbeddedController(tmp_path) as embedded, Client(embedded.address) as client:
        assert [job.name for job in client.list_jobs()] == ["copy", "odd"]
        plan = client.get_plan()
        assert [flow.rate_bps > 0 for flow in plan.flows] == [True] * 5
        assert plan.summary.max_load >= 1
        assert is_finite(str(client.get_status()))
        events = TelemetryClient(client).events()
        assert [event.kind for event in events].count("replanned") == 1
        said = " ".join(event.message for event in events if event.kind == "clamped")
        assert [words for words in CLAMPED[name] if words not in said] == []
        assert bool(said) == bool(CLAMPED[name])
        client.delete_job("copy")
        revision = client.backup().revision
    with EmbeddedController(tmp_path) as embedded, Client(embedded.address) as client:
        assert (client.backup().revision, len(client.list_jobs())) == (revision, 1)
