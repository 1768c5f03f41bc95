"""Networks as ONNX Runtime's quantisers leave them: right, small, and on the integer kernels."""

import collections
import logging

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType
from onnxruntime.quantization.matmul_nbits_quantizer import (
    DefaultWeightOnlyQuantConfig,
    MatMulNBitsQuantizer,
)
from onnxruntime.transformers.float16 import convert_float_to_float16

from harness import (
    assert_identical,
    assert_match,
    convert,
    normal,
    parse_model,
    pteron,
    reference,
    report,
    run,
)

logging.getLogger(MatMulNBitsQuantizer.__module__).setLevel(logging.ERROR)

FLOAT_PRODUCTS = {
    "pteron::linear",
    "pteron::convolution",
    "pteron::depthwise_convolution",
    "pteron::separable_convolution",
    "pteron::pooled_convolution",
}
IMAGES = {"x": normal(8, 3, 20, 20)}
TOKENS = {"ids": np.random.default_rng(0).integers(0, 1024, (2, 24))}
FRAMES = {"x": normal(6, 3, 256)}


def weights(seed, **shapes):
    """They keep the size of what passes through them. Matrices of MatMul are square."""
    return {
        name: normal(*shape, seed=100 * seed + index) / np.float32(np.prod(shape[1:]) ** 0.5)
        for index, (name, shape) in enumerate(shapes.items())
    }


def convolutional(seed=0):
    text = """g (float[n, 3, 20, 20] x) => (float[n, 320] y) {
        a = Conv <pads = [1, 1, 1, 1]> (x, stem, stem_bias)
        b = Relu(a)
        c = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (b)
        d = Conv <group = 32, pads = [1, 1, 1, 1]> (c, depthwise, depthwise_bias)
        e = Sigmoid(d)
        f = Mul(d, e)
        h = Conv(f, pointwise)
        i = Add(h, c)
        j = Conv <group = 2, pads = [1, 1, 1, 1]> (i, grouped)
        k = LeakyRelu <alpha = 0.1> (j)
        l = Concat <axis = 1> (i, k)
        m = AveragePool <kernel_shape = [3, 3], strides = [2, 2]> (l)
        o = Conv(m, wide)
        p = GlobalAveragePool(o)
        q = Flatten(p)
        r = Gemm <transB = 1> (q, dense, dense_bias)
        y = MatMul(r, last) }"""
    arrays = weights(
        seed,
        stem=(32, 3, 3, 3),
        stem_bias=(32,),
        depthwise=(32, 1, 3, 3),
        depthwise_bias=(32,),
        pointwise=(32, 32, 1, 1),
        grouped=(64, 16, 3, 3),
        wide=(320, 96, 3, 3),
        dense=(320, 320),
        dense_bias=(320,),
        last=(320, 320),
    )
    return parse_model(text, 21, **arrays)


def enlarging(seed=0):
    """The last window is no multiple of its stride, so its phases get taps of zeros."""
    text = """g (float[n, 3, 20, 20] x) => (float[n, 8, 79, 79] y) {
        a = Conv(x, stem)
        b = ConvTranspose <strides = [2, 2], pads = [1, 1, 1, 1]> (a, even, bias)
        c = Relu(b)
        y = ConvTranspose <strides = [2, 2], pads = [1, 1, 1, 1]> (c, odd) }"""
    shapes = {"stem": (512, 3, 1, 1), "even": (512, 64, 4, 4), "bias": (64,), "odd": (64, 8, 3, 3)}
    return parse_model(text, 21, **weights(seed, **shapes))


def multiplying(seed=0):
    text = """g (float[n, 3, 20, 20] x) => (float[n, 4096, 18, 18] y) {
        a = Conv <group = 3> (x, narrow)
        b = Conv(a, middle)
        y = Conv(b, wide) }"""
    shapes = {"narrow": (12, 1, 3, 3), "middle": (128, 12, 1, 1), "wide": (4096, 128, 1, 1)}
    return parse_model(text, 21, **weights(seed, **shapes))


def attending(seed=0):
    text = """g (int64[n, t] ids) => (float[n, t, 256] y) {
        e = Gather(table, ids)
        x = LayerNormalization(e, gain)
        q = MatMul(x, wq) k = MatMul(x, wk) v = MatMul(x, wv)
        kt = Transpose <perm = [0, 2, 1]> (k)
        s = MatMul(q, kt)
        root = Constant <value = float {16}> ()
        scores = Div(s, root)
        p = Softmax(scores)
        a = MatMul(p, v)
        o = MatMul(a, wo)
        b = Add(o, bias)
        y = Add(b, x) }"""
    squares = dict.fromkeys(["wq", "wk", "wv", "wo"], (256, 256))
    arrays = weights(seed, table=(1024, 256), gain=(256,), bias=(256,), **squares)
    return parse_model(text, 21, **arrays)


def recurrent(seed=0):
    text = """g (float[t, n, 256] x) => (float[t, 2, n, 192] y) {
        y = LSTM <direction = "bidirectional", hidden_size = 192> (x, w, r, b) }"""
    arrays = weights(seed, w=(1536, 256), r=(1536, 192), b=(2, 1536))
    for name in "wr":
        arrays[name] = arrays[name].reshape(2, 768, -1)
    return parse_model(text, 21, **arrays)


class Samples(quantization.CalibrationDataReader):
    def __init__(self, inputs):
        self.left = [inputs]

    def get_next(self):
        return self.left.pop() if self.left else None


def static(form, activations, weight_type, **options):
    def quantize(model, inputs, path):
        quantization.quantize_static(
            model,
            path,
            Samples(inputs),
            form,
            activation_type=activations,
            weight_type=weight_type,
            **options,
        )

    return quantize


def dynamic(weight_type, **options):
    return lambda model, _, path: quantization.quantize_dynamic(
        model, path, weight_type=weight_type, **options
    )


def in_blocks(**options):
    def quantize(model, _, path):
        config = DefaultWeightOnlyQuantConfig(**options)
        quantizer = MatMulNBitsQuantizer(model, config.bits, algo_config=config)
        quantizer.process()
        onnx.save(quantizer.model.model, path)

    return quantize


def halved(model, _, path):
    onnx.save(convert_float_to_float16(model, keep_io_types=True), path)


def quantized(network, inputs, quantize, folder, seed=0):
    path = folder / f"quantized_{seed}.onnx"
    quantize(network(seed), inputs, path)
    return path


def expected_of(path, inputs):
    """Without VNNI, ONNX Runtime's integer kernels saturate, unless it is asked to take care."""
    operators = {node.op_type for node in onnx.load(path).graph.node}
    if not operators & {"QLinearMatMul", "MatMulInteger", "DynamicQuantizeLSTM"}:
        return reference(path, optimize=False).run(None, inputs)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.add_session_config_entry("session.x64quantprecision", "1")
    return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"]).run(None, inputs)


def operators_of(program):
    [method] = report("dump", program)["methods"]
    [delegate] = method["delegates"]
    return collections.Counter({each["name"]: each["count"] for each in delegate["operators"]})


def distance(a, b):
    return np.sqrt(np.mean(np.square(a - b, dtype=np.float64)))


def assert_as_good(actual, path, network, inputs, seed=0):
    """A tie that is rounded the other way spreads, so the measure is the quantiser's own error."""
    [ours], [theirs] = actual, expected_of(path, inputs)
    [exact] = reference(network(seed)).run(None, inputs)
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    error = distance(theirs, exact)
    assert error < 0.5 * distance(exact, 0), "the reference itself is broken"
    assert distance(ours, exact) <= 1.1 * error
    assert distance(ours, theirs) <= error


def check(network, inputs, quantize, folder):
    """Returns the program."""
    path = quantized(network, inputs, quantize, folder)
    program = convert(path, folder)
    outputs = run(program, inputs, "--threads", 1)
    assert_as_good(outputs, path, network, inputs)
    assert_identical(run(program, inputs, "--threads", 2), outputs)
    assert program.stat().st_size <= 1.1 * path.stat().st_size
    return program


QDQ, OPERATORS = QuantFormat.QDQ, QuantFormat.QOperator
U8, S8 = QuantType.QUInt8, QuantType.QInt8
STATIC = {
    "qdq, unsigned": static(QDQ, U8, U8),
    "qdq, mixed, per channel": static(QDQ, U8, S8, per_channel=True),
    "qdq, signed, per channel": static(QDQ, S8, S8, per_channel=True),
    "qdq, 4-bit weights": static(QDQ, U8, QuantType.QInt4, per_channel=True),
    "operators, unsigned, per channel": static(OPERATORS, U8, U8, per_channel=True),
    "operators, mixed": static(OPERATORS, U8, S8),
    "operators, signed, reduced": static(OPERATORS, S8, S8, per_channel=True, reduce_range=True),
}


@pytest.mark.parametrize("name", STATIC)
def test_a_static_network_stays_in_bytes(name, tmp_path):
    operators = operators_of(check(convolutional, IMAGES, STATIC[name], tmp_path))
    assert operators["pteron::integer_convolution"] == 4
    assert operators["pteron::integer_linear"] == 2
    if "4-bit" not in name:
        assert operators["pteron::integer_depthwise"] == 1
        assert operators["pteron::quantize"] == 1
        assert operators["pteron::dequantize"] <= 1


@pytest.mark.parametrize("name", [*(name for name in STATIC if "qdq" in name), "float16"])
def test_transposed_convolutions_become_plain_ones_and_stay_small(name, tmp_path):
    inputs = {"x": np.float32(np.float16(IMAGES["x"][:2]))}
    program = check(enlarging, inputs, STATIC.get(name, halved), tmp_path)
    operators = operators_of(program)
    lines = pteron("dump", program, "--instructions").splitlines()
    assert not any("convolution(" in line and "true)" in line for line in lines)
    if name in STATIC:
        assert operators["pteron::integer_convolution"] == 3
        assert operators["pteron::quantize"] == 1


@pytest.mark.parametrize("quantize", [STATIC["qdq, mixed, per channel"], dynamic(U8)])
def test_narrow_groups_are_filtered_in_float32(quantize, tmp_path):
    operators = operators_of(check(multiplying, {"x": IMAGES["x"][:1]}, quantize, tmp_path))
    assert operators["pteron::depthwise_convolution"] == 1
    assert operators["pteron::integer_convolution"] == 2


def test_weights_that_the_model_quantises_itself_are_stored_as_integers(tmp_path):
    options = {"per_channel": True, "extra_options": {"AddQDQPairToWeight": True}}
    program = check(convolutional, IMAGES, static(QDQ, U8, S8, **options), tmp_path)
    assert program.stat().st_size < 0.28 * convolutional().ByteSize()
    assert not operators_of(program).keys() & FLOAT_PRODUCTS


@pytest.mark.parametrize("weight_type", [QuantType.QInt16, QuantType.QUInt16, S8])
def test_activations_of_16_bits(weight_type, tmp_path):
    check(convolutional, IMAGES, static(QDQ, QuantType.QUInt16, weight_type), tmp_path)


@pytest.mark.parametrize("form", [QDQ, OPERATORS])
def test_static_attention(form, tmp_path):
    operators = operators_of(check(attending, TOKENS, static(form, U8, U8), tmp_path))
    assert operators["pteron::integer_linear"] == 4


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("weight_type", [U8, S8])
def test_layers_that_read_one_input_quantise_it_once(weight_type, per_channel, tmp_path):
    quantize = dynamic(weight_type, per_channel=per_channel)
    operators = operators_of(check(attending, TOKENS, quantize, tmp_path))
    assert operators["pteron::integer_linear"] == 4
    assert operators["pteron::choose_grid"] == operators["pteron::quantize"] == 2
    assert operators["pteron::attention"] == 1
    assert not operators.keys() & {"aten::mul.out", "aten::add.out"}


def test_a_dynamic_network_that_onnx_runtime_has_optimised(tmp_path):
    def quantize(model, inputs, path):
        dynamic(U8)(model, inputs, tmp_path / "plain.onnx")
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        options.optimized_model_filepath = str(path)
        onnxruntime.InferenceSession(
            tmp_path / "plain.onnx",
            options,
            disabled_optimizers=["MatMulScaleFusion", "MatmulTransposeFusion"],
        )
        made = {node.op_type for node in onnx.load(path).graph.node}
        assert made >= {"DynamicQuantizeMatMul", "MatMulIntegerToFloat"}

    operators = operators_of(check(attending, TOKENS, quantize, tmp_path))
    assert operators["pteron::integer_linear"] == 4
    assert "aten::mul.out" not in operators


def test_dynamic_convolutions(tmp_path):
    operators = operators_of(check(convolutional, IMAGES, dynamic(U8), tmp_path))
    assert not operators.keys() & FLOAT_PRODUCTS


@pytest.mark.parametrize("weight_type, per_channel", [(U8, False), (S8, True)])
def test_a_dynamic_lstm(weight_type, per_channel, tmp_path):
    quantize = dynamic(weight_type, per_channel=per_channel, reduce_range=per_channel)
    assert operators_of(check(recurrent, FRAMES, quantize, tmp_path))["pteron::integer_linear"] == 2


BOTH = {"op_types_to_quantize": ("MatMul", "Gather")}
BLOCKS = {
    "symmetric": in_blocks(block_size=32, is_symmetric=True, **BOTH),
    "zero points": in_blocks(block_size=128, **BOTH),
    "8 bits": in_blocks(block_size=64, bits=8),
    "qdq, symmetric": in_blocks(block_size=16, is_symmetric=True, quant_format=QDQ),
    "qdq, zero points": in_blocks(block_size=64, quant_format=QDQ),
}


@pytest.mark.parametrize("name", BLOCKS)
def test_weights_in_blocks(name, tmp_path):
    program = check(attending, TOKENS, BLOCKS[name], tmp_path)
    assert operators_of(program)["pteron::linear"] == 4
    if name != "8 bits":  # for which ONNX Runtime rounds the inputs unasked
        assert_match(run(program, TOKENS), expected_of(tmp_path / "quantized_0.onnx", TOKENS))


def test_accuracy_level_4_allows_integer_products(tmp_path):
    quantize = in_blocks(block_size=32, accuracy_level=4, **BOTH)
    assert operators_of(check(attending, TOKENS, quantize, tmp_path))["pteron::block_linear"] == 4


@pytest.mark.parametrize(
    "network, inputs", [(convolutional, IMAGES), (attending, TOKENS), (recurrent, FRAMES)]
)
def test_float16_stays_small_and_is_fused_alike(network, inputs, tmp_path):
    # The model rounds its input, which ONNX Runtime leaves out. These need no rounding.
    inputs = {name: x.astype(np.float16).astype(x.dtype) for name, x in inputs.items()}
    operators = operators_of(check(network, inputs, halved, tmp_path))
    assert operators.pop("aten::_to_copy.out", 0) <= 2
    assert operators == operators_of(convert(network(), tmp_path, name="wide"))


SWAPPED = {
    "qdq": (convolutional, IMAGES, STATIC["qdq, signed, per channel"]),
    "operators": (convolutional, IMAGES, STATIC["operators, unsigned, per channel"]),
    "dynamic": (attending, TOKENS, dynamic(U8, per_channel=True)),
    "blocks": (attending, TOKENS, BLOCKS["symmetric"]),
    "float16": (attending, TOKENS, halved),
}


@pytest.mark.parametrize("name", SWAPPED)
def test_a_program_runs_with_the_weights_of_another_quantisation(name, tmp_path):
    network, inputs, quantize = SWAPPED[name]
    paths = [quantized(network, inputs, quantize, tmp_path, seed) for seed in (0, 1)]
    data = [path.with_suffix(".ptd") for path in paths]
    programs = [
        convert(path, tmp_path, "--external-weights", own, name=path.stem)
        for path, own in zip(paths, data, strict=True)
    ]
    assert programs[0].read_bytes() == programs[1].read_bytes()
    assert_as_good(run(programs[0], inputs, "--data", data[1]), paths[1], network, inputs, 1)
    assert data[1].stat().st_size <= 1.1 * paths[1].stat().st_size
