"""Our portable and xnnpack files run on stock ExecuTorch, and match ONNX Runtime."""

import numpy as np
import pytest

import models
import stock
from harness import (
    DIGITS,
    assert_match,
    convert,
    corpus,
    fetched,
    normal,
    parse_model,
    pteron,
    reference,
    refusal,
    report,
    run,
)

pytestmark = pytest.mark.parametrize("backend", ["portable", "xnnpack"])


def check(source, backend, folder, calls, *flags, data=None):
    program = convert(source, folder, "--backend", backend, *flags)
    pteron("verify", program, "--target", "portable" if backend == "portable" else "executorch")
    session = reference(source)
    for inputs, theirs in zip(
        calls,
        stock.run_calls(program, [list(each.values()) for each in calls], data=data),
        strict=True,
    ):
        expected = session.run(None, inputs)
        assert_match(theirs, expected)
        assert_match(run(program, inputs, *(["--data", data] if data else [])), expected)
    return report("dump", program)["methods"][0]


@pytest.mark.parametrize(
    "model", [lambda: models.resnet(18), models.mobilenet_v2], ids=["resnet18", "mobilenet_v2"]
)
def test_image_model(model, backend, tmp_path):
    method = check(fetched(model), backend, tmp_path, [{"image": normal(1, 3, 224, 224)}])
    assert len(method["delegates"]) == (backend == "xnnpack")


def test_minilm_with_a_dynamic_length(backend, tmp_path):
    calls = [
        {
            "input_ids": np.arange(batch * n).reshape(batch, n) + 999,
            "attention_mask": np.tile(np.arange(n) < 20, (batch, 1)).astype(np.int64),
            "token_type_ids": np.zeros((batch, n), np.int64),
        }
        for batch, n in [(1, 7), (2, 33), (1, 1)]
    ]
    check(
        fetched(models.xenova_minilm),
        backend,
        tmp_path,
        calls,
        "--dim=batch_size=1:2",
        "--dim=sequence_length=1:128",
    )


FLAGS = {
    "basic_pitch": ["--dim=unk__749=1:2"],
    "magika_v1": ["--dim=unk__122=1:4"],
    "ppocr_cls": [
        f"--dim=p2o.DynamicDimension.{i}={bounds}"
        for i, bounds in enumerate(["1:2", "48", "32:256"])
    ],
} | {
    name: []
    for name in [
        "mnist_cntk",
        "mnist_external",
        "ultraface_rfb_320",
        "yunet_n_320",
        "micro_kws_m",
        "dtln_1",
        "fastenhancer_dpt_b",
        "gtcrn",
    ]
}


@pytest.mark.parametrize("name", FLAGS)
def test_corpus_model(name, backend, tmp_path):
    source = corpus(f"onnx/{name}.onnx")
    inputs = {}
    for each in reference(source).get_inputs():
        shape = (
            (1, 3, 48, 97)
            if name == "ppocr_cls"
            else [size if isinstance(size, int) else 1 for size in each.shape]
        )
        inputs[each.name] = (
            np.floor(np.abs(normal(*shape)) * 50)
            if name in ("magika_v1", "yunet_n_320")
            else normal(*shape)
        )
    check(source, backend, tmp_path, [inputs], *FLAGS[name])


def test_external_weights(backend, tmp_path):
    data = tmp_path / "weights.ptd"
    check(
        DIGITS / "digits.onnx",
        backend,
        tmp_path,
        [{"image": normal(3, 1, 8, 8)}],
        "--dim=batch=1:4",
        "--external-weights",
        data,
        data=data,
    )
    assert (tmp_path / "model.pte").stat().st_size < data.stat().st_size / 4


def test_a_missing_bound_is_answered_with_the_flag_to_add(backend, tmp_path):
    assert "--dim batch=1:MAX" in refusal(
        "convert", DIGITS / "digits.onnx", "-o", tmp_path / "out.pte", "--backend", backend
    )


def test_what_stays_outside_or_cannot_be_written_is_named(backend, tmp_path):
    convert(
        parse_model("g (float[2, 3] x) => (float[2, 3] y) { a = Relu(x) y = Erf(a) }"), tmp_path
    )
    said = pteron(
        "convert", tmp_path / "model.onnx", "-o", tmp_path / "out.pte", "--backend", backend
    )
    assert ("aten::erf.out  XNNPACK has no such operator" in said) == (backend == "xnnpack")
    convert(parse_model("g (float[2, 3] x) => (int64[2, n] y) { y = NonZero(x) }"), tmp_path)
    assert "depends on data" in refusal(
        "convert", tmp_path / "model.onnx", "-o", tmp_path / "out.pte", "--backend", backend
    )
