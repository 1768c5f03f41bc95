"""Programs from ExecuTorch's own exporter."""

import subprocess
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import torch

import stock
from harness import PROGRAM, input_flags, pteron, read_outputs, report, run


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def to_numpy(values):
    flat = torch.utils._pytree.tree_leaves(values)
    return [np.array(each.detach() if isinstance(each, torch.Tensor) else each) for each in flat]


def operators_of(path):
    return {op["name"] for method in report("dump", path)["methods"] for op in method["operators"]}


def native_steps(path):
    """How often the program's delegates call each operator."""
    methods = report("dump", path)["methods"]
    calls = [op for each in methods for part in each["delegates"] for op in part["operators"]]
    return sum((Counter({op["name"]: op["count"]}) for op in calls), Counter())


def converted(path, *flags):
    pteron("convert", path, "-o", path.with_suffix(".native"), *flags)
    return path.with_suffix(".native")


def is_native(path):
    methods = [each for each in report("dump", path)["methods"] if not each["is_metadata"]]
    return all(
        [delegate["id"] for delegate in each["delegates"]] == ["PteronBackend"] for each in methods
    )


def check_both_ways(path, calls, compare):
    """Holds the program, and its native conversion, to the stock runtime."""
    native = converted(path)
    assert is_native(native)
    for inputs in calls:
        expected = stock.run(path, to_numpy(inputs))
        for program in [path, native]:
            compare(run(program, to_numpy(inputs)), expected)


def follow(program, steps, app="pteron_run_calls"):
    """Takes flags of `pteron_run_calls`, and calls as lists of arrays or as (method, arrays).
    Gives the outputs or the error of each call, and the names that were listed."""
    with tempfile.TemporaryDirectory() as parent:
        words, folders = [], []
        for step in steps:
            if isinstance(step, str):
                words.append(step)
                continue
            if isinstance(step, tuple):
                words.append(f"--method={step[0]}")
            folders.append(Path(tempfile.mkdtemp(dir=parent)))
            input_flags(step[1] if isinstance(step, tuple) else step, folders[-1])
            words.append(folders[-1])
        command = [PROGRAM.with_name(app), program, *words]
        names = subprocess.check_output(command, text=True).splitlines()
        errors = [each / "error.txt" for each in folders]
        return [
            each.read_text() if each.exists() else read_outputs(each.parent) for each in errors
        ], names


def check_calls(path, calls, compare, shared=True):
    """As check_both_ways, for (method, arrays) that are called in turn. Gives the native file."""
    native = converted(path)
    assert is_native(native)
    expected = stock.run_methods(path, calls)
    for program in [path, native]:
        results, _ = follow(program, ["--shared"] * shared + calls)
        for ours, theirs in zip(results, expected, strict=True):
            compare(ours, theirs)
    return native
