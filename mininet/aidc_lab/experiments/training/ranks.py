"""Runs a job's ranks in the lab's hosts. PyTorch is slow to import, so the workers are kept."""

import itertools
import json
import subprocess
import sys
from contextlib import ExitStack
from typing import Self

from aidc.job import Algorithm, Job
from aidc_lab.directory import LabError
from aidc_lab.experiments.training.order import Order, Step
from aidc_lab.lab import Lab

_WORKER = (sys.executable, "-P", "-m", f"{__package__}.worker")


class Ranks:
    def __init__(self, lab: Lab) -> None:
        self._lab, self._stack, self._ports = lab, ExitStack(), itertools.count(29500)
        self._workers: dict[tuple[str, int], subprocess.Popen[str]] = {}
        """By host, and by place among that host's workers."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def train(self, job: Job, steps: int, *, on_one_host: bool = False) -> list[list[Step]]:
        """Each rank's steps. On one host they use its loopback, and so no switch at all."""
        shape, training, topology = job.model_shape, job.training, self._lab.topology
        assert shape
        assert training
        hosts, port = job.hosts, next(self._ports)
        places = [(hosts[0], rank) if on_one_host else (h, 0) for rank, h in enumerate(hosts)]
        workers = [self._worker(place) for place in places]
        for rank, (host, worker) in enumerate(zip(hosts, workers, strict=True)):
            nic = "lo" if on_one_host else self._lab.layout.interface(topology.ports[host][0])
            is_hooked = training.algorithm is Algorithm.HIERARCHICAL
            order = Order(
                *(rank, len(hosts), "localhost" if on_one_host else hosts[0], port, nic),
                site=topology.node[host].site if is_hooked else None,
                steps=steps,
                batch=training.global_batch // len(hosts),
                sequence=training.sequence,
                layers=shape.layers,
                hidden=shape.hidden,
                heads=shape.heads,
                ffn=shape.ffn,
                vocabulary=shape.vocabulary,
            )
            print(json.dumps(order), file=worker.stdin, flush=True)
        return [self._steps(worker) for worker in workers]

    def _worker(self, place: tuple[str, int]) -> "subprocess.Popen[str]":
        if place not in self._workers:
            with self._lab.directory.log("training").open("a") as log:
                pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
                worker = self._stack.enter_context(self._lab.popen(place[0], _WORKER, **pipes))
            self._stack.callback(worker.kill)
            self._workers[place] = worker
        return self._workers[place]

    def _steps(self, worker: "subprocess.Popen[str]") -> list[Step]:
        assert worker.stdout
        if not (line := worker.stdout.readline()):
            raise LabError(f"a rank failed:\n{self._lab.directory.last_words('training')}")
        return [Step(*step) for step in json.loads(line)]
