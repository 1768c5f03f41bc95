"""Single operators on one thread, beside their limit and beside ONNX Runtime.

The limit is the time to copy as many bytes as the operator reads and writes or, if that is longer,
to do its products at the peak. It does not count the arithmetic of functions such as `Sin`.
"""

import argparse
import json
import re
import tempfile
import timeit
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

from measuring import CACHE, PROGRAM, convert, keep_to_one_core, output_of, print_table, save_inputs

TYPES = {"f": "float32", "h": "float16", "i": "int32", "l": "int64", "u": "uint8", "b": "bool"}
BLOCK = "[8,128,64]"
COPY = f"Concat<axis=0>(f{BLOCK}, f[1,128,64])"

UNARY = (
    "Abs Neg Relu Sigmoid Tanh Gelu HardSwish Elu Softplus Mish Exp Log Sqrt Reciprocal Erf Sin "
    "Cos Tan Atan Asin Sinh Round Floor Sign IsNaN IsInf"
)
BINARY = "Add Mul Div Max Equal Less"
# An operand is a type of TYPES and a shape. With a W before it, or as {values}, it is a constant.
CALLS = [
    *(f"{name}(f{BLOCK})" for name in UNARY.split()),
    *(f"{name}({kind}{BLOCK}, {kind}{BLOCK})" for name in BINARY.split() for kind in "fil"),
    *(f"Mul(f{BLOCK}, f{shape})" for shape in ["[1]", "[64]", "[8,1,64]", "[128,1]", "[8,1,1]"]),
    "Mul(f[8192,9], f[9])",
    "Mul(f[8192,9], f[8192,1])",
    f"Add(h{BLOCK}, h{BLOCK})",
    f"Pow(f{BLOCK}, f[1])",
    f"PRelu(f{BLOCK}, Wf[64])",
    f"Clip(f{BLOCK}, f[], f[])",
    f"And(b{BLOCK}, b{BLOCK})",
    f"Not(b{BLOCK})",
    f"Where(b{BLOCK}, f{BLOCK}, f{BLOCK})",
    *(f"Cast<to=1>({kind}{BLOCK})" for kind in "hilub"),
    *(f"Cast<to={to}>(f{BLOCK})" for to in [2, 6, 7, 9, 10]),
    *(f"Reduce{how}(f{BLOCK}, {{{axis}}})" for how in ["Sum", "Max"] for axis in range(3)),
    "ReduceMean(f[8192,9], {1})",
    *(f"ArgMax<axis={axis}>(f{BLOCK})" for axis in [1, 2]),
    f"ArgMax<axis=2>(l{BLOCK})",
    *(f"CumSum(f{BLOCK}, {{{axis}}})" for axis in [1, 2]),
    f"RandomNormalLike(f{BLOCK})",
    *(f"{name}<axis={axis}>(f{BLOCK})" for name in ["Softmax", "LogSoftmax"] for axis in [1, 2]),
    "Softmax(f[32768,2])",
    f"LayerNormalization(f{BLOCK}, Wf[64])",
    f"InstanceNormalization(f{BLOCK}, Wf[128], Wf[128])",
    *(f"Transpose(f{shape})" for shape in ["[256,256]", "[3,16384]", "[16384,3]", "[3000,21]"]),
    f"Transpose<perm=[1,0,2]>(f{BLOCK})",
    "Concat<axis=1>(f[8192,4], f[8192,5])",
    f"Slice(f{BLOCK}, {{0}}, {{32}}, {{2}})",
    f"Slice(f{BLOCK}, {{0}}, {{64}}, {{2}}, {{2}})",
    f"Pad(f{BLOCK}, {{0,1,1,0,1,1}})",
    f'Pad<mode="reflect">(f{BLOCK}, {{0,1,1,0,1,1}})',
    "Expand(f[8,128,1], {8,128,64})",
    "Tile(f[8,128,8], {1,1,8})",
    "Gather(f[1000,64], l[1024])",
    "Gather<axis=1>(f[64,1000], l[1024])",
    f"GatherElements<axis=2>(f{BLOCK}, l{BLOCK})",
    "DepthToSpace<blocksize=2>(f[1,16,64,64])",
    *(
        f'Resize<mode="{mode}">(f[1,16,32,32], "", "", {{1,16,64,64}})'
        for mode in ["nearest", "linear"]
    ),
    *(f"{how}Pool<kernel_shape=[3,3], strides=[2,2]>(f[1,32,48,48])" for how in ["Max", "Average"]),
    "MatMul(f[128,384], Wf[384,384])",
    "MatMul(f[1,384], Wf[384,384])",
    "MatMul(f[96,4,32], f[96,32,9])",
    *(
        f"Conv<pads=[1,1,1,1]>(f[1,{c},64,64], Wf[{n},{c},3,3])"
        for c, n in [(3, 16), (8, 8), (16, 1)]
    ),
    "Conv(f[1,64,32,32], Wf[64,64,1,1])",
    "Conv<group=64, pads=[1,1,1,1]>(f[1,64,32,32], Wf[64,1,3,3])",
    "Conv<group=16, pads=[1,1,1,1]>(f[1,64,32,32], Wf[64,4,3,3])",
    "Conv<group=8, pads=[1,1,1,1]>(f[1,64,32,32], Wf[64,8,3,3])",
    "Conv(f[1,64,1000], Wf[64,64,7])",
    "ConvTranspose<strides=[2,2]>(f[1,32,32,32], Wf[32,16,4,4])",
    "Conv<group=64>(f[1,64,64,64], Wf[64,1,11,1])",
    "Conv<group=3>(f[1,3,128,128], Wf[3,1,9,9])",
    "Conv(f[1,1,32768], Wf[1,1,2])",
    "MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>(f[1,1,256,256])",
    "GridSample(f[1,3,64,64], f[1,64,64,2])",
    'ScatterND<reduction="add">(f[65536], l[16384,1], f[16384])',
    "DFT<onesided=1>(f[100,512,1])",
    "DFT<inverse=1>(f[100,512,2])",
    "LSTM<hidden_size=64>(f[50,1,64], Wf[1,256,64], Wf[1,256,64])",
    "GRU<hidden_size=64, linear_before_reset=1>(f[50,1,64], Wf[1,192,64], Wf[1,192,64])",
]


def model_of(call: str) -> tuple[Any, dict[str, Any]]:
    """With its inputs."""
    random = np.random.default_rng(0)
    inputs: dict[str, Any] = {}
    constants: dict[str, Any] = {}

    def name_operand(match: re.Match[str]) -> str:
        name = f"x{len(inputs) + len(constants)}"
        weight, kind, shape, values = match.groups()
        if values:
            constants[name] = np.array(json.loads(f"[{values}]"))
            return name
        sizes = json.loads(shape)
        drawn = random.random(sizes) if kind in "fh" else random.integers(1, 64, sizes)
        array = np.asarray(drawn > 32 if kind == "b" else drawn, TYPES[kind])
        (constants if weight else inputs)[name] = array
        return name

    node = re.sub(r"\b(W?)([fhilub])(\[[\d,]*\])|\{([\d,]+)\}", name_operand, call)
    helper = onnx.helper
    graph = helper.make_graph(
        [onnx.parser.parse_node(f"y = {node}")],
        "g",
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in inputs.items()
        ],
        [helper.make_empty_tensor_value_info("y")],
        [onnx.numpy_helper.from_array(x, name) for name, x in constants.items()],
    )
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 20)])
    return onnx.shape_inference.infer_shapes(model), inputs


def measure(call: str, folder: Path, simd: str) -> tuple[float, float, float, float]:
    """Our time and the peer's in microseconds, the bytes, and the floating-point operations."""
    model, inputs = model_of(call)
    onnx.save(model, folder / "model.onnx")
    program = convert(folder / "model.onnx", folder / "model.pte")
    flags = [f"--input={path}" for path in save_inputs(list(inputs.values()), folder)]
    flags += [
        "--threads=1",
        "--runs=200",
        "--profile",
        "--json",
        *([f"--simd={simd}"] * bool(simd)),
    ]
    steps = json.loads(output_of(PROGRAM, "bench", program, *flags))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(folder / "model.onnx", options)
    theirs = np.median(timeit.repeat(lambda: session.run(None, inputs), number=1, repeat=200))
    moved = sum(x.nbytes for x in [*inputs.values(), *session.run(None, inputs)])
    flops = 1e6 * sum(step["gflops"] * step["ms"] for step in steps["profile"])
    return 1e3 * steps["median_ms"], 1e6 * float(theirs), moved, flops


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only the calls that contain this")
    parser.add_argument("--simd", default="", help="the instruction set that Pteron is held to")
    options = parser.parse_args()
    keep_to_one_core()
    peak = float(output_of(PROGRAM.with_name("pteron_peak")))
    rows: list[list[Any]] = []
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        copy_time, _, copied, _ = measure(COPY, Path(folder), options.simd)
        for call in (each for each in CALLS if options.pattern in each):
            ours, theirs, moved, flops = measure(call, Path(folder), options.simd)
            limit = max(copy_time * moved / copied, flops / peak / 1e3)
            rows.append([f"`{call}`", ours, ours / limit, theirs / ours])
    print_table(
        f"A copy moves {copied / copy_time / 1e3:.0f} GB/s, and the peak is {peak} GFLOP/s.",
        ["Operator", "Microseconds", "Of its limit", "Speed beside ONNX Runtime"],
        rows,
    )


if __name__ == "__main__":
    main()
