"""Writes the sample files or, with a version, the files that later releases must still open.

Usage: generate.py [VERSION]. The files of a released version are never written again.
Those need the builds `test` and `python`.
"""

import json
import sys
import tempfile
from pathlib import Path

FOLDER = Path(__file__).resolve().parent
sys.path[:0] = [str(FOLDER.parent / "interop"), str(FOLDER.parents[1] / "build/python/package")]

import gguf
import numpy as np
import onnx
import safetensors.numpy
import torch

import archives
import pteron as pteron_package
from harness import normal, parse_model, pteron, reference, run, run_calls
from test_manual import current_interface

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
LAYERS = """g (float[2, 64] x) => (float[2, 16] y) {
    h = Gemm(x, first, bias) r = Relu(h) y = MatMul(r, second) }"""
# Bytes through each kind of integer kernel, and then weights of 16 bits.
QUANTIZED = """g (float[n, 2, 4, 4] x) => (float[n, 3] y) {
    xq = QuantizeLinear(x, scale, zero) a = DequantizeLinear(xq, scale, zero)
    w = DequantizeLinear<axis=0>(filter, scales) v = DequantizeLinear<axis=0>(depthwise, scales)
    c = Conv(a, w) cq = QuantizeLinear(c, step, zero) b = DequantizeLinear(cq, step, zero)
    d = Conv<group=4, pads=[1, 1, 1, 1]>(b, v)
    dq = QuantizeLinear(d, step, zero) e = DequantizeLinear(dq, step, zero)
    m = Mul(e, b) mq = QuantizeLinear(m, step, zero) f = DequantizeLinear(mq, step, zero)
    p = GlobalAveragePool(f) rows = Flatten(p) wide = Cast<to=1>(halves) y = MatMul(rows, wide) }"""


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


def write_release(folder):
    """Each NAME.pte comes with NAME.npz: its input x, and y as this machine gives it on the second
    run. That is held here to ONNX Runtime's, as nearly as the format allows."""
    samples = FOLDER / "samples"
    layers = parse_model(
        LAYERS, first=normal(64, 32) / 8, bias=normal(32), second=normal(32, 16) / 6
    )
    rows, image = normal(2, 64), normal(2, 2, 4, 4)

    def add(name, x, expected, tolerance, *arguments):
        path = folder / f"{name}.pte"
        pteron("convert", *arguments, "-o", path)
        if path.with_suffix(".ptd").exists():
            [y] = run(path, [x], "--data", path.with_suffix(".ptd"))
        else:
            [y] = run_calls(path, [[x], [x]])[1]
        assert np.abs(y - expected).max() <= tolerance * np.abs(expected).max(), name
        np.savez(path.with_suffix(".npz"), x=x, y=y)

    with tempfile.TemporaryDirectory() as scratch:
        model, sample, words = (Path(scratch) / name for name in ["m.onnx", "x.npz", "words"])
        onnx.save(layers, model)
        np.savez(sample, x=rows)
        words.write_text("one two")
        [y] = reference(layers).run(None, {"x": rows})
        for name, tolerance, *flags in [
            ("fp16", 1e-3, "--quantize=fp16"),
            ("bf16", 1e-2, "--quantize=bf16"),
            ("int8", 3e-2, "--quantize=int8"),
            ("int8-calibrated", 3e-2, "--quantize=int8", f"--calibrate={sample}"),
            ("int4", 0.2, "--quantize=int4"),
        ]:
            add(name, rows, y, tolerance, model, *flags)
            if name != "bf16":
                add(f"{name}-xnnpack", rows, y, tolerance, model, *flags, "--backend=xnnpack")
        external = f"--external-weights={folder / 'int4-external.ptd'}"
        add("int4-external", rows, y, 0.2, model, "--quantize=int4", external)
        [y] = reference(small()).run(None, {"x": image})
        methods = [f"{name}={samples / 'small.onnx'}" for name in ["forward", "second"]]
        add("methods", image, y, 1e-5, *methods, f"--attach=wörter={words}")
    [y] = reference(quantized()).run(None, {"x": image})
    add("qdq", image, y, 1e-2, samples / "quantized.onnx")
    twice = -np.concatenate([rows, rows], 1)
    for kind in ["fp32", "fp16"]:
        flags = ["--state=present=past", f"--cache={kind}"]
        add(f"cache-{kind}", rows, twice, 1e-3, samples / "cache.onnx", *flags)
    write_saved_state(folder / "cache-fp16")
    (folder / "interface.txt").write_text("\n".join(sorted(current_interface())) + "\n")


def write_saved_state(stem):
    """As it is after the first run."""
    session = pteron_package.load(stem.with_suffix(".pte"))
    session.run(np.load(stem.with_suffix(".npz"))["x"])
    stem.with_suffix(".state").write_bytes(session.state.save())


if __name__ == "__main__":
    if sys.argv[1:]:
        (FOLDER / sys.argv[1]).mkdir()
        write_release(FOLDER / sys.argv[1])
    else:
        write_samples(FOLDER / "samples")
