"""Models of the public libraries convert with no flags, and agree with PyTorch.

A few of them run by default, and all with PTERON_ALL_ARCHITECTURES=1.
"""

import os

import pytest
import torch
from torch.utils._pytree import tree_leaves

import architectures
from archives import assert_runs, write
from exporting import native_steps, to_numpy
from harness import convert

QUICK = [
    "squeezenet", "efficientnet", "vit", "swin", "bert", "llama", "mixtral", "t5", "wav2vec2",
    "lstm", "gru", "transformer", "unet",
]  # fmt: skip
EVERY = bool(os.environ.get("PTERON_ALL_ARCHITECTURES"))
NAMES = list(architectures.ARCHITECTURES) if EVERY else QUICK
# What must have stayed whole.
FUSED = {
    "vit": {"pteron::attention", "pteron::layer_norm"},
    "bert": {"pteron::attention", "pteron::layer_norm"},
    "llama": {"pteron::masked_attention", "pteron::rotary", "pteron::gated_linear"},
    "lstm": {"pteron::recurrent"},
}


def check(name, form, folder):
    model, calls = architectures.build(name)
    program = convert(write(architectures.export(model, calls), folder, form), folder)
    with torch.no_grad():
        results = [[x for x in tree_leaves(model(**call)) if x is not None] for call in calls]
    assert_runs(program, [list(call.values()) for call in calls], [to_numpy(x) for x in results])
    return set(native_steps(program))


@pytest.mark.parametrize("name", NAMES)
def test_an_architecture_agrees_with_pytorch(name, tmp_path):
    assert check(name, "plain", tmp_path) >= FUSED.get(name, set())


@pytest.mark.parametrize("name", NAMES if EVERY else ["bert", "unet"])
def test_and_so_it_does_when_decomposed(name, tmp_path):
    steps = check(name, "decomposed", tmp_path)
    assert name not in ("bert", "vit") or "pteron::attention" in steps
