"""Real PyTorch DDP over gloo across two sites: under ECMP and under the plan, hooked and not."""

from dataclasses import replace
from importlib.util import find_spec
from typing import Any

from aidc.formats import load_job, load_topology
from aidc.job import Algorithm, Job
from aidc.prediction import Conditions
from aidc.progress import Progress, silent
from aidc_lab.directory import LabError
from aidc_lab.experiments.result import INPUTS, describe
from aidc_lab.experiments.training.measuring import gradient_bytes, measure, step_seconds
from aidc_lab.experiments.training.ranks import Ranks
from aidc_lab.experiments.training.result import Run, Training
from aidc_lab.lab import Lab
from aidc_lab.layout import Settings

STEPS = 6
ONE_SITE = ("a-h0", "a-h1", "a-h2", "a-h3")
QUEUE_BYTES = 2**20
"""It holds all of the gradients, so that nothing is dropped."""


def run(progress: Progress = silent, steps: int = STEPS) -> Training:
    if not find_spec("torch"):
        raise LabError("this experiment needs PyTorch: run `pip install torch`")
    progress("starting Mininet, Open vSwitch and the controller")
    with start_lab() as lab, Ranks(lab) as ranks:
        return compare(lab, ranks, steps, progress)


def start_lab() -> Lab:
    topology = load_topology(INPUTS / "training-topology.yaml")
    queues = dict.fromkeys(topology.link, QUEUE_BYTES)
    return Lab.start(topology, Settings(burst_seconds=0.02, queue_bytes=queues))


def compare(lab: Lab, ranks: Ranks, steps: int, progress: Progress = silent) -> Training:
    plain = load_job(INPUTS / "training-job.yaml")
    jobs = plain, _trained_with(plain, algorithm=Algorithm.HIERARCHICAL)
    progress("training on one host", 0.1)
    alone, runs = [ranks.train(job, steps, on_one_host=True) for job in jobs], list[Run]()
    # The plan comes first: a warning about traffic with no job would hide a later false one.
    for planned in (True, False):
        for job, reference in zip(jobs, alone, strict=True):
            progress("under the plan" if planned else "under ECMP", (len(runs) + 2) / 7)
            runs.append(measure(lab, ranks, job, reference, planned=planned))
    progress("training in one site", 6 / 7)
    one_site = step_seconds(ranks.train(replace(plain, hosts=ONE_SITE), steps))
    conditions = Conditions(measured_step=one_site, measured_in_one_site=True)
    tflops = lab.client.predict(plain, conditions=conditions).gpu_tflops
    for index, job in enumerate(jobs):
        prediction = lab.client.predict(_trained_with(job, gpu_tflops=tflops))
        runs[index] = replace(runs[index], predicted_seconds=prediction.iteration_seconds)
    lost = sum(each.lost_packets for each in runs)
    return Training(describe(lab), gradient_bytes(plain), one_site, tuple(runs), lost)


def _trained_with(job: Job, **changes: Any) -> Job:
    assert job.training
    return replace(job, training=replace(job.training, **changes))
