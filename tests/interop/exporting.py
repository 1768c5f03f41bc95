"""Programs from ExecuTorch's own exporter."""

import numpy as np
import torch

import stock
from harness import pteron, report, run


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
