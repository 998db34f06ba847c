import pytest

from aidc.errors import InputError
from aidc_controller.state.backup import read_backup
from tests.support.cases import COPY


@pytest.mark.parametrize("kind", ["--state", pytest.param("--store", marks=pytest.mark.lab)])
def test_a_backup_starts_either_store(client, aidc, serve, tmp_path, request, kind):
    place = request.getfixturevalue("url") if kind == "--store" else tmp_path / "restored"
    client.submit_job(COPY)
    file = tmp_path / "monday.aidc"
    saved = aidc.json("backup", file, "--server", client.address)
    assert file.stat().st_mode & 0o077 == 0
    assert aidc.json("restore", file, kind, place) == saved
    assert "--replace" in aidc.refusal("restore", file, kind, place)
    restored = serve(kind, place, "--fabric", "model").client
    assert restored.get_plan() == client.get_plan()
    assert restored.backup().revision == saved["revision"]
    assert "using" in aidc.refusal("restore", file, kind, place, "--replace")


def test_a_damaged_backup_is_refused(client, write):
    whole = client.backup().archive
    flipped = whole[:100] + bytes([whole[100] ^ 1]) + whole[101:]
    for content in (b"", b"nodes: []", whole[:14], whole[:-1], whole + b"\n", flipped):
        with pytest.raises(InputError, match=r"input\.yaml"):
            read_backup(write(content))
