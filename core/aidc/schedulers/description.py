"""What a job's owner says of its traffic, in a Slurm comment or a Kubernetes annotation.

Any user can write that text, and it is read with the scheduler's rights. So it never names a file,
a host outside the job, or anything that decides the job's share of the fabric.
"""

from collections.abc import Sequence
from dataclasses import replace

from aidc import schema
from aidc.errors import InputError, Problem, refuse_if_any, suggestion
from aidc.formats.plain_yaml import read_yaml
from aidc.job import Job

MAX_CHARACTERS = 8192
KEYS = (
    *("model", "shape", "parallelism", "training", "collectives"),
    *("hosts", "rank_map", "pxn", "library", "period", "queue_pairs", "source_ports"),
)


def described_job(text: str, hosts: Sequence[str], **known: object) -> Job:
    """The job that a YAML or JSON mapping describes. `known` are the scheduler's keys.

    The text may list the scheduler's `hosts` again, in the order in which the job gives out ranks.
    """
    if len(text) > MAX_CHARACTERS:
        raise InputError.at(cause=f"longer than {MAX_CHARACTERS:,} characters")
    documents = read_yaml(text, "the description")
    if len(documents) != 1 or not isinstance(data := documents[0], dict):
        raise InputError.at(cause="expected one mapping, like {model: llama3-8b, training: {...}}")
    refuse_if_any(
        Problem(f"{key!r:.60} cannot be set here{_hint(key)}")
        for key in data
        if schema.spelling(key) not in KEYS
    )
    written = set(map(schema.spelling, data))
    given = {key: value for key, value in {"hosts": list(hosts), **known}.items() if value}
    job = schema.read(Job, data | {key: v for key, v in given.items() if key not in written})
    if odd := sorted(set(job.hosts) ^ set(hosts)):
        cause = f"must be exactly the hosts that the job was given, but they differ in {odd[0]}"
        raise InputError.at("hosts", cause=cause)
    if "hosts" in written and "rank_map" not in written and job.rank_map:
        order = {host: index for index, host in enumerate(job.hosts)}
        ranks = sorted(job.rank_map, key=lambda place: order[place.partition(":")[0]])
        return replace(job, rank_map=tuple(ranks))
    return job


def _hint(key: str) -> str:
    return suggestion(key, KEYS) or f"; the keys are {', '.join(KEYS)}"
