"""Loops as TensorFlow and Paddle write them match ONNX Runtime, and repeat no work."""

import numpy as np
import pytest

from harness import assert_match, checked_steps, convert, normal, parse_model, run

pytestmark = pytest.mark.usefixtures("forked")

WEIGHTS = {
    "w": normal(6, 20) / 3,
    "u": normal(20, 20) / 5,
    "zero": np.int64(0),
    "one": np.int64(1),
    "axis": np.int64([0]),
    "nothing": np.float32([0]),
    "yes": np.bool_(True),
}


def check(model, calls, folder):
    """The steps of the first call."""
    for inputs in calls[1:]:
        checked_steps(model, inputs, folder)
    return checked_steps(model, calls[0], folder)


def cell(copy="u2 = Identity(u1)", advance="t2 = Add(t, one)"):
    return parse_model(
        f"""g (float[n, 2, 6] x, float[2, 20] start, int64 most)
            => (float[2, 20] last, float[20, 20] kept, float[?, 2, 20] all) {{
          end, w3, last, kept, x3, all = Loop(most, yes, zero, w, start, u, x) <body = b (
              int64 i, bool go, int64 t, float[6, 20] w1, float[2, 20] h, float[20, 20] u1,
              float[n, 2, 6] x1) => (bool on, int64 t2, float[6, 20] w2, float[2, 20] h2,
              float[20, 20] u2, float[n, 2, 6] x2, float[2, 20] row) {{
            entry = Gather(x1, t)  fresh = MatMul(entry, w1)  old = MatMul(h, u1)
            sum = Add(fresh, old)  h2 = Tanh(sum)  row = Identity(h2)
            on = Identity(go)  w2 = Identity(w1)  x2 = Identity(x1)  {copy}  {advance}
          }}>
        }}""",
        **WEIGHTS,
    )


CELL_CALLS = [
    {"x": normal(length, 2, 6), "start": normal(2, 20), "most": np.array(most)}
    for length, most in [(5, 5), (7, 3), (1, 1)]
]
PADDLE_COPY = "a = Unsqueeze(u1, axis)  c = Add(a, nothing)  u2 = Squeeze(c, axis)"


@pytest.mark.parametrize("copy", ["u2 = Identity(u1)", PADDLE_COPY])
def test_weights_that_a_loop_hands_on_are_packed(copy, tmp_path):
    results = check(cell(copy), CELL_CALLS, tmp_path)
    assert "pteron::matmul" not in results
    assert results["pteron::linear"] == ["float32[5, 2, 20]", "float32[2, 20]"]


def test_weights_that_change_are_carried(tmp_path):
    assert "pteron::matmul" in check(cell("u2 = Transpose(u1)"), CELL_CALLS, tmp_path)


def test_entries_that_the_data_picks_are_multiplied_one_by_one(tmp_path):
    advance = "k = ArgMax<axis = 0, keepdims = 0>(h2)  t2 = ReduceMin<keepdims = 0>(k)"
    results = check(cell(advance=advance), CELL_CALLS[:2], tmp_path)
    assert results["pteron::linear"] == ["float32[2, 20]"] * 2


def test_a_loop_that_never_runs_hands_back_what_it_was_given(tmp_path):
    inputs = CELL_CALLS[0] | {"most": np.array(0)}
    last, kept, rows = run(convert(cell(), tmp_path), inputs)
    assert_match([last, kept], [inputs["start"], WEIGHTS["u"]])
    assert rows.shape == (0, 2, 20)


def test_steady_steps_follow_the_loop_around_their_own(tmp_path):
    """Each level has a step that only the levels outside it reach, and a branch has one too."""
    model = parse_model(
        """g (float[n] x, int64 most) => (float[n] y) {
          y = Loop(most, yes, x) <body = outer (int64 i, bool go, float[n] a)
              => (bool on, float[n] a2) {
            of_input = Cos(x)  start = Add(a, of_input)  on = Identity(go)
            a2 = Loop(most, yes, start) <body = inner (int64 j, bool again, float[n] b)
                => (bool still, float[n] b2) {
              of_outer = Sin(a)  sum = Add(b, of_outer)  still = Identity(again)
              late = Greater(j, zero)
              more = If(late) <then_branch = t () => (float[n] p) { p = Exp(of_outer) },
                               else_branch = e () => (float[n] q) { q = Neg(sum) }>
              mixed = Mul(sum, more)  b2 = Tanh(mixed)
            }>
          }>
        }""",
        zero=np.int64(0),
        yes=np.bool_(True),
    )
    check(model, [{"x": normal(40), "most": np.array(most)} for most in (3, 1, 4)], tmp_path)
