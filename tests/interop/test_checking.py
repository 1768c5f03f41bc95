"""Telling whether a conversion is right: run's inputs and expectations, and bench's sizes."""

import json
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.numpy_helper import from_array

from harness import (
    DIGITS,
    PROGRAM,
    assert_identical,
    attempt,
    convert,
    normal,
    parse_model,
    pteron,
    read_outputs,
    reference,
    refusal,
    report,
)

MODEL = parse_model("""g (float[n, 2] x, int64[1] k, bool flag)
    => (float[n, 2] "out/y", int64[1] m) {
    negated = Neg(x)
    "out/y" = Where(flag, x, negated)
    m = Mul(k, k)
}""")
INPUTS = {"x": np.float32([[1, -2], [300, 4]]), "k": np.array([3]), "flag": np.array(False)}
OUTPUTS = dict(zip(["out/y", "m"], reference(MODEL).run(None, INPUTS), strict=True))


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return convert(MODEL, tmp_path_factory.mktemp("program"))


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("inputs.npz", **INPUTS)


def saved(program, *inputs):
    pteron("run", program, *[f"--input={each}" for each in inputs], "--save", "saved.npz")
    with np.load("saved.npz") as arrays:
        assert list(arrays) == list(OUTPUTS)
        return list(arrays.values())


def test_inputs_by_name_in_order_and_typed(program):
    np.savez_compressed("packed.npz", **dict(reversed(INPUTS.items())))
    np.savez("plain.npz", *INPUTS.values())
    np.savez("some.npz", x=INPUTS["x"].astype(np.float64))
    np.savez("case.npz", **INPUTS, **OUTPUTS)
    np.save("3.npy", INPUTS["k"])
    Path("3.npy").rename("5")
    for inputs in [
        ["inputs.npz"],
        ["packed.npz"],
        ["plain.npz"],
        ["case.npz"],
        ["k=3", "some.npz", "flag=False"],
        ["flag=0", "x=inputs.npz", "k=5"],
        ["[[1, -2.0], [3e2, 4]]", "[3]", "false"],
    ]:
        assert_identical(saved(program, *inputs), list(OUTPUTS.values()))
    assert saved(program, "x=0.5,2", "k=-3037000499", "flag=true")[0].tolist() == [[0.5, 2]]
    assert np.load("saved.npz")["m"] == 3037000499**2


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        (["x=[[1,2],[3]]", "k=1", "flag=1"], "input 'x': its lists differ in length"),
        (["x=[[[1,2]]]", "k=1", "flag=1"], "more dimensions than float32[n, 2]"),
        (['x=[1,"2"]', "k=1", "flag=1"], "something that is not a number"),
        (["x=[1,1e39]", "k=1", "flag=1"], "does not fit in float32"),
        (["x=[1 2]", "k=1", "flag=1"], "neither a file nor a list"),
        (["x=[1,2]", "k=1.5", "flag=1"], "input 'k': 1.5 is not written as an integer"),
        (["x=[1,2]", f"k={2**63}", "flag=1"], "does not fit in int64"),
        (["x=[1,2]", "k=1", "flag=2"], "2 is neither true nor false"),
        (["x=[1,2]", "k=1"], "it lacks 'flag'"),
        (["inputs.npz", "k=1"], "input 'k' is given twice"),
        (["stray.npz"], "stray.npz: array 'X' is not an input: method 'forward' takes 'x'"),
        (["."], "the folder has no input_0.pb"),
    ],
)
def test_bad_inputs(inputs, cause, program):
    np.savez("stray.npz", X=INPUTS["x"])
    assert cause in refusal("run", program, *[f"--input={each}" for each in inputs])


def verdict(program, *flags, inputs="inputs.npz", **changes):
    np.savez(
        "expected.npz", **{"out/y": changes.get("y", OUTPUTS["out/y"])}, m=changes.get("m", [9])
    )
    result = attempt("run", program, "-i", inputs, "--expect", "expected.npz", *flags)
    assert result.returncode == ("OFF" in result.stdout), result.stderr
    return [" ".join(line.split()) for line in result.stdout.splitlines()]


def test_expect_gives_each_largest_error(program):
    assert verdict(program) == [
        "ok out/y float32[2, 2] largest error 0",
        "ok m int64[1] largest error 0",
    ]
    near = OUTPUTS["out/y"] + np.float32([[0, 1 / 64], [0, 0]])
    assert verdict(program, y=near)[0].startswith(
        "ok out/y float32[2, 2] largest error 0.015625, or"
    )
    [y, m] = verdict(program, "--tolerance=1e-5", y=near.astype(np.float64))
    assert y.startswith("OFF out/y")
    assert "at [0, 1] it is 2, not 2.0156" in y
    assert y.endswith("1 of 4 off")
    assert m.startswith("ok m")
    assert verdict(program, "--tolerance=9", m=np.int32([10]))[1].startswith("OFF m")
    assert verdict(program, y=near.ravel())[0] == "OFF out/y float32[2, 2] expected float32[4]"


def test_expect_is_not_fooled_by_special_or_large_values(program):
    special = np.float32([[np.nan, np.inf], [1, 2]])
    np.savez("special.npz", x=special, k=[2**31], flag=True)
    for y, m, statuses in [
        (special, 2**62, ["ok", "ok"]),
        (np.float32([[0, np.inf], [1, 2]]), 2**62 + 1, ["OFF", "OFF"]),
        (np.float32([[np.nan, -np.inf], [1, 2]]), 2**62, ["OFF", "ok"]),
        (np.float32([[np.nan, np.inf], [np.nan, 2]]), 2**62, ["OFF", "ok"]),
        (np.float32([[np.nan, np.inf], [1.5, 2]]), 2**62, ["OFF", "ok"]),
    ]:
        lines = verdict(program, inputs="special.npz", y=y, m=[m])
        assert [line.split()[0] for line in lines] == statuses


def test_expect_checks_something_or_fails(program):
    command = ["run", program, "-i", "inputs.npz"]
    np.savez("part.npz", m=[9])
    assert "nothing is expected of it" in pteron(*command, "--expect", "part.npz")
    np.savez("typo.npz", m=[9], y=[1])
    assert "array 'y' is not an output" in refusal(*command, "--expect", "typo.npz")
    assert "it holds no output" in refusal(*command, "--expect", "inputs.npz")
    np.save("one.npy", [9])
    assert "it holds one array" in refusal(*command, "--expect", "one.npy")
    assert "--expect" in refusal(*command, "--tolerance=1", status=2)
    for bad in ["-1", "nan", "0,1"]:
        refusal(*command, "--expect=part.npz", f"--tolerance={bad}", status=2)
    for victim in ["inputs.npz", "part.npz", program]:
        before = Path(victim).read_bytes()
        assert "would replace" in refusal(*command, "--expect=part.npz", "--save", victim)
        assert Path(victim).read_bytes() == before


@pytest.mark.parametrize("named", [False, True])
def test_folders_of_onnx_test_data(named, program):
    folder = Path("test_data_set_0")
    folder.mkdir()
    for role, arrays in [("input", INPUTS), ("output", OUTPUTS)]:
        for index, (name, array) in enumerate(list(arrays.items())[:: -1 if named else 1]):
            # As raw bytes, or in the field of their type.
            kind = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
            typed = onnx.helper.make_tensor("", kind, array.shape, array.ravel().tolist())
            onnx.save_tensor(
                from_array(array, name) if named else typed, folder / f"{role}_{index}.pb"
            )
    command = ["run", program, "-i", folder, "--expect"]
    assert pteron(*command, folder, "-o", "results").count("ok ") == 2
    assert_identical(read_outputs("results"), list(OUTPUTS.values()))
    assert pteron(*command, "results").count("ok ") == 2
    (folder / "input_1.pb").write_bytes((folder / "input_1.pb").read_bytes()[:-1])
    assert "input_1.pb: it is not an ONNX tensor, or is cut off" in refusal(*command, folder)


@pytest.mark.parametrize("backend", ["native", "portable"])
def test_bench_takes_sizes(backend, tmp_path):
    model = parse_model("g (float[n, m] a, float[n, 3] b) => (float[n, m] y, float[n, 3] z)"
                        "{ y = Neg(a) z = Neg(b) }")  # fmt: skip
    path = convert(model, tmp_path, "--dim=n=1:16", "--dim=m=1:9", "--backend", backend)

    def inputs(*flags):
        return [each[7:] for each in report("bench", path, "--runs=1", *flags)["inputs"]]

    assert inputs("--shape=a=5,7") == ["[5, 7]", "[5, 3]"]
    assert inputs("--dim=b_dim0=2", "--dim=a_dim1=4") == ["[2, 4]", "[2, 3]"]
    if backend == "native":
        assert inputs("--dim=n=6", "--dim=m=2") == ["[6, 2]", "[6, 3]"]
    for flag, cause in [
        ("--dim=a_dim0=17", "its dimension 0 cannot be 17"),
        ("--dim=length=1", "there is no free dimension 'length'"),
        ("--shape=b=2,4", "its dimension 1 cannot be 4"),
        ("--shape=b=2", "cannot have the shape [2]"),
        ("--shape=c=2", "there is no input 'c'"),
    ]:
        assert cause in refusal("bench", path, flag)
    refusal("bench", path, "--dim=n=1:4", status=2)
    refusal("bench", path, "--dim=n=1", "-i", "inputs.npz", status=2)


@pytest.mark.parametrize("backend", ["native", "xnnpack"])
def test_trace_nests_each_call_in_its_run(backend, tmp_path):
    path = convert(DIGITS / "digits.onnx", tmp_path, "--dim=batch=1", "--backend", backend)
    profile = report("bench", path, "--runs=2", "--profile", "--trace=trace.json")["profile"]
    events = json.loads(Path("trace.json").read_text())["traceEvents"][1:]
    phases = [each for each in events if each["cat"] == "phase"]
    assert [each["name"] for each in phases] == ["load", "first run", "run", "run"]
    open_spans = []
    for event in events:
        open_spans = [end for end in open_spans if end > event["ts"] + 1e-4]
        assert len(open_spans) > 0 if event["cat"] == "operator" else not open_spans
        assert all(event["ts"] + event["dur"] <= end + 1e-3 for end in open_spans)
        open_spans.append(event["ts"] + event["dur"])
    calls = [(each["name"], each["args"].get("node", "")) for each in events]
    # A trace shows which delegate a step is of by nesting it.
    steps = [(step["operator"], step["node"].split(" of instruction")[0]) for step in profile]
    assert all(calls.count(step) >= 3 for step in steps)
    assert "would replace" in refusal("bench", path, "--trace", path)


def test_one_message_has_every_obstacle(tmp_path):
    model = parse_model(
        """g (float[batch, 2, n] x, float[] unranked, string[1] text, float[1, m, 1] signal)
            => (float[?, ?, ?] a, float[?, ?, ?] b, float[] c, float[] d, float[] e)
            <float[batch, 2, n] made> {
            made = my.Mystery(x)
            a = DFT<axis = 0>(signal3)
            signal3 = Transpose<perm = [1, 0, 2]>(signal)
            b = Cast<to = 14>(made)
            c = Neg(unranked)
            d = Identity(text)
            e = Neg(a)
        }"""
    )
    onnx.save(model, "model.onnx")
    error = refusal("convert", "model.onnx", "-o", "out.pte", "--backend=xnnpack", "--dim=typo=1")
    for part in [
        "my::Mystery: node 'made'",
        "the model has no free dimension 'typo'",
        "input 'unranked': the model does not give its rank; give its shape with --shape",
        "input 'text': the element type string is not supported",
        "node 'b' (Cast, opset 18): the element type complex64 is not supported",
        "must be fixed, and at most 4096; try --dim m=N",
        "add --dim batch=1:MAX --dim n=1:MAX --dim m=1:MAX",
    ]:
        assert part in error
    assert "'e'" not in error
    assert "model.onnx: 7 obstacles:\n" in error
    assert not Path("out.pte").exists()


def test_stock_backends_list_their_obstacles_in_every_method(tmp_path):
    first = parse_model(
        """g (float[n, 1, 4] x, uint32[2] u, float[k] past)
        => (float[] y, uint32[2] v, float[?] next)
        { y = RNN<hidden_size = 2>(x, W, R) v = Add(u, u) next = Concat<axis = 0>(past, past) }""",
        W=normal(1, 2, 4),
        R=normal(1, 2, 2),
    )
    onnx.save(first, "first.onnx")
    models = ["a=first.onnx", f"b={DIGITS}/digits.onnx"]
    error = refusal("convert", *models, "-o", "out.pte", "--backend=portable", "--state=next=past")
    for part in [
        "add --dim n=1:MAX\n",
        "state 'past': it is float32[k]",
        "steps; fix it with --dim",
        "do not take uint32",
        "method 'b': stock ExecuTorch needs a bound for each dynamic dimension; add --dim batch=",
    ]:
        assert part in error


def test_bash_completes_commands_and_their_own_flags():
    def offers(*words):
        script = f"""eval "$({PROGRAM} completion bash)"
            COMP_WORDS=(pteron {" ".join(words)}) COMP_CWORD={len(words)}
            _pteron; echo ${{COMPREPLY[@]}}"""
        return subprocess.check_output(["bash", "-c", script], text=True).split()

    assert offers("re") == ["repack"]
    assert offers("run", "--s") == ["--save", "--seed"]
    assert offers("convert", "--att") == ["--attach"]
    assert offers("run", "model") == []
    refusal("completion", "csh", status=2)
