"""Fast Fourier transforms, however a model writes them, against NumPy and ONNX Runtime."""

import numpy as np
import pytest

import stock
from harness import (
    assert_identical,
    assert_match,
    convert,
    normal,
    parse_model,
    pteron,
    reference,
    run,
)

pytestmark = pytest.mark.usefixtures("forked")


def hann(length):
    return np.hanning(length + 1)[:-1]


def is_fast(program):
    return "pteron::spectrum" in pteron("dump", program, "--instructions")


def stft(length, step, samples="n"):
    return parse_model(
        f"g (float[2, {samples}, 1] x) => (float[2, ?, ?, 2] y) {{ y = STFT(x, step, window) }}",
        step=np.int64(step),
        window=np.float32(hann(length)),
    )


@pytest.mark.parametrize("length", [32, 54, 64, 250, 400, 480, 512, 4096, 56, 33])
def test_stft(length, tmp_path):
    step, x = length // 3, normal(2, 9 * length, 1)
    program = convert(stft(length, step), tmp_path)
    assert is_fast(program) == (length not in (56, 33))
    frames = np.lib.stride_tricks.sliding_window_view(np.float64(x[..., 0]), length, -1)[:, ::step]
    bins = np.fft.rfft(frames * hann(length))
    (y,) = run(program, [x], "--threads=1")
    assert np.abs(y[..., 0] + 1j * y[..., 1] - bins).max() < 1e-6 * np.abs(bins).max()
    assert_identical(run(program, [x], "--threads=3"), [y])
    (silence,) = run(program, [0 * np.abs(x)])
    assert not np.signbit(silence).any()


@pytest.mark.parametrize("backend", ["portable", "xnnpack"])
def test_stock_backends_multiply_by_the_matrix(backend, tmp_path):
    model, x = stft(64, 16, 300), normal(2, 300, 1)
    program = convert(model, tmp_path, f"--backend={backend}")
    assert_match(stock.run(program, [x]), reference(model).run(None, {"x": x}))


@pytest.mark.parametrize("samples", [40, 64, 70])
def test_dft(samples, tmp_path):
    model = parse_model(
        f"g (float[19, {samples}, 1] x) => (float[?, ?, 2] y) {{ y = DFT <onesided = 1> (x, n) }}",
        n=np.int64(64),
    )
    program, x = convert(model, tmp_path), normal(19, samples, 1)
    assert is_fast(program)
    bins = np.fft.rfft(x[..., 0], 64)
    assert_match(run(program, [x]), [np.float32(np.stack([bins.real, bins.imag], -1))])


@pytest.mark.parametrize("backend", ["native", "portable"])
@pytest.mark.parametrize("length", [32, 90, 400])
@pytest.mark.parametrize("transform", ["real", "fft", "ifft", "irfft"])
def test_other_transforms(transform, length, backend, tmp_path):
    shape = [19, length // 2 + 1 if transform == "irfft" else length, 1 + (transform != "real")]
    flags = f"inverse = {int(transform[0] == 'i')}, onesided = {int(transform == 'irfft')}"
    model = parse_model(f"g (float{shape} x) => (float[19, ?, ?] y) {{ y = DFT <{flags}> (x) }}")
    program, x = convert(model, tmp_path, f"--backend={backend}"), normal(*shape)
    numbers = np.float64(x) @ np.array([1, 1j])[: shape[2]]
    expected = getattr(np.fft, transform.replace("real", "fft"))(numbers)
    (y,) = (run if backend == "native" else stock.run)(program, [x])
    assert y.shape == (19, length, 1 + (transform != "irfft"))
    error = np.abs(y @ np.array([1, 1j])[: y.shape[2]] - expected).max()
    assert error < 2e-6 * np.abs(expected).max()
    assert backend != "native" or program.stat().st_size < 20_000


def waves(length, sign=-1):
    angles = 2 * np.pi * np.outer(np.arange(length // 2 + 1), np.arange(length)) / length
    return np.cos(angles) * hann(length), sign * np.sin(angles) * hann(length)


ORDERS = {
    "stacked": lambda cos, sin: [np.concatenate([cos, sin])],
    "in turns": lambda cos, sin: [np.stack([cos, sin], 1).reshape(-1, cos.shape[1])],
    "apart": lambda cos, sin: [sin, cos],
}
# The input's shape, the layer, and the shape of its weights around the rows and the taps.
LAYERS = {
    "line": ((3, 1, 500), "Conv <strides = [25], pads = [40, 7]>", lambda w: w[:, None]),
    "rows": ((2, 1, 3, 300), "Conv <strides = [1, 31]>", lambda w: w[:, None, None]),
    "column": ((2, 1, 300, 1), "Conv <strides = [9, 1]>", lambda w: w[:, None, :, None]),
    "product": ((3, 7, 80), "MatMul", lambda w: w.T),
}


def check_layers(layer, matrices, folder):
    """How many fast transforms and how many products are left."""
    shape, op, arrange = LAYERS[layer]
    weights = {f"w{i}": np.float32(arrange(each)) for i, each in enumerate(matrices)}
    outputs = ", ".join(f"float[{', '.join('?' * len(shape))}] y{name}" for name in weights)
    body = " ".join(f"y{name} = {op} (x, {name})" for name in weights)
    model = parse_model(f"g (float{list(shape)} x) => ({outputs}) {{ {body} }}", **weights)
    program, x = convert(model, folder), normal(*shape)
    assert_match(run(program, [x]), reference(model).run(None, {"x": x}))
    text = pteron("dump", program, "--instructions")
    products = text.count("pteron::convolution(") + text.count("pteron::linear(")
    return text.count("pteron::spectrum("), products


@pytest.mark.parametrize("sign", [-1, 1])
@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_of_waves_becomes_a_fast_transform(layer, order, sign, tmp_path):
    assert check_layers(layer, ORDERS[order](*waves(80, sign)), tmp_path) == (1, 0)


@pytest.mark.parametrize("order", ORDERS)
def test_a_layer_that_differs_in_one_weight_stays(order, tmp_path):
    cos, sin = waves(80)
    sin[-2, 41] += 1e-6
    assert check_layers("line", ORDERS[order](cos, sin), tmp_path)[1] == 1
