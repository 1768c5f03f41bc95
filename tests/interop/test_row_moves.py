"""Gathers and scatters that move whole rows match ONNX Runtime, on hits and on near misses."""

import numpy as np
import pytest

from harness import checked_steps, convert, input_flags, normal, parse_model, refusal

pytestmark = pytest.mark.usefixtures("forked")


def gather(axis, few, expanded):
    return parse_model(
        f"""g (float[n, 5, 3, 8] x, int64[{", ".join(map(str, few))}] i) => (float[?, ?, ?, ?] y) {{
          all = Expand(i, sizes)  y = GatherElements<axis = {axis}>(x, all)
        }}""",
        sizes=np.int64(expanded),
    )


@pytest.mark.parametrize(
    ("axis", "few", "expanded", "numbers"),
    [
        (1, (2, 4, 1, 1), (2, 4, 3, 8), "int64[2, 4]"),
        (1, (7, 1, 1), (2, 7, 3, 8), "int64[2, 7]"),
        (1, (1, 4, 3, 1), (1, 4, 3, 8), "int64[1, 4, 3]"),
        (1, (2, 4, 1, 1), (2, 4, 2, 8), "int64[2, 4, 2]"),
        (-2, (2, 5, 1, 1), (2, 5, 6, 8), "int64[2, 5, 6]"),
        (1, (2, 4, 1, 1), (2, 4, 3, 7), "float32[2, 4, 3, 7]"),
        (3, (2, 5, 3, 1), (2, 5, 3, 8), "float32[2, 5, 3, 8]"),
    ],
)
def test_expanded_indices_gather_rows(axis, few, expanded, numbers, tmp_path):
    inputs = {"x": normal(2, 5, 3, 8), "i": np.random.default_rng(0).integers(-3, 3, few)}
    assert checked_steps(gather(axis, few, expanded), inputs, tmp_path)["aten::gather.out"] == [
        numbers
    ]


def test_a_row_that_is_not_there_is_refused(tmp_path):
    program = convert(gather(1, (2, 1, 1, 1), (2, 1, 3, 8)), tmp_path)
    inputs = {"x": normal(2, 5, 3, 8), "i": np.int64([5, 0]).reshape(2, 1, 1, 1)}
    message = refusal("run", program, *input_flags(inputs, tmp_path))
    assert "index 5 is out of range for a dimension of size 5" in message


@pytest.mark.parametrize("reduction", ["none", "add"])
@pytest.mark.parametrize(
    ("box", "result"),
    [
        (np.s_[:, 1:3], "float32[18, 8]"),
        (np.s_[1:, 2:6], "float32[9, 16]"),
        (np.s_[::-1, ::2, 4:], "float32[36, 4]"),
        (np.s_[:, :, 1:5], "float32[144]"),
        (np.s_[:, :, ::-1], "float32[144]"),
    ],
)
def test_an_assignment_to_a_slice_scatters_rows(box, result, reduction, tmp_path):
    positions = np.stack(np.indices((3, 6, 8)), -1)[box].astype(np.int64)
    model = parse_model(
        f"""g (float[3, 6, 8] x, float{list(positions.shape[:3])} new) => (float[3, 6, 8] y) {{
          y = ScatterND<reduction = "{reduction}">(x, positions, new)
        }}""",
        positions=positions,
    )
    inputs = {"x": normal(3, 6, 8), "new": normal(*positions.shape[:3], seed=1)}
    assert checked_steps(model, inputs, tmp_path)["pteron::scatter"] == [result]


@pytest.mark.parametrize(
    "indices, is_slice",
    [(1, True), (-1, True), ([1, 3, 5], True), ([[0, 1], [2, 3]], True)]
    + [(uneven, False) for uneven in ([0, 1, 3], [2, 2], [3, 2, 1])],
)
def test_indices_at_even_steps_are_a_slice(indices, is_slice, tmp_path):
    sizes = ", ".join(["n", *map(str, np.shape(indices)), "2"])
    text = f"g (float[n, 6, 2] x) => (float[{sizes}] y) {{ y = Gather <axis = 1> (x, indices) }}"
    steps = checked_steps(parse_model(text, indices=indices), {"x": normal(3, 6, 2)}, tmp_path)
    assert ("aten::index_select.out" not in steps) == is_slice


def test_a_constant_index_beyond_an_open_size_is_still_refused(tmp_path):
    text = "g (float[n, 2] x) => (float[2] y) { y = Gather(x, index) }"
    program = convert(parse_model(text, index=3), tmp_path)
    assert "index 3 is out of range" in refusal(
        "run", program, *input_flags([normal(3, 2)], tmp_path)
    )
