"""Seeded networks in which the patterns of many passes meet, at sizes that reach the fast kernels.

`PTERON_MIXED_SEEDS=FIRST:END` tries other seeds.
"""

import math
import os
import random

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from harness import assert_identical, assert_match, convert, normal, reference, run

pytestmark = pytest.mark.usefixtures("forked")

OPSET = 20
SEEDS = range(*map(int, os.environ.get("PTERON_MIXED_SEEDS", "0:150").split(":")))
CHANNELS = [1, 2, 3, 4, 6, 8, 12, 16, 16, 24, 32, 32, 40, 64, 64, 96]
ACTIVATIONS = [
    *["Relu"] * 3,
    "Clip",
    "PRelu",
    "HardSwish",
    "LeakyRelu",
    "Gelu",
    "Elu",
    "Tanh",
    "silu",
]
MOST_ELEMENTS = 1 << 19


class Network:
    """Each step takes a tensor [batch, channels, sizes...] and gives another, or None to pass."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.nodes, self.constants, self.types = [], {}, {}
        self.rank = self.pick([1, 1, 2, 2, 2, 2, 3])
        longest = {1: 900, 2: 70, 3: 14}[self.rank]
        sizes = [self.random.randint(longest // 8, longest) for _ in range(self.rank)]
        self.input = normal(self.pick([1, 1, 2]), self.pick([1, 3, *CHANNELS]), *sizes)
        self.types["x"] = helper.make_tensor_type_proto(TensorProto.FLOAT, self.input.shape)
        self.open_axes = self.pick([[], [0], [0, *range(2, 2 + self.rank)]])
        self.images = ["x"]
        while len(self.images) < 4 + seed % 9:
            x = self.images[-1] if self.often(0.85) else self.pick(self.images)
            if y := self.pick(self.STEPS)(self, x):
                self.images.append(y)

    def often(self, share):
        return self.random.random() < share

    def shape(self, x):
        return [dim.dim_value for dim in self.types[x].tensor_type.shape.dim]

    def constant(self, values):
        array = np.asarray(values)
        name = f"w{len(self.constants)}"
        tensor = numpy_helper.from_array(np.float32(array) if array.dtype == float else array, name)
        self.constants[name] = tensor
        self.types[name] = helper.make_tensor_type_proto(tensor.data_type, array.shape)
        return name

    def weight(self, *shape, scale=1.0, shift=0.0):
        return self.constant(normal(*shape, seed=len(self.constants)) * scale + shift)

    def vector(self, x, **spread):
        return self.weight(self.pick([self.shape(x)[1]] * 3 + [1]), *[1] * self.rank, **spread)

    def add(self, op, *inputs, **attributes):
        """An input that is no name becomes a constant."""
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        name = f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, names, [name], **attributes))
        self.types |= onnx.shape_inference.infer_node_outputs(
            onnx.defs.get_schema(op, OPSET),
            self.nodes[-1],
            {each: self.types[each] for each in names if each},
            {each: self.constants[each] for each in names if each in self.constants},
        )
        return name

    def can_grow(self, x, times):
        return math.prod(self.shape(x)) * times <= MOST_ELEMENTS

    def window(self, x, sizes, keeps_size):
        """Attributes for which the result is not empty."""
        kernel = [self.pick(sizes)] * self.rank
        if self.often(0.25):
            kernel = [self.pick([1, *sizes]) for _ in kernel]
        step = self.pick([1, 1, 1, 1, 2, 3])
        reaches = [(size - 1) * step for size in kernel]
        fits = all(reach < size for reach, size in zip(reaches, self.shape(x)[2:], strict=True))
        how = self.pick(["same"] * 3 + ["causal"] + ["none"] * (fits and not keeps_size))
        before = [{"same": reach // 2, "causal": reach, "none": 0}[how] for reach in reaches]
        after = [
            (reach - own) * (how != "none") for reach, own in zip(reaches, before, strict=True)
        ]
        return {
            "kernel_shape": kernel,
            "dilations": [step] * self.rank,
            "strides": [1 if keeps_size else self.pick([1, 1, 1, 2, 2, 3])] * self.rank,
            "pads": before + after,
        }

    def layer(self, x, outputs, group=1, op="Conv", **window):
        inputs, kernel = self.shape(x)[1], window.get("kernel_shape", [1] * self.rank)
        sizes = (outputs, inputs // group) if op == "Conv" else (inputs, outputs // group)
        weights = self.weight(*sizes, *kernel, scale=(inputs // group * math.prod(kernel)) ** -0.5)
        if op == "Conv" and "pads" in window and self.often(0.2):
            pads, mode = window.pop("pads"), self.pick(["constant", "constant", "edge"])
            x = self.add("Pad", x, [0, 0, *pads[: self.rank], 0, 0, *pads[self.rank :]], mode=mode)
        bias = [self.weight(outputs, scale=0.3)] * self.often(0.7)
        return self.add(op, x, weights, *bias, group=group, **window)

    def convolve(self, x, outputs=None, keeps_size=False):
        inputs, outputs = self.shape(x)[1], outputs or self.pick(CHANNELS)
        if not self.can_grow(x, outputs / inputs):
            return None
        group = math.gcd(inputs, outputs, self.pick([1, 1, 1, 2, 4, 8, inputs]))
        sizes = [3, 3, 3, 2, 4, 5, 7, 11][: {1: 8, 2: 7, 3: 5}[self.rank]]
        return self.layer(x, outputs, group, **self.window(x, sizes, keeps_size))

    def pointwise(self, x):
        outputs = self.pick(CHANNELS)
        return self.can_grow(x, outputs / self.shape(x)[1]) and self.layer(x, outputs)

    def depthwise(self, x, keeps_size=False):
        channels = self.shape(x)[1]
        sizes = [3, 3, 3, 5, 7, 2, 9, 15][: {1: 8, 2: 7, 3: 4}[self.rank]]
        return self.layer(x, channels, channels, **self.window(x, sizes, keeps_size))

    def transpose_convolve(self, x):
        inputs, outputs, stride = self.shape(x)[1], self.pick(CHANNELS), self.pick([1, 2, 2, 3])
        if not self.can_grow(x, stride**self.rank * outputs / inputs):
            return None
        size = stride + self.pick([0, 1, stride])
        return self.layer(
            x,
            outputs,
            math.gcd(inputs, outputs, self.pick([1, 1, 2, inputs])),
            "ConvTranspose",
            kernel_shape=[size] * self.rank,
            strides=[stride] * self.rank,
            pads=[self.pick([0, (size - 1) // 2])] * 2 * self.rank,
            output_padding=[self.pick([0, stride - 1])] * self.rank,
        )

    def pool(self, x):
        size = self.pick([2, 2, 3, 5])
        if min(self.shape(x)[2:]) < size:
            return None
        op = self.pick(["MaxPool", "MaxPool", "AveragePool"])
        return self.add(
            op,
            x,
            kernel_shape=[size] * self.rank,
            strides=[self.pick([1, 2, size])] * self.rank,
            pads=[self.pick([0, 0, size // 2])] * 2 * self.rank,
            **({"count_include_pad": self.pick([0, 1])} if op == "AveragePool" else {}),
        )

    def enlarge(self, x, times=None):
        times = times or self.pick([2, 2, 3])
        if not self.can_grow(x, times**self.rank):
            return None
        modes = ["nearest"] + ["linear"] * (self.rank > 1)
        how = self.pick(["half_pixel", "asymmetric", "align_corners"])
        if (mode := self.pick(modes)) == "nearest":
            how = "asymmetric"
        scales = [1.0, 1.0, *[float(times)] * self.rank]
        return self.add(
            "Resize",
            x,
            "",
            scales,
            mode=mode,
            coordinate_transformation_mode=how,
            nearest_mode="floor",
        )

    def activate(self, x):
        op = self.pick(ACTIVATIONS)
        if op == "silu":
            return self.add("Mul", x, self.add("Sigmoid", x))
        if op == "PRelu":
            return self.add(op, x, self.vector(x, scale=0.3))
        return self.add(op, x, *[0.0, 6.0] * (op == "Clip"))

    def scale(self, x):
        if self.often(0.3):
            channels = self.shape(x)[1]
            parameters = [self.weight(channels) for _ in range(3)]
            return self.add("BatchNormalization", x, *parameters, np.full(channels, 1.5))
        for op in self.pick([["Mul"], ["Add"], ["Mul", "Add"], ["Sub", "Div"]]):
            x = self.add(op, x, self.vector(x, scale=0.2, shift=self.pick([1.0, 1.0, -1.0])))
        return x

    def normalize(self, x):
        """Not over a few values, where that would magnify rounding."""
        channels = self.shape(x)[1]
        parameters = [self.weight(channels, shift=1.0), self.weight(channels)]
        if self.often(0.5):
            is_large = math.prod(self.shape(x)[2:]) >= 16
            return is_large and self.add("InstanceNormalization", x, *parameters, epsilon=0.05)
        x = self.add("Transpose", x, perm=[0, *range(2, 2 + self.rank), 1])
        x = self.add("LayerNormalization", x, *parameters, epsilon=0.05)
        if self.often(0.5):
            x = self.add("MatMul", x, self.weight(channels, channels, scale=channels**-0.5))
        return self.add("Transpose", x, perm=[0, 1 + self.rank, *range(1, 1 + self.rank)])

    def like(self, x, first_axis):
        """An earlier tensor with the same sizes from that axis on."""
        sizes = self.shape(x)[first_axis:]
        return self.pick([each for each in self.images if self.shape(each)[first_axis:] == sizes])

    def combine(self, x):
        return self.add(self.pick(["Add", "Add", "Add", "Sub", "Max"]), x, self.like(x, 1))

    def join(self, x):
        parts = [x, *(self.like(x, 2) for _ in range(self.pick([1, 1, 2])))]
        self.random.shuffle(parts)
        channels = sum(self.shape(each)[1] for each in parts)
        return self.can_grow(x, channels / self.shape(x)[1]) and self.add("Concat", *parts, axis=1)

    def branch(self, x):
        channels = self.shape(x)[1]
        y = self.pick([x, self.scale(x), self.layer(x, channels)])
        for _ in range(self.pick([1, 2])):
            other = self.depthwise(x, True) if self.often(0.4) else self.convolve(x, channels, True)
            y = other and self.add("Add", y, self.activate(other) if self.often(0.3) else other)
            if not y:
                return None
        return y

    def excite(self, x):
        y = self.add("GlobalAveragePool", x)
        y = self.layer(self.activate(self.layer(y, self.pick([4, 8, 20]))), self.shape(x)[1])
        return self.add("Mul", x, self.add(self.pick(["Sigmoid", "HardSigmoid"]), y))

    def gate(self, x):
        half = self.shape(x)[1] // 2
        if half == 0:
            return None
        first, second = (self.add("Slice", x, [at], [at + half], [1]) for at in (0, half))
        if self.often(0.5):
            return self.add("Mul", first, self.add("Sigmoid", second))
        return self.add("Concat", self.activate(self.depthwise(second, True)), first, axis=1)

    def shuffle(self, x):
        groups, channels = self.pick([2, 2, 3, 4]), self.pick([5, 16, 21, 40])
        if self.open_axes or not self.can_grow(x, groups * channels / self.shape(x)[1]):
            return None
        joined = self.add("Concat", *(self.layer(x, channels) for _ in range(groups)), axis=1)
        batch, _, *pixels = shape = self.shape(joined)
        apart = self.add("Reshape", joined, [batch, groups, channels, *pixels])
        order = [0, 2, 1, *range(3, 3 + self.rank)]
        return self.add("Reshape", self.add("Transpose", apart, perm=order), list(shape))

    def crop(self, x):
        axis, start = self.random.randrange(2, 2 + self.rank), self.pick([0, 1])
        if self.shape(x)[axis] < 4:
            return None
        return self.add(
            "Slice", x, [start], [self.pick([-1, 1 << 30])], [axis], [self.pick([1, 2])]
        )

    def soften(self, x):
        return self.add("Softmax", x, axis=self.pick([1, -1]))

    def summarize(self, x):
        axis = self.random.randrange(1, 2 + self.rank)
        summary = self.add(self.pick(["ReduceMean", "ReduceMax"]), x, [axis])
        return self.add("Mul", x, self.add("Sigmoid", summary))

    def as_keras_does(self, x):
        """A sequence as an image of one line or one column."""
        if self.rank != 1:
            return None
        axis = self.pick([2, 3])
        size, channels, outputs = self.pick([3, 5]), self.shape(x)[1], self.pick(CHANNELS)
        kernel = [1, size] if axis == 2 else [size, 1]
        weights = self.weight(outputs, channels, *kernel, scale=(channels * size) ** -0.5)
        image = self.add("Unsqueeze", self.add("Pad", x, [0, 0, size - 1, 0, 0, 0]), [axis])
        return self.add("Squeeze", self.add("Conv", image, weights), [axis])

    STEPS = (
        *[convolve, pointwise, activate] * 4,
        *[depthwise, scale, combine, pool, join] * 2,
        *[transpose_convolve, enlarge, normalize, branch, excite, gate, crop, soften, summarize],
        *[as_keras_does, shuffle],
    )

    def model(self):
        used = {name for node in self.nodes for name in node.input}
        outputs = [name for name in self.images[1:] if name not in used or self.often(0.05)]
        sizes = [
            f"s{i}" if i in self.open_axes else size for i, size in enumerate(self.input.shape)
        ]
        graph = helper.make_graph(
            self.nodes,
            "mixed",
            [helper.make_tensor_value_info("x", TensorProto.FLOAT, sizes)],
            [
                helper.make_tensor_value_info(name, TensorProto.FLOAT, [None] * len(sizes))
                for name in outputs
            ],
            list(self.constants.values()),
        )
        return helper.make_model(
            graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=10
        )


@pytest.mark.parametrize("seed", SEEDS)
def test_a_network(seed, tmp_path):
    network = Network(seed)
    model, inputs = network.model(), {"x": network.input}
    program = convert(model, tmp_path)
    actual = run(program, inputs, "--threads=1")
    assert_match(actual, reference(model, optimize=False).run(None, inputs))
    assert_identical(run(program, inputs, "--threads=3"), actual)
