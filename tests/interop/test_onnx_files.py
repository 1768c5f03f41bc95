"""ONNX files as they come, and the flags that shape a conversion."""

import os
import re

import numpy as np
import onnx
import pytest

import stock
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
    run,
)

GRAPH = "g (float[n, 4] x) => (float[n, 3] y) { h = MatMul(x, w) r = Relu(h) y = Neg(r) }"
W, X = normal(4, 3), {"x": normal(2, 4)}


def unsorted(model):
    model.graph.node.reverse()


def weights_as_inputs(model):
    model.graph.input.append(onnx.helper.make_tensor_value_info("w", 1, [4, 3]))


def typed_constant_node(model):
    model.graph.initializer.pop()
    model.graph.node.insert(
        0,
        onnx.helper.make_node(
            "Constant", [], ["w"], value=onnx.helper.make_tensor("", 1, [4, 3], W.ravel())
        ),
    )


def unnamed_dimension(model):
    model.graph.input[0].type.tensor_type.shape.dim[0].Clear()


def negative_dimension(model):
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = -1


def unused_import(model):
    model.opset_import.append(onnx.helper.make_opsetid("com.example", 7))


@pytest.mark.parametrize(
    "change",
    [
        unsorted,
        weights_as_inputs,
        typed_constant_node,
        unnamed_dimension,
        negative_dimension,
        unused_import,
    ],
)
def test_a_quirk_does_not_matter(change, tmp_path):
    model = parse_model(GRAPH, w=W)
    expected = reference(model).run(None, X)
    change(model)
    assert_match(run(convert(model, tmp_path), X), expected)


def save_with_external_data(folder):
    folder.mkdir(parents=True)
    onnx.save(
        parse_model(GRAPH, w=W),
        folder / "model.onnx",
        save_as_external_data=True,
        location="data",
        size_threshold=0,
    )
    return folder / "model.onnx"


def test_the_symlinked_hugging_face_cache(tmp_path):
    model = save_with_external_data(tmp_path / "snapshots/abc/onnx")
    (tmp_path / "blobs").mkdir()
    for index, path in enumerate([model, model.with_name("data")]):
        path.rename(tmp_path / f"blobs/{index}")
        path.symlink_to(f"../../../blobs/{index}")
    assert_match(run(convert(model, tmp_path), X), [-np.maximum(X["x"] @ W, 0)])


def test_no_output_replaces_the_external_data(tmp_path):
    model = save_with_external_data(tmp_path / "model")
    data = model.with_name("data")
    for flags in [["-o", data], ["-o", tmp_path / "out.pte", "--external-weights", data]]:
        assert "would replace the model's weights" in refusal("convert", model, *flags)
    assert data.read_bytes() == W.tobytes()


def test_external_data_that_is_cut_missing_or_outside_the_folder(tmp_path):
    path, output = save_with_external_data(tmp_path / "model"), tmp_path / "out.pte"
    (tmp_path / "outside").write_bytes(W.tobytes())
    os.truncate(path.with_name("data"), 10)
    assert re.search("'w'.*data", refusal("convert", path, "-o", output))
    path.with_name("data").unlink()
    assert re.search("'w'.*data is missing", refusal("convert", path, "-o", output))
    for location in ["../outside", str(tmp_path / "outside")]:
        model = onnx.load(path, load_external_data=False)
        model.graph.initializer[0].external_data[0].value = location
        path.write_bytes(model.SerializeToString())
        assert "folder" in refusal("convert", path, "-o", output)


def refusal_of(model, folder, *flags):
    onnx.save(model, folder / "model.onnx")
    return refusal("convert", folder / "model.onnx", "-o", folder / "out.pte", *flags)


def test_a_cycle_an_old_opset_and_all_unsupported_operators_are_named(tmp_path):
    assert "cycle" in refusal_of(
        parse_model("g (float[2] x) => (float[2] y) { a = Add(x, y) y = Neg(a) }"), tmp_path
    )
    assert re.search("opset 6", refusal_of(parse_model(GRAPH, 6, w=W), tmp_path))
    model = parse_model(
        "g (float[2, 2] x) => (float y) { a = Odd(x) b = com.example.Even(a) y = Odd(b) }"
    )
    for node, name in zip(model.graph.node, ["one", "two", "three"], strict=True):
        node.name = name
    message = refusal_of(model, tmp_path)
    assert all(word in message for word in ["Odd", "Even", "'one'", "'two'", "'three'"])


def test_dimensions_can_be_free_bounded_or_fixed(tmp_path):
    model = parse_model(GRAPH, w=W)
    assert run(convert(model, tmp_path), [normal(0, 4)])[0].shape == (0, 3)
    for flag, allowed in [("--dim=n=2:3", [2, 3]), ("--dim=n=3", [3]), ("--shape=x=2,4", [2])]:
        program = convert(model, tmp_path, flag)
        works = [
            n
            for n in range(5)
            if attempt("run", program, *input_flags([normal(n, 4)], tmp_path)).returncode == 0
        ]
        assert works == allowed
    assert "'m'" in refusal_of(model, tmp_path, "--dim=m=1")
    assert "'z'" in refusal_of(model, tmp_path, "--shape=z=1")


def test_sizes_do_not_grow_through_a_chain_of_reshapes(tmp_path):
    layer = "s{i} = Shape(x{i}) f{i} = Flatten<axis=0>(x{i}) x{j} = Reshape(f{i}, s{i})"
    layers = " ".join(layer.format(i=i, j=i + 1) for i in range(12))
    graph = f"""g (float[1, a] x, float[1, b] p, float[c] q) => (float[1, n] x12) {{
        start = Shape(q) cut = Slice(p, start, end, axis) x0 = Add(x, cut) {layers} }}"""
    convert(parse_model(graph, end=np.array([2**62]), axis=np.array([1])), tmp_path)
    said = pteron("convert", tmp_path / "model.onnx", "-o", tmp_path / "out.pte")
    assert "float32[1, broadcast(a, b - min(b, c))]" in said


def test_a_shape_subgraph_becomes_expressions_that_stats_reports(tmp_path):
    model = parse_model(
        """g (float[a, b, 6] x) => (float[p, q] y) {
        s = Shape(x) n = ReduceProd(s) h = Div(n, two)
        t = Concat<axis=0>(h, two) y = Reshape(x, t) }""",
        two=np.array([2]),
    )
    program = convert(model, tmp_path)
    stats = pteron("convert", tmp_path / "model.onnx", "-o", program, "--stats")
    assert "float32[3*a*b, 2]" in stats and "symbolic expression" in stats and "import" in stats
    inputs = {"x": normal(5, 7, 6)}
    assert_match(run(program, inputs), reference(model).run(None, inputs))


@pytest.mark.parametrize("backend", ["native", "portable"])
@pytest.mark.parametrize("mode", ["reflect", "edge", "wrap"])
@pytest.mark.parametrize("pads", [(5, 3), (0, 4), (2, 0), (-3, 2)])
def test_padding_a_long_axis_stores_only_its_margins(backend, mode, pads, tmp_path):
    model = parse_model(
        f'g (float[2, 50000] x) => (float[2, m] y) {{ y = Pad <mode = "{mode}"> (x, pads) }}',
        opset=19,
        pads=np.array([0, pads[0], 0, pads[1]]),
    )
    inputs = {"x": normal(2, 50000)}
    program = convert(model, tmp_path, "--backend", backend)
    assert program.stat().st_size < 50000
    actual = run(program, inputs) if backend == "native" else stock.run(program, [inputs["x"]])
    assert_match(actual, reference(model).run(None, inputs))


@pytest.mark.parametrize("outputs", [1, 3, 8])
@pytest.mark.parametrize("operator", ["Conv", "Gemm <transB = 1>"])
def test_a_layer_with_few_outputs_does_not_grow_the_file(operator, outputs, tmp_path):
    is_conv = operator == "Conv"
    weights = (normal(outputs, 900, 5) if is_conv else normal(outputs, 4500)) / 64
    x = normal(2, 900, 11) if is_conv else normal(5, 4500)
    model = parse_model(
        f"g (float{list(x.shape)} x) => (float[{'a, b, c' if is_conv else 'a, b'}] y)"
        f"{{ y = {operator} (x, w) }}",
        w=weights,
    )
    program = convert(model, tmp_path)
    assert program.stat().st_size < 1.25 * weights.nbytes
    assert_match(run(program, {"x": x}), reference(model).run(None, {"x": x}))
