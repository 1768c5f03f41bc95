"""Conditionals, loops and sizes read from data, written for stock ExecuTorch and run on it."""

import numpy as np
import pytest
import torch

import stock
from exporting import follow
from handmade import Method
from harness import (
    assert_identical,
    assert_match,
    convert,
    corpus,
    normal,
    parse_model,
    pteron,
    reference,
    refusal,
    report,
)

pytestmark = pytest.mark.parametrize("backend", ["portable", "xnnpack"])
W, V = normal(8, 8) / 3, normal(8, 8, seed=1) / 3


def check(model, backend, folder, calls, *flags, state=None):
    """Holds each call on one instance to ONNX Runtime. `state` is (output, input, first value)."""
    flags = [*flags, f"--state={state[0]}={state[1]}"] if state else flags
    path = convert(model, folder, "--backend", backend, *flags)
    pteron("verify", path, "--target", "portable" if backend == "portable" else "executorch")
    session = reference(model, optimize=False)
    kept = {state[1]: state[2]} if state else {}
    names = [each.name for each in session.get_inputs() if each.name not in kept]
    calls = [[np.asarray(each) for each in call] for call in calls]
    results = zip(stock.run_calls(path, calls), follow(path, calls)[0], strict=True)
    for call, (theirs, ours) in zip(calls, results, strict=True):
        values = session.run(None, dict(zip(names, call, strict=True)) | kept)
        expected = dict(zip([each.name for each in session.get_outputs()], values, strict=True))
        if state:
            kept[state[1]] = expected.pop(state[0])
        assert_match(theirs, list(expected.values()))
        assert_match(ours, list(expected.values()))
    return path


def test_nested_branches_with_layers_and_values_from_outside(backend, tmp_path):
    model = parse_model(
        """g (float[n, 8] x, bool a, bool[1] b) => (float[n, 8] y, float[n, 8] z, float[?] flat) {
            h = MatMul(x, W)
            u, z, again = If(a) <
                then_branch = t () => (float[n, 8] p, float[n, 8] q, float[n, 8] same) {
                    r = Relu(h)
                    p = If(b) <
                        then_branch = tt () => (float[n, 8] o) { m = MatMul(r, V) o = Add(m, x) },
                        else_branch = te () => (float[n, 8] o) { o = Identity(r) }>
                    q = Erf(p)
                    same = Identity(p)
                },
                else_branch = e () => (float[n, 8] p, float[n, 8] q, float[n, 8] same) {
                    p = Tanh(h) q = Identity(x) same = Identity(h)
                }>
            s = Add(u, h)
            y = Mul(s, again)
            flat = Reshape(y, all)
        }""",
        W=W,
        V=V,
        all=[-1],
    )
    ways = [(3, True, True), (1, False, True), (4, True, False), (2, False, False), (4, True, True)]
    calls = [[normal(n, 8), a, [b]] for n, a, b in ways]
    path = check(model, backend, tmp_path, calls, "--dim=n=1:4")
    delegates = report("dump", path)["methods"][0]["delegates"]
    assert len(delegates) >= 4 if backend == "xnnpack" else not delegates


def test_size_that_a_skipped_branch_computed_is_computed_again(backend, tmp_path):
    model = parse_model(
        """g (float[n, 8] x, bool a) => (float y, float[?] z) {
            y = If(a) <
                then_branch = t () => (float o) {
                    f = Reshape(x, all) e = Erf(f) o = ReduceMax<keepdims = 0>(e)
                },
                else_branch = e () => (float o) { o = ReduceMin<keepdims = 0>(x) }>
            moved = Add(x, y)
            z = Reshape(moved, all)
        }""",
        all=[-1],
    )
    calls = [[normal(n, 8), a] for n, a in [(2, False), (3, True), (1, False)]]
    check(model, backend, tmp_path, calls, "--dim=n=1:4")


def test_state_that_only_one_branch_changes(backend, tmp_path):
    model = parse_model(
        """g (float[1, 8] x, bool a, float[1, 8] total) => (float[1, 8] y, float[1, 8] next) {
            next, y = If(a) <
                then_branch = t () => (float[1, 8] p, float[1, 8] old) {
                    m = MatMul(total, W) p = Add(m, x) old = Identity(total)
                },
                else_branch = e () => (float[1, 8] p, float[1, 8] q) {
                    p = Identity(total) q = Mul(total, x)
                }>
        }""",
        W=W,
    )
    calls = [[normal(1, 8, seed=i), a] for i, a in enumerate([True, False, True, True, False])]
    check(model, backend, tmp_path, calls, state=("next", "total", np.zeros((1, 8), np.float32)))


def test_while_loop_whose_values_change_places(backend, tmp_path):
    model = parse_model(
        """g (float[n, 8] x, int64 most, float limit) => (float[n, 8] p, float[n, 8] q, int64 k) {
            outside = Erf(x)
            start = Less(zero, limit)
            p, q, k = Loop(most, start, x, outside, none) <
                body = b (int64 i, bool c, float[n, 8] u, float[n, 8] v, int64 j)
                    => (bool more, float[n, 8] u2, float[n, 8] v2, int64 j2) {
                    m = MatMul(v, W)
                    s = Add(m, outside)
                    e = Erf(s)
                    u2 = Mul(e, e)
                    v2 = Identity(u)
                    j2 = Add(j, i)
                    f = Cast<to = 1>(j2)
                    below = Less(f, limit)
                    more = And(below, c)
                }>
        }""",
        W=W,
        zero=np.float32(0),
        none=0,
    )
    ways = [(2, 9, 5), (3, 2, 99), (1, 0, 99), (2, 9, -1), (4, 7, 99)]
    calls = [[normal(n, 8), most, np.float32(limit)] for n, most, limit in ways]
    check(model, backend, tmp_path, calls, "--dim=n=1:4")


def test_scan_with_a_loop_and_a_branch_inside(backend, tmp_path):
    model = parse_model(
        """g (float[n, 8] xs, float[8] first) => (float[8] last, float[n, 8] all) {
            last, all = Scan<num_scan_inputs = 1, body = b (float[8] h, float[8] x)
                => (float[8] h2, float[8] row) {
                h2 = Loop(two, yes, h) <body = inner (int64 i, bool c, float[8] u)
                    => (bool d, float[8] u2) { d = Identity(c) m = MatMul(u, W) u2 = Add(m, x) }>
                sum = ReduceSum<keepdims = 0>(x)
                up = Less(zero, sum)
                row = If(up) <then_branch = t () => (float[8] o) { o = Identity(h) },
                              else_branch = e () => (float[8] o) { o = Neg(h2) }>
            }>(first, xs)
        }""",
        W=W,
        two=2,
        yes=True,
        zero=np.float32(0),
    )
    check(model, backend, tmp_path, [[normal(n, 8), normal(8)] for n in [5, 1, 6]], "--dim=n=1:6")


def test_branches_that_give_different_sizes(backend, tmp_path):
    model = parse_model(
        """g (float[n, 8] x, bool a) => (float[?, 8] y, float[?, 8] z) {
        u = If(a) <then_branch = t () => (float[?, 8] o) { o = Concat<axis = 0>(x, W) },
                   else_branch = e () => (float[?, 8] o) { o = Relu(x) }>
        y = MatMul(u, W)
        z = Concat<axis = 0>(y, x)
    }""",
        W=W,
    )
    calls = [[normal(n, 8), a] for n, a in [(2, False), (4, True), (1, False), (1, True)]]
    check(model, backend, tmp_path, calls, "--dim=n=1:4")


def test_loop_that_stacks_until_it_is_told_to_stop(backend, tmp_path):
    model = parse_model(
        """g (float[8] x, int64 stop) => (float[8] last, float[?, 8] all) {
            start = Less(none, stop)
            last, rows = Loop(five, start, x) <body = b (int64 i, bool c, float[8] u)
                => (bool d, float[8] u2, float[8] row) {
                j = Add(i, one) d = Less(j, stop) u2 = MatMul(u, W) row = Identity(u)
            }>
            all = Erf(rows)
        }""",
        W=W,
        five=5,
        one=1,
        none=0,
    )
    check(model, backend, tmp_path, [[normal(8), stop] for stop in [3, 9, 0, 1, 5]])


def test_slice_whose_ends_are_inputs(backend, tmp_path):
    model = parse_model("""g (float[6, 8] x, int64[2] from, int64[2] to)
        => (float[?, ?] y) { s = Slice(x, from, to) y = Relu(s) }""")
    ends = [([1, 2], [4, 8]), ([-2, 0], [99, -3]), ([0, 0], [6, 8])]
    calls = [[normal(6, 8), start, end] for start, end in ends]
    check(model, backend, tmp_path, calls)


def test_cache_is_written_at_a_position_from_an_input(backend, tmp_path):
    model = parse_model(
        """g (float[1, 2, n, 4] rows, int64[1] at, float[1, 2, 6, 4] past)
            => (float[1, 2, 6, 4] y, float[1, 2, 6, 4] present) {
            present = TensorScatter(past, rows, at)
            y = Neg(present)
        }""",
        opset=24,
    )
    calls = [[normal(1, 2, n, 4, seed=at), [at]] for n, at in [(3, 0), (1, 3), (2, 4), (1, 1)]]
    state = ("present", "past", np.zeros((1, 2, 6, 4), np.float32))
    check(model, backend, tmp_path, calls, "--dim=n=1:3", state=state)


@pytest.mark.parametrize("way", ["index_put", "slice_scatter", "select_scatter", "update_cache"])
def test_buffer_with_a_first_value_is_written_at_a_position(way, backend, tmp_path):
    method = Method()
    like = torch.arange(1.0, 49.0).reshape(1, 6, 2, 4)
    buffer = method.tensor(like, stored=True, label="cache")
    rows = method.argument(torch.zeros(1, 2, 4) if way == "select_scatter" else like[:, :1])
    if way == "index_put":
        arguments = [[None, torch.tensor([0])], rows, False]
    else:
        at = method.item(torch.tensor([0]))
        end = method.argument(0)
        method.instruction("executorch_prim::add.Scalar", [at, method.argument(1), end])
        arguments = [rows, 1, at] + [end, 1] * (way == "slice_scatter")
    if way == "update_cache":
        method.call("llama::update_cache.out", rows, buffer, at, out=torch.zeros(1))
    else:
        written = method.call(f"aten::{way}.out", buffer, *arguments, out=like)
        method.call("aten::copy_", buffer, written, False)
    method.outputs = [method.call("aten::neg.out", buffer, out=like)]
    source = method.write(tmp_path / "source.pte")
    calls = [[normal(*method.arrays[0].shape, seed=at), np.array([at])] for at in [4, 0, 5, 4]]
    path = convert(source, tmp_path, "--backend", backend)
    results = zip(stock.run_calls(path, calls), stock.run_calls(source, calls), strict=True)
    for ours, theirs in results:
        assert_identical(ours, theirs)


def test_value_outside_its_range_fails_the_run(backend, tmp_path):
    model = parse_model(
        "g (float[6] x, int64[1] k) => (float[?] y, int64[?] i) { y, i = TopK(x, k) }"
    )
    path = check(model, backend, tmp_path, [[normal(6), [k]] for k in [2, 6, 1]])
    for k in [7, -1, 2**62]:
        call = [normal(6), np.array([k])]
        with pytest.raises(stock.Refused):
            stock.run(path, call)
        assert "takes a value from 0 to 6" in follow(path, ["--refused", call])[0][0]


def test_voice_detector_with_its_branches_and_its_state(backend, tmp_path):
    calls = [[normal(1, 576, seed=i) / 4, np.array(16000)] for i in range(3)]
    state = ("stateN", "state", np.zeros((2, 1, 128), np.float32))
    flags = ["--shape=input=1,576", "--shape=state=2,1,128"]
    check(corpus("onnx/silero_vad.onnx"), backend, tmp_path, calls, *flags, state=state)


def test_loop_whose_value_grows_is_refused_by_name(backend, tmp_path):
    model = parse_model(
        """g (float[1] x, int64 most) => (float[?] y) {
            y = Loop(most, yes, x) <body = b (int64 i, bool c, float[?] u)
                => (bool d, float[?] u2) {
                d = Identity(c) u2 = Concat<axis = 0>(u, x)
            }>
        }""",
        yes=True,
    )
    convert(model, tmp_path)
    error = refusal("convert", tmp_path / "model.onnx", "-o", tmp_path / "a", "--backend", backend)
    assert "node 'y'" in error
    assert "a size depends on data, and has no bound" in error
