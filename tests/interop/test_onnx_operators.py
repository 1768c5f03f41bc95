"""Operators that the node tests cover thinly, with other settings and with sizes that vary."""

import itertools
import math
from fractions import Fraction

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from harness import (
    assert_identical,
    assert_match,
    convert,
    input_flags,
    normal,
    parse_model,
    reference,
    refusal,
    report,
    run,
    run_calls,
)


def with_domain(model, domain="com.microsoft"):
    model.opset_import.append(onnx.helper.make_opsetid(domain, 1))
    return model


def check(model, folder, *calls, judge=reference):
    """One session takes each list of inputs in turn."""
    session = judge(model)
    names = [value.name for value in model.graph.input]
    for inputs, outputs in zip(calls, run_calls(convert(model, folder), calls), strict=True):
        assert_match(outputs, session.run(None, dict(zip(names, inputs, strict=True))))


@pytest.mark.parametrize(
    "operator, state",
    [
        ('CausalConvWithState <activation = "silu">', (6, 3)),
        ("com.microsoft.CausalConvWithState <ndim = 1, dilation = 2>", (6, 6)),
        ("com.microsoft.CausalConvWithState <channels_last = 1>", (3, 6)),
    ],
)
def test_causal_convolution(operator, state, tmp_path):
    last = "channels_last" in operator
    text = f"""g (float[b, {"t, 6" if last else "6, t"}] x, float[b, {state[0]}, {state[1]}] past)
        => (float[?, ?, ?] y, float[?, ?, ?] present) {{
        y, present = {operator} (x, w, c, past) }}"""
    calls = [
        [normal(b, t, 6) if last else normal(b, 6, t), normal(b, *state, seed=1)]
        for b, t in [(2, 9), (1, 1), (3, 2)]
    ]
    check(with_domain(parse_model(text, 27, w=normal(6, 1, 4), c=normal(6))), tmp_path, *calls)


def linear_attention(operator, query_heads, key_heads, heads, decays):
    """The model, and its inputs for a batch and a length."""
    widths = [query_heads * 8, key_heads * 8, heads * 5, heads * decays, heads]
    declared = ", ".join(
        f"float[b, t, {n}] {name}" for n, name in zip(widths, "qkvgr", strict=True)
    )
    text = f"""g ({declared}, float[b, {heads}, 8, 5] past)
        => (float[?, ?, ?] y, float[?, ?, ?, ?] present) {{
        y, present = {operator} (q, k, v, past, g, r) }}"""

    def inputs(b, t):
        q, k, v, g, r = (normal(b, t, n, seed=seed) for seed, n in enumerate(widths))
        return [q, k / 4, v, -abs(g) / 8, 1 / (1 + np.exp(r)), normal(b, heads, 8, 5)]

    return with_domain(parse_model(text, 29 if " v_num_heads" in operator else 27)), inputs


@pytest.mark.parametrize(
    "domain, query_heads, key_heads, heads, decays",
    [("", 6, 2, 2, 8), ("com.microsoft.", 3, 3, 3, 1), ("com.microsoft.", 2, 2, 4, 1)],
)
def test_linear_attention(domain, query_heads, key_heads, heads, decays, tmp_path):
    operator = f"{domain}LinearAttention <q_num_heads = {query_heads}, kv_num_heads = {heads}>"
    model, inputs = linear_attention(operator, query_heads, key_heads, heads, decays)
    check(model, tmp_path, inputs(2, 150), inputs(1, 1), inputs(3, 7))
    program = tmp_path / "model.pte"
    assert_identical(*(run(program, inputs(2, 9), "--threads", count) for count in [1, 3]))
    nothing = inputs(2, 0)
    assert_identical(run(program, nothing)[1:], nothing[-1:])


def test_linear_attention_with_more_heads_of_values(tmp_path):
    operator = "LinearAttention <q_num_heads = 2, kv_num_heads = 2, v_num_heads = 6>"
    model, inputs = linear_attention(operator, 2, 2, 6, 8)
    check(model, tmp_path, inputs(2, 5), judge=ReferenceEvaluator)


@pytest.mark.parametrize("dtype, name", [(np.float32, "float"), (np.int64, "int64")])
def test_unique(dtype, name, tmp_path):
    settings = ["sorted = 0", "sorted = 1", "axis = 0, sorted = 0", "axis = -1"]
    outputs = ", ".join(
        f"{name}[{'?, ?' if 'axis' in each else '?'}] y{i},"
        f"int64[?] a{i}, int64[?] b{i}, int64[?] c{i}"
        for i, each in enumerate(settings)
    )
    nodes = " ".join(f"y{i}, a{i}, b{i}, c{i} = Unique <{s}> (x)" for i, s in enumerate(settings))
    model = parse_model(f"g ({name}[m, n] x) => ({outputs}) {{ {nodes} }}")
    offset = 2**60 if dtype == np.int64 else 0  # too large for a double to tell them apart
    shapes = [(200, 2), (2, 90), (1, 1)]
    check(
        model, tmp_path, *([normal(*shape).astype(int).astype(dtype) + offset] for shape in shapes)
    )


def test_unique_of_nans_and_of_nothing(tmp_path):
    text = "g (float[n] x) => (float[?] y, int64[?] a, int64[?] b, int64[?] c) {"
    program = convert(parse_model(text + "y, a, b, c = Unique(x) }"), tmp_path)
    for x in [np.float32([np.nan, 2, -np.inf, np.nan, 2] * 9), np.float32([])]:
        assert_match(run(program, [x]), np.unique(x, True, True, True))


@pytest.mark.parametrize("groups, offset_groups", [(1, 1), (2, 3), (6, 2)])
def test_deformable_convolution(groups, offset_groups, tmp_path):
    taps = 6 * offset_groups
    text = f"""g (float[n, 6, h, w] x, float[n, {2 * taps}, p, q] offsets,
        float[n, {taps}, p, q] mask) => (float[?, ?, ?, ?] y) {{
        y = DeformConv <group = {groups}, offset_group = {offset_groups}, strides = [2, 1],
            dilations = [1, 2], pads = [1, 0, 2, 1]> (x, weights, offsets, bias, mask) }}"""
    model = parse_model(text, 19, weights=normal(12, 6 // groups, 3, 2), bias=normal(12))
    calls = [
        [normal(n, 6, h, w), 3 * normal(n, 2 * taps, *out), normal(n, taps, *out)]
        for n, h, w in [(2, 9, 7), (1, 1, 2)]
        for out in [(h // 2 + 1, w - 1)]
    ]
    check(model, tmp_path, *calls)


def test_mel_weights(tmp_path):
    model = parse_model("""g (int64 m, int64 n, int64 rate, float low, float high)
        => (float[?, ?] y) { y = MelWeightMatrix(m, n, rate, low, high) }""")
    settings = [(80, 400, 16000, 0, 7999), (128, 2048, 44100, 20, 16000), (40, 33, 8000, 125, 3800)]
    calls = [[*map(np.array, each[:3]), *(np.array(x, "f") for x in each[3:])] for each in settings]
    check(model, tmp_path, *calls)


@pytest.mark.parametrize("mode, shortest", [("TF", 1), ("IDF", 2), ("TFIDF", 1)])
def test_counting_n_grams(mode, shortest, tmp_path):
    model = parse_model(f"""g (int32[b, n] x) => (float[?, ?] y) {{
        y = TfIdfVectorizer <mode = "{mode}", min_gram_length = {shortest}, max_gram_length = 3,
            max_skip_count = 2, ngram_counts = [0, 2, 6], ngram_indexes = [4, 0, 1, 3, 2, 5],
            pool_int64s = [2, 0, 0, 1, 1, 1, 0, 1, 2, 2, 2, 2],
            weights = [0.5, 2.0, 3.0, 5.0, 7.0, 11.0]> (x) }}""")
    rows = np.random.default_rng(0).integers(0, 4, (3, 60), np.int32)
    check(model, tmp_path, [rows], [rows[:2, :2].copy()], [np.full((1, 4), 2, np.int32)])


@pytest.mark.parametrize("length", [None, 7, 10, 16, 17, 30])
def test_the_one_sided_inverse_transform(length, tmp_path):
    text = f"""g (float[b, 9, 2] x) => (float[?, ?, 1] y) {{
        y = DFT <inverse = 1, onesided = 1> ({"x, n" if length else "x"}) }}"""
    x = normal(3, 9, 2)
    program = convert(parse_model(text, 20, **({"n": length} if length else {})), tmp_path)
    expected = np.fft.irfft(x[..., 0] + 1j * x[..., 1], length)[..., None]
    assert_match(run(program, [x]), [expected.astype(np.float32)])


def test_a_transform_is_exact_at_the_quarter_turns(tmp_path):
    model = parse_model("g (float[b, 20, 1] x) => (float[b, 20, 2] y) { y = DFT(x) }", 20)
    [y] = run(convert(model, tmp_path), [np.eye(20, dtype=np.float32)[..., None]])
    turns = np.outer(range(20), range(20)) % 20
    exact = np.array([[1, 0], [0, -1], [-1, 0], [0, 1]])[turns // 5]
    np.testing.assert_array_equal(y[turns % 5 == 0], exact[turns % 5 == 0])


HALF = Fraction(1, 2)
ROUNDINGS = {
    "floor": math.floor,
    "ceil": math.ceil,
    "round_prefer_floor": lambda x: math.ceil(x - HALF),
    "round_prefer_ceil": lambda x: math.floor(x + HALF),
}
# The position of output i of m, among n inputs, at the scale s.
COORDINATES = {
    "half_pixel": lambda i, m, n, s: (i + HALF) / s - HALF,
    "pytorch_half_pixel": lambda i, m, n, s: (i + HALF) / s - HALF if m > 1 else 0,
    "half_pixel_symmetric": lambda i, m, n, s: (n - m / s) / 2 + (i + HALF) / s - HALF,
    "tf_half_pixel_for_nn": lambda i, m, n, s: (i + HALF) / s,
    "asymmetric": lambda i, m, n, s: i / s,
    "align_corners": lambda i, m, n, s: Fraction(i * (n - 1), max(m - 1, 1)),
    # from -0.2 to 1.1
    "tf_crop_and_resize": lambda i, m, n, s: (
        (n - 1) * (13 * (Fraction(i, m - 1) if m > 1 else HALF) - 2) / 10
    ),
}


@pytest.mark.parametrize("by_size", [True, False])
def test_nearest_resize_is_exact(by_size, tmp_path):
    modes = list(itertools.product(COORDINATES, ROUNDINGS))
    nodes = " ".join(
        f"""y{i} = Resize <coordinate_transformation_mode = "{place}", nearest_mode = "{rounding}",
            extrapolation_value = -1.0> (x, region, {", " if by_size else ""} target)"""
        for i, (place, rounding) in enumerate(modes)
    )
    outputs = ", ".join(f"float[?] y{i}" for i in range(len(modes)))
    text = (
        f"g (float[n] x, {'int64' if by_size else 'float'}[1] target) => ({outputs}) {{ {nodes} }}"
    )
    program = convert(parse_model(text, 19, region=np.float32([-0.2, 1.1])), tmp_path)
    if by_size:
        jobs = [(n, Fraction(m, n)) for n in [1, 14, 21, 26] for m in [2, 11, 19, 27, 46]]
        jobs += [(6, Fraction(1, 6))]
    else:
        scales = ["0.3", "0.6", "1.1", "1.2", "2.5", "4/3", "19/14"]
        jobs = [(n, Fraction(scale)) for n in [6, 21, 41] for scale in scales]
    calls = [
        [np.arange(n, dtype="f"), np.int64([n * s]) if by_size else np.float32([s])]
        for n, s in jobs
    ]
    for (n, scale), results in zip(jobs, run_calls(program, calls), strict=True):
        m = math.floor(n * scale)
        for (place, rounding), y in zip(modes, results, strict=True):
            positions = [COORDINATES[place](i, m, n, scale) for i in range(m)]
            expected = [
                -1
                if place == "tf_crop_and_resize" and not 0 <= x <= n - 1
                else ROUNDINGS[rounding](min(max(x, 0), n - 1))
                for x in positions
            ]
            assert y.tolist() == expected, (n, scale, place, rounding)


def test_a_state_that_does_not_fit_is_named(tmp_path):
    model = parse_model(
        """g (float[1, 2, 4] x, float[1, 2, k, 2] past) => (float[1, 2, 4] y) {
        y, state = LinearAttention <q_num_heads = 2, kv_num_heads = 2, update_rule = "linear">
            (x, x, x, past) }""",
        27,
    )
    flags = input_flags([normal(1, 2, 4), normal(1, 2, 3, 2)], tmp_path)
    assert "the state is [1, 2, 3, 2]" in refusal("run", convert(model, tmp_path), *flags)


@pytest.mark.parametrize("axes", [1, 3])
def test_deformable_convolution_by_whole_pixels_in_other_ranks(axes, tmp_path):
    """Moving each tap by one along the first axis is a convolution of a shifted input."""
    x, weights = normal(1, 2, *[4] * axes), normal(3, 2, *[2] * axes)
    offsets = np.zeros((1, axes * 2**axes, *[3] * axes), np.float32)
    offsets[:, ::axes] = 1
    head = f"g (float{list(x.shape)} x) => (float{[1, 3] + [3] * axes} y)"
    ours = parse_model(head + "{ y = DeformConv(x, w, moves) }", 19, w=weights, moves=offsets)
    shifted = np.concatenate([x[:, :, 1:], 0 * x[:, :, :1]], 2)
    theirs = reference(parse_model(head + "{ y = Conv(x, w) }", w=weights))
    assert_match(run(convert(ours, tmp_path), [x]), theirs.run(None, {"x": shifted}))


@pytest.mark.parametrize("seed", range(4))
def test_transposed_and_multiplying_convolutions(seed, tmp_path):
    """Each branch has random settings, and some a residual."""
    random = np.random.default_rng(seed)
    rank, lines, weights = [1, 2, 2, 3][seed], [], {}
    for i in range(24):
        groups, outputs = random.choice([1, 2, 4]), random.integers(1, 4)
        kernel, strides = random.integers(1, 6, rank), random.integers(1, 4, rank)
        dilations = random.integers(1, 3, rank) if i % 3 == 0 else np.ones(rank, int)
        pads = random.integers(0, 3, 2 * rank)
        settings = f"group = {groups}, strides = {strides.tolist()}, pads = {pads.tolist()}, "
        settings += f"dilations = {dilations.tolist()}"
        if i % 6 == 5:
            operator, shape = "Conv", (groups * outputs, 4 // groups)
        else:
            operator, shape = "ConvTranspose", (4, outputs)
            settings += f", output_padding = {random.integers(0, strides).tolist()}"
        weights[f"w{i}"] = normal(*shape, *kernel, seed=i)
        weights[f"v{i}"] = normal(*shape, *kernel, seed=100 + i)
        weights[f"b{i}"] = normal(groups * outputs, seed=i)
        lines += [
            f"c{i} = {operator} <{settings}> (x, w{i}, b{i})",
            f"d{i} = {operator} <{settings}> (x, v{i})",
            f"s{i} = Add(d{i}, c{i})",
            f"y{i} = Relu({'s' if i % 2 else 'c'}{i})",
        ]
    results = ", ".join(f"float[{', '.join('?' * (rank + 2))}] y{i}" for i in range(24))
    text = f"g (float[n, 4, {', '.join('hwd'[:rank])}] x) => ({results}) {{ {' '.join(lines)} }}"
    calls = [[normal(n, 4, *sizes[:rank])] for n, sizes in [(1, (5, 6, 7)), (2, (9, 5, 6))]]
    check(parse_model(text, **weights), tmp_path, *calls)


@pytest.mark.parametrize("inputs, outputs", [(4, 4), (3, 9), (8, 24)])
def test_grouped_convolutions_of_narrow_and_wide_images(inputs, outputs, tmp_path):
    text = f"""g (float[n, {3 * inputs}, h, w] x) => (float[?, ?, ?, ?] y, float[?, ?, ?, ?] z) {{
        y = Conv <group = 3, pads = [1, 2, 0, 1], dilations = [1, 2]> (x, k, b)
        z = Conv <group = 3, strides = [2, 2]> (x, k) }}"""
    model = parse_model(text, k=normal(3 * outputs, inputs, 3, 3), b=normal(3 * outputs))
    check(model, tmp_path, [normal(2, 3 * inputs, 23, 17)], [normal(1, 3 * inputs, 5, 401)])


def test_convolutions_with_any_padding_at_their_sides(tmp_path):
    random, lines, weights = np.random.default_rng(0), [], {}
    for i in range(40):
        strides, dilations = random.integers(1, 4, (2, 2)).tolist()
        weights[f"w{i}"] = normal(random.integers(1, 40), 3, *random.integers(1, 6, 2), seed=i)
        settings = f"strides = {strides}, dilations = {dilations}"
        lines.append(
            f"y{i} = Conv <{settings}, pads = {random.integers(0, 7, 4).tolist()}> (x, w{i})"
        )
    results = ", ".join(f"float[?, ?, ?, ?] y{i}" for i in range(40))
    model = parse_model(
        f"g (float[n, 3, h, w] x) => ({results}) {{ {' '.join(lines)} }}", **weights
    )
    sizes = [(2, 40, 13), (1, 50, 47), (1, 15, 190), (1, 14, 700)]
    check(model, tmp_path, *([normal(n, 3, h, w)] for n, h, w in sizes))


@pytest.mark.parametrize("channels", [5, 128])
def test_large_pools(channels, tmp_path):
    random, lines = np.random.default_rng(0), []
    for i in range(36):
        kernel, strides = random.integers(2, 10, 2), random.integers(1, 4, 2)
        pads = random.integers(0, np.tile(kernel, 2) // 2 + 1)
        operator = "MaxPool <" if i % 3 == 0 else f"AveragePool <count_include_pad = {i % 3 - 1}, "
        settings = f"kernel_shape = {kernel.tolist()}, strides = {strides.tolist()}, "
        settings += f"pads = {pads.tolist()}, dilations = [1, {1 + i % 2}], "
        lines.append(f"y{i} = {operator}{settings}ceil_mode = {i // 6 % 2}> (x)")
    results = ", ".join(f"float[?, ?, ?, ?] y{i}" for i in range(36))
    text = f"g (float[n, {channels}, h, w] x) => ({results}) {{ {' '.join(lines)} }}"
    calls = [[normal(2, channels, 9, 18)], [normal(1, channels, 20, 31)]]
    check(parse_model(text, 22), tmp_path, *calls)


def test_convolutions_with_a_dilation_for_each_axis(tmp_path):
    text = """g (float[n, 64, h, w] x) => (float[?, ?, ?, ?] y, float[?, ?, ?, ?] z) {
        c = Conv <dilations = [2, 3], pads = [2, 3, 2, 3]> (x, k, b)
        s = Add(c, x)
        y = Tanh(s)
        d = Conv <dilations = [4, 1], pads = [5, 0, 3, 1]> (y, k)
        z = Sigmoid(d) }"""
    model = parse_model(text, k=normal(64, 64, 3, 3) / 24, b=normal(64))
    check(model, tmp_path, *([normal(n, 64, h, w)] for n, h, w in [(2, 31, 25), (1, 3, 4)]))


@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize("k", [1, 7, 300])
def test_top_k_with_ties_and_infinities(k, largest, tmp_path):
    text = f"""g (float[2, 300, 3] x) => (float[?, ?, ?] y, int64[?, ?, ?] at) {{
        k = Constant <value_ints = [{k}]> ()
        y, at = TopK <axis = 1, largest = {largest}> (x, k) }}"""
    x = np.round(normal(2, 300, 3) * 4)
    x[0, ::50], x[0, 7::60], x[1, :, 0] = np.inf, -np.inf, np.arange(300)
    check(parse_model(text), tmp_path, [x])


def steps_of(model, folder, inputs):
    """The operator and the result of each step of a run."""
    flags = input_flags(inputs, folder)
    profile = report("bench", convert(model, folder), *flags, "--runs=1", "--profile")["profile"]
    return [(step["operator"], step["result"]) for step in profile]


@pytest.mark.parametrize("filters", [False, True])
@pytest.mark.parametrize("activations", [["Relu"] * 5, ["Sigmoid", "Identity"] * 2 + ["Relu"]])
def test_narrow_heads_of_one_image_are_merged(filters, activations, tmp_path):
    lines, weights = [], {}
    for i, (outputs, activation) in enumerate(zip([1, 4, 1, 10, 3], activations, strict=True)):
        weights |= {
            f"w{i}": normal(outputs, 32, 1, 1, seed=i) / 8,
            f"b{i}": normal(outputs, seed=i),
        }
        lines.append(f"p{i} = Conv (x, w{i}{f', b{i}' if i % 2 else ''})")
        if filters:
            weights[f"f{i}"] = normal(outputs, 1, 3, 2, seed=i)
            settings = f"group = {outputs}, pads = [1, 0, 2, 1], strides = [2, 1]"
            lines.append(f"q{i} = Conv <{settings}> (p{i}, f{i}{f', b{i}' if i > 1 else ''})")
        lines.append(f"y{i} = {activation}({'q' if filters else 'p'}{i})")
    results = ", ".join(f"float[?, ?, ?, ?] y{i}" for i in range(5))
    text = f"g (float[n, 32, h, w] x) => ({results}) {{ {' '.join(lines)} }}"
    model, inputs = parse_model(text, **weights), [normal(2, 32, 9, 20)]
    check(model, tmp_path, inputs, [normal(1, 32, 1, 1)])
    widths = [result for name, result in steps_of(model, tmp_path, inputs) if "convol" in name]
    assert {result.split()[-1] for result in widths} == {"16]", "3]"}


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_a_mask_is_permuted_before_it_has_its_full_height(mode, tmp_path):
    text = f"""g (float[n, 4, h, w] x) => (float[?, ?, ?, ?] y) {{
        c = Conv (x, k)
        scales = Constant <value_floats = [1.0, 1.0, 4.0, 2.0]> ()
        y = Resize <mode = "{mode}"> (c, , scales) }}"""
    model, inputs = parse_model(text, k=normal(3, 4, 1, 1)), [normal(2, 4, 5, 7)]
    check(model, tmp_path, inputs, [normal(1, 4, 1, 9)])
    assert steps_of(model, tmp_path, inputs)[-2:] == [
        ("aten::permute_copy.out", "float32[2, 3, 5, 14]"),
        ("pteron::resize", "float32[2, 3, 20, 14]"),
    ]


@pytest.mark.parametrize("position", [0, 2, -1])
def test_a_classifier_computes_only_the_token_that_it_gathers(position, tmp_path):
    text = f"""g (float[b, t, 8] x) => (float[?, ?] y) {{
        p = MatMul(x, w)
        s = Add(p, x)
        n = LayerNormalization(s, gain)
        at = Constant <value = int64 {{{position}}}> ()
        y = Gather <axis = 1> (n, at) }}"""
    model, inputs = parse_model(text, w=normal(8, 8), gain=normal(8)), [normal(2, 5, 8)]
    check(model, tmp_path, inputs, [normal(1, 3, 8)])
    assert ("pteron::linear", "float32[2, 1, 8]") in steps_of(model, tmp_path, inputs)
    empty = input_flags([normal(2, 0, 8)], tmp_path)
    assert "range" in refusal("run", convert(model, tmp_path), *empty)


def test_a_layer_of_one_hot_vectors_with_indices_out_of_range(tmp_path):
    text = """g (int64[n] i) => (float[n, 3] y) {
        hot = OneHot(i, depth, values)  product = MatMul(hot, w)  sum = Add(product, b)
        y = Tanh(sum) }"""
    constants = {"depth": np.array(5), "values": np.array([0, 1], np.float32)}
    model = parse_model(text, w=normal(5, 3), b=normal(3), **constants)
    check(model, tmp_path, [np.arange(-7, 8)])


def test_infinities_among_the_ends_of_the_range(tmp_path):
    ends = np.finfo(np.float32)
    x = np.float32([0, np.nan, np.inf, ends.max, ends.smallest_subnormal, 1] * 3)
    check(parse_model("g (float[n] x) => (bool[n] y) { y = IsInf(x) }"), tmp_path, [x], [-x])


@pytest.mark.parametrize("kind", ["int64", "int32"])
def test_the_first_extreme_integer(kind, tmp_path):
    text = f"""g ({kind}[n, 9, 7] x) => (int64[n, 1, 7] a, int64[n, 9, 1] b) {{
        a = ArgMax <axis = 1> (x) b = ArgMin <axis = 2> (x) }}"""
    ends = np.iinfo(kind)
    values = np.array([ends.min, ends.min + 1, -1, 0, ends.max - 1, ends.max], kind)
    x = np.random.default_rng(0).choice(values, (5, 9, 7))
    check(parse_model(text), tmp_path, [x], judge=ReferenceEvaluator)
