"""Seeded random graphs match ONNX Runtime, with and without the passes, on each backend."""

import random

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import stock
from harness import assert_identical, assert_match, convert, normal, pteron, reference, run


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


def test_fused_depthwise_convolutions(tmp_path):
    fused = 0
    for seed in range(40):
        graph = MobileGraph(seed, (2, 4, 37 + seed, 70 - seed))
        model, inputs = graph.model(), [normal(*graph.shapes["x"])]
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
        for flags in [[], ["--no-optimize"]]:
            program = convert(
                model, tmp_path, "--backend", backend, f"--dim=n={1 + seed % 2}:2", *flags
            )
            assert_match(run(program, inputs), expected)
            if backend != "native":
                assert_match(stock.run(program, inputs), expected)
