"""Native files in a C++ app of stock ExecuTorch's Module that has the plugin."""

import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch

import stock
from exporting import converted, follow, is_native
from handmade import write_methods
from harness import (
    DIGITS,
    PROGRAM,
    ROOT,
    assert_identical,
    attempt,
    convert,
    corpus,
    normal,
    parse_model,
    pteron,
    report,
    run,
    run_calls,
    unavailable,
)
from test_stock_state import X, counter

APP = "pteron_module_calls"
RELEASED = ROOT / "tests/data/0.1"
SAMPLES = ROOT / "tests/data/samples"
NETWORK = """g (float[n, 8, h, w] x) => (float[n, 32, ?, ?] map, float[n, 40] y) {
    c = Conv<pads=[1, 1, 1, 1], strides=[2, 2]>(x, filter) map = Relu(c)
    p = GlobalAveragePool(map) f = Flatten(p) y = Gemm(f, weights, bias) }"""
BOUNDS = ["--dim=n=1:4", "--dim=h=8:64", "--dim=w=8:64"]
IMAGES = [[normal(1, 8, 16, 16)], [normal(4, 8, 64, 63)], [normal(2, 8, 9, 8)]]


@pytest.fixture(autouse=True)
def plugin():
    if not PROGRAM.with_name(APP).exists():
        unavailable("the plugin is not built; run scripts/build-plugin")


def network(seed=0):
    filters, weights = normal(32, 8, 3, 3, seed=seed), normal(32, 40, seed=seed)
    return parse_model(NETWORK, filter=filters, weights=weights, bias=normal(40))


def on_stock(program, *steps):
    return follow(program, steps, APP)[0]


def reports(program, *steps):
    return [tuple(map(int, line.split())) for line in follow(program, steps, APP)[1]]


def check(program, calls, *flags):
    expected = run_calls(program, calls)
    for results, ours in zip(on_stock(program, *flags, *calls), expected, strict=True):
        assert not isinstance(results, str), results
        assert_identical(results, ours)


@pytest.mark.parametrize("bounds", [[], BOUNDS], ids=["unbounded", "bounded"])
@pytest.mark.parametrize("weights", ["float32", "int8", "calibrated int8", "int4", "fp16"])
def test_results_are_ours_bit_for_bit(weights, bounds, tmp_path):
    flags = [] if weights == "float32" else ["--quantize", weights.split()[-1]]
    if weights.startswith("calibrated"):
        np.savez(tmp_path / "sample.npz", x=IMAGES[0][0])
        flags += ["--calibrate", tmp_path / "sample.npz"]
    program = convert(network(), tmp_path, *bounds, *flags)
    formats = {each["weight_format"] for each in report("dump", program)["tensors"]}
    assert any(each.startswith("int8") for each in formats) or "int8" not in weights
    assert report("verify", program, "--target=plugin")["ok"]
    check(program, IMAGES, "--pool=1")
    check(program, IMAGES, "--pool=3", "--mapped")


@pytest.mark.parametrize(
    ("name", "shape"),
    [("ultraface_rfb_320", (1, 3, 240, 320)), ("ppocr_cls", (2, 3, 48, 192))],
)
@pytest.mark.parametrize("flags", [[], ["--quantize=int8"]], ids=["float32", "int8"])
def test_real_models_give_our_results(name, shape, flags, tmp_path):
    calls = [[normal(*shape, seed=seed)] for seed in range(3)]
    check(convert(corpus(f"onnx/{name}.onnx"), tmp_path, *flags), calls, "--mapped", "--pool=2")


def test_the_program_has_bounds_and_planned_outputs(tmp_path):
    [method] = stock.deserialize(convert(network(), tmp_path, *BOUNDS)).execution_plan
    tensors = [method.values[index].val for index in method.inputs + method.outputs]
    assert [each.sizes for each in tensors] == [[4, 8, 64, 64], [4, 32, 32, 32], [4, 40]]
    assert [each.allocation_info is not None for each in tensors] == [False, True, True]


def test_control_flow_and_sizes_that_depend_on_data(tmp_path):
    image = np.abs(normal(3, 2, 4, 4))
    check(convert(SAMPLES / "varied.onnx", tmp_path), [[image], [-image[:1]], [image[:2] - 1]])
    model = parse_model("g (float[n] x) => (int64[1, ?] y, int64 z) { y = NonZero(x) z = Size(y) }")
    calls = [[np.float32(each)] for each in [[0, 1, 2], [0, 0], [3], [], [1] * 500]]
    check(convert(model, tmp_path), calls)


def test_a_large_output_is_not_planned_and_may_have_the_apps_buffer(tmp_path):
    model = parse_model("g (float[n, 4] x) => (float[n, 4] y) { y = Neg(x) }")
    program = convert(model, tmp_path, "--dim=n=1:1000000")
    assert stock.deserialize(program).execution_plan[0].non_const_buffer_sizes == [0]
    calls = [[normal(rows, 4)] for rows in [2, 3000, 1]]
    results, lines = follow(program, [calls[0], "--buffer=16000000", *calls[1:]], APP)
    assert lines == ["1", "1"]
    for result, [x] in zip(results, calls, strict=True):
        assert_identical(result, [-x])


@pytest.mark.parametrize("bounds", [[], ["--dim=n=1:9"], ["--dim=n=1:9000000"]])
def test_outputs_come_back_as_inputs_and_are_the_apps_to_change(bounds, tmp_path):
    swap = (
        "g (float[n] a, float[n] b) => (float[n] c, float[n] d) { c = Add(a, b) d = Identity(a) }"
    )
    a, b = normal(5), normal(5, seed=1)
    steps = [
        [a, b],
        *(step for count in [1, 2, 2, 1] for step in [f"--pool={count}", "--feed", []]),
    ]
    for results in on_stock(convert(parse_model(swap), tmp_path, *bounds), *steps):
        a, b = a + b, a
        assert_identical(results, [a, b])

    view = "g (float[n] a) => (float[1, n] c, float[3] k) { c = Unsqueeze(a, axes) k = Neg(w) }"
    program = convert(parse_model(view, axes=[0], w=normal(3)), tmp_path, *bounds)
    for results in on_stock(program, "--mapped", [a], "--scribble", [a]):
        assert_identical(results, [a[None], -normal(3)])


def test_a_cache_grows_and_starts_again_when_the_method_is_unloaded(tmp_path):
    model = parse_model(
        """g (float[n, 2] x, float[p, 2] past) => (float[?, 2] y, float[?, 2] present) {
            present = Concat<axis=0>(past, x) y = Identity(present) }"""
    )
    program = convert(model, tmp_path, "--state=present=past")
    x = normal(3, 2)
    steps = [[x], "--scribble", "--pool=1", [x[:1]], "--pool=2", [x], "--unload", [x[1:]]]
    expected = [x, np.r_[x, x[:1]], np.r_[x, x[:1], x], x[1:]]
    assert_identical([result for [result] in on_stock(program, *steps)], expected)


def test_the_methods_of_one_module_share_state(tmp_path):
    program = converted(write_methods(tmp_path / "two.pte", *(counter(n, arena=2) for n in "ab")))
    assert is_native(program)

    def totals(*steps):
        results = on_stock(program, *(each if each[0] == "-" else (each, X) for each in steps))
        return [float(result[1]) for [result] in results]

    assert totals(*"abab") == [1, 2, 3, 4]
    assert totals("--private", *"abab") == [1, 1, 2, 2]
    assert totals(*"ab", "--module=other", *"ba", "--module=", "a") == [1, 2, 1, 2, 3]
    assert totals(*"ab", "--unload", "b", "--unload", "--method=a", "--unload", "b") == [1, 2, 3, 1]


def test_verify_refuses_state_that_only_one_native_method_has(tmp_path):
    kept = counter("b", arena=2)
    kept.outputs.append(kept.item(torch.ones(1)))
    program = converted(write_methods(tmp_path / "two.pte", counter("a", arena=2), kept))
    assert "would not share the state" in attempt("verify", program, "--target=plugin").stdout


@pytest.mark.parametrize("flags", [[], ["--quantize=int8"]], ids=["float32", "int8"])
def test_external_weights_can_be_swapped(flags, tmp_path):
    first, _ = (
        convert(network(i), tmp_path, *flags, f"--external-weights={tmp_path}/{i}.ptd", name=str(i))
        for i in range(2)
    )
    for i, mode in enumerate([[], ["--mapped"]]):
        [results] = on_stock(first, *mode, f"--data={tmp_path}/{i}.ptd", IMAGES[0])
        assert_identical(results, run(first, IMAGES[0], f"--data={tmp_path}/{i}.ptd"))
    assert "external_data_map is null" in on_stock(first, IMAGES[0])[0]


def test_files_of_the_first_release_run_as_they_are_or_once_repacked(tmp_path):
    x = np.load(RELEASED / "input.npy")
    check(RELEASED / "counter-native.pte", [[x], [x], [x]])
    old, new = RELEASED / "varied-native.pte", tmp_path / "new.pte"
    assert "'pteron repack' mends" in attempt("verify", old, "--target=plugin").stdout
    pteron("repack", old, "-o", new)
    assert report("verify", new, "--target=plugin")["ok"]
    assert_identical(on_stock(new, [x])[0], run(old, [x]))


def test_it_runs_on_the_apps_pool_and_starts_no_thread(tmp_path):
    program, call = convert(network(), tmp_path), IMAGES[1]
    steps = [step for count in [3, 1, 2] for step in [f"--pool={count}", call, "--report"]]
    assert [each[:2] for each in reports(program, *steps)] == [(3, 3), (1, 0), (2, 2)]
    assert reports(program, "--pool=4", "--threads=2", call, "--report")[0][:2] == (4, 2)


def test_a_run_of_many_loops_enters_the_pool_once_and_needs_none_of_its_threads(tmp_path):
    program, call = convert(corpus("onnx/ppocr_cls.onnx"), tmp_path), [normal(2, 3, 48, 192)]
    first, second = reports(program, "--pool=3", call, "--report", call, "--report")
    assert first[3] > 10
    assert (second[:2], second[3]) == ((3, 3), 1)
    steps = ["--pool=4", call, call, [normal(1, 2, 48, 192)], call, call, "--pool=2", call]
    results = on_stock(program, *steps, "--alone", call, call)
    assert "but must be" in results.pop(2)
    assert_identical([each for [each] in results], run(program, call) * 7)


@pytest.mark.parametrize("external", [False, True])
def test_mapped_weights_are_not_copied_and_others_are_held_once(external, tmp_path):
    weights = normal(2048, 2048)
    model = parse_model(
        "g (float[1, 2048] x) => (float[1, 2048] y) { y = MatMul(x, w) }", w=weights
    )
    program = convert(model, tmp_path, *[f"--external-weights={tmp_path}/w.ptd"] * external)
    steps = [*[f"--data={tmp_path}/w.ptd"] * external, "--pool=1", "--report"]
    for mode, most in [(["--mapped"], 0.1), ([], 1.25)]:
        before, after = reports(program, *mode, *steps, [normal(1, 2048)], "--report")
        assert most - 0.3 < (after[2] - before[2]) / weights.nbytes < most


def test_a_cause_goes_to_stocks_log_and_the_method_stays_usable(tmp_path):
    program = convert(network(), tmp_path, *BOUNDS)
    wrong, beyond, right = on_stock(program, [normal(1, 7, 8, 8)], [normal(5, 8, 8, 8)], IMAGES[0])
    assert (
        "PteronBackend: method 'forward': input 'x' is float32[1, 7, 8, 8], "
        "but must be float32[n, 8, h, w]"
    ) in wrong
    assert "'n' is 5, outside its range of 1 to 4" in beyond
    assert_identical(right, run(program, IMAGES[0]))
    assert "'threads' must be 0 or more" in on_stock(program, "--threads=-1", IMAGES[0])[0]

    whole = program.read_bytes()
    for old, new, cause in [
        (b"pteron::linear", b"pteron::lunear", "lacks: 'pteron::lunear'"),
        (b"PTRN\x01", b"PTRN\x09", "the blob has version 9"),
        (b"PN01", b"PNxx", "malformed"),
    ]:
        program.write_bytes(whole.replace(old, new))
        [log] = on_stock(program, IMAGES[0])
        assert cause in log and "Init failed" in log


def test_verify_says_what_to_link(tmp_path):
    result = attempt("verify", convert(network(), tmp_path), "--target=executorch")
    assert result.returncode == 1
    assert "linking pteron::executorch" in result.stdout


def test_an_app_needs_only_the_lines_that_the_manual_shows(tmp_path):
    def succeed(*command):
        result = subprocess.run(command, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    build, source = PROGRAM.resolve().parents[1], tmp_path / "source"
    shutil.copytree(ROOT / "examples/stock_app", source)
    lists = (source / "CMakeLists.txt").read_text()
    for page in ["README.md", "docs/plugin.md"]:
        shown = re.findall(
            r"```cmake\n(.*?pteron::executorch\)\n)```", (ROOT / page).read_text(), re.S
        )
        assert lists.endswith(shown[0])
    [stock_package] = re.findall("executorch_DIR:.*", (build / "CMakeCache.txt").read_text())
    succeed("cmake", "--install", build, "--prefix", tmp_path / "prefix")
    flags = [f"-DCMAKE_PREFIX_PATH={tmp_path}/prefix", f"-D{stock_package}", "-GNinja"]
    # As on Ubuntu, where a library that nothing refers to is dropped.
    succeed(
        "cmake", "-S", source, "-B", tmp_path, *flags, "-DCMAKE_EXE_LINKER_FLAGS=-Wl,--as-needed"
    )
    succeed("cmake", "--build", tmp_path)
    program = convert(DIGITS / "digits.onnx", tmp_path)
    assert succeed(tmp_path / "app", program) == "digit 7\n"

    (source / "CMakeLists.txt").write_text(lists.removesuffix(shown[0]))
    succeed("cmake", "--build", tmp_path)
    bare = subprocess.run([tmp_path / "app", program], capture_output=True, text=True)
    assert bare.returncode == 1 and "PteronBackend is not registered" in bare.stderr


def test_the_python_runtime_takes_the_library_too(tmp_path):
    script = """
import ctypes, sys, numpy, torch
from executorch.runtime import Runtime
ctypes.CDLL(sys.argv[1])
x = torch.from_numpy(numpy.load("x.npy"))
for name in sys.argv[2:]:
    outputs = Runtime.get().load_program(name).load_method("forward").execute([x])
    numpy.savez(name, *outputs)
"""
    programs = [
        convert(network(), tmp_path, *flags, name=str(index))
        for index, flags in enumerate(
            [[], BOUNDS, ["--dim=n=1:4", "--dim=h=8:512", "--dim=w=8:512"]]
        )
    ]
    np.save(tmp_path / "x.npy", IMAGES[1][0])
    library = PROGRAM.resolve().parents[1] / "libpteron_executorch.so"
    subprocess.run([sys.executable, "-c", script, library, *programs], cwd=tmp_path, check=True)
    for program in programs:
        assert_identical(list(np.load(f"{program}.npz").values()), run(program, IMAGES[1]))
