"""Quantised operators one at a time, in the forms that the quantisers and node tests leave out."""

import ml_dtypes
import numpy as np
import onnx
import pytest

from harness import assert_match, convert, normal, parse_model, pteron, reference, refusal, run

INT4, UINT4 = ml_dtypes.int4, ml_dtypes.uint4


def integers(dtype, *shape, seed=0):
    """int8 gets 7 bits, with which none of ONNX Runtime's kernels saturates."""
    limits = ml_dtypes.iinfo(dtype)
    low, high = (-64, 63) if dtype == np.int8 else (limits.min, limits.max)
    return np.random.default_rng([seed, *shape]).integers(low, high + 1, shape).astype(dtype)


def scales(*shape, seed=0):
    return np.abs(normal(*shape, seed=seed)) / 50 + np.float32(0.005)


def model_of(body, inputs, result="float", **weights):
    """The result is y. `ms` stands for ONNX Runtime's domain."""
    types = {name: np.dtype(x.dtype).name.replace("float32", "float") for name, x in inputs.items()}
    declared = ", ".join(f"{types[name]}{list(x.shape)} {name}" for name, x in inputs.items())
    body = body.replace("ms.", "com.microsoft.")
    model = parse_model(f"g ({declared}) => ({result}[] y) {{ {body} }}", 21, **weights)
    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    return model


def check(model, inputs, folder):
    """Bytes may differ by a step, at the few values that lie near a tie. Returns the program."""
    program = convert(model, folder)
    [ours], [theirs] = run(program, inputs), reference(model, optimize=False).run(None, inputs)
    assert len(np.unique(theirs)) > 4
    if theirs.itemsize > 1:
        assert_match([ours], [theirs])
    else:
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        steps = np.abs(ours.astype(int) - theirs)
        assert steps.max() <= 1 and steps.mean() < 0.01
    return program


def refusal_of(model, folder):
    onnx.save(model, folder / "m.onnx")
    return refusal("convert", folder / "m.onnx", "-o", folder / "m.pte")


ON_BYTES = [
    "QLinearAdd (a, sa, za, b, sb, zb, sy, zy)",
    "QLinearAdd (a, sa, za, row, sb, zb, sy)",
    "QLinearMul (a, sa, za, b, sb, zb, sy, zy)",
    "QLinearMul (row, sb, zb, a, sa, za, sy, zy)",
    "QLinearConcat <axis = -2> (sy, zy, a, sa, za, b, sb, zb, a, sy, zy)",
    "QLinearWhere (mask, a, sa, za, b, sb, zb, sy, zy)",
    "QLinearSigmoid (a, sa, za, unit, lowest)",
    "QLinearLeakyRelu <alpha = 0.3> (a, sa, za, sy, zy)",
    "QLinearSoftmax <opset = 13, axis = 1> (a, sa, za, unit, lowest)",
    "QLinearSoftmax <opset = 12, axis = 2> (a, sa, za, unit, lowest)",
    "QLinearGlobalAveragePool (a, sa, za, sb, zy)",
    "QLinearGlobalAveragePool <channels_last = 1> (a, sa, za, sb, zy)",
    "QLinearAveragePool <kernel_shape = [3, 2], pads = [1, 1, 1, 0]> (a, sa, za, sy, zy)",
    "QLinearAveragePool <kernel_shape = [3, 3], pads = [1, 1, 1, 1], count_include_pad = 1,"
    " strides = [2, 1], channels_last = 1> (a, sa, za, sy, zy)",
    "QLinearConv <channels_last = 1, strides = [2, 1]> (a, sa, za, w, sw, zw, sy, zy, bias)",
]


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("call", ON_BYTES)
def test_operators_on_bytes(call, dtype, tmp_path):
    inputs = {name: integers(dtype, 2, 9, 7, 10, seed=ord(name)) for name in "ab"}
    middle = 128 if dtype == np.uint8 else 0
    constants = {
        "sa": np.float32(0.0437), "za": dtype(middle - 9),
        "sb": np.float32(0.0171), "zb": dtype(middle + 5),
        "sy": np.float32(0.0713), "zy": dtype(middle - 20),
        "unit": np.float32(1 / 256), "lowest": dtype(middle - 128),
        "row": integers(dtype, 10), "mask": normal(2, 9, 7, 10) > 0,
        "w": integers(np.int8, 6, 10, 2, 2), "sw": scales(6) / 9, "zw": np.zeros(6, np.int8),
        "bias": integers(np.int16, 6).astype(np.int32),
    }  # fmt: skip
    check(model_of(f"y = ms.{call}", inputs, dtype.__name__, **constants), inputs, tmp_path)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_a_max_pool_of_bytes_makes_no_floats(dtype, tmp_path):
    inputs = {"x": integers(dtype, 2, 9, 7, 10)}
    pool = "y = MaxPool <kernel_shape = [3, 2], pads = [1, 1, 1, 0]> (x)"
    program = check(model_of(pool, inputs, dtype.__name__), inputs, tmp_path)
    listing = pteron("dump", program)
    assert "pteron::integer_max_pool" in listing and "quantize" not in listing


PRODUCTS = {
    "ms.QGemm <alpha = 0.7> (a, sa, za, w, sw, zw, steps, sy, zy)": "uint8",
    "ms.QGemm <transA = 1, transB = 1> (a, sa, za, w, sw, zw)": "float",
    "ms.QGemm (a, sa, za, w, sy, zy, column)": "float",
    "ms.MatMulIntegerToFloat (a, w, sa, sw, za, zw, bias)": "float",
    "ms.MatMulIntegerToFloat (a, w, sw, sa)": "float",
    "ms.MatMulIntegerToFloat (a, a, sa, sy, za, zy)": "float",
    "ms.DynamicQuantizeMatMul (x, w, sw, zw, bias)": "float",
    "ms.DynamicQuantizeMatMul (x, signed, sy)": "float",
    "QLinearMatMul (a, sa, za, w, sw, zw, sy, zy)": "uint8",
    "QLinearMatMul (a, sa, za, a, sa, zy, sy, zy)": "uint8",
    "MatMulInteger (a, w, za, zw)": "int32",
}


@pytest.mark.parametrize("call", PRODUCTS)
def test_products(call, tmp_path):
    inputs = {"a": integers(np.uint8, 40, 40), "x": normal(2, 5, 40)}
    constants = {
        "sa": np.float32(0.0137), "za": np.uint8(120),
        "sy": np.float32(0.2713), "zy": np.uint8(140),
        "w": integers(np.uint8, 40, 40, seed=1), "sw": scales(40), "zw": integers(np.uint8, 40),
        "signed": integers(np.int8, 40, 24), "bias": normal(40),
        "steps": integers(np.int16, 40).astype(np.int32),
        "column": integers(np.int16, 40, 1).astype(np.int32),
    }  # fmt: skip
    check(model_of(f"y = {call}", inputs, PRODUCTS[call], **constants), inputs, tmp_path)


def test_integer_sums_of_a_large_window_are_exact(tmp_path):
    inputs = {"x": integers(np.uint8, 1, 5, 34, 34) | 0xC0}
    constants = {"w": integers(np.uint8, 3, 5, 32, 32) >> 2, "zx": np.uint8(1), "zw": np.uint8(255)}
    model = model_of("y = ConvInteger(x, w, zx, zw)", inputs, "int32", **constants)
    check(model, inputs, tmp_path)


@pytest.mark.parametrize("bias_shape", ["1, 6, 1", "1, 1, 6"])
def test_a_bias_that_is_added_to_the_integers(bias_shape, tmp_path):
    body = f"""
        q, scale, zero = DynamicQuantizeLinear(x)
        step = Mul(scale, sw)
        quotient = Div(bias, step)
        whole = Floor(quotient)
        steps = Cast <to = 6> (whole)
        shape = Constant <value_ints = [{bias_shape}]> ()
        spread = Reshape(steps, shape)
        sums = ConvInteger(q, w, zero, zw)
        biased = Add(sums, spread)
        floats = Cast <to = 1> (biased)
        y = Mul(floats, step)"""
    inputs = {"x": normal(1, 100, 8)}
    weights = {"w": integers(np.uint8, 6, 100, 3), "sw": np.float32(0.01), "zw": np.uint8(120)}
    program = check(model_of(body, inputs, bias=normal(6), **weights), inputs, tmp_path)
    listing = pteron("dump", program, "--instructions")
    assert "pteron::integer_convolution" in listing and "pteron::convolution" not in listing
    adds_later = "float32[1, 6, 6] = pteron::chain" in listing
    assert "aten::add" not in listing and adds_later == (bias_shape == "1, 1, 6")


def packed(values, bits):
    """Each row starts on a byte."""
    each = 8 // bits
    padded = np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, -values.shape[-1] % each)])
    fields = padded.reshape(*values.shape[:-1], -1, each) << np.arange(0, 8, bits)
    return fields.sum(-1).astype(np.uint8)


@pytest.mark.parametrize("zero_points", ["none", "packed", "float"])
@pytest.mark.parametrize("bits, depth", [(4, 96), (4, 75), (8, 80), (2, 160)])
def test_matmul_nbits(bits, depth, zero_points, tmp_path):
    """The judge is the formula, as ONNX Runtime lacks some of these and rounds others."""
    rows, blocks = 21, -(-depth // 32)
    elements = integers(np.uint8, rows, blocks, 32) >> (8 - bits)
    whole = integers(np.uint8, rows, blocks) >> (8 - bits)
    given, zeros = {
        "none": ({}, np.full(whole.shape, 1 << (bits - 1))),
        "packed": ({"z": packed(whole, bits)}, whole),
        "float": ({"z": whole + scales(rows, blocks)}, whole + scales(rows, blocks)),
    }[zero_points]
    steps, bias, x = normal(rows, blocks), normal(rows), normal(2, 3, depth)
    body = f"""y = ms.MatMulNBits <K = {depth}, N = {rows}, bits = {bits}, block_size = 32>
        (x, w, s, {"z" if given else ""}, , b)"""
    model = model_of(body, {"x": x}, w=packed(elements, bits), s=steps.ravel(), b=bias, **given)
    values = (elements - zeros[..., None].astype(np.float32)) * steps[..., None]
    expected = x @ values.reshape(rows, -1)[:, :depth].T + bias
    assert_match(run(convert(model, tmp_path), [x]), [expected])
    if bits == 4:
        assert_match(reference(model).run(None, {"x": x}), [expected])


IDS = {"ids": np.int64([[3, -1, 0], [7, 7, 12]])}


@pytest.mark.parametrize("has_zero_points", [False, True])
@pytest.mark.parametrize(
    "dtype, bits, gather_axis, quantize_axis",
    [
        (INT4, 4, 0, 1),
        (UINT4, 4, 0, 0),
        (UINT4, 4, 1, -1),
        (np.uint8, 2, 0, 1),
        (np.uint8, 4, 0, 1),
        (np.uint8, 8, 0, 1),
    ],
)
def test_gather_block_quantized(dtype, bits, gather_axis, quantize_axis, has_zero_points, tmp_path):
    shape = [35, 48 if dtype == np.uint8 else 41]
    blocks = shape.copy()
    blocks[quantize_axis] = -(-shape[quantize_axis] // 16)
    data, zeros = integers(dtype, *shape), integers(dtype, *blocks)
    if dtype == np.uint8:
        data, zeros = (packed(each >> (8 - bits), bits) for each in (data, zeros))
    body = f"""y = ms.GatherBlockQuantized <bits = {bits}, block_size = 16,
        gather_axis = {gather_axis}, quantize_axis = {quantize_axis}>
        (data, ids, s {", z" if has_zero_points else ""})"""
    check(model_of(body, IDS, data=data, s=normal(*blocks), z=zeros), IDS, tmp_path)


def tied_blocks(zero_points):
    body = f"""table = Reshape(w, shape)
        e = ms.GatherBlockQuantized <block_size = 32> (table, ids, s {zero_points})
        y = ms.MatMulNBits <K = 256, N = 1024, bits = 4, block_size = 32> (e, w, s {zero_points})"""
    constants = {"w": integers(np.uint8, 1024, 8, 16), "s": scales(1024, 8)}
    constants |= {"z": integers(np.uint8, 1024, 4)} if zero_points else {}
    return model_of(body, IDS, shape=np.int64([1024, 128]), **constants)


TIED = {
    "blocks": lambda: tied_blocks(""),
    "blocks with zero points": lambda: tied_blocks(", z"),
    "float16": lambda: model_of(
        """h = Gather(w, ids) t = Transpose(w)
        e = Cast <to = 1> (h) u = Cast <to = 1> (t) y = MatMul(e, u)""",
        IDS,
        w=normal(1024, 256).astype(np.float16),
    ),
    "qdq": lambda: model_of(
        """t = DequantizeLinear <axis = 0> (w, s) e = Gather(t, ids)
        y0 = Flatten <axis = 2> (e) y = Gemm <transB = 1> (y0, t)""",
        IDS,
        w=integers(np.int8, 1024, 256),
        s=scales(1024),
    ),
    "dynamic": lambda: model_of(
        """rows = Gather(w, ids) e = DequantizeLinear(rows, s, z)
        q, sq, zq = DynamicQuantizeLinear(e) t = Transpose(w)
        sums = MatMulInteger(q, t, zq, z) f = Cast <to = 1> (sums) both = Mul(sq, s)
        y = Mul(f, both)""",
        IDS,
        w=integers(np.uint8, 1024, 256),
        s=np.float32(0.01),
        z=np.uint8(131),
    ),
}


@pytest.mark.parametrize("name", TIED)
def test_a_tied_table_is_stored_once(name, tmp_path):
    model = TIED[name]()
    assert check(model, IDS, tmp_path).stat().st_size <= 1.1 * model.ByteSize()
    convert(model, tmp_path, "--external-weights", tmp_path / "w.ptd")
    assert (tmp_path / "w.ptd").stat().st_size <= 1.1 * model.ByteSize()


X = {"x": normal(5, 255)}
SMALL_WEIGHTS = {
    "cast": "c = Cast <to = 1> (w) v = Mul(c, s)",
    "transposed": "t = Transpose(other) v = DequantizeLinear(t, s)",
    "blocks": "v = DequantizeLinear <axis = 0, block_size = 32> (w, blocks, zeros)",
    "quantised here": """q = QuantizeLinear <axis = 0, block_size = 32> (floats, blocks, zeros)
        v = DequantizeLinear <axis = 0, block_size = 32> (q, blocks, zeros)""",
}


@pytest.mark.parametrize("dtype", [INT4, UINT4])
@pytest.mark.parametrize("name", SMALL_WEIGHTS)
def test_4_bit_weights_stay_small(name, dtype, tmp_path):
    constants = {
        "w": integers(dtype, 255, 1101), "other": integers(dtype, 1101, 255), "s": scales(1101),
        "blocks": scales(8, 1101), "zeros": integers(dtype, 8, 1101),
        "floats": normal(255, 1101) / 9,
    }  # fmt: skip
    model = model_of(f"{SMALL_WEIGHTS[name]} y = MatMul(x, v)", X, **constants)
    assert check(model, X, tmp_path).stat().st_size < 0.7 * 255 * 1101


@pytest.mark.parametrize("storage", ["raw", "int32_data", "external"])
def test_4_bit_tensors_in_each_storage(storage, tmp_path):
    w = integers(INT4, 255, 7)
    body = "c = Cast <to = 3> (w) v = Cast <to = 1> (c) y = MatMul(x, v)"
    model = model_of(body, X, w=w)
    [tensor] = model.graph.initializer
    if storage == "int32_data":
        tensor.int32_data.extend(tensor.raw_data)
        tensor.ClearField("raw_data")
    onnx.save(
        model, tmp_path / "m.onnx", save_as_external_data=storage == "external", size_threshold=0
    )
    program = convert(tmp_path / "m.onnx", tmp_path)
    assert_match(run(program, X), [X["x"] @ w.astype(np.float32)])


@pytest.mark.parametrize("dtype", [INT4, UINT4, np.int8, np.uint16])
@pytest.mark.parametrize("shape, block", [((), 0), ((255,), 0), ((5, 8), 32)])
def test_activations_of_each_width(dtype, shape, block, tmp_path):
    body = f"""q = QuantizeLinear <block_size = {block}> (x, s, z)
        y = DequantizeLinear <block_size = {block}> (q, s, z)"""
    step = np.asarray(scales(*shape) * 9)
    check(model_of(body, X, s=step, z=integers(dtype, *shape)), X, tmp_path)


def test_onnx_runtimes_own_quantize_linear(tmp_path):
    body = "q = ms.QuantizeLinear <axis = 0> (x, s, z) y = ms.DequantizeLinear <axis = 0> (q, s, z)"
    check(model_of(body, X, s=scales(5), z=integers(np.int16, 5)), X, tmp_path)


@pytest.mark.parametrize("scale", [0, -0.5, np.inf, np.nan])
def test_a_bad_scale_of_activations_is_refused_by_name(scale, tmp_path):
    model = model_of("y = QuantizeLinear(x, step)", X, "uint8", step=np.float32(scale))
    message = refusal_of(model, tmp_path)
    assert "scale 'step' is" in message and "positive and finite" in message


NBITS = "y = ms.MatMulNBits <K = 255, N = 4, bits = {}, block_size = {}> (x, {})"
MALFORMED = {
    NBITS.format(3, 32, "w, s"): "weights of 3 bits",
    NBITS.format(8, 32, "w, s"): "must be 1024 bytes",
    NBITS.format(4, 0, "w, s"): "'block_size' is 0",
    NBITS.format(4, 64, "w, s"): "must be 4 for each of 4 rows",
    NBITS.format(4, 32, "w, s, w"): "its zero points are",
    NBITS.format(4, 32, "w, s, , groups"): "g_idx",
    NBITS.format(4, 32, "w, infinite"): "'infinite'",
    NBITS.format(4, 32, "w, x"): "must be constant",
    "y = ms.GatherBlockQuantized <block_size = 16> (small, groups, s)": "in blocks of 16",
    "y = DequantizeLinear <block_size = 5> (small, s)": "in blocks of 5",
    "y = DequantizeLinear <block_size = -1> (small, s)": "block size is -1",
    "y = QuantizeLinear <output_dtype = 22> (x, one)": "output 'y': 4-bit integers",
    "y = Cast <to = 21> (x)": "uint4 is supported only",
    "y = CastLike(x, small)": "a cast to 4-bit integers",
}


@pytest.mark.parametrize("body", MALFORMED)
def test_what_does_not_fit_is_refused(body, tmp_path):
    constants = {
        "w": integers(np.uint8, 4, 8, 16), "s": scales(4, 8), "one": np.float32(1),
        "infinite": scales(4, 8) * np.inf, "groups": np.zeros(255, np.int32),
        "small": integers(INT4, 4, 64),
    }  # fmt: skip
    assert MALFORMED[body] in refusal_of(model_of(body, X, **constants), tmp_path)


def test_a_4_bit_tensor_that_is_cut_off_is_refused(tmp_path):
    model = model_of("v = Cast <to = 1> (w) y = MatMul(x, v)", X, w=integers(INT4, 255, 3))
    model.graph.initializer[0].raw_data = bytes(382)
    assert "needs 383 bytes, but it has 382" in refusal_of(model, tmp_path)
