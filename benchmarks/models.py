"""Real models as ONNX files, downloaded or exported once and kept outside the tree."""

import shutil
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import huggingface_hub
import timm
import torch
import torchvision
import transformers

from measuring import CACHE as CACHE

GPT2 = "openai-community/gpt2"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"

Axes = dict[str, dict[int, str]]
Recipe = tuple[Any, dict[str, Any], list[str], Axes]


class Adapter(torch.nn.Module):
    """Gives a model the flat inputs and outputs that the exporters want."""

    def __init__(self, model: Any, call: Callable[..., Any]) -> None:
        super().__init__()
        self.model = model
        self.call = call

    def forward(self, *inputs: Any) -> Any:
        return self.call(self.model, *inputs)


def export(name: str, dynamo: bool, recipe: Callable[[], Recipe]) -> Path:
    """The recipe gives a module, its inputs by name, its output names and its dynamic axes."""
    folder = CACHE / "models" / f"{name}-{'dynamo' if dynamo else 'script'}-{torch.__version__}"
    if not folder.exists():
        module, inputs, outputs, axes = recipe()
        unfinished = folder.with_name(folder.name + ".part")
        shutil.rmtree(unfinished, ignore_errors=True)
        unfinished.mkdir(parents=True)
        shapes: dict[str, Any] = {"dynamic_axes": axes}
        if dynamo:
            by_input = tuple(axes.get(key, {}) for key in inputs)
            shapes = {"dynamic_shapes": (by_input,)} if axes else {}
        with torch.no_grad(), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            torch.onnx.export(
                module.eval(),
                tuple(inputs.values()),
                str(unfinished / "model.onnx"),
                input_names=list(inputs),
                output_names=outputs,
                dynamo=dynamo,
                **shapes,
            )
        unfinished.rename(folder)
    return folder / "model.onnx"


def image_recipe(model: Any, call: Callable[..., Any] = lambda model, x: model(x)) -> Recipe:
    return Adapter(model, call), {"image": torch.rand(1, 3, 224, 224)}, ["logits"], {}


def resnet(depth: int, dynamo: bool = False) -> Path:
    name = f"resnet{depth}.a1_in1k"
    return export(name, dynamo, lambda: image_recipe(timm.create_model(name, pretrained=True)))


def with_settled_norms(model: Any, batch: Any) -> Any:
    """Gives random weights batch-norm statistics that keep the activations in range."""
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = None
    with torch.no_grad():
        model.train()(batch)
    return model.eval()


def seeded_mobilenet_v2() -> Any:
    torch.manual_seed(0)
    return with_settled_norms(torchvision.models.mobilenet_v2(), torch.randn(8, 3, 224, 224))


def mobilenet_v2() -> Path:
    return export("mobilenet_v2", False, lambda: image_recipe(seeded_mobilenet_v2()))


def vit(dynamo: bool = False) -> Path:
    def recipe() -> Recipe:
        model = transformers.ViTForImageClassification.from_pretrained(
            "google/vit-base-patch16-224"
        )
        return image_recipe(model, lambda model, image: model(image).logits)

    return export("vit", dynamo, recipe)


def whisper_encoder(dynamo: bool = False) -> Path:
    def recipe() -> Recipe:
        encoder = transformers.WhisperModel.from_pretrained("openai/whisper-tiny").encoder
        module = Adapter(encoder, lambda model, features: model(features).last_hidden_state)
        return module, {"features": torch.randn(1, 80, 3000)}, ["hidden"], {}

    return export("whisper_encoder", dynamo, recipe)


def xenova_minilm() -> Path:
    return Path(huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))


def minilm(dynamo: bool = False) -> Path:
    def call(model: Any, ids: Any, mask: Any, types: Any) -> Any:
        return model(input_ids=ids, attention_mask=mask, token_type_ids=types).last_hidden_state

    def recipe() -> Recipe:
        names = ["input_ids", "attention_mask", "token_type_ids"]
        inputs = {name: torch.ones(2, 16, dtype=torch.int64) for name in names}
        inputs["attention_mask"][1, 9:] = 0
        axes = {name: {0: "batch_size", 1: "sequence_length"} for name in names}
        return (
            Adapter(transformers.AutoModel.from_pretrained(MINILM), call),
            inputs,
            ["hidden"],
            axes,
        )

    return export("minilm", dynamo, recipe)


def gpt2_recipe(repository: str, length: int = 3, past_length: int = 5) -> Recipe:
    """Maps (input_ids, attention_mask, past_0, ...) to (logits, present_0, ...)."""

    def call(model: Any, ids: Any, mask: Any, *past: Any) -> Any:
        cache = transformers.DynamicCache(config=model.config)
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        positions = (mask.cumsum(-1) - 1)[:, past[0].shape[2] :]
        result = model(ids, past_key_values=cache, attention_mask=mask, position_ids=positions)
        present = [
            part for each in result.past_key_values.layers for part in (each.keys, each.values)
        ]
        return result.logits, *present

    model = transformers.AutoModelForCausalLM.from_pretrained(repository)
    count = 2 * model.config.n_layer
    inputs = {
        "input_ids": torch.ones(1, length, dtype=torch.int64),
        "attention_mask": torch.ones(1, past_length + length, dtype=torch.int64),
    } | {f"past_{i}": torch.randn(1, 12, past_length, 64) for i in range(count)}
    axes = {"input_ids": {1: "length"}, "attention_mask": {1: "total"}}
    axes |= {f"past_{i}": {2: "past"} for i in range(count)}
    outputs = ["logits"] + [f"present_{i}" for i in range(count)]
    return Adapter(model, call), inputs, outputs, axes


def gpt2_with_cache(repository: str, dynamo: bool = False) -> Path:
    return export(repository.split("/")[1], dynamo, lambda: gpt2_recipe(repository))
