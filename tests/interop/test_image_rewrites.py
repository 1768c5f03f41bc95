"""The passes that rearrange an image's layers match ONNX Runtime, on hits and on near misses."""

import random

import numpy as np
import pytest

from harness import (
    assert_identical,
    assert_match,
    convert,
    input_flags,
    normal,
    parse_model,
    reference,
    report,
    run,
)

pytestmark = pytest.mark.usefixtures("forked")

SEEDS = range(40)


class Net:
    """Layers over an input `x`, whose sizes are left open for every third seed."""

    def __init__(self, seed, *shape):
        self.seed, self.shape = seed, shape
        self.pick = random.Random(seed).choice
        self.lines, self.weights = [], {}

    def constant(self, array):
        self.weights[name := f"w{len(self.weights)}"] = array
        return name

    def random(self, *shape):
        return self.constant(normal(*shape, seed=len(self.weights)))

    def add(self, op, *inputs, **attributes):
        listed = ", ".join(f"{key} = {value}" for key, value in attributes.items())
        name = f"v{len(self.lines)}"
        self.lines.append(f"{name} = {op} {f'<{listed}>' if listed else ''} ({', '.join(inputs)})")
        return name

    def conv(self, x, inputs, outputs, kernel=None, group=1, **window):
        kernel = kernel or [1] * (len(self.shape) - 2)
        bias = [self.random(outputs)] * self.pick([0, 1])
        weights = self.random(outputs, inputs // group, *kernel)
        return self.add("Conv", x, weights, *bias, group=group, **window)

    def scaled(self, x, channels):
        shape = [self.pick([channels, channels, 1])] + [1] * (len(self.shape) - 2)
        for op in self.pick([["Mul"], ["Add"], ["Mul", "Add"], ["Add", "Mul"]]):
            x = self.add(op, *self.pick([list, reversed])([x, self.random(*shape)]))
        return x

    def check(self, y, folder, *flags):
        """The steps that ran, as their operators and shapes."""
        sizes = list(self.shape)
        if self.seed % 3 == 0 and not flags:
            sizes = ["n", sizes[1], *"hwd"[: len(sizes) - 2]]
        given, free = ", ".join(map(str, sizes)), ", ".join("?" * len(sizes))
        body = " ".join([*self.lines, f"y = Identity({y})"])
        model = parse_model(
            f"g (float[{given}] x) => (float[{free}] y) {{ {body} }}", 21, **self.weights
        )
        inputs = {"x": normal(*self.shape)}
        program = convert(model, folder, *flags)
        actual = run(program, inputs, "--threads=1")
        assert_match(actual, reference(model, optimize=False).run(None, inputs))
        assert_identical(run(program, inputs, "--threads=3"), actual)
        steps = report("bench", program, *input_flags(inputs, folder), "--runs=1", "--profile")
        return [(step["operator"].split("::")[-1], step["result"]) for step in steps["profile"]]


def count(steps, *operators):
    return sum(operator in operators for operator, _ in steps)


def test_parallel_branches(tmp_path):
    folded = 0
    for seed in range(80):
        net = Net(seed, 2, 12, 9, 11)
        group, stride = net.pick([1, 1, 2, 12, 12]), net.pick([1, 1, 2])
        x = net.add("Relu", net.conv("x", 12, 12, [2, 2]))
        branches = []
        for _ in range(net.pick([2, 3, 4])):
            kernel, step = net.pick([[1, 1], [3, 3], [3, 3], [1, 3], [5, 3]]), net.pick([1, 1, 2])
            pads = [size // 2 * step for size in kernel] * 2
            if pads[0] and net.pick([0, 0, 1]):
                pads[0], pads[2] = pads[0] - 1, pads[2] + 1
            window = {"pads": pads, "strides": [stride] * 2, "dilations": [step] * 2}
            branches.append(net.conv(x, 12, 12, kernel, net.pick([group] * 9 + [1]), **window))
        convolutions = len(branches)
        if stride == 1:
            branches.insert(net.pick([0, 1, 9]), net.pick([x, net.scaled(x, 12)]))
        y = branches[0]
        for branch in branches[1:]:
            y = net.add("Add", *net.pick([list, reversed])([y, branch]))
        steps = net.check(net.add("Relu", y), tmp_path)
        folded += count(steps, "convolution", "depthwise_convolution") <= convolutions
    assert folded > 40


@pytest.mark.parametrize("channels", [200, 520])
def test_the_weights_of_large_branches_are_summed_beforehand(channels, tmp_path):
    net = Net(1, 1, channels, 4, 4)
    x = net.add("Relu", net.conv("x", channels, channels))
    wide = net.conv(x, channels, channels, [3, 3], pads=[1] * 4)
    y = net.add("Add", wide, net.conv(x, channels, channels))
    steps = net.check(net.add("Add", y, net.add("Mul", x, net.random(channels, 1, 1))), tmp_path)
    assert count(steps, "convolution") == 2
    assert all(", 4, 4" in result for _, result in steps)


def test_pointwise_layers_beside_resizes(tmp_path):
    moved = 0
    for seed in SEEDS:
        net = Net(seed, 2, 4, 5, 7)
        parts = []
        for _ in range(net.pick([1, 2, 3])):
            mode = net.pick(["nearest", "nearest", "linear", "cubic"])
            scales = net.constant(np.float32([1, 1, 2, 3]))
            source = net.add("Relu", net.conv("x", 4, 24))
            part = net.add("Resize", source, '""', scales, mode=f'"{mode}"')
            parts.append(net.pick([part, part, net.add("Tanh", part)]))
        y = net.conv(net.add("Concat", *parts, axis=1), 24 * len(parts), 19)
        if net.pick([0, 1]):
            y = net.add("Add", y, net.add("Relu", net.conv(parts[0], 24, 19)))
        steps = net.check(net.add(net.pick(["Identity", "Relu", "Sigmoid"]), y), tmp_path)
        moved += ("convolution", "float32[2, 5, 7, 19]") in steps
    assert moved > 25


def test_pointwise_layers_before_average_pools(tmp_path):
    moved = 0
    for seed in SEEDS:
        net = Net(seed, 2, 5, 9, 11)
        y = net.add(net.pick(["Identity"] * 3 + ["Relu"]), net.conv("x", 5, 24))
        window = {"pads": net.pick([[0] * 4] * 3 + [[1] * 4]), "ceil_mode": net.pick([0, 0, 0, 1])}
        window |= {"kernel_shape": net.pick([[2, 2], [3, 2]]), "count_include_pad": seed % 2}
        steps = net.check(net.add("AveragePool", y, strides=[2, 2], **window), tmp_path)
        moved += ("convolution", "float32[2, 9, 11, 24]") not in steps
    assert 10 < moved < len(SEEDS)


def test_scales_after_activations(tmp_path):
    fused = 0
    for seed in SEEDS:
        net = Net(seed, 2, 3, 9, 11)
        y = net.scaled(net.add("Relu", net.conv("x", 3, 10)), 10)
        pads = net.pick([[0] * 4, [0] * 4, [0, 1, 0, 0]])
        y = net.conv(y, 10, 6, net.pick([[1, 1], [2, 3]]), net.pick([1, 1, 1, 2]), pads=pads)
        fused += count(net.check(y, tmp_path), "chain", "mul.out", "add.out") == 0
    assert 10 < fused < len(SEEDS)


@pytest.mark.parametrize("inputs", [2, 3, 4])
def test_narrow_groups(inputs, tmp_path):
    for seed in range(6):
        net = Net(seed, 2, 6 * inputs, 9, 11)
        outputs, strides = 6 * net.pick([1, 2, 4]), net.pick([[1, 1], [1, 2]])
        y = net.conv("x", 6 * inputs, outputs, [3, 2], 6, pads=[1, 0, 0, 1], strides=strides)
        assert count(net.check(net.add("Relu", y), tmp_path), "depthwise_convolution") == inputs


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool"])
def test_a_pool_of_one_channel_goes_axis_by_axis(op, tmp_path):
    for seed in range(12):
        net = Net(seed, 2, 1, 40, 53)
        window = {
            "kernel_shape": net.pick([[3, 3], [9, 4], [2, 2]]),
            "strides": net.pick([[1, 1], [2, 1], [2, 2]]),
            "pads": net.pick([[0] * 4, [1, 0, 1, 1]]),
            "ceil_mode": net.pick([0, 1]),
        } | ({"count_include_pad": seed % 2} if op == "AveragePool" else {})
        assert (
            count(net.check(net.add(op, "x", **window), tmp_path), "max_pool", "average_pool") == 2
        )


def group_norm(net, x, channels, groups):
    def parameters(size):
        return net.random(size), net.random(size)

    if groups == channels:
        return net.add("InstanceNormalization", x, *parameters(channels))
    if net.pick([0, 1]):
        return net.add("GroupNormalization", x, *parameters(channels), num_groups=groups)
    grouped = net.add("Reshape", x, net.constant(np.int64([0, groups, -1])))
    y = net.add("InstanceNormalization", grouped, *parameters(groups))
    return net.scaled(net.add("Reshape", y, net.add("Shape", x)), channels)


def test_group_norms_stay_channels_last(tmp_path):
    for seed in SEEDS:
        net = Net(seed, *[(2, 3, 300), (1, 3, 13, 15), (2, 3, 4, 5), (1, 3, 3, 4, 5)][seed % 4])
        y = net.conv("x", 3, 12)
        for _ in range(2):
            normed = group_norm(net, y, 12, net.pick([1, 3, 12]))
            normed = net.add(net.pick(["Identity", "Relu", "Tanh"]), normed)
            y = net.pick([normed, net.add("Add", y, net.conv(normed, 12, 12))])
        steps = net.check(net.conv(y, 12, 4), tmp_path)
        assert (count(steps, "group_norm"), count(steps, "permute_copy.out")) == (2, 2), seed


def test_a_group_norm_stores_nothing_for_each_pixel(tmp_path):
    net = Net(1, 1, 4, 200, 200)
    grouped = net.add("Reshape", "x", net.constant(np.int64([0, 1, -1])))
    y = net.add("InstanceNormalization", grouped, net.random(1), net.random(1))
    net.check(net.add("Reshape", y, net.add("Shape", "x")), tmp_path)
    assert (tmp_path / "model.pte").stat().st_size < 20_000


@pytest.mark.parametrize("flags", [(), ("--backend=xnnpack",)], ids=["native", "xnnpack"])
@pytest.mark.parametrize("fused", ["pooled_convolution", "pooled_depthwise"])
def test_a_max_pool_joins_the_layer_before_it(fused, flags, tmp_path):
    hits = 0
    for seed in range(16):
        net = Net(seed, 2, 3, 21, 30 + 23 * seed)
        y, inputs, group = "x", 3, 1
        if fused == "pooled_depthwise":
            y, inputs, group = net.conv("x", 3, 20, net.pick([[1, 1], [2, 2]])), 20, 20
        y = net.conv(y, inputs, 20, [3, 3], group, pads=[net.pick([0, 1])] * 4)
        block = net.pick([[2, 2], [1, 4], [3, 3]])
        strides = net.pick([block] * 3 + [[1, 2]])
        y = net.add("MaxPool", net.add("Relu", y), kernel_shape=block, strides=strides)
        is_fused = count(net.check(y, tmp_path, *flags), fused) == 1
        assert is_fused == (strides == block), seed
        hits += is_fused
    assert 0 < hits < 16


def test_a_positive_scale_waits_for_the_max_pool(tmp_path):
    for seed in range(12):
        net = Net(seed, 2, 6, 12, 14)
        scale = np.abs(normal(8, 1, 1))
        scale[3] = sign = net.pick([1, 1, 0, -1])
        y = net.add("Relu", net.conv("x", 6, 8, [3, 3]))
        y = net.add("Add", net.add("Mul", y, net.constant(scale)), net.random(8, 1, 1))
        y = net.add("MaxPool", y, kernel_shape=[3, 2], strides=[2, 2], ceil_mode=net.pick([0, 1]))
        steps = net.check(net.conv(y, 8, 5, [2, 2]), tmp_path)
        assert count(steps, "chain") == (sign <= 0), seed


def test_sequences_that_are_written_as_images(tmp_path):
    for seed in SEEDS:
        net = Net(seed, 2, 4, 50)
        y = "x"
        for kind in [
            "Conv",
            *(net.pick(["Conv", "Depthwise", "MaxPool", "AveragePool"]) for _ in "ab"),
        ]:
            idle = net.pick([0, 1])

            def pair(size, other, idle=idle):
                return [size, other] if idle else [other, size]

            axis = net.constant(np.int64([2 + idle]))
            image = net.add("Unsqueeze", y, axis)
            stride = net.pick([1, 2])
            window = {"strides": pair(stride, 1), "pads": pair(1, 0) + pair(net.pick([0, 1]), 0)}
            if "Pool" in kind:
                y = net.add(kind, image, kernel_shape=pair(3, 1), **window)
            else:
                y = net.conv(image, 4, 4, pair(3, 1), 4 if kind == "Depthwise" else 1, **window)
                y = net.add("Add", y, net.conv(image, 4, 4, pair(3, 1), **window))
            y = net.add("Relu", net.add("Squeeze", y, axis))
        steps = net.check(y, tmp_path)
        windows = [result for name, result in steps if name.endswith(("pool", "convolution"))]
        assert windows
        assert not any(result.endswith(", 1, 4]") for result in windows), seed


def test_large_windows_and_groups(tmp_path):
    """These have the work to go by Winograd along one axis."""
    for seed in SEEDS:
        net = Net(seed, 2, 48, 41, 37)
        kernel = [net.pick([2, 3, 4, 5, 6, 7, 9]), net.pick([1, 2, 3, 5])]
        stride, dilation = net.pick([(1, 1), (1, 1), (1, 2), (2, 1), (3, 1)])
        group = net.pick([1, 1, 2, 6])
        y = net.conv(
            "x",
            48,
            net.pick([24, 60] + [3] * (group == 1)),
            kernel,
            group,
            strides=[stride, net.pick([1, 2])],
            dilations=[dilation, net.pick([1, 1, 3])],
            pads=[net.pick([0, 1, 4]) for _ in range(4)],
        )
        net.check(net.add(net.pick(["Relu", "Sigmoid"]), y), tmp_path)


def test_a_pool_along_one_axis_takes_the_others_for_channels(tmp_path):
    for seed in range(16):
        net = Net(seed, 2, 1, 12, *[5, 7][: 1 + seed % 2])
        rest = len(net.shape) - 3
        stride = net.pick([1, 1, 2])
        y = net.add(
            net.pick(["MaxPool", "AveragePool"]),
            "x",
            kernel_shape=[4] + [1] * rest,
            strides=[net.pick([1, 3])] + [stride] * rest,
            ceil_mode=net.pick([0, 1]),
            pads=[2] + [0] * rest + [1] + [0] * rest,
        )
        results = [result for name, result in net.check(y, tmp_path) if name.endswith("pool")]
        assert stride > 1 or results[0].endswith((", 5]", ", 35]")), seed


def test_a_scale_between_columns_moves_into_the_next_layer(tmp_path):
    net = Net(1, 2, 4, 30, 1)
    y = net.add("Relu", net.conv("x", 4, 6, [3, 1]))
    y = net.add("Add", net.add("Mul", y, net.random(6, 1, 1)), net.random(6, 1, 1))
    assert count(net.check(net.conv(y, 6, 5, [3, 1]), tmp_path), "chain", "mul.out", "add.out") == 0


def test_a_pad_of_computed_amounts_leaves_the_other_sizes_known(tmp_path):
    """The amounts are reordered as PyTorch exports them, and only a run can tell one."""
    net = Net(3, 2, 4, 30)

    def integers(*items):
        return net.constant(np.int64(items))

    length = net.add("Cast", net.add("Shape", "x", start=2), to=1)
    amount = net.add("Cast", net.add("Sqrt", length), to=7)
    pads = net.add("Concat", integers(2), amount, integers(0, 0, 0, 0), axis=0)
    pairs = net.add("Reshape", pads, integers(-1, 2))
    pairs = net.add("Slice", pairs, integers(-1), integers(-99), integers(0), integers(-1))
    pads = net.add("Reshape", net.add("Transpose", pairs), integers(-1))
    net.check(net.conv(net.add("Pad", "x", pads, mode='"reflect"'), 4, 6, [3]), tmp_path)
    assert report("dump", tmp_path / "model.pte")["methods"][0]["outputs"][0]["shape"][:2] == [
        "n",
        6,
    ]


@pytest.mark.parametrize(("outputs", "kernel"), [(1, [15, 15]), (4, [5, 5]), (64, [1, 25])])
def test_filters_of_masks_and_signals_keep_exact_zeros(outputs, kernel, tmp_path):
    model = parse_model(
        "g (float[1, 1, 90, 400] x) => (float[?, ?, ?, ?] y) { y = Conv(x, w) }",
        w=np.ones((outputs, 1, *kernel), np.float32),
    )
    inputs = {"x": (normal(1, 1, 90, 400) > 3).astype(np.float32)}
    assert_identical(run(convert(model, tmp_path), inputs), reference(model).run(None, inputs))


def test_a_causal_pad_reaches_a_convolution_through_the_views_of_keras(tmp_path):
    net = Net(1, 2, 40, 6)
    padded = net.add("Pad", "x", net.constant([0, 4, 0, 0, 0, 0]))
    image = net.add("Transpose", net.add("Unsqueeze", padded, net.constant([1])), perm=[0, 3, 1, 2])
    y = net.add("Transpose", net.conv(image, 6, 9, [1, 3], dilations=[1, 2]), perm=[0, 2, 3, 1])
    steps = net.check(net.add("Squeeze", y, net.constant([1])), tmp_path)
    assert count(steps, "constant_pad_nd.out") == 0
