"""Megatron-LM's arguments as a job's shape, parallelism and training, with Megatron's defaults.

Values are only ever parsed: Megatron itself passes some of them to `eval`.
"""

import ast
import re
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

from aidc import fields
from aidc.errors import InputError, Problem
from aidc.job import NAMED_ORDERS, Dispatcher
from aidc.models import MAX_LAYERS

T = TypeVar("T")

MAX_CHARACTERS = 200_000

_VOCABULARIES = {"GPT2BPETokenizer": 50257, "Llama2Tokenizer": 32000}
_FSDP_STRATEGIES = {
    "no_shard": "ddp",
    "optim": "zero1",
    "optim_grads": "zero2",
    "optim_grads_params": "zero3",
}
_ASSIGNMENT = re.compile(r'^(?:export )?\w+\+?=["(]')
_SHELL_WORD = re.compile(r"\d?[<>&|;]|\$\{?(@|\w+\[@])|(fi|done|else|esac)$")
_NUMBER = re.compile(r"\d[\d.,e-]*")
_STARTS_MEGATRON = re.compile(r"--|\$|(\S*/)?(python|torchrun|deepspeed)")
_LAUNCHER_FLAG = re.compile(
    r"nnodes|nproc-per-node|node-rank|master-(addr|port)|rdzv-.*|standalone|max-restarts|tee"
)
_REPEAT = re.compile(r"(?:\(([EtmL|]+)\)|([EtmL|]))\*(\d{1,9})")


@dataclass(frozen=True)
class Arguments:
    """The last value of each flag, and its line. A flag without a value has an empty one."""

    given: dict[str, tuple[str, int]]
    file: str | None
    words: dict[str, list[str]] = field(default_factory=dict)
    """By flag, how it was last written, with all of its values. The launcher's are left out."""

    def __contains__(self, flag: str) -> bool:
        return flag in self.given

    def read(self, flag: str, parser: Callable[[str], T]) -> T | None:
        if flag not in self.given:
            return None
        value, line = self.given[flag]
        try:
            return parser(value)
        except ValueError as error:
            hint = "; write the variable's value out" if "$" in value else ""
            raise self.refusal(f"--{flag}: {error}{hint}", line) from None

    def word(self, flag: str) -> str | None:
        return self.read(flag, str)

    def optional(self, flag: str, least: int = 1, most: int = 2**31 - 1) -> int | None:
        return self.read(flag, fields.whole_number(least, most))

    def number(self, flag: str, most: int = 2**31 - 1) -> int:
        if (found := self.optional(flag, most=most)) is None:
            raise self.refusal(f"--{flag} is missing")
        return found

    def refusal(self, cause: str, line: int | None = None) -> InputError:
        if self.file:
            return InputError(Problem(cause, (), self.file, line))
        return InputError.at("model", cause=cause)


def parse_arguments(text: str, file: str | None) -> Arguments:
    """Flags as a shell would split them. `file` is None for those written in a job."""
    arguments = Arguments({}, file)
    if len(text) > MAX_CHARACTERS:
        raise arguments.refusal(f"an argument list has at most {MAX_CHARACTERS:,} characters")
    waiting, command = None, list[str]()
    for number, line in enumerate(text.split("\n"), start=1):
        try:
            words = shlex.split(_unwrapped(line), comments=True)
        except ValueError as error:
            raise arguments.refusal(str(error).lower(), number) from None
        command += words
        if not line.rstrip().endswith("\\"):
            _keep_words(arguments.words, command)
            command = []
        for word in words:
            if word.startswith("--"):
                flag, has_value, value = word[2:].partition("=")
                flag = flag.replace("_", "-")
                arguments.given[flag] = (value, number)
                waiting = None if has_value else flag
            elif waiting:
                arguments.given[waiting], waiting = (word, number), None
    _keep_words(arguments.words, command)
    if not arguments.given:
        raise arguments.refusal("neither a Hugging Face config.json nor Megatron arguments")
    return arguments


def _keep_words(kept: dict[str, list[str]], command: list[str]) -> None:
    """Add one command's flags with their values, but not those of a launcher or another program."""
    last = next(reversed(kept.values()), [])
    if len(command) == len(last) == 1 and _NUMBER.fullmatch(command[0]) and "=" not in last[0]:
        last += command  # A number may have a line to itself.
    is_list = bool(command) and command[0].startswith("--")
    scripts = [index for index, word in enumerate(command) if word.endswith(".py") and not is_list]
    if not (scripts or (command and _STARTS_MEGATRON.match(command[0]))):
        return
    written: list[str] = []
    for word in command[scripts[0] if scripts else 0 :]:
        if word in ("|", "&&", "||", ";"):
            break
        if word.startswith("--") or _SHELL_WORD.match(word):
            written, flag = [], word[2:].partition("=")[0].replace("_", "-")
            if word.startswith("--") and not _LAUNCHER_FLAG.fullmatch(flag):
                kept.pop(flag, None)
                kept[flag] = written
        written.append(word)


def _unwrapped(line: str) -> str:
    """A script's line without the ``ARGS=(...)`` or ``ARGS="..."`` around its flags."""
    line = _ASSIGNMENT.sub("", line.strip().removesuffix("\\"))
    if line.count('"') % 2:
        line = line.removesuffix('"')
    return line.removesuffix(")") if line.count(")") > line.count("(") else line


def shape(arguments: Arguments) -> dict[str, Any]:
    hidden, gated = arguments.number("hidden-size"), "swiglu" in arguments
    ffn = arguments.optional("ffn-hidden-size") or (hidden // 24 * 64 if gated else 4 * hidden)
    is_grouped = "group-query-attention" in arguments
    is_learned = arguments.word("position-embedding-type") in (None, "learned_absolute") and not (
        "use-rotary-position-embeddings" in arguments or "no-position-embedding" in arguments
    )
    return {
        "layers": arguments.number("num-layers", most=MAX_LAYERS),
        "hidden": hidden,
        "heads": arguments.number("num-attention-heads"),
        "kv_heads": (arguments.optional("num-query-groups") or 1) if is_grouped else None,
        "head_dim": arguments.optional("kv-channels"),
        "ffn": ffn,
        "vocabulary": _vocabulary(arguments),
        "gated": gated,
        "biases": "disable-bias-linear" not in arguments,
        "tied_embeddings": "untie-embeddings-and-output-weights" not in arguments,
        "positions": arguments.optional("max-position-embeddings") if is_learned else None,
        "experts": _experts(arguments, ffn) if "num-experts" in arguments else None,
        "latent": _latent(arguments) if "multi-latent-attention" in arguments else None,
    }


def parallelism(arguments: Arguments) -> dict[str, Any]:
    return {
        "tp": arguments.optional("tensor-model-parallel-size"),
        "pp": arguments.optional("pipeline-model-parallel-size"),
        "cp": arguments.optional("context-parallel-size"),
        "ep": arguments.optional("expert-model-parallel-size"),
        "etp": arguments.optional("expert-tensor-parallel-size"),
        "order": NAMED_ORDERS["llama3"] if "use-tp-pp-dp-mapping" in arguments else None,
    }


def training(arguments: Arguments) -> dict[str, Any]:
    precision = next((name for name in ("bf16", "fp16") if name in arguments), "fp32")
    in_fp32 = "accumulate-allreduce-grads-in-fp32" in arguments or (
        precision == "bf16" and "grad-reduce-in-bf16" not in arguments
    )
    chunks, stage_layers = _pipeline(arguments)
    return {
        "global_batch": arguments.optional("global-batch-size"),
        "micro_batch": arguments.optional("micro-batch-size"),
        "sequence": arguments.optional("seq-length"),
        "virtual_stages": chunks,
        "stage_layers": stage_layers,
        "sequence_parallel": "sequence-parallel" in arguments,
        "recompute": arguments.word("recompute-granularity") == "full",
        "precision": precision,
        "gradient_precision": "fp32" if in_fp32 else precision,
        "parameter_precision": "fp8" if "fp8-param-gather" in arguments else None,
        "sharding": _sharding(arguments),
        "replicas": arguments.optional("num-distributed-optimizer-instances"),
        "overlap": "overlap-grad-reduce" in arguments,
        "dispatcher": _dispatcher(arguments) if "num-experts" in arguments else None,
    }


def notes(arguments: Arguments) -> Iterator[str]:
    """The flags that change the traffic in ways that the job cannot hold."""
    if arguments.optional("mtp-num-layers", least=0):
        yield "--mtp-num-layers: multi-token prediction layers are left out."
    if (kind := arguments.word("cp-comm-type")) not in (None, "p2p"):
        yield f"--cp-comm-type {kind!r:.40} is modelled as p2p."
    if (kind := arguments.word("moe-token-dispatcher-type")) not in (None, *Dispatcher):
        yield f"--moe-token-dispatcher-type {kind!r:.40} is modelled as alltoall."


def _dispatcher(arguments: Arguments) -> str:
    kind = arguments.word("moe-token-dispatcher-type")
    return "allgather" if kind in (None, "allgather") else "alltoall"


def _vocabulary(arguments: Arguments) -> int:
    """0 if only the tokenizer's own files could tell."""
    if padded := arguments.optional("padded-vocab-size"):
        return padded
    known = _VOCABULARIES.get(arguments.word("tokenizer-type") or "", 0)
    step = arguments.optional("make-vocab-size-divisible-by") or 128
    step *= arguments.optional("tensor-model-parallel-size") or 1
    return -(-(arguments.optional("vocab-size") or known) // step) * step


def _experts(arguments: Arguments, ffn: int) -> dict[str, Any]:
    layers = arguments.number("num-layers", most=MAX_LAYERS)
    pattern = arguments.read("moe-layer-freq", lambda text: _layer_pattern(text, layers))
    return {
        "count": arguments.number("num-experts"),
        "active": arguments.optional("moe-router-topk") or 2,
        "ffn": arguments.optional("moe-ffn-hidden-size") or ffn,
        "shared_ffn": arguments.optional("moe-shared-expert-intermediate-size", least=0),
        "dense_layers": [layer for layer, is_sparse in enumerate(pattern or ()) if not is_sparse],
    }


def _latent(arguments: Arguments) -> dict[str, Any]:
    return {
        "kv_rank": arguments.optional("kv-lora-rank") or 32,
        "query_rank": arguments.optional("q-lora-rank"),
        "key_dim": arguments.optional("qk-head-dim") or 128,
        "rotary_dim": arguments.optional("qk-pos-emb-head-dim") or 64,
        "value_dim": arguments.optional("v-head-dim") or 128,
    }


def _layer_pattern(text: str, layers: int) -> list[bool]:
    """Which layers have experts: every n-th, or a list such as ``[0]*3+[1]*11``."""
    if text.isdecimal():
        step = fields.whole_number(1)(text)
        return [layer % step == 0 for layer in range(layers)]
    try:
        pattern = _list_expression(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, RecursionError, MemoryError):
        raise ValueError("expected a number, or lists such as [0]*3+[1]*11") from None
    if len(pattern) != layers:
        raise ValueError(f"it lists {len(pattern)} layers, but the model has {layers}")
    return pattern


def _list_expression(node: ast.expr) -> list[bool]:
    match node:
        case ast.List(items) if all(ast.unparse(item) in ("0", "1") for item in items):
            found = [ast.unparse(item) == "1" for item in items]
        case ast.BinOp(left, ast.Add(), right):
            found = _list_expression(left) + _list_expression(right)
        case ast.BinOp(part, ast.Mult(), ast.Constant(int(times))) | ast.BinOp(
            ast.Constant(int(times)), ast.Mult(), part
        ):
            found = _list_expression(part) * min(times, MAX_LAYERS + 1)
        case _:
            raise SyntaxError
    if len(found) > MAX_LAYERS:
        raise ValueError(f"it lists more than {MAX_LAYERS:,} layers")
    return found


def _pipeline(arguments: Arguments) -> tuple[int, list[int]]:
    """The virtual stages, and the layers of each stage if they are not even."""
    layers = arguments.number("num-layers", most=MAX_LAYERS)
    pp = arguments.optional("pipeline-model-parallel-size", most=MAX_LAYERS) or 1
    if layout := arguments.read("pipeline-model-parallel-layout", _stage_layout):
        return max(len(layout) // pp, 1), layout
    ends = [
        int(f"account-for-{end}-in-pipeline-split" in arguments) for end in ("embedding", "loss")
    ]
    chunks = arguments.optional("num-virtual-stages-per-pipeline-rank") or 1
    if each := arguments.optional("num-layers-per-virtual-pipeline-stage"):
        chunks, rest = divmod(layers + sum(ends), pp * each)
        if rest:
            raise arguments.refusal(f"{layers} layers do not fill virtual stages of {each}")
    first, last = (
        arguments.optional(f"decoder-{end}-pipeline-num-layers") for end in ("first", "last")
    )
    if first is None and last is None:
        # The default split already leaves room for the embedding and the loss.
        return chunks, []
    head, tail = [first] if first else [], [last] if last else []
    middle = pp - len(head + tail)
    return chunks, head + [(layers - sum(head + tail)) // max(middle, 1)] * middle + tail


def _stage_layout(text: str) -> list[int]:
    """The decoder layers (``t``) between the bars of a layout such as ``Et*2|(tt|)*5tL``."""
    text = text.replace(",", "").replace("\\", "")
    while repeat := _REPEAT.search(text):
        part, times = repeat[1] or repeat[2], int(repeat[3])
        if len(text) + len(part) * times > 4 * MAX_LAYERS:
            raise ValueError(f"it lists more than {MAX_LAYERS:,} layers")
        text = text[: repeat.start()] + part * times + text[repeat.end() :]
    if not text or text.strip("EtmL|"):
        raise ValueError("expected stages of E, t, m and L between bars, such as Ett|(tt|)*2tL")
    return [stage.count("t") for stage in text.split("|")]


def _sharding(arguments: Arguments) -> str:
    if "use-torch-fsdp2" in arguments:
        return "fsdp"
    if "use-megatron-fsdp" in arguments or "use-custom-fsdp" in arguments:
        strategy = arguments.word("data-parallel-sharding-strategy")
        if strategy not in _FSDP_STRATEGIES:
            choices = ", ".join(_FSDP_STRATEGIES)
            raise arguments.refusal(f"--data-parallel-sharding-strategy must be one of {choices}")
        return _FSDP_STRATEGIES[strategy]
    return "zero1" if "use-distributed-optimizer" in arguments else "ddp"
