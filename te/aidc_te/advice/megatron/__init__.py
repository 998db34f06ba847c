"""A training job as Megatron-LM launches it, after megatron-core 0.19."""

from aidc_te.advice.megatron.layout import environment, layout_flags, refusal
from aidc_te.advice.megatron.merging import arguments

__all__ = ["arguments", "environment", "layout_flags", "refusal"]
