"""A model's shape as Megatron's flags: the reverse of `aidc.megatron.shape`."""

from collections.abc import Collection, Iterator
from itertools import groupby

from aidc.models import Experts, Indexer, LatentAttention, LinearAttention, LinearKind, Shape

SHAPE_FLAGS = """
    num-layers hidden-size num-attention-heads ffn-hidden-size group-query-attention
    num-query-groups kv-channels vocab-size padded-vocab-size swiglu disable-bias-linear
    untie-embeddings-and-output-weights position-embedding-type use-rotary-position-embeddings
    no-position-embedding num-experts moe-router-topk moe-ffn-hidden-size moe-layer-freq
    moe-shared-expert-intermediate-size multi-latent-attention kv-lora-rank q-lora-rank qk-head-dim
    qk-pos-emb-head-dim v-head-dim quick-geglu attention-output-gate window-size
    window-attn-skip-freq experimental-attention-variant linear-attention-freq moe-latent-size
    dsa-indexer-topk-freq dsa-indexer-skip-topk-offset linear-attention-type
""".split()  # noqa: SIM905


def shape_flags(shape: Shape) -> Iterator[str]:
    yield f"--num-layers={shape.layers}"
    yield f"--hidden-size={shape.hidden}"
    yield f"--num-attention-heads={shape.heads}"
    yield f"--ffn-hidden-size={shape.ffn}"
    if shape.kv_heads and not shape.latent:
        yield from ("--group-query-attention", f"--num-query-groups={shape.kv_heads}")
    if shape.head_dim:
        yield f"--kv-channels={shape.head_dim}"
    if shape.vocabulary:
        yield f"--vocab-size={shape.vocabulary}"
    switches = {
        "--swiglu": shape.gated,
        "--disable-bias-linear": not shape.biases,
        "--untie-embeddings-and-output-weights": not shape.tied_embeddings,
        "--position-embedding-type=rope": not shape.positions,
        "--attention-output-gate": shape.attention_gate,
    }
    yield from (flag for flag, is_on in switches.items() if is_on)
    if shape.experts:
        yield from _experts(shape.experts, shape)
    if shape.latent:
        yield from _latent(shape.latent, shape.layers)
    if shape.window:
        yield f"--window-size={shape.window.tokens - 1},0"
        yield f"--window-attn-skip-freq={_layer_list(shape, shape.window.layers)}"
    for linear in shape.linear:
        yield from _linear(linear, shape)


def hybrid_pattern(shape: Shape) -> str:
    """A letter for each layer, if each is a single block. Otherwise it is empty."""
    if len({*shape.mlp_only_layers, *shape.attention_only_layers}) < shape.layers:
        return ""
    attention = "*" if not shape.latent else "D" if shape.latent.indexer else "+"
    kinds = dict.fromkeys(shape.attention_only_layers, attention)
    for linear in shape.linear:
        kinds |= dict.fromkeys(linear.layers, "M" if linear.kind is LinearKind.MAMBA2 else "G")
    dense = set(shape.experts.dense_layers if shape.experts else shape.mlp_only_layers)
    return "".join(kinds.get(n, "-" if n in dense else "E") for n in range(shape.layers))


def shape_conflicts(shape: Shape) -> dict[str, object]:
    """What Megatron cannot build, and whether this shape has it."""
    kinds = [each.kind for each in shape.linear]
    indexer = shape.latent and shape.latent.indexer
    has_single = shape.mlp_only_layers or shape.attention_only_layers or LinearKind.MAMBA2 in kinds
    return {
        "it has no lightning attention": LinearKind.LIGHTNING in kinds,
        "it has one size for each kind of linear attention": len(set(kinds)) < len(kinds),
        "its hybrids have one block in every layer": has_single and not hybrid_pattern(shape),
        "its layers share an indexer only at even steps": indexer
        and _indexer_steps(indexer, shape.layers) is None,
    }


def _indexer_steps(indexer: Indexer, layers: int) -> tuple[int, int] | None:
    """From which layer on only every n-th has an indexer, and that n."""
    skipped = set(indexer.skipped_layers)
    first = min(skipped, default=1) - 1
    step = next(n for n in range(1, layers + 2) if first + n not in skipped)
    is_even = skipped == {layer for layer in range(first, layers) if (layer - first) % step}
    return (first, step) if is_even and first >= 0 else None


def _layer_list(shape: Shape, chosen: Collection[int]) -> str:
    members = set(chosen)
    runs = groupby(int(layer in members) for layer in range(shape.layers))
    return "+".join(f"[{kind}]*{len(list(run))}" for kind, run in runs)


def _linear(linear: LinearAttention, shape: Shape) -> Iterator[str]:
    if linear.kind is LinearKind.MAMBA2:
        yield from (f"--mamba-num-groups={linear.key_heads}", f"--mamba-state-dim={linear.key_dim}")
        yield f"--mamba-num-heads={linear.value_heads}"
        yield f"--mamba-head-dim={linear.value_dim}"
        return
    if not hybrid_pattern(shape):
        yield "--experimental-attention-variant=gated_delta_net"
        yield f"--linear-attention-freq={_layer_list(shape, linear.layers)}"
    yield f"--linear-num-key-heads={linear.key_heads}"
    yield f"--linear-key-head-dim={linear.key_dim}"
    yield f"--linear-num-value-heads={linear.value_heads}"
    yield f"--linear-value-head-dim={linear.value_dim}"
    yield f"--linear-conv-kernel-dim={linear.kernel}"


def _experts(experts: Experts, shape: Shape) -> Iterator[str]:
    yield f"--num-experts={experts.count}"
    yield f"--moe-router-topk={experts.active}"
    yield f"--moe-ffn-hidden-size={experts.ffn}"
    if experts.active == 1:
        yield "--moe-router-pre-softmax"
    if experts.shared_ffn:
        yield f"--moe-shared-expert-intermediate-size={experts.shared_ffn}"
    if experts.width:
        yield f"--moe-latent-size={experts.width}"
    if experts.dense_layers and not hybrid_pattern(shape):
        sparse = set(range(shape.layers)) - set(experts.dense_layers)
        yield f"--moe-layer-freq={_layer_list(shape, sparse)}"


def _latent(latent: LatentAttention, layers: int) -> Iterator[str]:
    yield "--multi-latent-attention"
    yield f"--kv-lora-rank={latent.kv_rank}"
    if latent.query_rank:
        yield f"--q-lora-rank={latent.query_rank}"
    yield f"--qk-head-dim={latent.key_dim}"
    yield f"--qk-pos-emb-head-dim={latent.rotary_dim}"
    yield f"--v-head-dim={latent.value_dim}"
    if indexer := latent.indexer:
        first, step = _indexer_steps(indexer, layers) or (0, 1)
        yield "--experimental-attention-variant=dsa"
        yield f"--dsa-indexer-n-heads={indexer.heads}"
        yield f"--dsa-indexer-head-dim={indexer.head_dim}"
        yield f"--dsa-indexer-topk={indexer.tokens}"
        yield f"--dsa-indexer-topk-freq={step}"
        yield f"--dsa-indexer-skip-topk-offset={first + 1}"
