"""Seeded random graphs match ONNX Runtime, with and without the passes, on each backend."""

import random

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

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
    run_calls,
)

pytestmark = pytest.mark.usefixtures("forked")


class RandomGraph:
    """Grows from an image by the patterns that the passes look for, and near misses of them."""

    def __init__(self, seed, shape=None):
        self.random = random.Random(seed)
        self.nodes, self.weights = [], []
        self.shapes = {
            "x": shape or (2, self.random.choice([3, 16, 20]), self.random.choice([5, 12]), 12)
        }
        for _ in range(self.random.randint(4, 14)):
            names = list(self.shapes)
            name = names[-1] if self.random.random() < 0.7 else self.random.choice(names)
            self.random.choice(self.STEPS)(self, name, self.shapes[name])

    def constant(self, array):
        self.weights.append(numpy_helper.from_array(np.asarray(array), f"w{len(self.weights)}"))
        return self.weights[-1].name

    def weight(self, *shape, scale=1.0):
        return self.constant(np.float32(normal(*shape, seed=len(self.weights)) * scale))

    def add(self, op, inputs, shape=None, **attributes):
        """With a shape, later steps may use the result."""
        name = f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [name], **attributes))
        if shape:
            self.shapes[name] = tuple(shape)
        return name

    def convolve(self, x, shape):
        size, stride = self.random.choice([1, 3, 3, 5]), self.random.choice([1, 1, 2])
        groups = self.random.choice([1, 1, shape[1]])
        channels = groups * self.random.choice([1, 2] if groups > 1 else [4, 24])
        self.add_convolution(x, shape, channels, size, stride, groups)

    def add_convolution(self, x, shape, channels, size, stride, groups):
        pads = [size // 2, size // 2, size // 2 + self.random.randint(0, 1), size // 2]
        sizes = [(shape[2 + i] + pads[i] + pads[2 + i] - size) // stride + 1 for i in range(2)]
        weights = self.weight(
            channels, shape[1] // groups, size, size, scale=(groups / shape[1]) ** 0.5 / size
        )
        return self.add(
            "Conv",
            [x, weights, self.weight(channels)][: self.random.randint(2, 3)],
            (2, channels, *sizes),
            pads=pads,
            strides=[stride] * 2,
            group=groups,
        )

    def pool(self, x, shape):
        op = self.random.choice(["MaxPool", "AveragePool"])
        self.add(op, [x], shape, kernel_shape=[2, 3], pads=[0, 1, 1, 1])

    def multiply(self, x, shape):
        width = self.random.choice([1, 6, 17])
        self.add(
            "MatMul", [x, self.weight(shape[3], width, scale=shape[3] ** -0.5)], (*shape[:3], width)
        )

    def activate(self, x, shape):
        op = self.random.choice(
            ["Relu", "Tanh", "Sigmoid", "HardSwish", "LeakyRelu", "Gelu", "Neg", "gate"]
        )
        self.add("Mul", [x, self.add("Sigmoid", [x])], shape) if op == "gate" else self.add(
            op, [x], shape
        )

    def scale(self, x, shape):
        along = self.random.choice([(), (shape[1], 1, 1), (shape[3],), shape[2:]])
        self.add(
            self.random.choice(["Add", "Sub", "Mul"]),
            self.random.sample([x, self.weight(*along)], 2),
            shape,
        )

    def combine(self, x, shape):
        other = self.random.choice([name for name, own in self.shapes.items() if own == shape])
        self.add(
            self.random.choice(["Add", "Add", "Max"]), self.random.sample([x, other], 2), shape
        )

    def permute(self, x, shape):
        dims = [0, *self.random.sample([1, 2, 3], 3)]
        self.add("Transpose", [x], [shape[dim] for dim in dims], perm=dims)

    def reshape(self, x, shape):
        sizes = self.random.choice(
            [(shape[1], 1, shape[2] * shape[3]), (shape[3], shape[2], shape[1])]
        )
        self.add("Reshape", [x, self.constant([0, *sizes])], (2, *sizes))

    def resize(self, x, shape):
        axis, result = self.random.randint(1, 3), list(shape)
        kind = self.random.choice(["Concat", "Pad", "Slice", "ReduceMean"])
        result[axis] = {
            "Concat": 2 * shape[axis],
            "Pad": shape[axis] + 1,
            "Slice": (shape[axis] + 1) // 2,
        }.get(kind, 1)
        lists = {
            "Pad": [[int(i == axis) for i in range(8)]],
            "Slice": [[0], [result[axis]], [axis]],
            "ReduceMean": [[axis]],
        }
        if kind == "Concat":
            self.add(kind, [x, x], result, axis=axis)
        else:
            self.add(kind, [x, *map(self.constant, lists[kind])], result)

    def attend(self, x, shape):
        scores = self.add("MatMul", [x, self.add("Transpose", [x], perm=[0, 1, 3, 2])])
        scores = self.add("Div", [scores, self.constant(np.float32(4 * shape[3]))])
        if self.random.random() < 0.5:
            scores = self.add("Add", [scores, self.weight(shape[2])])
        self.add(
            "MatMul",
            [self.add("Softmax", [scores], axis=self.random.choice([-1, -1, 2])), x],
            shape,
        )

    STEPS = (
        convolve,
        convolve,
        pool,
        multiply,
        activate,
        activate,
        scale,
        scale,
        combine,
        permute,
        reshape,
        resize,
        attend,
    )

    def model(self):
        used = {name for node in self.nodes for name in node.input}
        outputs = [
            name for name in list(self.shapes)[1:] if name not in used or self.random.random() < 0.1
        ]
        describe = [
            [
                helper.make_tensor_value_info(
                    name, TensorProto.FLOAT, ["n", *self.shapes[name][1:]]
                )
                for name in names
            ]
            for names in (["x"], outputs)
        ]
        return helper.make_model(
            helper.make_graph(self.nodes, "random", *describe, self.weights),
            opset_imports=[helper.make_opsetid("", 20)],
            ir_version=10,
        )


class MobileGraph(RandomGraph):
    """Large images through depthwise convolutions, most of them between pointwise ones."""

    def pointwise(self, x, channels):
        weights = self.weight(channels, self.shapes[x][1], 1, 1, scale=self.shapes[x][1] ** -0.5)
        inputs = [x, weights, self.weight(channels)][: self.random.randint(2, 3)]
        return self.add("Conv", inputs, (2, channels, *self.shapes[x][2:]))

    def maybe_activate(self, x):
        op = self.random.choice(["Relu", "HardSwish", None])
        return self.add(op, [x], self.shapes[x]) if op else x

    def block(self, x, shape):
        y = x
        if self.random.random() < 0.7:
            y = self.maybe_activate(self.pointwise(x, self.random.choice([6, 20, 72])))
        size, stride = self.random.choice([3, 3, 5, 7]), self.random.choice([1, 1, 1, 2])
        channels = self.shapes[y][1]
        y = self.add_convolution(y, self.shapes[y], channels, size, stride, channels)
        y = self.maybe_activate(y)
        if self.random.random() < 0.7:
            y = self.pointwise(y, self.random.choice([shape[1], shape[1], 5]))
        if self.shapes[y] == shape:
            self.add("Add", [x, y], shape)

    STEPS = (block, block, block, RandomGraph.activate, RandomGraph.scale)


class ExtremeGraph(RandomGraph):
    """The patterns that get fused, with constants at the edges of float32.

    Their results go to no further sum, where the order would decide between infinity and NaN.
    """

    EXTREMES = (np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-42, 1e-30, 1e30, -3e38)

    def input(self):
        """Halves, so that sums are exact and tie, with a few values that are not ordinary."""
        x = np.round(2 * normal(*self.shapes["x"])) / 2
        for value in self.random.sample([np.nan, np.inf, -np.inf, -0.0, -0.0], 2):
            x.flat[self.random.randrange(x.size)] = value
        return x

    def scalar(self, value):
        return self.constant(np.float32(value))

    def extreme(self, *shape):
        """Extreme throughout, or in one element."""
        array = normal(*shape, seed=len(self.weights)).copy()
        place = self.random.choice([slice(None), self.random.randrange(array.size)])
        array.reshape(-1)[place] = self.random.choice(self.EXTREMES)
        return self.constant(array)

    def finish(self, x, shape):
        self.ends[x] = shape

    def layer(self, x, shape):
        """A product that keeps the shape, and the shape of a vector along its channels."""
        if self.random.random() < 0.5:
            return self.add("MatMul", [x, self.weight(shape[3], shape[3])]), shape[3:]
        weights = self.weight(shape[1], shape[1], 1, 1)
        return self.add("Conv", [x, weights, self.weight(shape[1])]), (shape[1], 1, 1)

    def epilogue(self, x, shape):
        y, channels = self.layer(x, shape)
        along = self.random.choice([(), channels, channels, (shape[2], 1)])
        y = self.add(
            self.random.choice(["Mul", "Mul", "Div", "Add", "Sub"]), [y, self.extreme(*along)]
        )
        last = self.random.choice(["Add", "Relu", "LeakyRelu", "Reciprocal", "Identity"])
        if last == "Reciprocal":
            # This shows the sign of a zero, and would magnify any other small number's error.
            y = self.add("Sign", [self.add(last, [y])])
        else:
            y = self.add(last, [y, self.weight(*channels)] if last == "Add" else [y])
        self.finish(y, shape)

    def round_by_adding(self, x, shape):
        weights = self.constant(np.round(normal(shape[3], shape[3])))
        large = self.scalar(1.5 * 2**23)
        y = self.add("Add", [self.add("MatMul", ["x", weights]), large])
        self.finish(self.add("Sub", [y, large]), shape)

    def subtract_zero(self, x, shape):
        y = self.add("Sub", ["x", self.scalar(self.random.choice([0.0, -0.0]))])
        self.finish(self.add("Reciprocal", [y]), shape)

    def gate(self, x, shape):
        scale = self.scalar(self.random.choice([4, 2.0**127, 0, np.inf]))
        y = self.add("Mul", [self.add("Mul", [x, scale]), self.add("HardSigmoid", [x])])
        self.finish(self.add("Div", [y, scale]), shape)

    def normalize(self, x, shape):
        last = self.constant([-1])
        if self.random.random() < 0.5:
            x = self.add("Sub", [x, self.add("ReduceMean", [x, last])])
        variance = self.add("ReduceMean", [self.add("Mul", [x, x]), last])
        epsilon = self.scalar(self.random.choice([1e-5, 0, np.inf]))
        y = self.add("Div", [x, self.add("Sqrt", [self.add("Add", [variance, epsilon])])])
        self.finish(self.add("Mul", [y, self.weight(shape[3])]), shape)

    def attend(self, x, shape):
        scores = self.add("MatMul", [x, self.add("Transpose", [x], perm=[0, 1, 3, 2])])
        scale = self.scalar(self.random.choice([0.02, 0.02, -0.02, 0, 1e-42, np.inf]))
        mask = np.zeros(
            self.random.choice([(shape[2],), (shape[2], 1), (shape[2],) * 2]), np.float32
        )
        mask[self.random.randrange(shape[2])] = self.random.choice([-np.inf, -np.inf, np.nan])
        scores = self.add("Add", [self.add("Mul", [scores, scale]), self.constant(mask)])
        weights = self.add("Softmax", [scores])
        if self.random.random() < 0.5:
            weights = self.add("Where", [self.add("IsNaN", [weights]), self.scalar(0), weights])
        self.finish(self.add("MatMul", [weights, x]), shape)

    STEPS = (epilogue,) * 5 + (round_by_adding, subtract_zero, gate, normalize, attend, attend)

    def __init__(self, seed):
        self.ends = {}
        super().__init__(seed)
        self.shapes |= self.ends


@pytest.mark.parametrize("seed", range(60))
def test_extreme_values(seed, tmp_path):
    graph = ExtremeGraph(seed)
    model, x = graph.model(), graph.input()
    expected = reference(model, optimize=False).run(None, {"x": x})
    actual, empty = run_calls(convert(model, tmp_path), [[x], [x[:0]]])
    assert_match(actual, expected)
    assert_identical(empty, [each[:0] for each in expected])


EMPTY = {
    "no keys": "k = Transpose <perm = [0, 1, 3, 2]> (x) s = MatMul(q, k) p = Softmax(s)"
    " y = MatMul(p, x)",
    "no depth": "t = Transpose <perm = [0, 1, 3, 2]> (x) s = MatMul(t, x) p = Softmax(s)"
    " y = MatMul(p, q)",
    "only padding": "p = Pad(x, pads) c = Conv(p, w, b) y = Relu(c)",
}


@pytest.mark.parametrize("body", EMPTY.values(), ids=EMPTY)
def test_an_empty_operand_of_a_result_that_is_not(body, tmp_path):
    model = parse_model(
        f"g (float[1, 2, 4, 4] q, float[1, 2, n, 4] x) => (float[1, c, h, 4] y) {{ {body} }}",
        pads=[0, 0, 1, 0, 0, 0, 2, 0],
        w=normal(3, 2, 2, 1),
        b=normal(3),
    )
    inputs = {"q": normal(1, 2, 4, 4), "x": normal(1, 2, 0, 4)}
    expected = reference(model, optimize=False).run(None, inputs)
    assert_match(run(convert(model, tmp_path), inputs), expected)


def test_fused_depthwise_convolutions(tmp_path):
    fused = 0
    for seed in range(40):
        graph = MobileGraph(seed, (2, 4, 37 + seed, 70 - seed))
        model, inputs = graph.model(), [normal(*graph.shapes["x"])]
        if seed % 4 == 1:
            inputs[0][1, 0, seed, -1] = np.nan
        expected = reference(model, optimize=False).run(None, {"x": inputs[0]})
        if seed % 3 == 0:
            for value in [*model.graph.input, *model.graph.output]:
                for axis in (2, 3):
                    value.type.tensor_type.shape.dim[axis].dim_param = f"{value.name}_{axis}"
        program = convert(model, tmp_path, *[f"--external-weights={tmp_path}/w.ptd"] * (seed % 2))
        flags = [f"--data={tmp_path}/w.ptd"] * (seed % 2)
        actual = run(program, inputs, "--threads=1", *flags)
        assert_match(actual, expected)
        assert_identical(run(program, inputs, "--threads=3", *flags), actual)
        fused += "separable_convolution" in pteron("dump", program, "--instructions")
    assert fused > 30


@pytest.mark.parametrize("seed", range(150))
def test_random_graph(seed, tmp_path):
    graph = RandomGraph(seed)
    model, inputs = graph.model(), [normal(*graph.shapes["x"])]
    expected = reference(model, optimize=False).run(None, {"x": inputs[0]})
    for backend in ["native", "portable", "xnnpack"]:
        # Without the passes, the two stock backends take turns.
        rests = backend == ["portable", "xnnpack"][seed // 2 % 2]
        for flags in [[]] if rests else [[], ["--no-optimize"]]:
            program = convert(
                model, tmp_path, "--backend", backend, f"--dim=n={1 + seed % 2}:2", *flags
            )
            assert_match(run(program, inputs), expected)
            if backend != "native":
                assert_match(stock.run(program, inputs), expected)
