"""Job files: one job per YAML document, or a JSON object or list of them.

A file may name other files: a model's, and NCCL's logs. They are read here, into values, so that a
job holds no path and a controller never opens one for a client.
"""

import json
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

from aidc import fields, megatron, schema
from aidc.errors import InputError, Problem
from aidc.fields import listed
from aidc.formats import huggingface, nccl
from aidc.formats.cabling import keyed
from aidc.formats.document import Document, parse
from aidc.formats.foreign import refuse_if_foreign
from aidc.formats.text import read_text
from aidc.job import Job
from aidc.models import PRESETS

FILE_KEYS = {
    "variables": "The values of the variables that the launch script does not set itself.",
    "host_names": "By each name in NCCL's logs that is no host's, such as a pod's: its host.",
}
"""They say how to read the files that a job names, and are no part of the job."""

_MODEL_SUFFIXES = (".json", ".txt", ".sh", ".args")
_MEANT_AS_JOB = re.compile(r"\A\s*+[{\[]|\b(name|hosts)[\"' ]*+:", re.I)
_TOPOLOGY_KEYS = {"links", "sites"}


@dataclass(frozen=True)
class JobSource:
    """A job and where it was written, so that later refusals can name the line."""

    job: Job
    document: Document
    notes: tuple[str, ...] = ()
    """What the files that it names hold, but the job does not."""
    megatron_arguments: tuple[str, ...] = ()
    """Those that a training job's `model` stands for, word by word."""
    host_names: Mapping[str, str] = field(default_factory=dict)


def load_jobs(*paths: str | Path, hosts: Sequence[str] = ()) -> list[JobSource]:
    """Every job in the files, in order. One that names no hosts gets `hosts`."""
    sources: dict[str, JobSource] = {}
    for path in paths:
        for whole in _documents(read_text(path), str(path)):
            for document in whole.items():
                source = _read_job(document, Path(path).parent, hosts)
                if first := sources.get(name := source.job.name):
                    with document.located():
                        cause = f"{first.document.file} already has a job named {name!r}"
                        raise InputError.at("name", cause=cause)
                sources[name] = source
    return list(sources.values())


def open_job(path: str | Path, hosts: Sequence[str] = ()) -> JobSource:
    """The job in a file that holds exactly one."""
    sources = load_jobs(path, hosts=hosts)
    if len(sources) != 1:
        raise InputError(Problem(f"expected one job, found {len(sources)}", file=str(path)))
    return sources[0]


def load_job(path: str | Path) -> Job:
    return open_job(path).job


def _documents(text: str, file: str) -> list[Document]:
    try:
        documents = parse(text, file)
    except InputError as error:
        refuse_if_foreign(text, file, "a job file")
        if _MEANT_AS_JOB.search(text) or "broken YAML" not in str(error):
            raise
        cause = "not a job file: expected YAML or JSON with the job's name and what it sends"
        raise InputError(Problem(cause, file=file)) from None
    if isinstance(documents[0].data, str):
        refuse_if_foreign(text, file, "a job file")
    return documents


def _read_job(document: Document, folder: Path, hosts: Sequence[str]) -> JobSource:
    data, notes, words, host_names = document.data, list[str](), list[str](), dict[str, str]()
    if isinstance(data, dict):
        data = dict(data)
        if _key(data, "name") not in data and _TOPOLOGY_KEYS & set(map(schema.spelling, data)):
            with document.located():
                raise InputError.at(cause="this is a topology, where a job is expected")
        if hosts and not data.get(key := _key(data, "hosts")):
            data[key] = list(listed(hosts))
        with document.located():
            variables, host_names = (_take_mapping(data, key) for key in FILE_KEYS)
            notes, words = _resolve_model(data, folder, variables)
            notes += _resolve_logs(data, folder, host_names)
    job = replace(document, data=data).read(Job)
    return JobSource(job, document, tuple(notes), tuple(words) if job.training else (), host_names)


def _key(data: dict[str, Any], name: str) -> str:
    """The key as the file spells it."""
    return next((key for key in data if schema.spelling(key) == name), name)


def _take_mapping(data: dict[str, Any], name: str) -> dict[str, str]:
    given = data.pop(key := _key(data, name), None) or {}
    if not isinstance(given, dict) or any(isinstance(v, dict | list) for v in given.values()):
        raise InputError.at(key, cause="expected a mapping from names to text")
    return {
        name: "" if value is None else value if isinstance(value, str) else json.dumps(value)
        for name, value in given.items()
    }


def _resolve_model(
    data: dict[str, Any], folder: Path, variables: Mapping[str, str]
) -> tuple[list[str], list[str]]:
    """Put what `model` stands for in its place, beneath what the job says itself.

    Returns the notes, and Megatron's arguments if it stands for those.
    """
    key = _key(data, "model")
    if (source := _model_text(data.get(key), folder)) is None:
        return [], []
    del data[key]
    text, file = source
    if file and (file.endswith(".json") or text.lstrip().startswith("{")):
        shape, notes = huggingface.read_config(parse(text, file)[0])
        _fill_in(data, "shape", schema.plain(shape))
        return notes, []
    # The shell's grammar is loaded only for a job that needs it.
    from aidc.formats.launches import read_launch

    launch = read_launch(text, file, variables)
    trains = not any(_key(data, kind) in data for kind in ("storage", "inference"))
    sections = ("shape", "parallelism", "training") if trains else ("shape",)
    own = {name: keyed(data.get(_key(data, name))) for name in sections}
    found = megatron.job_keys(launch.arguments, own)
    launch.refuse_if_unresolved()
    for name, keys in found.items():
        _fill_in(data, name, keys)
    words = chain.from_iterable(launch.arguments.words.values())
    return [*megatron.notes(launch.arguments), *launch.notes], list(words)


def _model_text(model: object, folder: Path) -> tuple[str, str | None] | None:
    """The text that describes the model, and its file if it has one. None for a preset's name."""
    if isinstance(model, list) and all(isinstance(word, str | int | float) for word in model):
        words = map(str, model)
        return " ".join(w if w.startswith("--") else shlex.quote(w) for w in words), None
    if not isinstance(model, str) or (model := model.strip()).lower() in PRESETS:
        return None
    if model.startswith("--"):
        return model, None
    path = _files(folder, model, "model", in_folder="config.json")[0]
    if path.is_file() or "/" in model or path.suffix in _MODEL_SUFFIXES:
        return read_text(path), str(path)
    return None


def _files(folder: Path, name: object, key: str, in_folder: str) -> list[Path]:
    """What a name stands for in the job file in `folder`: a file, a folder or a pattern."""
    try:
        path = folder / Path(fields.text(name)).expanduser()
        if name and path.is_dir():
            path /= in_folder
        matches = sorted(path.parent.glob(path.name)) if "*" in path.name else []
    except (OSError, RuntimeError, ValueError):
        raise InputError.at(key, cause=f"cannot look for a file named {name!r:.60}") from None
    return matches or [path]


def _fill_in(data: dict[str, Any], name: str, found: dict[str, Any]) -> None:
    key = _key(data, name)
    if isinstance(own := data.get(key) or {}, dict):
        taken = set(map(schema.spelling, own))
        data[key] = {k: v for k, v in found.items() if v is not None and k not in taken} | own


def _resolve_logs(data: dict[str, Any], folder: Path, host_names: Mapping[str, str]) -> list[str]:
    """Put the pairs in the logs that `observed` names in their place."""
    key = _key(data, "observed")
    names = data[key] if isinstance(data.get(key), list) else [data.get(key)]
    if not names or not all(isinstance(name, str) for name in names):
        return []
    paths = [path for name in names for path in _files(folder, name, key, in_folder="*.log")]
    pairs, notes = nccl.read_logs(paths, host_names)
    if not pairs:
        raise InputError.at(key, cause=" ".join(["the logs join no two hosts.", *notes]))
    data[key] = schema.plain(pairs)
    return notes
