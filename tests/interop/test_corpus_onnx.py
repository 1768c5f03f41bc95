"""Other people's ONNX files convert with no flags and match ONNX Runtime."""

import numpy as np
import pytest

from harness import assert_identical, assert_match, convert, corpus, normal, reference, run

SHAPES = {
    "mnist_cntk": [(1, 1, 28, 28)],
    "mnist_external": [(1, 1, 28, 28)],
    "ultraface_rfb_320": [(1, 3, 240, 320)],
    "yunet_n_320": [(1, 3, 320, 320)],
    "micro_kws_m": [(1, 1960)],
    "basic_pitch": [(1, 43844, 1), (3, 43844, 1)],
    "ppocr_cls": [(1, 3, 48, 192), (3, 3, 48, 97), (2, 3, 33, 64)],
    "magika_v1": [(1, 1536), (5, 1536)],
}


def input_for(name, shape):
    if name in ("magika_v1", "yunet_n_320"):
        return np.random.default_rng(0).integers(0, 256, shape).astype(np.float32)
    return normal(*shape)


@pytest.mark.parametrize("name", SHAPES)
def test_matches_at_each_shape_and_thread_count(name, tmp_path):
    source = corpus(f"onnx/{name}.onnx")
    program, session = convert(source, tmp_path), reference(source)
    for shape in SHAPES[name]:
        inputs = {session.get_inputs()[0].name: input_for(name, shape)}
        outputs = run(program, inputs, "--threads", 1)
        assert_match(outputs, session.run(None, inputs))
        for threads in (2, 5):
            assert_identical(run(program, inputs, "--threads", threads), outputs)


def assert_streams_match(source, folder, make_frame, state, fixed=None):
    """Each engine is fed its own state, so that errors can pile up."""
    program, session = convert(source, folder), reference(source)
    ours = theirs = state
    for step in range(50):
        inputs = {session.get_inputs()[0].name: make_frame(step)} | (fixed or {})
        actual, expected = run(program, inputs | ours), session.run(None, inputs | theirs)
        assert_match(actual, expected)
        ours = dict(zip(state, actual[1:], strict=True))
        theirs = dict(zip(state, expected[1:], strict=True))


@pytest.mark.parametrize("name", ["dtln_1", "fastenhancer_dpt_b", "gtcrn"])
def test_streaming_model_matches_over_50_steps(name, tmp_path):
    source = corpus(f"onnx/{name}.onnx")
    frame, *caches = reference(source).get_inputs()
    state = {cache.name: np.zeros(cache.shape, np.float32) for cache in caches}
    shaped = np.abs if name == "dtln_1" else np.asarray  # it takes magnitudes
    assert_streams_match(source, tmp_path, lambda i: shaped(normal(*frame.shape, seed=i)), state)


@pytest.mark.parametrize(("batch", "rate", "samples"), [(1, 16000, 576), (3, 8000, 288)])
def test_silero_matches_on_both_branches(batch, rate, samples, tmp_path):
    def frame(step):
        time = (np.arange(samples) + step * samples) / rate
        voice = sum(np.sin(2 * np.pi * 140 * k * time) / k for k in range(1, 12))
        return (0.2 * voice + 0.02 * normal(batch, samples, seed=step)).astype(np.float32)

    state = {"state": np.zeros((2, batch, 128), np.float32)}
    source = corpus("onnx/silero_vad.onnx")
    assert_streams_match(source, tmp_path, frame, state, {"sr": np.array(rate)})
