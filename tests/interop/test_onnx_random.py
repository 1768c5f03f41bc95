"""ONNX's random operators have their distributions, and repeat only on request."""

import math

import numpy as np
import pytest

import stock
from harness import (
    assert_identical,
    assert_match,
    convert,
    input_flags,
    parse_model,
    refusal,
    run,
    run_calls,
)

COUNT = 100_000
# By chance, an empirical distribution is this far off less than once in a billion runs.
LIMIT = math.sqrt(math.log(2e9) / (2 * COUNT))
ONES = np.ones(COUNT, np.float32)


def assert_uniform(samples):
    assert np.abs(np.sort(samples) - np.linspace(0, 1, COUNT)).max() < LIMIT


@pytest.mark.parametrize("backend", ["native", "portable", "xnnpack"])
def test_distributions(backend, tmp_path):
    text = f"""g (float[{COUNT}] x) => (float[?] a, double[?] b, float[?] c, float16[?] d,
        bool[?] e, float[?] f, bool[?] mask) {{
        a = RandomNormal <shape = [{COUNT}], mean = 3.0, scale = 0.5> ()
        b = RandomNormalLike <dtype = 11> (x)
        c = RandomUniform <shape = [{COUNT}], low = -1.0, high = 3.0> ()
        d = RandomUniformLike <dtype = 10> (x)
        chance = Mul(x, quarter)
        e = Bernoulli <dtype = 9> (chance)
        f, mask = Dropout(x, quarter, yes) }}"""
    model = parse_model(text, quarter=np.float32(0.25), yes=True)
    program = convert(model, tmp_path, "--backend", backend)
    outputs = run(program, [ONES]) if backend == "native" else stock.run(program, [ONES])
    a, b, c, d, e, f, mask = outputs
    assert "".join(each.dtype.char for each in outputs) == "fdfe?f?"
    for standard in [(a - 3) * 2, b]:
        assert_uniform((1 + np.vectorize(math.erf)(standard / math.sqrt(2))) / 2)
    assert_uniform((c + 1) / 4)
    assert_uniform(d)
    assert abs(e.mean() - 0.25) < LIMIT and abs(mask.mean() - 0.75) < LIMIT
    assert_match([f], [mask / np.float32(0.75)])


def test_float32_draws_are_those_of_float64_rounded(tmp_path):
    draws = []
    for code, kind in [(1, "float"), (11, "double")]:
        text = f"""g (float[{COUNT}] x) => ({kind}[?] a, {kind}[?] b) {{
            a = RandomNormalLike <dtype = {code}> (x)
            b = RandomUniformLike <dtype = {code}> (x) }}"""
        draws.append(run(convert(parse_model(text), tmp_path), [ONES], "--seed=1"))
    np.testing.assert_allclose(draws[0], draws[1], rtol=0, atol=2e-6)


def test_multinomial(tmp_path):
    text = f"g (float[b, n] x) => (int32[b, ?] y) {{ y = Multinomial <sample_size = {COUNT}> (x) }}"
    program = convert(parse_model(text), tmp_path)
    chances = np.float32([[0.1, 0, 0.6, 0.3], [0, 0.5, 0.5, 0]])
    with np.errstate(divide="ignore"):
        [y] = run(program, [np.log(chances) + 1000])
    shares = np.array([np.bincount(row, minlength=4) for row in y]) / COUNT
    assert y.dtype == np.int32 and np.abs(shares - chances).max() < LIMIT
    assert not shares[chances == 0].any()
    flags = input_flags([np.float32([[-np.inf, np.nan]])], tmp_path)
    assert "row 0 has no finite logit" in refusal("run", program, *flags)


def test_equal_nodes_and_passes_of_a_loop_draw_apart(tmp_path):
    text = f"""g () => (float[?] a, float[?] b, float[2, ?] c) {{
        a = RandomUniform <shape = [{COUNT}]> ()
        b = RandomUniform <shape = [{COUNT}]> ()
        c = Loop <body = body (int64 i, bool go) => (bool on, float[?] r) {{
            on = Identity(go) r = RandomUniform <shape = [{COUNT}]> () }}> (two, yes) }}"""
    first, second = run_calls(convert(parse_model(text, two=2, yes=True), tmp_path), [[], []])
    correlations = np.corrcoef(np.vstack([*first, *second]))
    assert np.abs(correlations - np.eye(8)).max() < 7 / math.sqrt(COUNT)


@pytest.mark.parametrize("backend", ["native", "portable"])
def test_the_seed_of_a_session_repeats_its_numbers(backend, tmp_path):
    model = parse_model(f"g (float[{COUNT}] x) => (float[?] y) {{ y = RandomNormalLike(x) }}")
    program = convert(model, tmp_path, "--backend", backend)
    seeds = [[], [], ["--seed", 0], ["--seed", 7], ["--seed", 2**32 + 7]]
    draws = [run(program, [ONES], "--threads", 1, *flags) for flags in seeds]
    assert len({y.tobytes() for [y] in draws}) == len(seeds)
    assert_identical(run(program, [ONES], "--seed", 7, "--threads", 3), draws[3])


def test_the_seed_of_a_node_repeats_its_numbers(tmp_path):
    def seeded(seed):
        text = f"g (float[n] x) => (float[n] y) {{ y = RandomUniformLike <seed = {seed}> (x) }}"
        return convert(parse_model(text), tmp_path)

    [other] = run(seeded(1.25), [ONES])
    program = seeded(1.5)
    first, second = run_calls(program, [[ONES], [ONES]])
    assert_identical(run(program, [ONES], "--seed", 3), first)
    assert len({y.tobytes() for y in [*first, *second, other]}) == 3
    flags = ["-o", tmp_path / "stock.pte", "--backend", "portable", "--dim", "n=4"]
    assert "takes a seed" in refusal("convert", tmp_path / "model.onnx", *flags)


def test_dropout_follows_its_inputs(tmp_path):
    text = "g (float[n] x, float p, bool on) => (float[n] y) { y = Dropout <seed = 1> (x, p, on) }"
    program = convert(parse_model(text), tmp_path)
    assert_identical(run(program, [ONES, np.float32(0.5), False]), [ONES])
    [y] = run(program, [ONES, np.float32(0.5), True])
    assert set(y) == {0, 2} and abs((y == 0).mean() - 0.5) < LIMIT
    flags = input_flags([ONES, np.float32(1), True], tmp_path)
    assert "below 1" in refusal("run", program, *flags)
