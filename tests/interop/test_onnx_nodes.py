"""The onnx package's node tests: each passes or is refused by name. None is wrong or crashes."""

import collections
import re
import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases

import stock
from harness import ROOT, attempt, input_flags, read_outputs, reference

pytestmark = pytest.mark.usefixtures("forked")

ORDINARY = {
    np.dtype(code)
    for code in ["?", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"]
}
STOCK = ["portable", "xnnpack"]
FOLDING = ["weights", "xnnpack"]


def as_array(value):
    if isinstance(value, onnx.TensorProto):
        value = onnx.numpy_helper.to_array(value)
    is_tensor = isinstance(value, np.ndarray | np.generic)
    return np.asarray(value) if is_tensor and value.dtype in ORDINARY else None


def difference(actual, expected, case):
    if [(a.dtype, a.shape) for a in actual] != [(e.dtype, e.shape) for e in expected]:
        return f"gives {[(a.dtype, a.shape) for a in actual]}"
    for index, (ours, theirs) in enumerate(zip(actual, expected, strict=True)):
        if theirs.dtype.kind == "f":
            same = np.allclose(ours, theirs, case.rtol, case.atol, equal_nan=True)
        else:
            same = np.array_equal(ours, theirs)
        if not same:
            return f"output {index} is {ours.ravel()[:8]}, not {theirs.ravel()[:8]}"
    return None


@pytest.fixture(scope="module")
def cases():
    """Those on ordinary tensors that ONNX Runtime passes."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        everything = collect_testcases(None)
    chosen = []
    for case in everything:
        inputs, outputs = ([as_array(v) for v in values] for values in case.data_sets[0])
        if any(value is None for value in inputs + outputs):
            continue
        named = dict(zip((value.name for value in case.model.graph.input), inputs, strict=True))
        try:
            theirs = [as_array(value) for value in reference(case.model).run(None, named)]
        except Exception:
            continue
        if all(value is not None for value in theirs) and not difference(theirs, outputs, case):
            chosen.append((case, named, outputs))
    assert len(chosen) > 1200
    return chosen


def with_free_dimensions(model):
    freed = onnx.ModelProto()
    freed.CopyFrom(model)
    del freed.graph.value_info[:]
    for value in freed.graph.input:
        tensor = value.type.tensor_type
        if tensor.elem_type == onnx.TensorProto.INT64 and len(tensor.shape.dim) == 1:
            continue  # perhaps a shape, whose length is a rank
        for axis, dim in enumerate(tensor.shape.dim):
            dim.dim_param = f"{value.name}_{axis}"
    for value in freed.graph.output:
        value.type.tensor_type.ClearField("shape")
    return freed


def operators_of(graph):
    for node in graph.node:
        yield node.op_type
        for attribute in node.attribute:
            yield from operators_of(attribute.g)


def judge(model, source, case, inputs, expected, mode):
    """Returns ("passed" | "refused" | "failed", details)."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        onnx.save(model, source)
        inputs = dict(inputs)
        constants = {key: inputs.pop(key) for key in list(inputs)[1:] if mode in FOLDING}
        while True:
            flags = input_flags(constants, folder, "--const")
            flags += ["--backend", mode] if mode in STOCK else []
            result = attempt("convert", source, "-o", folder / "m.pte", *flags)
            wanted = [key for key in re.findall(r"--const (\S+)=", result.stderr) if key in inputs]
            if result.returncode != 1 or not wanted:
                break
            constants |= {key: inputs.pop(key) for key in dict.fromkeys(wanted)}
        names = [*operators_of(model.graph), f"uses opset {model.opset_import[0].version},"]
        names += ["stock ExecuTorch", "portable operator"] if mode in STOCK else []
        if result.returncode == 1 and any(name in result.stderr for name in names):
            return "refused", result.stderr
        if result.returncode == 0 and mode in STOCK:
            try:
                wrong = difference(stock.run(folder / "m.pte", inputs.values()), expected, case)
            except stock.Refused as error:
                wrong = f"stock refuses it: {error}"
            return ("failed", wrong) if wrong else ("passed", "")
        if result.returncode == 0:
            result = attempt("run", folder / "m.pte", *input_flags(inputs, folder), "-o", folder)
        if result.returncode != 0:
            return "failed", f"status {result.returncode}: {result.stderr}"
        wrong = difference(read_outputs(folder), expected, case)
        return ("failed", wrong) if wrong else ("passed", "")


# "weights" makes all inputs but the first constant, which reaches packing, folding and fusion.
# "free" takes away every size, which reaches the symbolic shapes.
# The other two run on stock ExecuTorch, with variable and with constant weights.
@pytest.mark.parametrize("mode", ["plain", "weights", "free", *STOCK])
def test_node_cases(cases, mode, tmp_path):
    results = collections.defaultdict(list)
    for case, inputs, outputs in cases:
        model = with_free_dimensions(case.model) if mode == "free" else case.model
        # The models are kept, as seeds for the fuzzers.
        kind, details = judge(model, tmp_path / f"{case.name}.onnx", case, inputs, outputs, mode)
        results[kind].append(f"{case.name}: {details.strip()}")
    print(f"{mode}: {len(results['passed'])} of {len(cases)} pass; the rest are refused")
    assert not results["failed"], "\n".join(results["failed"])
    if mode == "plain":
        listed = re.findall(r"`(test_\w+)`", (ROOT / "docs/operators.md").read_text())
        assert sorted(each.split(":")[0] for each in results["refused"]) == sorted(listed)
    # A stock program cannot take an unbounded size from an input, as many of these cases do.
    share = 0.99 if mode == "plain" else 0.75 if mode in STOCK else 0.8
    assert len(results["passed"]) >= share * len(cases)
