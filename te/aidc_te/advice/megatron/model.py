"""A model's shape as Megatron's flags: the reverse of `aidc.megatron.shape`."""

from collections.abc import Iterator
from itertools import groupby

from aidc.models import Experts, LatentAttention, Shape

SHAPE_FLAGS = """
    num-layers hidden-size num-attention-heads ffn-hidden-size group-query-attention
    num-query-groups kv-channels vocab-size padded-vocab-size swiglu disable-bias-linear
    untie-embeddings-and-output-weights position-embedding-type use-rotary-position-embeddings
    no-position-embedding num-experts moe-router-topk moe-ffn-hidden-size moe-layer-freq
    moe-shared-expert-intermediate-size multi-latent-attention kv-lora-rank q-lora-rank qk-head-dim
    qk-pos-emb-head-dim v-head-dim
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
    }
    yield from (flag for flag, is_on in switches.items() if is_on)
    if shape.experts:
        yield from _experts(shape.experts, shape.layers)
    if shape.latent:
        yield from _latent(shape.latent)


def _experts(experts: Experts, layers: int) -> Iterator[str]:
    yield f"--num-experts={experts.count}"
    yield f"--moe-router-topk={experts.active}"
    yield f"--moe-ffn-hidden-size={experts.ffn}"
    if experts.active == 1:
        yield "--moe-router-pre-softmax"
    if experts.shared_ffn:
        yield f"--moe-shared-expert-intermediate-size={experts.shared_ffn}"
    if experts.dense_layers:
        runs = groupby(int(layer not in experts.dense_layers) for layer in range(layers))
        yield f"--moe-layer-freq={'+'.join(f'[{kind}]*{len(list(run))}' for kind, run in runs)}"


def _latent(latent: LatentAttention) -> Iterator[str]:
    yield "--multi-latent-attention"
    yield f"--kv-lora-rank={latent.kv_rank}"
    if latent.query_rank:
        yield f"--q-lora-rank={latent.query_rank}"
    yield f"--qk-head-dim={latent.key_dim}"
    yield f"--qk-pos-emb-head-dim={latent.rotary_dim}"
    yield f"--v-head-dim={latent.value_dim}"
