"""A config's keys, with a record of which have been read."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from aidc import fields
from aidc.errors import InputError
from aidc.models import MAX_LAYERS

T = TypeVar("T")

_HARMLESS = re.compile(
    r"""
    _.* | model_type | architectures | auto_map | transformers_version | (torch_)?dtype
    | id2label | label2id | return_dict | problem_type | task_specific_params | summary_.* | n_ctx
    | .*token_(id|index) | use_cache | cache_implementation | num_logits_to_keep | .*_dtype
    | quantization_config | pretraining_tp | ep_size | unsloth_.* | vision_config
    # How text is generated
    | temperature | top_[kp] | typical_p | (max|min)_length
    | num_(beams|beam_groups|return_sequences) | .*_penalty | do_sample | .*bfloat16
    # Positions
    | .*rope_(?!head).* | (partial_)?rotary_.* | .*max_position_embeddings | initial_context_length
    | attn_scale | attn_temperature_tuning | floor_scale | max_window_layers
    # Constants and functions that have no weights
    | .*(_eps|_epsilon|drop|dropout|_act|_activation|_softcapping|_multiplier|_factor|_scaling)
    | activation_function | initializer_range | swiglu_.* | query_pre_attn_scalar | clip_qkv
    | scale_attn_.* | reorder_and_upcast_attn | rescale_prenorm_residual | postnorm
    | layernorm_.*_(alpha|beta) | time_step_.* | mamba_dt_.* | (block|chunk)_size
    | use_mamba_kernels | moe_shared_expert_overlap | use_qk_norm | qk_norm_type | attention_bias
    # The router's choice and its losses
    | .*aux.* | router_.* | .*jitter.* | norm_topk_prob | scoring_func | topk_method
    | use_routing_bias | shared_moe_mode
    # What follows from other keys, or belongs to layers that are left out
    | qk_head_dim | expand | layer_types | mtp_.* | use_mtp | indexer_rope_interleave
    """,
    re.VERBOSE,
)
_ONE_GROUP = ("n_group", "topk_group")


@dataclass
class Config:
    data: dict[str, Any]
    path: tuple[str, ...] = ()
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """What transformers takes for a key that is absent. One that is null has no value."""
    _asked: set[str] = field(default_factory=set)

    def read(self, key: str, parser: Callable[[Any], T]) -> T | None:
        self._asked.add(key)
        try:
            value = self.data.get(key, self.defaults.get(key))
            return None if value is None else parser(value)
        except ValueError as error:
            raise InputError.at(*self.path, key, cause=str(error)) from None

    def optional(self, *keys: str, least: int = 1, most: int = 2**31 - 1) -> int | None:
        """The number under the first of these keys that has one."""
        found = [self.read(key, fields.whole_number(least, most)) for key in keys]
        return next((number for number in found if number is not None), None)

    def number(self, *keys: str, most: int = 2**31 - 1) -> int:
        if (found := self.optional(*keys, most=most)) is None:
            raise InputError.at(*self.path, cause=f"{' or '.join(map(repr, keys))} is missing")
        return found

    def flag(self, key: str) -> bool:
        return bool(self.read(key, fields.flag))

    def ignore(self, *keys: str) -> None:
        """These say nothing more in this family."""
        self._asked.update(keys)

    def layer_numbers(self, key: str) -> set[int] | None:
        def parse(value: object) -> set[int]:
            return set(map(fields.whole_number(0), value if isinstance(value, list) else [value]))

        return self.read(key, parse)

    def kinds(self, key: str, *known: str) -> list[str] | None:
        """A list with a word for each layer, or a text with a letter for each."""

        def parse(value: object) -> list[str]:
            if not isinstance(value, list | str) or not 0 < len(value) <= MAX_LAYERS:
                raise ValueError(f"expected the kinds of 1 to {MAX_LAYERS:,} layers")
            if other := [kind for kind in map(fields.text, value) if kind not in known]:
                raise ValueError(f"{other[0]!r:.40} is not one of {', '.join(known)}")
            return list(map(fields.text, value))

        return self.read(key, parse)

    def layers_of(self, key: str, wanted: str, *others: str) -> set[int] | None:
        """The layers of one kind, if the key lists their kinds."""
        if (kinds := self.kinds(key, wanted, *others)) is None:
            return None
        if len(kinds) != len(self.layers):
            cause = f"it lists {len(kinds)} layers, but the model has {len(self.layers)}"
            raise InputError.at(*self.path, key, cause=cause)
        return {layer for layer, kind in enumerate(kinds) if kind == wanted}

    @property
    def layers(self) -> range:
        return range(self.number("num_hidden_layers", "n_layer", most=MAX_LAYERS))

    def unread(self) -> list[str]:
        """The keys that may matter. Those that are null, false, zero or empty turn nothing on."""
        return [
            key
            for key, value in self.data.items()
            if value and key not in self._asked and not _HARMLESS.fullmatch(key[:100])
            if not (key in _ONE_GROUP and value == 1)
        ]
