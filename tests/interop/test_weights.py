"""Files of weights, and swapping the weights of a program."""

import json

import gguf
import numpy as np
import pytest
import safetensors.numpy as safetensors

import stock
from harness import (
    assert_match,
    attempt,
    convert,
    corpus,
    input_flags,
    normal,
    parse_model,
    pteron,
    reference,
    refusal,
    report,
    run,
)

TENSORS = {
    "a.weight": normal(3, 5),
    "copy": normal(3, 5),
    "half": normal(7).astype(np.float16),
    "scalar": np.array(3),
    "empty": np.zeros((0, 2), np.int8),
    "mask": normal(4) > 0,
}


def contents(tensors):
    return {name: (array.dtype, array.shape, array.tobytes()) for name, array in tensors.items()}


def check_round_trip(source, expected, folder):
    pteron("convert", source, "-o", folder / "out.ptd")
    assert stock.deserialize_data(folder / "out.ptd") == {
        name: array.tobytes() for name, array in expected.items()
    }
    pteron("convert", folder / "out.ptd", "-o", folder / "back.safetensors")
    assert contents(safetensors.load_file(folder / "back.safetensors")) == contents(expected)
    pteron("diff", source, folder / "out.ptd")
    for path in [source, folder / "out.ptd"]:
        dump = report("dump", path)
        assert sum(dump["bytes"].values()) == dump["file_size"]
        assert {each["name"]: tuple(each["shape"]) for each in dump["tensors"]} == {
            name: array.shape for name, array in expected.items()
        }


@pytest.mark.parametrize("name", ["silero_vad_16k", "model2vec_f16", "model2vec_vocab_quantized"])
def test_corpus_safetensors(name, tmp_path):
    path = corpus(f"weights/{name}.safetensors")
    check_round_trip(path, safetensors.load_file(path), tmp_path)


def test_corpus_gguf_and_ptd(tmp_path):
    stories = corpus("weights/stories260k_f32_v1.gguf")
    dump = report("dump", stories)
    assert (
        len(dump["tensors"]),
        len(dump["metadata"]),
        dump["metadata"]["general.architecture"],
    ) == (48, 18, "llama")
    pteron("convert", stories, "-o", tmp_path / "out.ptd")
    assert all(
        data in stories.read_bytes()
        for data in stock.deserialize_data(tmp_path / "out.ptd").values()
    )
    dump = report("dump", corpus("weights/vocab_bert_bge.gguf"))
    assert (len(dump["tensors"]), len(json.loads(dump["metadata"]["tokenizer.ggml.tokens"]))) == (
        0,
        30522,
    )
    for name, count in [("et_linear_external", 2), ("et_xor_training", 4)]:
        dump = report("dump", corpus(f"pte/{name}.ptd"))
        assert (len(dump["tensors"]), sum(dump["bytes"].values())) == (count, dump["file_size"])


def test_sharded_safetensors(tmp_path):
    shard_of = {name: f"part{index % 2}.safetensors" for index, name in enumerate(TENSORS)}
    for shard in set(shard_of.values()):
        safetensors.save_file(
            {name: TENSORS[name] for name in TENSORS if shard_of[name] == shard}, tmp_path / shard
        )
    index = tmp_path / "model.safetensors.index.json"
    index.write_text(json.dumps({"weight_map": shard_of}))
    check_round_trip(index, TENSORS, tmp_path)
    for command in ["convert", "extract"]:
        assert "would replace" in refusal(command, index, "-o", tmp_path / "part0.safetensors")
    (tmp_path / "part1.safetensors").unlink()
    assert "part1.safetensors" in refusal("convert", index, "-o", tmp_path / "out.ptd")
    index.write_text(json.dumps({"weight_map": {"copy": "../part0.safetensors"}}))
    assert "../part0" in refusal("convert", index, "-o", tmp_path / "out.ptd")


def write_gguf(path, tensors, quantized=()):
    writer = gguf.GGUFWriter(path, "test")
    for name, array in tensors.items():
        kind = gguf.GGMLQuantizationType.Q4_0 if name in quantized else None
        writer.add_tensor(name, gguf.quantize(array, kind) if kind else array, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@pytest.mark.parametrize("version", [2, 3])
def test_gguf(version, tmp_path):
    tensors, path = (
        {"a": normal(2, 64), "b": normal(3, 32), "c": TENSORS["half"]},
        tmp_path / "in.gguf",
    )
    write_gguf(path, tensors)
    path.write_bytes(b"GGUF" + bytes([version]) + path.read_bytes()[5:])
    check_round_trip(path, tensors, tmp_path)
    write_gguf(path, tensors, quantized="ab")
    message = refusal("convert", path, "-o", tmp_path / "out.ptd")
    assert "'a': Q4_0[2, 64]" in message and "'b': Q4_0[3, 32]" in message


def test_diff_reports_the_largest_difference_of_a_tensor(tmp_path):
    safetensors.save_file(TENSORS, tmp_path / "a")
    safetensors.save_file(TENSORS | {"scalar": np.array(10), "new": np.array(1)}, tmp_path / "b")
    result = attempt("diff", tmp_path / "a", tmp_path / "b", "--json")
    found = {
        each["name"]: each["largest_difference"]
        for each in json.loads(result.stdout)["differences"]
    }
    assert (result.returncode, found) == (1, {"scalar": 7, "new": None})


def network(make, width=20):
    """Has a batch norm to fold, a scalar, and weights that may be equal, zero or one."""
    graph = """g (float[1, 4, 6, 6] x) => (float[1, n] y) {
        c = Conv(x, filter, shift)
        n = BatchNormalization(c, gamma, beta, mean, variance)
        p = GlobalAveragePool(n)
        f = Flatten(p)
        s = Mul(f, gain)
        a = MatMul(s, first)
        b = MatMul(s, second)
        m = Mul(a, b)
        y = Add(m, bias) }"""
    shapes = {
        "filter": (8, 4, 3, 3),
        "gain": (),
        "first": (8, width),
        "second": (8, width),
        "bias": (width,),
    }
    shapes |= dict.fromkeys(["shift", "gamma", "beta", "mean", "variance"], (8,))
    return parse_model(
        graph, **{name: make(shape, seed) for seed, (name, shape) in enumerate(shapes.items())}
    )


def trained(shape, seed):
    return np.abs(normal(*shape, seed=seed))


@pytest.mark.parametrize("fill", [0, 1])
def test_a_program_runs_with_the_data_of_another_conversion(fill, tmp_path):
    models = {
        "blank": network(lambda shape, _: np.full(shape, fill, np.float32)),
        "trained": network(trained),
    }
    for name, model in models.items():
        convert(model, tmp_path, "--external-weights", tmp_path / f"{name}.ptd", name=name)
    inputs = {"x": normal(1, 4, 6, 6)}
    for program, data in [("blank", "trained"), ("trained", "blank")]:
        ours = run(tmp_path / f"{program}.pte", inputs, "--data", tmp_path / f"{data}.ptd")
        assert_match(ours, reference(models[data]).run(None, inputs))


@pytest.mark.parametrize("width", [21, 40])
def test_data_that_does_not_fit_is_refused_by_name(width, tmp_path):
    program = convert(network(trained), tmp_path, "--external-weights", tmp_path / "own.ptd")
    convert(
        network(trained, width),
        tmp_path,
        "--external-weights",
        tmp_path / "other.ptd",
        name="other",
    )
    flags = input_flags([normal(1, 4, 6, 6)], tmp_path)
    assert "'first'" in refusal("run", program, "--data", tmp_path / "other.ptd", *flags)
    assert "--data" in refusal("run", program, *flags)
