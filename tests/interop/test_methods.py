"""Several models as the methods of one program."""

import numpy as np
import onnx
import pytest
import torch

import stock
from exporting import follow
from handmade import Method
from harness import (
    assert_match,
    attempt,
    convert,
    input_flags,
    normal,
    parse_model,
    pteron,
    reference,
    refusal,
    report,
    run,
)

BACKENDS = ["native", "portable", "xnnpack"]
WEIGHTS = normal(256, 256) / 16


def layer(activation, weight="w", batch="batch", name="x"):
    text = f"""g (float[{batch}, 256] {name}) => (float[{batch}, 256] y) {{
        p = MatMul({name}, {weight})
        y = {activation}(p)
    }}"""
    return parse_model(text, **{weight: WEIGHTS})


def memory(change, state="float[4] total"):
    kind = state.split()[0]
    return parse_model(f"""g ({kind} x, {state}) => ({kind} y, {kind} next) {{
        y = Mul(x, total)
        next = {change}
    }}""")


def named(folder, **models):
    """The arguments for these methods."""
    for name, model in models.items():
        onnx.save(model, folder / f"{name}.onnx")
    return [f"{name}={folder / name}.onnx" for name in models]


def types_of(described):
    return {
        method["name"]: [each["type"] for each in method["inputs"]]
        for method in described["methods"]
    }


def call_all(path, backend, calls):
    """The results on each runtime that takes the file."""
    yield follow(path, ["--shared", *calls])[0]
    if backend != "native":
        yield stock.run_methods(path, calls)


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("backend", BACKENDS)
def test_each_method_runs_and_equal_weights_are_stored_once(backend, external, tmp_path):
    models = {"encode": layer("Relu"), "decode": layer("Tanh", "other", "rows", "z")}
    path, data = tmp_path / "both.pte", tmp_path / "both.ptd" if external else None
    flags = ["--backend", backend, "--dim=batch=1:4", "--dim=rows=3"]
    flags += ["--external-weights", data] * external
    made = report("convert", *named(tmp_path, **models), "-o", path, *flags)
    assert WEIGHTS.nbytes < made["file_size"] + made["data_size"] < 1.1 * WEIGHTS.nbytes
    assert types_of(made)["decode"] == ["float32[3, 256]"]
    with_data = ["--data", data] * external
    pteron(
        "verify", path, *with_data, "--target", "pteron" if backend == "native" else "executorch"
    )
    x = normal(3, 256)
    for name, model in models.items():
        expected = reference(model).run(None, {model.graph.input[0].name: x})
        assert_match(run(path, [x], "--method", name, *with_data), expected)
        if backend != "native":
            assert_match(stock.run(path, [x], name, data), expected)


@pytest.mark.parametrize("backend", BACKENDS)
def test_state_of_one_name_is_shared(backend, tmp_path):
    # The last has a state of its own first, which must not take the place of the shared one.
    both = parse_model("""g (float[4] x, float[4] own, float[4] total)
        => (float[4] y, float[4] own_next, float[4] next) {
        own_next = Add(own, x)
        next = Sub(total, x)
        y = Add(own_next, next)
    }""")
    models = named(
        tmp_path,
        write=memory("Add(total, x)"),
        read=memory("Identity(total)"),
        plain=layer("Relu", batch="1"),
        both=both,
    )
    path = tmp_path / "all.pte"
    flags = ["--state=next=total", "--state=own_next=own", "--backend", backend]
    made = report("convert", *models, "-o", path, *flags)
    assert [[each["name"] for each in method["states"]] for method in made["methods"]] == [
        ["total"],
        ["total"],
        [],
        ["own", "total"],
    ]
    x = np.arange(4, dtype=np.float32)
    order = ["write", "read", "write", "plain", "read", "both", "read", "both"]
    calls = [(name, [-np.zeros((1, 256), np.float32) if name == "plain" else x]) for name in order]
    expected = [0 * x, x * x, x * x, np.zeros((1, 256)), 2 * x * x, 2 * x, x * x, 2 * x]
    for results in call_all(path, backend, calls):
        for [ours], theirs in zip(results, expected, strict=True):
            np.testing.assert_array_equal(ours, theirs)


def growing(axis):
    new = "float[1, 1] x"
    return parse_model(f"""g ({new}, float[{"n, 1" if axis == 0 else "1, n"}] total)
        => (float[?, ?] y, float[?, ?] next) {{
        next = Concat<axis = {axis}>(total, x)
        y = Neg(next)
    }}""")


def test_methods_add_to_one_cache(tmp_path):
    path = tmp_path / "cache.pte"
    models = named(tmp_path, prefill=growing(1), decode=growing(1))
    pteron("convert", *models, "-o", path, "--state=next=total", "--dim=n=8", "--cache=fp16")
    calls = [(name, [np.float32([[i]])]) for i, name in enumerate(["prefill", "decode", "prefill"])]
    assert follow(path, ["--shared", *calls])[0][-1][0].tolist() == [[0, -1, -2]]


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ("float[5] total", "is float32[5] here, and float32[4] in method 'a'"),
        ("int64[4] total", "is int64[4] here, and float32[4] in method 'a'"),
    ],
)
def test_state_of_another_type_is_refused(other, message, tmp_path):
    models = named(tmp_path, a=memory("Add(total, x)"), b=memory("Add(total, x)", other))
    error = refusal("convert", *models, "-o", tmp_path / "out.pte", "--state=next=total")
    assert f"b.onnx: method 'b': the state 'total' {message}" in error
    assert not (tmp_path / "out.pte").exists()


def test_cache_that_one_method_would_hold_otherwise_is_refused(tmp_path):
    reader = parse_model("""g (float[1, 1] x, float[1, n] total)
    => (float[?, ?] y, float[1, n] next)
    { y = Mul(total, x) next = Identity(total) }""")
    models = named(tmp_path, write=growing(1), read=reader)
    error = refusal("convert", *models, "-o", tmp_path / "out.pte", "--state=next=total")
    assert "is held as float32[1, n] here, and as float32[n, 1] in method 'write'" in error


def counter(path, first, **placement):
    method = Method()
    total = method.tensor(torch.full([4], first), stored=True, **placement)
    method.outputs = [method.call("aten::add.out", total, torch.zeros(4), 1, out=torch.zeros(4))]
    method.call("aten::copy_", total, method.outputs[0], False)
    return method.write(path)


@pytest.mark.parametrize("backend", BACKENDS)
def test_stock_programs_share_only_buffers_with_names(backend, tmp_path):
    named_one = counter(tmp_path / "named.pte", 5.0, label="total")
    unnamed = counter(tmp_path / "unnamed.pte", 7.0)
    pteron("repack", unnamed, "-o", unnamed, "--set=size=4")
    path = tmp_path / "all.pte"
    sources = [f"a={named_one}", f"b={named_one}", f"c={unnamed}", f"d={unnamed}"]
    pteron("convert", *sources, "-o", path, "--backend", backend)
    assert report("dump", path)["metadata"] == {"size": 4, "d/size": 4}
    calls = [(name, [np.ones(4, np.float32)]) for name in "abcda"]
    for results in call_all(path, backend, calls):
        assert [result[0] for [result] in results] == [6, 7, 8, 8, 8]


def test_first_values_must_agree(tmp_path):
    [zeros] = named(tmp_path, b=memory("Add(total, x)"))
    flags = ["-o", tmp_path / "out.pte", "--state=b:next=total"]
    pteron("convert", f"a={counter(tmp_path / 'a.pte', 0.0, label='total')}", zeros, *flags)
    five = counter(tmp_path / "a.pte", 5.0, label="total")
    assert "the state 'total' starts with another value here than in method 'a'" in refusal(
        "convert", f"a={five}", zeros, *flags
    )


def test_options_go_to_the_models_that_have_their_names(tmp_path):
    models = named(tmp_path, a=layer("Relu"), b=layer("Relu"), c=layer("Relu", "w", "rows", "z"))

    def inputs(*flags):
        made = report("convert", *models, "-o", tmp_path / "out.pte", *flags)
        return [each[0].removeprefix("float32") if each else "" for each in types_of(made).values()]

    assert inputs("--dim=batch=2") == ["[2, 256]", "[2, 256]", "[rows, 256]"]
    assert inputs("--dim=batch=2", "--dim=a:batch=5") == ["[5, 256]", "[2, 256]", "[rows, 256]"]
    assert inputs("--shape=b:x=7,256", "--dim=z_dim0=1") == ["[batch, 256]", "[7, 256]", "[1, 256]"]
    constant = input_flags({"z": normal(2, 256)}, tmp_path, "--const")
    assert inputs(*constant) == ["[batch, 256]", "[batch, 256]", ""]
    made = report("convert", *models, "-o", tmp_path / "out.pte", "--last=b:y")
    assert [each["outputs"][0]["type"][-4:] for each in made["methods"]] == ["256]", ", 1]", "256]"]
    for flag, message in [
        ("--dim=length=2", "--dim: no model has the free dimension 'length'"),
        ("--shape=image=1", "--shape: no model has the input 'image'"),
        ("--last=logits", "--last: no model has the output 'logits'"),
        ("--state=a=b", "--state 'a=b' joins no output to an input in any model"),
        ("--dim=c:batch=2", "method 'c': the model has no free dimension 'batch'; it has 'rows'"),
    ]:
        assert message in refusal("convert", *models, "-o", tmp_path / "out.pte", flag)


def test_samples_go_to_the_methods_that_take_them(tmp_path):
    models = named(tmp_path, a=layer("Relu"), b=layer("Tanh", name="z"))
    np.savez(tmp_path / "z.npz", z=normal(8, 256))
    np.savez(tmp_path / "q.npz", q=normal(8, 256))
    command = ["convert", *models, "-o", tmp_path / "out.pte", "--quantize=int8", "--calibrate"]
    made = report(*command, tmp_path / "z.npz")
    assert made["warnings"] == ["method 'a' is quantised without the samples"]
    [error] = made["output_errors"]
    assert 0 < error["relative_error"] < 0.05
    assert "q.npz: its arrays are not the inputs of any" in refusal(*command, tmp_path / "q.npz")


def test_text_metadata_of_each_model_is_kept(tmp_path):
    a, b = layer("Relu"), layer("Tanh")
    onnx.helper.set_model_props(a, {"author": "x", "task": "encode"})
    onnx.helper.set_model_props(b, {"author": "x", "task": "decode"})
    pteron("convert", *named(tmp_path, a=a, b=b), "-o", tmp_path / "out.pte")
    kept = {"author": "x", "task": "encode", "b/task": "decode"}
    assert report("dump", tmp_path / "out.pte")["metadata"] == kept


def test_a_path_may_hold_an_equals_sign(tmp_path):
    for name in ["lr=1.onnx", "1.onnx"]:
        onnx.save(layer("Relu", batch=len(name)), tmp_path / name)

    def methods(*arguments):
        result = attempt("convert", *arguments, "-o", "out.pte", cwd=tmp_path)
        assert result.returncode == 0, result.stderr
        return types_of(report("dump", tmp_path / "out.pte"))

    assert methods("lr=1.onnx") == {"forward": ["float32[9, 256]"]}
    assert methods("go=lr=1.onnx") == {"go": ["float32[9, 256]"]}
    assert methods("go=1.onnx") == {"go": ["float32[6, 256]"]}


def test_bad_lists_of_models(tmp_path):
    [a, b] = named(tmp_path, a=layer("Relu"), b=layer("Relu"))
    out = ["-o", tmp_path / "out.pte"]
    assert "needs a name for its method" in refusal("convert", a, b[2:], *out, status=2)
    assert "'a' is given twice" in refusal("convert", a, a, *out, status=2)
    assert "absent.onnx" in refusal("convert", a, "b=absent.onnx", *out)
    assert "would replace the model" in refusal("convert", a, b, "-o", b[2:])
    native = convert(layer("Relu"), tmp_path)
    assert "method 'b': it is already native" in refusal("convert", a, f"b={native}", *out)
