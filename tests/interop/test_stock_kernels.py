"""Every portable and quantised kernel against PyTorch's operator of the same name.

A program of one call is written by ExecuTorch's serializer, so no decomposition comes between.
"""

import math
from importlib.resources import files

import numpy as np
import pytest
import torch
import yaml

import stock
from exporting import converted, to_numpy
from handmade import OneCall
from harness import refusal, run
from kernel_cases import CASES, FUNCTIONS

pytestmark = pytest.mark.usefixtures("forked")


def stock_kernels():
    entries = [
        entry
        for name in ["portable/functions.yaml", "quantized/quantized.yaml"]
        for entry in yaml.safe_load((files("executorch") / "kernels" / name).read_text())
    ]
    names = [entry.get("op") or entry["func"].split("(")[0] for entry in entries]
    return sorted(name if "::" in name else f"aten::{name}" for name in names)


def torch_results(name, arguments):
    """Calls the functional overload that has the same arguments."""
    arguments = torch.utils._pytree.tree_map_only(torch.Tensor, torch.clone, arguments)
    if name in FUNCTIONS:
        return torch.utils._pytree.tree_leaves(FUNCTIONS[name](*arguments))
    space, _, rest = name.partition("::")
    base, _, overload = rest.partition(".")
    packet = getattr(getattr(torch.ops, space), base)
    names = [each.name for each in getattr(packet, overload or "default")._schema.arguments][
        : len(arguments)
    ]
    return torch.utils._pytree.tree_leaves(packet(**dict(zip(names, arguments, strict=True))))


def assert_close(actual, expected):
    assert [(a.dtype, a.shape) for a in actual] == [(e.dtype, e.shape) for e in expected]
    for ours, theirs in zip(actual, expected, strict=True):
        if theirs.dtype.kind == "f":
            tolerance = 2e-3 if theirs.dtype == np.float16 else 1e-5
            np.testing.assert_allclose(ours, theirs, tolerance, tolerance)
        else:
            np.testing.assert_array_equal(ours, theirs)


APART = {"aten::rand.out", "aten::randn.out", "aten::view_as_real_copy.out"}


@pytest.mark.parametrize("name", sorted(set(stock_kernels()) - APART))
def test_kernel_matches_before_and_after_conversion(name, tmp_path):
    assert CASES[name]
    for number, arguments in enumerate(CASES[name]):
        expected = torch_results(name, list(arguments))
        call = OneCall(name, arguments, expected)
        path = call.write(tmp_path / f"case{number}.pte")
        assert_close(run(path, call.arrays), to_numpy(expected))
        assert_close(run(converted(path), call.arrays), to_numpy(expected))


def test_there_are_as_many_kernels_as_the_manual_says():
    assert len(stock_kernels()) == 209 + 19


def test_random_kernels_have_their_distributions(tmp_path):
    count = 200_000
    like = [torch.zeros(count)]
    [uniform] = run(OneCall("aten::rand.out", [[count]], like).write(tmp_path / "a"), [])
    [normal] = run(OneCall("aten::randn.out", [[count]], like).write(tmp_path / "b"), [])
    dropout = OneCall(
        "aten::native_dropout.out", [torch.ones(count), 0.25, True], [*like, like[0].bool()]
    )
    values, mask = run(dropout.write(tmp_path / "c"), dropout.arrays)
    # By chance, the empirical distribution is this far off less than once in a billion runs.
    limit = math.sqrt(math.log(2e9) / (2 * count))
    for samples in [uniform, torch.special.ndtr(torch.from_numpy(normal)).numpy()]:
        assert np.abs(np.sort(samples) - np.linspace(0, 1, count)).max() < limit
    assert uniform.min() >= 0 and uniform.max() < 1
    assert abs(mask.mean() - 0.75) < limit
    assert_close([values], [mask / np.float32(0.75)])
    assert not np.array_equal(
        run(converted(tmp_path / "a"), [])[0], run(tmp_path / "a.native", [])[0]
    )


def test_view_as_real_refuses_real_numbers_as_on_stock(tmp_path):
    call = OneCall("aten::view_as_real_copy.out", [torch.ones(2)], [torch.ones(2, 2)])
    np.save(tmp_path / "x.npy", call.arrays[0])
    assert "complex" in refusal("run", call.write(tmp_path / "a"), "-i", tmp_path / "x.npy")
    with pytest.raises(stock.Refused):
        stock.run(tmp_path / "a", call.arrays)
