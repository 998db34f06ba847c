"""Megatron's arguments as a job's shape, parallelism and training, with Megatron's defaults.

Megatron-LM's flags and Megatron-DeepSpeed's are both read. Values are only ever parsed, though
Megatron itself passes some of them to `eval`.
"""

from aidc.megatron.arguments import Arguments, from_words
from aidc.megatron.keys import job_keys
from aidc.megatron.model import shape
from aidc.megatron.notes import notes
from aidc.megatron.run import FSDP_STRATEGIES, parallelism, training

__all__ = [
    "FSDP_STRATEGIES",
    "Arguments",
    "from_words",
    "job_keys",
    "notes",
    "parallelism",
    "shape",
    "training",
]
