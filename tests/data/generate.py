"""Writes the sample files, and with a version the files that later releases must still open.

Usage: generate.py [VERSION]. The files of a released version are never written again.
"""

import json
import shutil
import sys
from pathlib import Path

FOLDER = Path(__file__).resolve().parent
sys.path[:0] = [str(FOLDER.parent / "interop"), str(FOLDER.parents[1] / "benchmarks")]

import gguf
import numpy as np
import onnx
import safetensors.numpy
import torch

import archives
import stock_models
from exporting import to_numpy
from harness import DIGITS, normal, parse_model, pteron, reference

SMALL = """g (float[n, 2, 4, 4] x) => (float[n, 3] y) {
    c = Conv<pads=[1, 1, 1, 1]>(x, filter) r = Relu(c)
    p = MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(r)
    f = Flatten(p) l = Gemm(f, weights, bias) y = Softmax(l) }"""
# Control flow, a recurrent layer, attention, and a size that depends on data.
VARIED = """g (float[n, 2, 4, 4] x) => (float[m] y) {
    s = ReduceMean<keepdims=0>(x) positive = Greater(s, zero)
    b = If(positive) <then_branch = t () => (float[n, 2, 4, 4] u) { u = Tanh(x) },
                      else_branch = e () => (float[n, 2, 4, 4] v) { v = Neg(x) }>
    d = Conv<group=2, pads=[1, 1, 1, 1]>(b, depthwise)
    z = LayerNormalization(d, gain)
    k = Transpose<perm=[0, 1, 3, 2]>(z) q = MatMul(z, k) w = Softmax(q) a = MatMul(w, z)
    rows = Reshape(a, sizes) h = LSTM<hidden_size=2>(rows, input_weights, hidden_weights)
    l = Loop(two, "", h) <body = body (int64 i, bool go, float[p, 1, 2, 2] old)
        => (bool more, float[p, 1, 2, 2] new) { more = Identity(go) new = Add(old, old) }>
    flat = Reshape(l, all) keep = Greater(flat, zero) y = Compress(flat, keep) }"""
# Bytes through each kind of integer kernel, and then weights of 16 bits.
QUANTIZED = """g (float[n, 2, 4, 4] x) => (float[n, 3] y) {
    xq = QuantizeLinear(x, scale, zero) a = DequantizeLinear(xq, scale, zero)
    w = DequantizeLinear<axis=0>(filter, scales) v = DequantizeLinear<axis=0>(depthwise, scales)
    c = Conv(a, w) cq = QuantizeLinear(c, step, zero) b = DequantizeLinear(cq, step, zero)
    d = Conv<group=4, pads=[1, 1, 1, 1]>(b, v)
    dq = QuantizeLinear(d, step, zero) e = DequantizeLinear(dq, step, zero)
    m = Mul(e, b) mq = QuantizeLinear(m, step, zero) f = DequantizeLinear(mq, step, zero)
    p = GlobalAveragePool(f) rows = Flatten(p) wide = Cast<to=1>(halves) y = MatMul(rows, wide) }"""


class Counter(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(1, 2, 4, 4))

    def forward(self, x):
        return self.total.add_(x).sin()


def small():
    return parse_model(SMALL, filter=normal(3, 2, 3, 3), weights=normal(12, 3), bias=normal(3))


def varied():
    return parse_model(
        VARIED,
        zero=np.float32(0),
        two=np.int64(2),
        depthwise=normal(2, 1, 3, 3),
        gain=normal(4),
        sizes=np.array([-1, 2, 4]),
        all=np.array([-1]),
        input_weights=normal(1, 8, 4),
        hidden_weights=normal(1, 8, 2),
    )


def quantized():
    return parse_model(
        QUANTIZED,
        scale=np.float32(0.03),
        step=np.float32(0.05),
        zero=np.uint8(120),
        scales=np.float32([0.01, 0.02, 0.015, 0.005]),
        filter=(normal(4, 2, 1, 1) * 30).astype(np.int8),
        depthwise=(normal(4, 1, 3, 3) * 30).astype(np.int8),
        halves=normal(4, 3).astype(np.float16),
    )


def write_quantized_samples(folder):
    onnx.save(quantized(), folder / "quantized.onnx")
    pteron("convert", folder / "quantized.onnx", "-o", folder / "quantized.pte")
    layer = parse_model(
        "g (float[2, 64] x) => (float[2, 16] y) { y = MatMul(x, w) }", w=normal(64, 16)
    )
    onnx.save(layer, folder / "layer.onnx")
    for backend in ["native", "xnnpack"]:
        flags = ["--quantize=int4", f"--backend={backend}", "-o", folder / f"{backend}-int4.pte"]
        pteron("convert", folder / "layer.onnx", *flags)
    (folder / "layer.onnx").unlink()


class Accumulator(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.total = torch.nn.Buffer(torch.ones(3, 2).t())

    def forward(self, x):
        self.total[1].add_(x.sum(0))
        return self.total * 2


def write_archive_samples(folder):
    """Without the stack traces, which hold paths, and without the pickled inputs."""

    def members(model):
        found = archives.Members(
            archives.save(model, [torch.ones(4, 3)], folder, [{0: torch.export.Dim.AUTO}])
        )
        (folder / "model.pt2").unlink()
        for node in found.graph["nodes"]:
            node["metadata"] = {}
        del found["data/sample_inputs/model.pt"]
        return found

    members(Accumulator()).write(folder / "state.pt2")
    graph = members(lambda x: x[1:].softmax(1).view(x.shape[0] - 1, 3, 1)).program
    (folder / "graph.json").write_text(json.dumps(graph, separators=(",", ":")))


def write_samples(folder):
    write_archive_samples(folder)
    write_quantized_samples(folder)
    onnx.save(small(), folder / "small.onnx")
    onnx.save(varied(), folder / "varied.onnx")
    pteron("convert", folder / "varied.onnx", "-o", folder / "varied.pte")
    for backend in ["native", "portable", "xnnpack"]:
        pteron(
            "convert",
            folder / "small.onnx",
            "-o",
            folder / f"{backend}.pte",
            "--dim=n=1:3",
            "--backend",
            backend,
        )
    np.save(folder / "array.npy", normal(2, 3))
    numbers = np.arange(6, dtype=np.float32).reshape(2, 3)
    onnx.save_tensor(onnx.numpy_helper.from_array(numbers, "x"), folder / "tensor.pb")
    safetensors.numpy.save_file(
        {"a": normal(2, 3), "b": np.arange(3)}, folder / "two.safetensors", {"key": "value"}
    )
    pteron("convert", folder / "two.safetensors", "-o", folder / "two.ptd")
    writer = gguf.GGUFWriter(folder / "one.gguf", "sample")
    writer.add_array("list", ["a", "b"])
    writer.add_tensor("a", normal(2, 4))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_release(folder, samples):
    x = normal(2, 2, 4, 4)
    np.save(folder / "input.npy", x)
    for name, model in [("small", small()), ("varied", varied())]:
        np.save(folder / f"{name}.npy", reference(model).run(None, {"x": x})[0])
    shutil.copy(samples / "varied.pte", folder / "varied-native.pte")
    for backend in ["native", "portable", "xnnpack"]:
        shutil.copy(samples / f"{backend}.pte", folder / f"small-{backend}.pte")
        pteron(
            "convert",
            samples / "small.onnx",
            "-o",
            folder / f"small-{backend}-external.pte",
            "--dim=n=1:3",
            "--backend",
            backend,
            "--external-weights",
            folder / f"small-{backend}-external.ptd",
        )
    model = Counter()
    model.total = torch.zeros(x.shape)
    exported = stock_models.write(folder / "stock.tmp", (model, (torch.from_numpy(x),), None))
    pteron("convert", exported, "-o", folder / "counter-native.pte")
    exported.unlink()
    np.save(folder / "counter.npy", to_numpy(torch.from_numpy(2 * x).sin())[0])
    pteron("convert", DIGITS / "digits.onnx", "-o", folder / "digits-native.pte")


if __name__ == "__main__":
    (FOLDER / "samples").mkdir(exist_ok=True)
    write_samples(FOLDER / "samples")
    for version in sys.argv[1:]:
        (FOLDER / version).mkdir()
        write_release(FOLDER / version, FOLDER / "samples")
