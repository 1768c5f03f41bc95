"""Driving the pteron program, and holding its results to ONNX Runtime's."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = Path(os.environ.get("PTERON_PROGRAM", ROOT / "build/test/bin/pteron"))
CORPUS = Path(os.environ.get("PTERON_CORPUS", ROOT.parent / "shared/corpus"))
DIGITS = ROOT / "examples/digits"
SECONDS = 600  # for a command
_server = None  # set by the fixture `forked`

onnxruntime.set_default_logger_severity(4)
# Every conversion then verifies its graph after each pass.
os.environ["PTERON_VERIFY_GRAPHS"] = "1"


def unavailable(reason):
    """Skips the test, except in CI, where everything must be there."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def corpus(name):
    if not CORPUS.is_dir():
        unavailable(f"no corpus at {CORPUS}; set PTERON_CORPUS")
    return CORPUS / name


def fetched(make, *arguments):
    """Calls a function that may have to download a model."""
    try:
        return make(*arguments)
    except OSError as error:
        unavailable(f"the model does not download: {error}")


def attempt(*arguments, **options):
    command = [PROGRAM, *map(str, arguments)]
    if _server and not options:
        return _server.run(command)
    return subprocess.run(command, capture_output=True, text=True, timeout=SECONDS, **options)


def traced(folder, options, *arguments):
    if not shutil.which("strace"):
        unavailable("strace is not installed")
    command = ["strace", "-f", "-o", folder / "trace", *options, PROGRAM, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True), (folder / "trace").read_text()


def pteron(*arguments):
    result = attempt(*arguments)
    assert result.returncode == 0, result.stderr + result.stdout
    return result.stdout


def report(*arguments):
    return json.loads(pteron(*arguments, "--json"))


def refusal(*arguments, status=1):
    """The one message of a command that must fail."""
    result = attempt(*arguments)
    assert result.returncode == status, result.stderr + result.stdout
    assert result.stdout == ""
    assert result.stderr.count("pteron: error: ") == 1, result.stderr
    return result.stderr


def convert(model, folder, *flags, name="model"):
    """Takes a path or an ONNX model in memory."""
    if isinstance(model, onnx.ModelProto):
        onnx.save(model, folder / f"{name}.onnx")
        model = folder / f"{name}.onnx"
    pteron("convert", model, "-o", folder / f"{name}.pte", *flags)
    return folder / f"{name}.pte"


def input_flags(inputs, folder, flag="-i"):
    """For a dictionary of named arrays, or a list of arrays in order."""
    named = isinstance(inputs, dict)
    flags = []
    for index, (name, array) in enumerate(inputs.items() if named else enumerate(inputs)):
        path = Path(folder) / f"{flag.strip('-')}_{index}.npy"
        np.save(path, array)
        flags += [flag, f"{name}={path}" if named else path]
    return flags


def read_outputs(folder):
    count = len(list(Path(folder).glob("output_*.npy")))
    return [np.load(Path(folder) / f"output_{index}.npy") for index in range(count)]


def run(program, inputs, *flags):
    with tempfile.TemporaryDirectory() as folder:
        pteron("run", program, *input_flags(inputs, folder), "-o", folder, *flags)
        return read_outputs(folder)


def run_calls(program, calls):
    """The outputs of each call, made one after another in one session."""
    with tempfile.TemporaryDirectory() as folder:
        folders = [Path(folder) / str(index) for index in range(len(calls))]
        for own, inputs in zip(folders, calls, strict=True):
            own.mkdir()
            input_flags(inputs, own)
        subprocess.run([PROGRAM.with_name("pteron_run_calls"), program, *folders], check=True)
        return [read_outputs(own) for own in folders]


def reference(model, optimize=True):
    """An ONNX Runtime session."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    if not optimize:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])


def assert_match(actual, expected):
    """Each float output is within 1e-4 of its largest magnitude; others are equal."""
    assert len(actual) == len(expected)
    for index, (ours, theirs) in enumerate(zip(actual, expected, strict=True)):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), f"output {index}"
        if theirs.dtype.kind == "f":
            largest = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
            np.testing.assert_allclose(ours, theirs, 0, 1e-4 * largest, err_msg=f"output {index}")
        else:
            np.testing.assert_array_equal(ours, theirs, f"output {index}")


def checked_steps(model, inputs, folder):
    """Holds a run to ONNX Runtime's, and gives the types of each operator's results."""
    program = convert(model, folder)
    assert_match(run(program, inputs), reference(model, optimize=False).run(None, inputs))
    steps = report("bench", program, *input_flags(inputs, folder), "--runs=1", "--profile")
    results = {}
    for step in steps["profile"]:
        results.setdefault(step["operator"], []).append(step["result"])
    return results


def assert_identical(actual, expected):
    assert [(a.shape, a.tobytes()) for a in actual] == [(e.shape, e.tobytes()) for e in expected]


def parse_model(text, opset=18, **weights):
    """A model from the graph in ONNX's text syntax, with arrays as its initializers."""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]>\n{text}')
    for name, array in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), name))
    return model


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)
