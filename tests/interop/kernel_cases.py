"""The arguments to try each stock kernel with, and PyTorch's function where its name differs."""

from collections import defaultdict
from itertools import product

import torch
import torch.ao.quantization.fx._decomposed
from executorch.exir.passes import _quant_patterns_and_replacements  # noqa: F401

CASES = defaultdict(list)
FUNCTIONS = {}
torch.manual_seed(0)
N = None
aten, quantized = torch.ops.aten, torch.ops.quantized_decomposed


def f(*shape):
    return torch.randn(shape)


def i(*shape, low=-9, high=10, dtype=torch.int64):
    return torch.randint(low, high, shape, dtype=dtype)


def b(*shape):
    return torch.rand(shape) > 0.5


def cases(names, *calls, like=None):
    for name in names.split():
        name = name if "::" in name else f"aten::{name}"
        name += "" if "." in name or name.endswith("_") else ".out"
        CASES[name] += calls
        if like:
            FUNCTIONS[name] = like


def each(firsts, *rests):
    return [(first, *rest) for first, rest in product(firsts, rests or [()])]


SPECIAL = torch.tensor([0, -0.5, 0.5, 1.5, 2.5, 1, -1, torch.inf, -torch.inf, torch.nan])
FLOATS = [f(3, 40), f(5).double(), f(4).half(), f(0, 2), f()]
INTEGERS = [i(2, 5), i(7, dtype=torch.int8), i(3, low=0, dtype=torch.uint8), i(0)]
NUMBERS = FLOATS + INTEGERS
BOX, EMPTY = f(2, 3, 4), f(2, 0, 4)
BOXES = [BOX, i(2, 3, 4, dtype=torch.int16), b(2, 3, 4), EMPTY]
IMAGES = [f(2, 4, 7, 6), f(1, 4, 5, 9).double()]
cases(
    "acos acosh asin asinh atan atanh cos cosh erf exp expm1 isinf isnan log log10 log1p log2 "
    "logical_not reciprocal rsqrt sigmoid sin sinh sqrt tan tanh",
    *each([*NUMBERS, SPECIAL, b(4)]),
)
cases("abs ceil floor neg relu round trunc", *each([*NUMBERS, SPECIAL, torch.tensor([2**60 + 1])]))
cases("sign", *each(NUMBERS))
cases("bitwise_not", *each([*INTEGERS, b(4)]))
cases("gelu", *each(FLOATS, ["none"], ["tanh"]))
cases("elu", *each(FLOATS, [1, 1, 1], [0.5, 2.0, 3.0]))
cases("leaky_relu", *each(FLOATS, [0.2]))
cases("logit", *each([torch.rand(9), b(3)], [N], [0.2]))
cases("hardtanh", *each(FLOATS + INTEGERS[:2], [-1, 2]))
cases("clamp", *each([*NUMBERS, SPECIAL], [1, 3], [N, 0.5], [0.25, N], [3, 1]))
cases("clamp.Tensor_out", (f(3, 4), f(4), f(3, 1)), (i(3), N, f(2, 1)), (i(0), i(1), N))

MIXED = [
    (f(3, 1, 5), f(4, 1)),
    (i(2, 3), f(3)),
    (f(2).half(), f(2).double()),
    (f(), f(4)),
    (f(0, 3), f(3)),
    (i(6, dtype=torch.int8), i(6, low=1, dtype=torch.int32)),
    (i(6), i(6, high=0)),
]
BITS = [(i(2, 3), i(3, low=0, high=6, dtype=torch.int8)), (i(0), i(1, low=0))]
BOOLS = [(b(2, 1), b(3))]
SCALARS = each(NUMBERS, [3], [-1.5])
COMPARISONS = ["eq", "ge", "gt", "le", "lt", "ne"]
cases(
    "mul div atan2 maximum minimum logical_and logical_or logical_xor",
    *MIXED,
    *BOOLS,
    (SPECIAL, f(1)),
)
cases("floor_divide fmod.Tensor_out remainder.Tensor_out", *MIXED)
cases("add sub", *[(*pair, alpha) for pair in MIXED for alpha in [1, -2]])
cases("add.Scalar_out sub.Scalar_out rsub.Scalar_out", *[(*pair, 2) for pair in SCALARS])
cases(
    "mul.Scalar_out div.Scalar_out fmod.Scalar_out remainder.Scalar_out pow.Tensor_Scalar_out",
    *SCALARS,
)
cases("div.out_mode", *[(*pair, mode) for pair in MIXED for mode in [N, "floor", "trunc"]])
cases("div.Scalar_mode_out", *[(*pair, mode) for pair in SCALARS for mode in [N, "floor", "trunc"]])
cases("pow.Tensor_Tensor_out", *MIXED[:6])
cases("pow.Scalar_out", (2, f(5)), (0.5, i(4)), (3, i(4, low=0)), (2, f(0)))
cases(" ".join(f"{name}.Tensor_out" for name in COMPARISONS), *MIXED, *BOOLS, (SPECIAL, SPECIAL))
cases(" ".join(f"{name}.Scalar_out" for name in COMPARISONS), *SCALARS, (SPECIAL, 1))
cases("bitwise_and.Tensor_out bitwise_or.Tensor_out bitwise_xor.Tensor_out", *BITS, *BOOLS)
cases(
    "bitwise_and.Scalar_out bitwise_or.Scalar_out bitwise_xor.Scalar_out",
    *each(INTEGERS, [5]),
    (b(4), True),
)
cases("bitwise_left_shift.Tensor_out bitwise_right_shift.Tensor_out", *BITS)
cases(
    "bitwise_left_shift.Tensor_Scalar_out bitwise_right_shift.Tensor_Scalar_out",
    *each(INTEGERS, [3]),
)
cases("where.self_out", *[(b(1), *pair) for pair in MIXED], (b(5), f(2, 1), i(5)))
cases("masked_fill.Scalar_out", *each(BOXES, [b(4), 1]), (BOX, b(3, 1), -torch.inf))

cases(
    "alias_copy detach_copy lift_fresh_copy _conj_physical et_copy::_d2h_copy et_copy::_h2d_copy",
    *each(BOXES),
    like=torch.clone,
)
cases("clone", *each(BOXES, [N]))
cases("_to_copy", *each([BOX * 9, b(3), EMPTY], [False, N]), like=lambda x, *_: x.int())
cases(
    "dim_order_ops::_to_dim_order_copy",
    *each(BOXES, [False, N], [False, [0, 1, 2]]),
    like=lambda x, *_: x.half(),
)
cases("dim_order_ops::_clone_dim_order", *each(BOXES, [False, N]), like=lambda x, *_: x)
cases("copy copy_", *each([BOX, EMPTY], [f(4), False], [i(2, 1, 1), False]))
cases("fill.Scalar_out", *each(BOXES, [1]))
cases("fill.Tensor_out", *each(BOXES, [f() + 5]))
cases("full_like", *each(BOXES, [2, N]))
cases("full", ([2, 3], 1.5), ([], 7), ([0], True))
cases("ones zeros", ([2, 3],), ([],), ([0, 1],))
cases(
    "empty dim_order_ops::_empty_dim_order",
    ([2, 3], N),
    ([0], N),
    like=lambda sizes, _: torch.zeros(sizes),
)
cases("scalar_tensor", (1.5,), (True,), (3,))
cases("arange", (5,), (2.5,), (0,))
cases("arange.start_out", (2, 11, 3), (1.0, -1.0, -0.25), (4, 4, 1))
cases("native_dropout", *each([BOX], [0.5, False], [0.0, True], [1.0, True]))

cases("view_copy", *each(BOXES, [[2, -1, 2]]))
cases("expand_copy", (f(3, 1), [2, -1, 4], False), (i(), [0, 2], False))
cases("permute_copy", *each(BOXES, [[2, 0, -2]]))
cases("transpose_copy.int_out", *each(BOXES, [0, -1]), (f(), 0, 0))
cases("t_copy", *each([f(2, 3), i(3), f(), f(0, 2)]))
cases("flip", *each(BOXES, [[0, -1]], [[]]))
cases("squeeze_copy.dim_out", *each([f(1, 3, 1), f(0, 1)], [0], [-1]), (f(), 0))
cases("squeeze_copy.dims_out", *each([f(1, 3, 1)], [[0, 1]], [[]], [[0, -1]]))
cases("unsqueeze_copy", *each([*BOXES, f()], [0], [-1]))
cases("select_copy.int_out", *each(BOXES, [0, 1], [-1, -3]))
cases("narrow_copy", *each(BOXES, [2, 1, 2], [-1, -3, 3], [0, 2, 0]))
cases(
    "slice_copy.Tensor_out",
    *each(BOXES, [2, 1, N, 2], [-2, N, -1, 1], [0, 5, 2**63 - 1, 1], [2, -9, 3, 1]),
)
cases(
    "slice_scatter",
    (BOX, f(2, 3, 2), 2, 1, N, 2),
    (BOX, f(2, 2, 4), 1, -2, 9, 1),
    (BOX, EMPTY, 1, 2, 1, 1),
)
cases("select_scatter", (BOX, f(2, 4), 1, -1), (EMPTY, f(0, 4), 0, 1))
cases("as_strided_copy", *each(BOXES[:3], [[3, 2], [5, 2], 1], [[0], [1], N]))
cases("diagonal_copy", *each(BOXES, [0, 0, 1], [1, -1, 1], [-1, 1, 2], [9, 0, 2]))
cases("unfold_copy", *each(BOXES, [2, 2, 1], [0, 1, 3]))
cases("pixel_shuffle", (f(2, 8, 3, 2), 2), (i(9, 1, 2), 3))
cases("pixel_unshuffle", (f(2, 2, 4, 6), 2), (i(1, 3, 6), 3))
cases("repeat", *each(BOXES, [[2, 1, 3]], [[2, 1, 2, 0]]), (f(), [3]))
cases("roll", *each(BOXES, [[1, -5], [0, 2]], [[3], []]))
cases("tril", *each(BOXES, [0], [-1], [7]))
cases("split_copy.Tensor_out", *each(BOXES, [3, -1], [5, 1]))
cases("split_with_sizes_copy", *each(BOXES, [[1, 0, 3], 2]))
cases("unbind_copy.int_out", *each(BOXES, [0], [-1]))
cases("cat", (BOXES, 1), ([f(0), BOX, BOX], -1), ([f(0), f(0)], 0))
cases("cat", ([f(37, 1), f(37, 1)], 1), ([f(5, 0), f(5, 2)], 1), ([f(700, 3), f(700, 17)], 1))
cases("cat", ([f(2, 4000), f(2, 97)], 1), ([f(70, 1) > 0, f(70, 1) > 0.5], 1))
cases("stack", (BOXES[:3], 1), ([f(), f()], 0), ([EMPTY, EMPTY], -1))
cases(
    "constant_pad_nd", *each(BOXES[:3], [[1, 2], 1], [[0, 1, -1, 2], 0]), (EMPTY, [0, 0, 1, 1], 2.5)
)
for rank in [1, 2, 3]:
    cases(
        f"reflection_pad{rank}d replication_pad{rank}d",
        *each([f(2, *[4] * rank), f(0, 2, *[5] * rank)], [[3, 1, 0, 2, -1, 1][: 2 * rank]]),
    )

PICKS = i(2, 3, 2, low=0, high=4)
cases(
    "embedding",
    *each(
        [f(4, 5)],
        [PICKS, -1, False, False],
        [i(0), -1, False, False],
        [i(low=0, high=4), -1, False, False],
    ),
)
cases("index_select", *each(BOXES, [-1, PICKS[0, 0]], [0, i(0)], [2, PICKS[0, 0, 0].int()]))
cases("gather", *each(BOXES[:3], [2, PICKS, False], [-1, PICKS[:1, :0], False]))
cases(
    "scatter.src_out scatter_add",
    (BOX, 2, PICKS, f(3, 3, 3)),
    (i(2, 3, 4), -1, PICKS, i(2, 3, 2)),
    (BOX, 0, i(0, 1, 1), BOX),
)
cases("scatter.value_out", *each(BOXES[:3], [2, PICKS, 1]))
ROWS, COLUMNS = torch.tensor([[1], [-2]]), torch.tensor([2, 0, -3]).int()
INDICES = [
    [ROWS],
    [N, N, COLUMNS],
    [ROWS, COLUMNS % 3],
    [ROWS, N, COLUMNS],
    [N, b(3, 4)],
    [i(0)],
    [torch.tensor([False, True]), COLUMNS],
]
cases("index.Tensor_out", *each(BOXES[:3], *[[indices] for indices in INDICES]))
cases(
    "index_put index_put_",
    *[
        (BOX, indices, values, adds)
        for indices in INDICES
        for adds in [False, True]
        for values in [f(), f(*aten.index(BOX, indices).shape)]
        if adds or values.ndim == 0 or indices is INDICES[0]
    ],
)
cases("masked_select", *each(BOXES, [b(4)]), (f(4), b(3, 1)))
cases("masked_scatter", (BOX, b(3, 1), f(30)), (EMPTY, b(4), f(0)))
cases("nonzero", *each([*BOXES, torch.tensor(1.0), torch.zeros(3)]))
cases(
    "repeat_interleave.Tensor_out",
    (torch.tensor([2, 0, 3]), N),
    (torch.tensor([1, 1]).int(), 2),
    (i(0), N),
)

cases(
    "sum.IntList_out",
    *each([*BOXES, f(2, 300, 9)], [[0, -1], True, N], [N, False, N], [[1], False, torch.float64]),
)
cases("mean", *each([BOX, EMPTY, BOX.half()], [[0, -1], True, N], [N, False, N], [[1], False, N]))
cases("mean.dtype_out", *each(FLOATS, [N]))
cases("prod", *each(BOXES, [N]))
cases("prod.int_out", *each(BOXES, [1, True, N], [-1, False, N]))
cases("cumsum", *each([*BOXES, f()], [0, N], [-1, torch.float64]))
cases("amax amin", *each(BOXES, [[0, 2], True], [[-1], False]), (SPECIAL, [], False))
cases("max.unary_out min.unary_out", *each([*BOXES[:3], SPECIAL, f()]))
cases("max.dim_max min.dim_min", *each([*BOXES, SPECIAL, f()], [0, True], [-1, False]))
cases(
    "argmax argmin",
    *each([*BOXES[:2], SPECIAL, f()], [N, False], [N, True], [-1, False]),
    (EMPTY, 0, True),
)
cases("any.all_out", *each([*BOXES, torch.zeros(3)]))
cases("any", *each(BOXES, [1, True], [-1, False]))
cases("any.dims_out", *each(BOXES, [[0, 1], True], [N, False], [[], False]))
cases(
    "topk.values", *each([BOX, EMPTY], [2, -1, True, True], [1, 0, False, True], [0, 2, True, True])
)
cases("var", *each([BOX, BOX.double()], [[1], True, False], [N, False, True]))
cases(
    "var.correction_out var_mean.correction_out",
    *each([BOX, BOX.half()], [[0, 2], N, True], [N, 0, False], [[1], 1.5, False]),
)
cases("_softmax _log_softmax", *each([*FLOATS, BOX], [0, False], [-1, False]))
cases(
    "_cdist_forward",
    *[(f(2, 1, 3, 5), f(4, 2, 5), p, N) for p in [0.0, 1.0, 2.0, 2.5, torch.inf]],
    (f(0, 2), f(3, 2), 2.0, N),
)
cases("_pdist_forward", *each([f(5, 3), f(1, 3)], [1.0], [2.0], [torch.inf]))

AFFINE = [[f(4), f(4)], [N, N]]
RUNNING = [f(4), torch.rand(4) + 0.1]
cases(
    "_native_batch_norm_legit_no_training",
    *each([IMAGES[0], f(3, 4)], *[[*pair, *RUNNING, 0.1, 1e-3] for pair in AFFINE]),
)
cases(
    "_native_batch_norm_legit",
    *each([IMAGES[0]], *[[*pair, *RUNNING, False, 0.1, 1e-3] for pair in AFFINE]),
)
cases(
    "_native_batch_norm_legit.no_stats_out",
    *each([IMAGES[0]], *[[*pair, True, 0.1, 1e-3] for pair in AFFINE]),
)
cases("native_group_norm", *each([IMAGES[0]], *[[*pair, 2, 4, 42, 2, 1e-3] for pair in AFFINE]))
cases(
    "native_layer_norm",
    *each([BOX, EMPTY], *[[[4], *pair, 1e-3] for pair in AFFINE]),
    (BOX.double(), [3, 4], f(3, 4).double(), N, 1e-3),
)
cases(
    "mm",
    (f(7, 20), f(20, 33)),
    (i(2, 3), i(3, 2)),
    (f(2, 0), f(0, 3)),
    (f(2, 3).half(), f(3, 1).half()),
)
cases("bmm", (f(2, 7, 5), f(2, 5, 16)), (i(0, 2, 3), i(0, 3, 2)))
cases(
    "addmm",
    (f(5), f(3, 4), f(4, 5), 1, 1),
    (f(3, 1), f(3, 4), f(4, 5), 0.5, -2.0),
    (i(1), i(2, 3), i(3, 2), 2, 3),
)
cases("glu", *each([BOX, EMPTY], [0], [-1]))
WINDOWS = [
    (f(6, 4, 3, 3), [1, 1], [1, 1], [1, 1], 1),
    (f(6, 2, 2, 3), [2, 3], [0, 2], [2, 1], 2),
    (f(4, 1, 3, 3), [2, 2], [1, 1], [1, 1], 4),
]
for weights, strides, pads, dilations, groups in WINDOWS:
    settings = (strides, pads, dilations, False, [0, 0], groups)
    cases(
        "convolution",
        (IMAGES[0], weights, f(len(weights)), *settings),
        (f(0, 4, 7, 6), weights, N, *settings),
    )
    gradient = f(*aten.convolution(IMAGES[0], weights, N, *settings).shape)
    cases(
        "convolution_backward",
        (gradient, IMAGES[0], weights, [len(weights)], *settings, [True] * 3),
    )
cases(
    "convolution",
    (f(2, 4, 9), f(3, 4, 2), N, [2], [1], [1], False, [0], 1),
    (IMAGES[0], f(4, 3, 3, 2), f(6), [2, 3], [1, 0], [1, 2], True, [1, 2], 2),
)
cases(
    "avg_pool2d",
    *each(
        [*IMAGES, f(2, 6, 6)],
        [[2, 2], [], [0, 0], False, True, N],
        [[3, 2], [2, 2], [1, 1], True, False, N],
        [[3, 3], [2, 2], [1, 0], True, True, N],
        [[2, 3], [1, 1], [1, 1], False, True, 5],
    ),
)
cases("_adaptive_avg_pool2d", *each([*IMAGES, f(2, 6, 6)], [[3, 4]], [[1, 1]], [[8, 11]]))
for window in [([2, 2], [], [0, 0], [1, 1], False), ([3, 2], [2, 2], [1, 1], [1, 2], True)]:
    cases("max_pool2d_with_indices", *each([*IMAGES, f(2, 6, 6)], window))
    pooled, positions = aten.max_pool2d_with_indices(IMAGES[0], *window)
    cases("max_pool2d_with_indices_backward.grad_input", (pooled, IMAGES[0], *window, positions))
cases("upsample_nearest2d.vec_out", *each(IMAGES, [[9, 4], N], [N, [2.0, 3.0]], [N, [1.7, 0.6]]))
cases(
    "upsample_bilinear2d.vec_out",
    *each(IMAGES, [[9, 4], True, N], [[3, 13], False, N], [N, False, [1.7, 0.6]]),
)
cases(
    "_upsample_bilinear2d_aa",
    *each(IMAGES, [[3, 2], False, N, N], [[9, 4], False, N, N], [[3, 4], True, N, N]),
)
cases(
    "grid_sampler_2d",
    *[
        (IMAGES[0], f(2, 3, 5, 2), *settings)
        for settings in product([0, 1, 2], [0, 1, 2], [False, True])
    ],
)

BYTES, RANGE = i(2, 3, 4, low=-128, high=128, dtype=torch.int8), (-128, 127, torch.int8)
SCALES, ZEROS = torch.rand(2, 3, 1).double() / 9 + 0.01, i(2, 3, 1)


def quantized_cases(name, *calls, like):
    cases(" ".join(f"quantized_decomposed::{each}" for each in name.split()), *calls, like=like)


def dequantize(operator):
    return lambda *arguments: operator(*arguments[:-1]).float()


def embedding(bits):
    operator = getattr(quantized, "embedding_byte" if bits == 8 else f"embedding_{bits}bit").default
    return lambda *arguments: operator(*arguments[:6])


def add(a, a_scale, a_zero, a_min, a_max, b, b_scale, b_zero, b_min, b_max, *result):
    return quantized.quantize_per_tensor(
        (a.float() - a_zero) * a_scale + (b.float() - b_zero) * b_scale, *result, a.dtype
    )


def choose_per_token(x, _):
    scales, zeros = quantized.choose_qparams_per_token_asymmetric(x, torch.int8)
    return scales.double(), zeros.long()


quantized_cases(
    "quantize_per_tensor",
    *each([BOX, EMPTY], [0.01, 3, *RANGE], [0.1, 9, 0, 15, torch.uint8]),
    like=quantized.quantize_per_tensor,
)
quantized_cases(
    "quantize_per_tensor.Tensor_out",
    (BOX, SCALES[0, 0], ZEROS[0, 0], *RANGE),
    like=quantized.quantize_per_tensor,
)
quantized_cases(
    "dequantize_per_tensor",
    *each([BYTES, BYTES[:0]], [0.01, 3, *RANGE, N]),
    like=dequantize(quantized.dequantize_per_tensor),
)
quantized_cases(
    "dequantize_per_tensor.Tensor_out",
    (BYTES, SCALES[0, 0], ZEROS[0, 0], *RANGE, N),
    like=dequantize(quantized.dequantize_per_tensor),
)
quantized_cases(
    "quantize_per_channel",
    (BOX, SCALES[0, :, 0], ZEROS[0, :, 0], 1, *RANGE),
    like=quantized.quantize_per_channel,
)
quantized_cases(
    "dequantize_per_channel",
    *[(BYTES, SCALES[0, :, 0], zeros, 1, *RANGE, N) for zeros in [ZEROS[0, :, 0], N]],
    like=dequantize(quantized.dequantize_per_channel),
)
quantized_cases(
    "quantize_per_token", (BOX, SCALES, ZEROS, *RANGE), like=quantized.quantize_per_token
)
quantized_cases(
    "dequantize_per_token",
    (BYTES, SCALES, ZEROS, *RANGE, torch.float32),
    like=quantized.dequantize_per_token,
)
quantized_cases(
    "add",
    (BYTES.byte(), 0.013, 3, 0, 255, BYTES.flip(0).byte(), 0.027, 99, 0, 255, 0.031, 7, 0, 255),
    like=add,
)
quantized_cases(
    "choose_qparams.Tensor_out",
    *each([BOX, BOX.abs()], [-128, 127, 1e-7, torch.int8]),
    like=quantized.choose_qparams.tensor,
)
quantized_cases("choose_qparams_per_token_asymmetric", (BOX, torch.int8), like=choose_per_token)
for bits, name in [(8, "byte"), (4, "4bit"), (2, "2bit")]:
    table = i(4, 8, low=0, high=256, dtype=torch.uint8) if bits < 8 else i(4, 8, dtype=torch.int8)
    calls = [
        (table, scales, N, -(2 ** (bits - 1)), 2 ** (bits - 1) - 1, PICKS)
        for scales in [f(4), f(4, 2)]
    ]
    quantized_cases(f"embedding_{name}", *calls, like=embedding(bits))
    quantized_cases(
        f"embedding_{name}.dtype_out", *[(*call, N) for call in calls], like=embedding(bits)
    )
quantized_cases(
    "mixed_mm",
    (f(2, 3), BYTES[0], f(3) / 99, N),
    like=lambda x, w, scales, _: x @ (w * scales[:, None]),
)
quantized_cases(
    "mixed_linear",
    (f(2, 4), BYTES[0], f(3, 2) / 99, N, N),
    like=lambda x, w, scales, *_: x @ (w * scales.repeat_interleave(2, 1)).T,
)
