"""What a transformer's shape comes to: parameters, FLOPs and cache.

A layer has up to two *blocks*: attention, which may be linear, and an MLP, which may be experts.
"""

from collections.abc import Iterable

import numpy as np

from aidc.models import LinearAttention, LinearKind, Shape
from aidc_te.flows import Floats

_SCALARS_PER_HEAD = {LinearKind.MAMBA2: 1, LinearKind.GATED_DELTA_NET: 2, LinearKind.LIGHTNING: 0}
"""What a token is projected to for each value head, beside its query, key, value and gate."""


def among(shape: Shape, layers: Iterable[int]) -> Floats:
    """By layer, 1 if it is one of these and else 0."""
    flags = np.zeros(shape.layers)
    flags[list(layers)] = 1
    return flags


def attention_layers(shape: Shape) -> Floats:
    """By layer, 1 if it has attention that keeps keys and values."""
    linear = (layer for each in shape.linear for layer in each.layers)
    return 1 - among(shape, (*linear, *shape.mlp_only_layers))


def expert_layers(shape: Shape) -> Floats:
    """By layer, 1 if it has experts and else 0."""
    if not shape.experts:
        return np.zeros(shape.layers)
    return 1 - among(shape, shape.experts.dense_layers + shape.attention_only_layers)


def blocks(shape: Shape) -> Floats:
    return 2 - among(shape, shape.mlp_only_layers + shape.attention_only_layers)


def described(shape: Shape) -> str:
    """How many layers have each kind of block."""
    counts = {
        "attention": attention_layers(shape).sum() - _window_layers(shape).sum(),
        "sliding-window attention": _window_layers(shape).sum(),
        **{str(each.kind): len(each.layers) for each in shape.linear},
        "an MLP": _mlp_layers(shape).sum(),
        "experts": expert_layers(shape).sum(),
    }
    return ", ".join(f"{count:.0f} with {block}" for block, count in counts.items() if count)


def parameters(shape: Shape) -> int:
    dense, expert = layer_parameters(shape)
    first, last = end_parameters(shape)
    shared = embedding_parameters(shape) if shape.tied_embeddings else 0
    return round(float(dense.sum() + expert.sum())) + first + last - shared


def layer_parameters(shape: Shape) -> tuple[Floats, Floats]:
    """By layer, the parameters outside the routed experts, and those in them."""
    dense = blocks(shape) * _norm_parameters(shape) + shape.other_parameters / shape.layers
    dense += attention_layers(shape) * _attention_parameters(shape)
    dense += _indexer_layers(shape) * _indexer_parameters(shape)
    for linear in shape.linear:
        dense += among(shape, linear.layers) * _linear_parameters(shape, linear)
    dense += _mlp_layers(shape) * _mlp_parameters(shape, shape.hidden, shape.ffn)
    if not (experts := shape.experts):
        return dense, np.zeros(shape.layers)
    router, projections = shape.hidden * experts.count, 2 * shape.hidden * (experts.width or 0)
    beside = router + projections + _mlp_parameters(shape, shape.hidden, experts.shared_ffn)
    routed = experts.count * _mlp_parameters(shape, routed_width(shape), experts.ffn)
    return dense + expert_layers(shape) * float(beside), expert_layers(shape) * float(routed)


def end_parameters(shape: Shape) -> tuple[int, int]:
    """The parameters before the first layer, and those after the last."""
    words = embedding_parameters(shape)
    return words + shape.positions * shape.hidden, words + _norm_parameters(shape)


def embedding_parameters(shape: Shape) -> int:
    return shape.vocabulary * shape.hidden


def layer_flops(shape: Shape, sequence: int) -> Floats:
    """By layer, the FLOPs of one token's forward and backward pass, with causal attention."""
    dense, expert = layer_parameters(shape)
    visited = shape.experts.active / shape.experts.count if shape.experts else 0
    products = dense + visited * expert
    for linear in shape.linear:
        # A token writes to the state once, and reads it once.
        products += among(shape, linear.layers) * 2 * _state_numbers(linear)
    reach = _reach(shape, sequence)
    if indexer := shape.latent and shape.latent.indexer:
        reach = np.minimum(reach, indexer.tokens)
        products += _indexer_layers(shape) * sequence / 2 * indexer.heads * indexer.head_dim
    mean_reach = reach * (1 - reach / (2 * max(sequence, 1)))
    return 6 * (products + mean_reach * shape.heads * sum(_head_dims(shape)))


def token_flops(shape: Shape, sequence: int) -> float:
    """The FLOPs of training on one token, without recomputation."""
    return float(layer_flops(shape, sequence).sum()) + 6 * embedding_parameters(shape)


def key_value_width(shape: Shape) -> int:
    """The numbers in one token's keys and values in one layer, as attention uses them."""
    return (shape.kv_heads or shape.heads) * sum(_head_dims(shape))


def cache_numbers(shape: Shape, prompt: int) -> int:
    """What inference keeps of one request. Latent attention keeps it in compressed form."""
    latent = shape.latent
    width = latent.kv_rank + latent.rotary_dim if latent else key_value_width(shape)
    numbers = int(_reach(shape, prompt).sum()) * width
    if latent and latent.indexer:
        numbers += int(_indexer_layers(shape).sum()) * prompt * latent.indexer.head_dim
    return numbers + sum(len(each.layers) * _state_numbers(each) for each in shape.linear)


def routed_width(shape: Shape) -> int:
    """The numbers in a token that goes to an expert."""
    return (shape.experts.width if shape.experts else None) or shape.hidden


def linear_width(linear: LinearAttention) -> int:
    """The numbers in one token's query, key, value, gate and output."""
    return 2 * linear.key_heads * linear.key_dim + 3 * linear.value_heads * linear.value_dim


def inner_widths(shape: Shape) -> Floats:
    """By layer, the numbers inside attention and the MLP that a token's backward pass needs."""
    key_dim, value_dim = _head_dims(shape)
    attention = shape.heads * (key_dim + value_dim * (1 + shape.attention_gate))
    widths = attention_layers(shape) * (attention + key_value_width(shape))
    for linear in shape.linear:
        widths += among(shape, linear.layers) * linear_width(linear)
    widths += _mlp_layers(shape) * shape.ffn * (1 + shape.gated)
    if experts := shape.experts:
        inside = (experts.active * experts.ffn + experts.shared_ffn) * (1 + shape.gated)
        widths += expert_layers(shape) * (inside + experts.active * routed_width(shape))
    return widths


def _mlp_layers(shape: Shape) -> Floats:
    return 1 - among(shape, shape.attention_only_layers) - expert_layers(shape)


def _window_layers(shape: Shape) -> Floats:
    return attention_layers(shape) * among(shape, shape.window.layers if shape.window else ())


def _indexer_layers(shape: Shape) -> Floats:
    if not (indexer := shape.latent and shape.latent.indexer):
        return np.zeros(shape.layers)
    return attention_layers(shape) * (1 - among(shape, indexer.skipped_layers))


def _reach(shape: Shape, tokens: int) -> Floats:
    """By layer, of how many tokens the last one needs the keys and values."""
    window = min(shape.window.tokens, tokens) if shape.window else tokens
    return attention_layers(shape) * tokens - _window_layers(shape) * (tokens - window)


def _head_dims(shape: Shape) -> tuple[int, int]:
    """The width of a head's key, and of its value."""
    if latent := shape.latent:
        return latent.key_dim + latent.rotary_dim, latent.value_dim
    width = shape.head_dim or shape.hidden // shape.heads
    return width, width


def _attention_parameters(shape: Shape) -> int:
    key_dim, value_dim = _head_dims(shape)
    queries, output = shape.heads * key_dim, shape.heads * value_dim * shape.hidden
    output *= 1 + shape.attention_gate
    if not (latent := shape.latent):
        inputs = queries + key_value_width(shape)
        return shape.hidden * inputs + output + shape.biases * (inputs + shape.hidden)
    # Each compression is a projection down, a norm, and a projection up.
    rank = latent.query_rank
    query = rank * (shape.hidden + 1 + queries) if rank else shape.hidden * queries
    expanded = shape.heads * (latent.key_dim + value_dim)
    key_value = latent.kv_rank * (shape.hidden + 1 + expanded) + shape.hidden * latent.rotary_dim
    return query + key_value + output


def _indexer_parameters(shape: Shape) -> int:
    if not (shape.latent and (indexer := shape.latent.indexer)):
        return 0
    queries = (shape.latent.query_rank or shape.hidden) * indexer.heads * indexer.head_dim
    return queries + (shape.hidden + 2) * indexer.head_dim + shape.hidden * indexer.heads


def _linear_parameters(shape: Shape, linear: LinearAttention) -> int:
    keys, values = linear.key_heads * linear.key_dim, linear.value_heads * linear.value_dim
    matrices = linear_width(linear) + _SCALARS_PER_HEAD[linear.kind] * linear.value_heads
    convolved = 2 * keys + values
    # What is left are the convolution's bias, the output's norm, and a few numbers for each head.
    small = {
        LinearKind.MAMBA2: convolved + values + 3 * linear.value_heads,
        LinearKind.GATED_DELTA_NET: linear.value_dim + 2 * linear.value_heads,
        LinearKind.LIGHTNING: values,
    }
    return shape.hidden * matrices + convolved * linear.kernel + small[linear.kind]


def _state_numbers(linear: LinearAttention) -> int:
    return linear.value_heads * linear.key_dim * linear.value_dim


def _mlp_parameters(shape: Shape, outer: int, inner: int) -> int:
    inputs = inner * (2 if shape.gated else 1)
    biases = inputs + outer if shape.biases and inner else 0
    return outer * (inputs + inner) + biases


def _norm_parameters(shape: Shape) -> int:
    return shape.hidden * (2 if shape.biases else 1)
