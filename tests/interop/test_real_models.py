"""Published models, from both of PyTorch's exporters, match ONNX Runtime."""

import numpy as np
import pytest
import transformers
from onnxruntime.transformers import optimizer

import models
from harness import (
    ROOT,
    assert_identical,
    assert_match,
    convert,
    fetched,
    normal,
    pteron,
    reference,
    run,
)

both_exporters = pytest.mark.parametrize("dynamo", [False, True], ids=["script", "dynamo"])


def tokens(batch, length):
    mask = np.ones((batch, length), np.int64)
    mask[1:, length // 2 + 1 :] = 0
    ids = np.random.default_rng(length).integers(1000, 20000, (batch, length))
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def check(source, folder, cases, *flags):
    program, session = convert(source, folder, *flags), reference(source)
    for inputs in cases:
        outputs = run(program, inputs, "--threads", 2)
        assert_match(outputs, session.run(None, inputs))
        for threads in (1, 5):
            assert_identical(run(program, inputs, "--threads", threads), outputs)
    program.unlink()


@both_exporters
def test_resnet18(dynamo, tmp_path):
    check(fetched(models.resnet, 18, dynamo), tmp_path, [{"image": normal(1, 3, 224, 224)}])


def test_the_small_runtime_that_is_measured_is_the_one_for_mobilenet_v2(tmp_path):
    listed = pteron("kernels", convert(models.mobilenet_v2(), tmp_path))
    assert listed == (ROOT / "tests/cross/mobilenet_v2.kernels").read_text()


def test_mobilenet_v2(tmp_path):
    check(models.mobilenet_v2(), tmp_path, [{"image": normal(1, 3, 224, 224)}])


@both_exporters
def test_vit(dynamo, tmp_path):
    check(fetched(models.vit, dynamo), tmp_path, [{"image": normal(1, 3, 224, 224)}])


@both_exporters
def test_whisper_encoder(dynamo, tmp_path):
    features = {"features": 0.5 * normal(1, 80, 3000)}
    check(fetched(models.whisper_encoder, dynamo), tmp_path, [features])


@both_exporters
def test_minilm(dynamo, tmp_path):
    check(fetched(models.minilm, dynamo), tmp_path, [tokens(1, 128), tokens(3, 17), tokens(1, 1)])


def test_xenova_minilm_from_the_symlinked_cache(tmp_path):
    source = fetched(models.xenova_minilm)
    check(source, tmp_path, [tokens(1, 128), tokens(3, 17), tokens(1, 1)])
    check(source, tmp_path, [tokens(2, 40)], "--dim", "batch_size=2", "--dim", "sequence_length=40")


def test_minilm_from_the_optimiser_of_onnx_runtime(tmp_path):
    fused = optimizer.optimize_model(str(fetched(models.xenova_minilm)), "bert", opt_level=0)
    counts = fused.get_fused_operator_statistics()
    assert (counts["EmbedLayerNormalization"], counts["Attention"]) == (1, 6)
    fused.save_model_to_file(str(tmp_path / "fused.onnx"))
    check(tmp_path / "fused.onnx", tmp_path, [tokens(3, 17)])
    (tmp_path / "fused.onnx").unlink()


def greedy_tokens(step, prompt, cache_count):
    generated, new = [], prompt
    past = [np.zeros((1, 12, 0, 64), np.float32)] * cache_count
    while len(generated) < 32:
        inputs = {f"past_{index}": part for index, part in enumerate(past)}
        inputs["input_ids"] = np.array([new])
        inputs["attention_mask"] = np.ones((1, len(prompt) + len(generated)), np.int64)
        logits, *past = step(inputs)
        new = [int(logits[0, -1].argmax())]
        generated += new
    return generated


@both_exporters
def test_distilgpt2_generates_the_same_tokens(dynamo, tmp_path):
    name = "distilbert/distilgpt2"
    source = fetched(models.gpt2_with_cache, name, dynamo)
    tokenizer = fetched(transformers.AutoTokenizer.from_pretrained, name)
    prompt = tokenizer("The lighthouse keeper opened the door and").input_ids
    program, session = convert(source, tmp_path), reference(source)
    expected = greedy_tokens(lambda inputs: session.run(None, inputs), prompt, 12)
    assert len(set(expected)) > 8
    assert greedy_tokens(lambda inputs: run(program, inputs), prompt, 12) == expected
    program.unlink()
