"""Record what this version promises: `python -m tests.promises.record`, once for each release."""

import json
import shutil
import signal
import subprocess
import sys
import time
from importlib import metadata
from pathlib import Path

import yaml

from aidc.formats import load_job, load_topology
from aidc.telemetry_client import TelemetryClient
from aidc_controller.store.sqlite import COUNT_FILE_NAME
from aidc_controller.telemetry.telemetry import KEEP_SECONDS
from aidc_lab import Hosts, Lab, Transfer
from tests.promises import contents, rules, surface

ROOT = Path(__file__).parent.parent.parent
BIN = Path(sys.executable).parent


def record_files(release):
    held = {}
    for example in sorted((ROOT / "examples").glob("*.yaml")):
        keys = next(yaml.safe_load_all(example.read_text())).keys()
        if kind := "topologies" if keys & {"nodes", "sites"} else "jobs" * ("name" in keys):
            (release / kind).mkdir(exist_ok=True)
            copy = Path(shutil.copy(example, release / kind))
            held[f"{kind}/{copy.name}"] = contents.of_file(copy)
    return held


def record_state(release):
    """In a lab, so that the state holds real figures and events. Returns what it must hold."""
    topology = load_topology(release / "topologies" / "two-sites.yaml")
    with Lab.start(topology) as lab, Hosts(lab) as hosts:
        client, telemetry = lab.client, TelemetryClient(lab.client)
        telemetry.set_healing(False)
        for name in ("copy", "train", "all-reduce"):
            client.submit_job(load_job(release / "jobs" / f"{name}.yaml"))
        client.drain("a-s0", reason="new optics")
        client.wait_drains()
        flow = client.get_plan("copy").flows[0]
        lab.drop_every(flow.path[2], 20)
        hosts.send([Transfer(flow.src, flow.dst, 100_000)])
        assert any(link.lost_packets for link in telemetry.loss(wait=True).links)
        time.sleep(2 * KEEP_SECONDS)
        run("aidc", "backup", release / "backup.aidc", "--server", lab.server)
        end = time.time()
        held = {
            "state": contents.of_controller(client),
            "history": {"end": end, **contents.of_history(client, end)},
        }
        lab.stop_controller(signal.SIGTERM)
        (release / "state").mkdir()
        for name in ("state.sqlite", COUNT_FILE_NAME):
            shutil.copy(lab.directory.state / name, release / "state")
    return held


def run(program, *arguments):
    subprocess.run([BIN / program, *arguments], check=True)


def main():
    release = Path(__file__).parent / "releases" / metadata.version("aidc")
    if release.exists():
        sys.exit(f"{release} exists, and a record never changes: raise the version first")
    release.mkdir(parents=True)
    run("buf", "build", ROOT / "proto", "--exclude-source-info", "--output", release / "api.binpb")
    records = {
        "commands": surface.command_surface(),
        "python": surface.python_surface(),
        "taught": surface.python_surface(surface.TAUGHT_MODULES),
        "files": record_files(release),
        "rules": rules.of_cases(release),
        **record_state(release),
    }
    for name, record in records.items():
        # One entry to a line, so that a search finds it and the file stays short.
        lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(record[key])}" for key in record)
        (release / f"{name}.json").write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    main()
