"""The installed megatron-core, made to run without a GPU, so that it can judge our work.

Importing it takes about five seconds, so call these inside tests and not while they are collected.
"""

import argparse
import os
import sys
import typing
import warnings
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from unittest import mock

import pytest
import typing_extensions

HOPPER = 9
GPU_KERNELS = "megatron.core.transformer.moe.ops.paged_stash"

needs_megatron = pytest.mark.skipif(
    not find_spec("megatron") and not os.environ.get("CI"), reason="needs megatron-core"
)


@cache
def arguments_module():
    """`megatron.training.arguments`. After this call, the rest of Megatron can be imported too."""
    if not hasattr(typing, "override"):  # It came with Python 3.12.
        typing.override = typing_extensions.override
    # This module holds only Triton kernels, and is the only one that insists on Triton.
    sys.modules[GPU_KERNELS] = mock.MagicMock()
    with warnings.catch_warnings(action="ignore"):
        return import_module("megatron.training.arguments")


def parser():
    """A parser of all the flags that Megatron's own training scripts take."""
    return arguments_module().add_megatron_arguments(argparse.ArgumentParser(allow_abbrev=False))


def validated(words, world_size=1):
    """The arguments after Megatron has parsed them, checked them and filled in its defaults."""
    module = arguments_module()
    environment = {"WORLD_SIZE": str(world_size), "RANK": "0", "CUDA_DEVICE_MAX_CONNECTIONS": "1"}
    with (
        mock.patch.object(sys, "argv", ["pretrain_gpt.py", *words]),
        mock.patch.object(module, "get_device_arch_version", return_value=HOPPER),
        mock.patch.dict(os.environ, environment),
        warnings.catch_warnings(action="ignore"),
    ):
        return module.validate_args(module.parse_args())
