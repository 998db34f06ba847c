"""The shape of a transformer, and the shapes of some published models."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Annotated

from aidc.errors import KeyPath, Problem, refuse_if_any
from aidc.fields import Count, Parse, Whole, whole_number

MAX_LAYERS = 4096

Layers = Annotated[int, Parse(whole_number(1, MAX_LAYERS))]


@dataclass(frozen=True, slots=True)
class Experts:
    """The mixture of experts that takes the place of a layer's MLP."""

    count: Count
    active: Count
    """Per token."""
    ffn: Count
    shared_ffn: Whole = 0
    """The total width of the experts that every token visits."""
    dense_layers: tuple[Whole, ...] = ()
    """The layers, counted from 0, that keep the plain MLP."""
    width: Count | None = None
    """Of a token in the routed experts, if it is projected down for them. By default `hidden`."""

    def __post_init__(self) -> None:
        if self.active > self.count:
            cause = f"a token cannot visit {self.active} of {self.count} experts"
            refuse_if_any([Problem(cause, ("active",))])


@dataclass(frozen=True, slots=True)
class Indexer:
    """DeepSeek's sparse attention: a small network chooses the tokens that each token sees."""

    heads: Count
    head_dim: Count
    tokens: Count
    """How many it chooses."""
    skipped_layers: tuple[Whole, ...] = ()
    """The layers that use an earlier layer's choice."""


@dataclass(frozen=True, slots=True)
class LatentAttention:
    """DeepSeek's multi-head latent attention."""

    kv_rank: Count
    key_dim: Count
    """Per head, without the rotary part."""
    rotary_dim: Count
    value_dim: Count
    query_rank: Count | None = None
    indexer: Indexer | None = None


@dataclass(frozen=True, slots=True)
class SlidingWindow:
    """Layers whose attention sees only the latest tokens."""

    layers: tuple[Whole, ...]
    tokens: Count


class LinearKind(StrEnum):
    MAMBA2 = "mamba2"
    GATED_DELTA_NET = "gated-delta-net"
    LIGHTNING = "lightning"


@dataclass(frozen=True, slots=True)
class LinearAttention:
    """Layers that keep a state of fixed size, in place of attention's keys and values."""

    kind: LinearKind
    layers: tuple[Whole, ...]
    key_heads: Count
    """Mamba's groups."""
    key_dim: Count
    """Mamba's state size."""
    value_heads: Count
    value_dim: Count
    kernel: Whole = 4
    """The tokens that the convolution spans."""


@dataclass(frozen=True, slots=True)
class Shape:
    layers: Layers
    hidden: Count
    heads: Count
    ffn: Count
    vocabulary: Whole
    """0 leaves the embeddings out."""
    kv_heads: Count | None = None
    """By default `heads`."""
    head_dim: Count | None = None
    """By default `hidden` / `heads`."""
    gated: bool = True
    """Whether an MLP has three matrices, as with SwiGLU, or two."""
    biases: bool = False
    tied_embeddings: bool = False
    positions: Whole = 0
    """Learned position embeddings."""
    experts: Experts | None = None
    latent: LatentAttention | None = None
    attention_gate: bool = False
    """Whether attention's output is gated, by a matrix as large as that of the queries."""
    window: SlidingWindow | None = None
    linear: tuple[LinearAttention, ...] = ()
    mlp_only_layers: tuple[Whole, ...] = ()
    """Those with no attention of any kind, as in a hybrid of Mamba, attention and MLP layers."""
    attention_only_layers: tuple[Whole, ...] = ()
    """Those with no MLP and no experts."""
    other_parameters: Annotated[int, Parse(whole_number(-(2**31), 2**31 - 1))] = 0
    """In all, the small ones that these keys miss: further norms and biases, or fewer."""

    def __post_init__(self) -> None:
        refuse_if_any(self._problems())

    def _problems(self) -> Iterator[Problem]:
        if self.kv_heads and self.heads % self.kv_heads:
            yield Problem(f"{self.kv_heads} does not divide {self.heads} heads", ("kv_heads",))
        if not (self.head_dim or self.latent) and self.hidden % self.heads:
            cause = f"{self.heads} heads do not divide hidden {self.hidden}: give head_dim"
            yield Problem(cause, ("heads",))
        for path, layers in self._layer_lists():
            if (last := max(layers, default=0)) >= self.layers:
                cause = f"there is no layer {last}: they run from 0 to {self.layers - 1}"
                yield Problem(cause, path)
        linear = Counter(layer for each in self.linear for layer in set(each.layers))
        taken = {*linear, *self.attention_only_layers} & set(self.mlp_only_layers)
        if taken:
            yield Problem(f"layer {min(taken)} is also given attention", ("mlp_only_layers",))
        if twice := [layer for layer, kinds in linear.items() if kinds > 1]:
            yield Problem(f"layer {min(twice)} is of two kinds", ("linear",))

    def _layer_lists(self) -> Iterator[tuple[KeyPath, tuple[int, ...]]]:
        if self.experts:
            yield ("experts", "dense_layers"), self.experts.dense_layers
        if self.latent and self.latent.indexer:
            yield ("latent", "indexer", "skipped_layers"), self.latent.indexer.skipped_layers
        if self.window:
            yield ("window", "layers"), self.window.layers
        for index, each in enumerate(self.linear):
            yield ("linear", index, "layers"), each.layers
        yield ("mlp_only_layers",), self.mlp_only_layers
        yield ("attention_only_layers",), self.attention_only_layers


_LLAMA3 = Shape(layers=32, hidden=4096, heads=32, kv_heads=8, ffn=14336, vocabulary=128256)
_GPT3 = Shape(
    layers=96,
    hidden=12288,
    heads=96,
    ffn=49152,
    vocabulary=50257,
    gated=False,
    biases=True,
    tied_embeddings=True,
    positions=2048,
)

PRESETS: Mapping[str, Shape] = {
    "gpt3-1.3b": replace(_GPT3, layers=24, hidden=2048, heads=16, ffn=8192),
    "gpt3-13b": replace(_GPT3, layers=40, hidden=5120, heads=40, ffn=20480),
    "gpt3-175b": _GPT3,
    "llama3-8b": _LLAMA3,
    "llama3-70b": replace(_LLAMA3, layers=80, hidden=8192, heads=64, ffn=28672),
    "llama3-405b": replace(_LLAMA3, layers=126, hidden=16384, heads=128, ffn=53248),
    "mixtral-8x7b": replace(_LLAMA3, vocabulary=32000, experts=Experts(8, active=2, ffn=14336)),
    "mixtral-8x22b": Shape(
        layers=56,
        hidden=6144,
        heads=48,
        kv_heads=8,
        ffn=16384,
        vocabulary=32000,
        experts=Experts(8, active=2, ffn=16384),
    ),
    "deepseek-v3": Shape(
        layers=61,
        hidden=7168,
        heads=128,
        ffn=18432,
        vocabulary=129280,
        experts=Experts(256, active=8, ffn=2048, shared_ffn=2048, dense_layers=(0, 1, 2)),
        latent=LatentAttention(512, key_dim=128, rotary_dim=64, value_dim=128, query_rank=1536),
    ),
}
