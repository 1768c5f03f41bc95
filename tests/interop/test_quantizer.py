"""`convert --quantize`, held to float32 as ONNX Runtime computes it, and to its quantisers."""

import zipfile

import numpy as np
import onnx
import pytest
import sklearn.datasets
from onnxruntime import quantization

from harness import (
    DIGITS,
    assert_identical,
    assert_match,
    attempt,
    convert,
    normal,
    parse_model,
    pteron,
    reference,
    refusal,
    report,
    run,
)

# The relative error of one product of normal weights, with some room, and a weight's bytes.
FORMATS = {"fp16": (4e-4, 2), "bf16": (3e-3, 2), "int8": (0.012, 1.1), "int4": (0.08, 0.64)}
INTEGER_PRODUCTS = {"integer_linear", "integer_convolution", "integer_depthwise"}
FLOAT_PRODUCTS = {
    "linear",
    "convolution",
    "depthwise_convolution",
    "separable_convolution",
    "pooled_convolution",
}


def error_of(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def quantize(model, folder, *flags, name="model"):
    """The program, and the report."""
    source, program = folder / f"{name}.onnx", folder / f"{name}.pte"
    onnx.save(model, source)
    return program, report("convert", source, "-o", program, *flags)


def calibrate(folder, *samples):
    paths = [folder / f"sample_{index}.npz" for index in range(len(samples))]
    for path, sample in zip(paths, samples, strict=True):
        np.savez(path, **sample)
    return [f"--calibrate={path}" for path in paths]


def operators(program):
    (delegate,) = report("dump", program)["methods"][0]["delegates"]
    names = [each["name"].split("::")[1] for each in delegate["operators"]]
    return dict(zip(names, [each["count"] for each in delegate["operators"]], strict=True))


def formats_of(result):
    return {each["name"]: (each["format"], each["reason"]) for each in result["weights"]}


def product(weights):
    depth, rows = weights.shape
    text = f"g (float[n, {depth}] x) => (float[n, {rows}] y) {{ y = MatMul(x, w) }}"
    return parse_model(text, w=weights)


def language_model(seed=0):
    """A tied table, and a residual block whose two first layers read one input."""
    return parse_model(
        """g (int64[n] ids) => (float[n, 600] y) {
            e = Gather(table, ids) h = LayerNormalization(e, gain)
            a = MatMul(h, up) b = MatMul(h, gate) s = Sigmoid(b) m = Mul(a, s)
            d = MatMul(m, down) r = Add(d, e) t = Transpose(table) y = MatMul(r, t) }""",
        table=normal(600, 128, seed=seed),
        gain=1 + 0.1 * normal(128, seed=seed),
        up=0.1 * normal(128, 192, seed=seed),
        gate=0.1 * normal(128, 192, seed=seed + 100),
        down=0.1 * normal(192, 128, seed=seed),
    )


def network(seed=0, size=1):
    """Of images, with each kind of operator that carries bytes."""
    shapes = {"first": (16, 3, 3, 3), "depth": (16, 1, 3, 3), "point": (16, 16, 1, 1)}
    shapes |= {"side": (16, 16, 1, 1), "last": (64, 32, 3, 3), "head": (20, 64)}
    weights = {
        name: normal(*shape, seed=seed + len(name)) * np.float32(size / np.prod(shape[1:]) ** 0.5)
        for name, shape in shapes.items()
    }
    return parse_model(
        """g (float[n, 3, 24, 24] x) => (float[n, 20] y) {
            a = Conv<pads = [1, 1, 1, 1]>(x, first, bias) b = Relu(a)
            p = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(b)
            c = Conv<pads = [1, 1, 1, 1], group = 16>(p, depth) d = HardSwish(c)
            e = Conv(d, point) f = Add(e, p) s = Conv(f, side) gate = Sigmoid(s) m = Mul(f, gate)
            j = Concat<axis = 1>(m, f) k = AveragePool<kernel_shape = [2, 2], strides = [2, 2]>(j)
            l = Conv(k, last) r = Relu(l) o = GlobalAveragePool(r) flat = Flatten(o)
            y = Gemm<transB = 1>(flat, head) }""",
        bias=normal(16, seed=seed),
        **weights,
    )


IDS = {"ids": np.arange(0, 600, 7)}
IMAGES = [{"x": normal(4, 3, 24, 24, seed=seed)} for seed in range(3)]


@pytest.mark.parametrize("flags", [[], ["--no-optimize"]], ids=["fused", "plain"])
@pytest.mark.parametrize("width", FORMATS)
def test_a_tied_model_shrinks_and_stays_near(width, flags, tmp_path):
    model, (error, size) = language_model(), FORMATS[width]
    program, result = quantize(model, tmp_path, "--quantize", width, *flags)
    elements = {each["name"]: each["elements"] for each in result["weights"]}
    assert elements == {"table": 76800, "up": 24576, "gate": 24576, "down": 24576}
    assert program.stat().st_size == result["file_size"] < size * sum(elements.values()) + 8000
    (y,) = outputs = run(program, IDS, "--threads", 1)
    assert error / 4 < error_of(y, reference(model).run(None, IDS)[0]) < 2 * error
    assert_identical(run(program, IDS, "--threads", 3), outputs)
    again, _ = quantize(model, tmp_path, "--quantize", width, *flags, name="again")
    assert again.read_bytes() == program.read_bytes()


def test_int8_rounds_each_input_once_and_each_row_on_its_own(tmp_path):
    program, _ = quantize(language_model(), tmp_path, "--quantize=int8")
    counts = operators(program)
    assert (counts["integer_linear"], counts["choose_grid"], counts["quantize"]) == (4, 3, 3)
    weights, x = normal(64, 32), normal(2, 64) * np.float32([[1e-6], [1e6]])
    (y,) = run(quantize(product(weights), tmp_path, "--quantize=int8")[0], [x])
    assert max(map(error_of, y, x @ weights)) < FORMATS["int8"][0]


def test_smaller_groups_are_larger_and_nearer(tmp_path):
    weights, x = normal(600, 50), normal(40, 600)
    sizes, errors = [], []
    for group in [16, 32, 256]:
        program, _ = quantize(product(weights), tmp_path, "--quantize=int4", "--group-size", group)
        sizes.append(program.stat().st_size)
        errors.append(error_of(run(program, [x])[0], x @ weights))
    assert sizes[0] > sizes[1] > sizes[2]
    assert errors[0] < errors[1] < FORMATS["int4"][0] < errors[2] < 0.11


@pytest.mark.parametrize("size", [1e-20, 1e-6, 1e6, 1e20])
@pytest.mark.parametrize("width", ["int8", "int4"])
def test_rows_of_any_size_keep_their_digits(width, size, tmp_path):
    weights, x = normal(128, 32), normal(200, 128)
    weights[:, 1] *= size
    weights[:, 2] = 0
    (y,) = run(quantize(product(weights), tmp_path, "--quantize", width)[0], [x])
    expected = x.astype(float) @ weights
    assert max(error_of(y[:, n], expected[:, n]) for n in (0, 1)) < 1.25 * FORMATS[width][0]
    assert not y[:, 2].any()


@pytest.mark.parametrize(
    ("width", "value", "reason"),
    [
        ("int8", np.nan, "holds NaN or infinity"),
        ("int4", -np.inf, "holds NaN or infinity"),
        ("bf16", 3.4e38, "has values too large to round"),
        ("fp16", 7e4, "lies outside the range of float16"),
    ],
)
def test_weights_that_do_not_fit_are_left(width, value, reason, tmp_path):
    weights, x = normal(64, 32), 0.1 * normal(3, 64)
    weights[5, 6] = value
    program, result = quantize(product(weights), tmp_path, "--quantize", width)
    assert formats_of(result) == {"w": ("float32", reason)}
    assert result["warnings"] == ["--quantize changed no weight"]
    assert_match(run(program, [x]), [x @ weights])
    command = ["convert", tmp_path / "model.onnx", "-o", program, "--quantize", width]
    command += ["--external-weights", tmp_path / "w.ptd"]
    assert f"'w' {reason}" in refusal(*command)
    pteron(*command, "--keep=w")


def test_it_says_what_it_left_and_why(tmp_path):
    flags = ["--quantize=int8", "--keep=h?a*", "--keep=absent.*", "--keep=bias"]
    _, result = quantize(network(), tmp_path, *flags)
    assert formats_of(result) == {
        "first": ("float32", "too small to gain"),
        "depth": ("float32", "depthwise, which only int8 with --calibrate speeds up"),
        "point": ("float32", "too small to gain"),
        "side": ("float32", "too small to gain"),
        "last": ("int8", ""),
        "head": ("float32", "kept by --keep"),
    }
    said = attempt("convert", tmp_path / "model.onnx", "-o", tmp_path / "text.pte", *flags)
    assert "kept by --keep: head\n" in said.stdout
    assert said.stderr == (
        "pteron: warning: --keep 'absent.*' matches no weight; one is named 'first'\n"
    )


def test_keeping_everything_changes_nothing(tmp_path):
    flags = ["--quantize=int8", "--keep=*", *calibrate(tmp_path, IMAGES[0])]
    program, result = quantize(network(), tmp_path, *flags)
    assert program.read_bytes() == convert(network(), tmp_path, name="plain").read_bytes()
    assert [each["relative_error"] < 1e-6 for each in result["output_errors"]] == [True]


def test_16_bit_weights_shrink_further_and_integer_ones_stay(tmp_path):
    model = parse_model(
        """g (int64[n] ids) => (float[n, 64] y) {
            e = Gather(table, ids) h = MatMul(e, halves) x = Cast<to = 1>(h)
            w = DequantizeLinear(bytes, scale) y = MatMul(x, w) }""",
        table=normal(600, 64).astype(np.float16),
        halves=normal(64, 64).astype(np.float16),
        bytes=(30 * normal(64, 64, seed=1)).astype(np.int8),
        scale=np.float32(0.01),
    )
    program, result = quantize(model, tmp_path, "--quantize=int4")
    assert formats_of(result) == {
        "table": ("int4", ""),
        "halves": ("int4", ""),
        "bytes": ("int8", "already quantised"),
    }
    assert program.stat().st_size < 36000
    expected = reference(model, optimize=False).run(None, IDS)[0]
    assert error_of(run(program, IDS)[0], expected) < 1.5 * FORMATS["int4"][0]


def test_a_calibrated_network_stays_in_bytes_and_reports_its_true_error(tmp_path):
    model = network()
    program, result = quantize(model, tmp_path, "--quantize=int8", *calibrate(tmp_path, *IMAGES))
    counts = operators(program)
    assert sum(counts[name] for name in INTEGER_PRODUCTS) == 6
    assert counts["quantize"] == 1
    assert not {"dequantize", "choose_grid", *FLOAT_PRODUCTS} & set(counts)
    actual = np.array([run(program, sample)[0] for sample in IMAGES])
    expected = np.array([reference(model).run(None, sample)[0] for sample in IMAGES])
    assert error_of(actual, expected) < 0.02
    assert result["output_errors"] == [
        {
            "name": "y",
            "relative_error": pytest.approx(error_of(actual, expected), rel=1e-3),
            "largest_difference": pytest.approx(np.abs(actual - expected).max(), rel=1e-3),
        }
    ]


def test_on_a_trained_network_the_error_is_within_onnx_runtimes(tmp_path):
    images = (sklearn.datasets.load_digits().images[:600, None] / 16).astype(np.float32)
    seen, unseen = {"image": images[:100]}, {"image": images[100:]}

    class Reader:
        samples = iter([seen])

        def get_next(self):
            return next(self.samples, None)

    source, theirs = DIGITS / "digits.onnx", tmp_path / "theirs.onnx"
    quantization.quantize_static(source, theirs, Reader(), per_channel=True)
    program = convert(source, tmp_path, "--quantize=int8", *calibrate(tmp_path, seen))
    exact, allowed = (reference(path, False).run(None, unseen)[0] for path in (source, theirs))
    assert error_of(run(program, unseen)[0], exact) <= error_of(allowed, exact)


@pytest.mark.parametrize("width", FORMATS)
def test_keeping_the_costliest_weight_takes_its_error_away(width, tmp_path):
    model = parse_model(
        """g (float[n, 64] x) => (float[n, 64] y) {
            a = MatMul(x, quiet) b = MatMul(x, loud) s = Sin(a) y = Add(s, b) }""",
        quiet=0.001 * normal(64, 64),
        loud=normal(64, 64, seed=1),
    )
    flags = ["--quantize", width, *calibrate(tmp_path, {"x": normal(50, 64)})]
    _, result = quantize(model, tmp_path, *flags)
    loud, quiet = result["layer_costs"]
    assert (loud["weight"], quiet["weight"]) == ("loud", "quiet")
    total = result["output_errors"][0]["relative_error"]
    assert loud["relative_error"] == pytest.approx(total, rel=0.02)
    _, result = quantize(model, tmp_path, *flags, "--keep", loud["weight"])
    total = result["output_errors"][0]["relative_error"]
    assert quiet["relative_error"] == pytest.approx(total, rel=0.1)


def test_samples_guide_4_bit_weights(tmp_path):
    weights, loudness = normal(256, 64), np.where(np.arange(256) % 16, 1, 20).astype(np.float32)
    x, errors = normal(100, 256, seed=1) * loudness, []
    for flags in [[], calibrate(tmp_path, {"x": normal(100, 256) * loudness})]:
        program, _ = quantize(product(weights), tmp_path, "--quantize=int4", *flags)
        errors.append(error_of(run(program, [x])[0], x @ weights))
    assert errors[1] < 0.7 * errors[0]


def test_what_the_samples_miss_is_scaled_in_each_run(tmp_path):
    model = parse_model(
        """g (float[n, 64] x, float[n, 64] state, bool first) => (float[n, 64] y) {
            z = If(first)<then_branch = t () => (float[n, 64] a) { a = MatMul(x, u) },
                else_branch = e () => (float[n, 64] b) { b = MatMul(x, v) }>
            s = MatMul(state, w) y = Add(z, s) }""",
        **{name: normal(64, 64, seed=seed) for seed, name in enumerate("uvw")},
    )
    sample = {"x": normal(50, 64), "state": np.zeros((50, 64)), "first": True}
    # A branch reads a value from outside as it is, so `x` has one grid for both.
    program, result = quantize(model, tmp_path, "--quantize=int8", *calibrate(tmp_path, sample))
    (warning,) = result["warnings"]
    assert "do not reach 1 activation" in warning
    for first in [True, False]:
        inputs = {"x": normal(9, 64), "state": 0.3 * normal(9, 64), "first": np.array(first)}
        assert error_of(run(program, inputs)[0], reference(model).run(None, inputs)[0]) < 0.02


@pytest.mark.parametrize(
    ("make", "width", "samples"),
    [
        (lambda seed: network(seed, 1 + seed), "int8", IMAGES[:1]),
        (language_model, "int8", []),
        (language_model, "int4", [IDS]),
        (language_model, "fp16", []),
    ],
    ids=["static", "dynamic", "int4", "fp16"],
)
def test_conversions_of_one_architecture_swap_data_files(make, width, samples, tmp_path):
    flags = ["--quantize", width, *calibrate(tmp_path, *samples)]
    programs = [
        convert(make(n), tmp_path, *flags, "--external-weights", tmp_path / f"{n}.ptd", name=str(n))
        for n in range(2)
    ]
    assert programs[0].read_bytes() == programs[1].read_bytes()
    inputs = samples[0] if samples else IDS
    swapped = run(programs[0], inputs, "--data", tmp_path / "1.ptd")
    assert_match(swapped, run(convert(make(1), tmp_path, *flags), inputs))


def test_a_stock_program_is_quantised_with_samples(tmp_path):
    source = convert(network(), tmp_path, "--backend=xnnpack", "--dim=n=4", name="stock")
    flags = ["--quantize=int8", *calibrate(tmp_path, {"x": IMAGES[0]["x"]})]
    program = convert(source, tmp_path, *flags)
    assert set(operators(program)) >= INTEGER_PRODUCTS
    assert error_of(run(program, [IMAGES[0]["x"]])[0], run(source, [IMAGES[0]["x"]])[0]) < 0.02
    assert "already native" in refusal("convert", program, "-o", source, "--quantize=int4")


def test_samples_may_be_compressed_narrower_or_in_zip64(tmp_path, monkeypatch):
    model, x = product(normal(64, 32)), normal(300, 64).astype(np.float16)
    plain = calibrate(tmp_path, {"x": x.astype(np.float32)})
    expected = convert(model, tmp_path, "--quantize=int8", *plain).read_bytes()
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 0)
    np.savez_compressed(tmp_path / "x.npz", x=np.asfortranarray(x))
    assert b"PK\x06\x06" in (tmp_path / "x.npz").read_bytes()
    program = convert(model, tmp_path, "--quantize=int8", "--calibrate", tmp_path / "x.npz")
    assert program.read_bytes() == expected


GOOD = normal(3, 64)


@pytest.mark.parametrize(
    ("arrays", "change", "message"),
    [
        ({}, bytes, "it has no array 'x': method 'forward' takes 'x' float32[n, 64]"),
        ({"x": GOOD, "label": 1}, bytes, "array 'label' is not an input"),
        ({"x": GOOD[0]}, bytes, "input 'x' is float32[64], but must be float32[n, 64]"),
        ({"x": GOOD.astype(int)}, bytes, "array 'x': its dtype is int64, but must be float32"),
        ({"x": np.float64(1e60) * GOOD}, bytes, "array 'x': element 0 is "),
        ({"x": np.array([{}])}, bytes, "array 'x': it holds pickled Python objects"),
        ({"x": GOOD * np.nan}, bytes, "input 'x' holds NaN or infinity"),
        ({"x": GOOD}, lambda file: file[:-30], "the zip archive is cut off"),
        ({"x": GOOD}, lambda file: file[file.index(b"\x93NUMPY") :], "not a .npz file"),
        (
            {"x": GOOD},
            lambda file: file.replace(GOOD[1].tobytes(), GOOD[0].tobytes()),
            "array 'x': the zip archive cannot be read: CRC error",
        ),
    ],
)
def test_a_bad_sample_is_refused_by_name(arrays, change, message, tmp_path):
    onnx.save(product(normal(64, 32)), tmp_path / "model.onnx")
    flags, bad = calibrate(tmp_path, {"x": GOOD}, arrays), tmp_path / "sample_1.npz"
    bad.write_bytes(change(bad.read_bytes()))
    output = tmp_path / "model.pte"
    said = refusal("convert", tmp_path / "model.onnx", "-o", output, "--quantize=int8", *flags)
    assert f"{bad}: {message}" in said
    assert not output.exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--quantize=int2", "expected fp16, bf16, int8 or int4"),
        ("--quantize=int8 --group-size=32", "--group-size applies only to --quantize int4"),
        ("--quantize=int4 --group-size=48", "must be 16, 32, 64, 128 or 256"),
        ("--quantize=int4 --group-size=16 --backend=xnnpack", "at least 32"),
        ("--calibrate=x.npz", "--calibrate needs --quantize"),
        ("--keep=w", "--keep needs --quantize"),
        ("--quantize=fp16 --backend=portable", "the portable kernels take only float32"),
    ],
)
def test_flags_that_do_not_go_together_are_wrong_usage(flags, message, tmp_path):
    command = ["convert", DIGITS / "digits.onnx", "-o", tmp_path / "model.pte", *flags.split()]
    assert message in refusal(*command, status=2)
