"""The models that the benchmarks run, with their inputs."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

import models

CORPUS = Path(
    os.environ.get("PTERON_CORPUS", Path(__file__).resolve().parents[2] / "shared/corpus")
)


@dataclass
class Case:
    title: str
    source: Callable[[], Path]
    # For the dimensions that have no fixed size, by name; the rest are 1.
    sizes: dict[str, int]

    def inputs(self) -> list[Any]:
        random = np.random.default_rng(0)
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        arrays: list[Any] = []
        for spec in onnxruntime.InferenceSession(self.source(), options).get_inputs():
            shape = [
                size if isinstance(size, int) else self.sizes.get(size, 1) for size in spec.shape
            ]
            if "float" in spec.type:
                arrays.append(random.random(shape, np.float32))
            else:
                arrays.append(
                    random.integers(1000, 9000, shape)
                    if spec.name == "input_ids"
                    else np.ones(shape, np.int64)
                )
        return arrays


def gpt2() -> Path:
    return models.gpt2_with_cache(models.GPT2)


def from_corpus(name: str, **sizes: int) -> Case:
    return Case(name, lambda: CORPUS / f"onnx/{name}.onnx", sizes)


MAIN = {
    "resnet18": Case("ResNet-18", lambda: models.resnet(18), {}),
    "resnet50": Case("ResNet-50", lambda: models.resnet(50), {}),
    "mobilenet_v2": Case("MobileNetV2", models.mobilenet_v2, {}),
    "minilm": Case("MiniLM-L6, 128 tokens", models.xenova_minilm, {"sequence_length": 128}),
    "gpt2": Case("GPT-2, 128 tokens", gpt2, {"length": 128, "total": 128, "past": 0}),
    "gpt2_token": Case("GPT-2, 1 cached token", gpt2, {"length": 1, "total": 128, "past": 127}),
}
OTHERS = {
    "vit": Case("ViT-B/16", models.vit, {}),
    "whisper": Case("Whisper-tiny encoder", models.whisper_encoder, {}),
    "ppocr_cls": from_corpus(
        "ppocr_cls", **{"p2o.DynamicDimension.1": 48, "p2o.DynamicDimension.2": 192}
    ),
} | {
    name: from_corpus(name)
    for name in [
        "basic_pitch",
        "dtln_1",
        "fastenhancer_dpt_b",
        "gtcrn",
        "magika_v1",
        "micro_kws_m",
        "ultraface_rfb_320",
        "yunet_n_320",
    ]
}
