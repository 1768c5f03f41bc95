"""Real models as ExecuTorch's own exporter writes them, kept outside the tree."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import timm
import torch
import transformers
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.backends.xnnpack.quantizer import xnnpack_quantizer
from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower
from torchao.quantization.pt2e import quantize_pt2e

from models import CACHE, GPT2, MINILM, Adapter, gpt2_recipe, seeded_mobilenet_v2

# A module, its inputs, and the dynamic shapes of those.
Recipe = tuple[Any, tuple[Any, ...], Any]


def lower(recipe: Recipe, delegated: bool, **options: Any) -> Any:
    module, inputs, shapes = recipe
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return to_edge_transform_and_lower(
            torch.export.export(module, inputs, dynamic_shapes=shapes),
            partitioner=[XnnpackPartitioner()] if delegated else [],
            compile_config=EdgeCompileConfig(_check_ir_validity=False),
            **options,
        )


def write(
    path: Path, recipe: Recipe, delegated: bool = False, config: Any = None, **options: Any
) -> Path:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        path.write_bytes(lower(recipe, delegated, **options).to_executorch(config).buffer)
    return path


def quantized(recipe: Recipe, **settings: Any) -> Recipe:
    module, inputs, shapes = recipe
    quantizer = xnnpack_quantizer.XNNPACKQuantizer()
    quantizer.set_global(xnnpack_quantizer.get_symmetric_quantization_config(**settings))
    # Batch norms are folded before it looks, and each of their patterns takes a second to trace.
    quantizer.SUPPORTED_PATTERNS = [p for p in quantizer.SUPPORTED_PATTERNS if "_bn" not in p.name]
    if settings.get("is_dynamic"):
        # This step would turn the integers that a transformer adds to its indices into floats.
        quantizer.transform_for_annotation = lambda graph: graph
    program = torch.export.export(module, inputs, dynamic_shapes=shapes)
    observed = quantize_pt2e.prepare_pt2e(program.module(), quantizer)
    observed(*inputs)
    # The exported module takes the inputs of an Adapter one by one.
    flat_shapes = shapes[0] if shapes and isinstance(module, Adapter) else shapes
    return quantize_pt2e.convert_pt2e(observed), inputs, flat_shapes


def resnet(depth: int = 18) -> Recipe:
    model = timm.create_model(f"resnet{depth}.a1_in1k", pretrained=True)
    return model.eval(), (torch.randn(1, 3, 224, 224),), None


def mobilenet_v2() -> Recipe:
    return seeded_mobilenet_v2(), (torch.randn(1, 3, 224, 224),), None


def minilm() -> Recipe:
    def call(model: Any, ids: Any, mask: Any, types: Any) -> Any:
        return model(input_ids=ids, attention_mask=mask, token_type_ids=types).last_hidden_state

    module = Adapter(transformers.AutoModel.from_pretrained(MINILM), call).eval()
    inputs = tuple(torch.ones(1, 16, dtype=torch.int64) for _ in range(3))
    return module, inputs, (({1: torch.export.Dim("length", min=2, max=256)},) * 3,)


def gpt2(length: int, past_length: int) -> Recipe:
    module, inputs, _, _ = gpt2_recipe(GPT2, length, past_length)
    return module.eval(), tuple(inputs.values()), None


RECIPES: dict[str, Callable[[], Recipe]] = {
    "resnet18": resnet,
    "resnet50": lambda: resnet(50),
    "resnet50_int8": lambda: quantized(resnet(50), is_per_channel=True),
    "mobilenet_v2": mobilenet_v2,
    "mobilenet_v2_int8": lambda: quantized(mobilenet_v2(), is_per_channel=True),
    "minilm": minilm,
    "minilm_int8": lambda: quantized(minilm(), is_per_channel=True, is_dynamic=True),
    "gpt2": lambda: gpt2(128, 0),
    "gpt2_token": lambda: gpt2(1, 127),
}


def exported(name: str, delegated: bool) -> Path:
    path = (
        CACHE
        / "models"
        / f"{name}-{'xnnpack' if delegated else 'portable'}-{torch.__version__}.pte"
    )
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        write(path.with_suffix(".part"), RECIPES[name](), delegated).rename(path)
    return path
