"""`convert` and the reports are the program's, with keywords for its flags."""

import json
import re
import tempfile

import numpy as np
import onnx
import pytest
import torch

import pteron
from harness import DIGITS, ROOT, assert_match, attempt, normal, parse_model, report
from test_manual import blocks

MODEL = DIGITS / "digits.onnx"
DECODER = """g (float[1, n, 2] x, float[1, past, 2] kept, float s) => (float[1, all, 2] y, float[1, all, 2] new) {
    new = Concat<axis = 1>(kept, x)
    y = Mul(new, s)
}"""  # noqa: E501


def assert_as_the_program(model, keywords, flags, folder):
    ours = pteron.convert(model, folder / "ours.pte", **keywords)
    assert ours == report("convert", model, "-o", folder / "theirs.pte", *flags)
    assert (folder / "ours.pte").read_bytes() == (folder / "theirs.pte").read_bytes()


@pytest.mark.parametrize(
    ("keywords", "flags"),
    [
        ({}, ""),
        (
            {"threads": 2, "align": 4096, "optimize": False},
            "--threads 2 --align 4096 --no-optimize",
        ),
        ({"backend": "xnnpack", "dims": {"batch": (1, 4)}}, "--backend xnnpack --dim batch=1:4"),
        ({"dims": {"batch": np.int64(3)}}, "--dim batch=3"),
        ({"shapes": {"image": (2, 1, 8, 8)}}, "--shape image=2,1,8,8"),
        (
            {"quantize": "int4", "group_size": 64, "keep": "2.*"},
            "--quantize int4 --group-size 64 --keep 2.*",
        ),
    ],
)
def test_keywords_are_the_flags(keywords, flags, tmp_path):
    assert_as_the_program(MODEL, keywords, flags.split(), tmp_path)


def test_state_and_constants_are_the_flags(tmp_path):
    onnx.save(parse_model(DECODER), tmp_path / "decoder.onnx")
    np.save(tmp_path / "s.npy", 2.0)
    keywords = {"states": {"new": "kept"}, "cache": "fp16", "last": "y", "constants": {"s": 2.0}}
    flags = ["--state=new=kept", "--cache=fp16", "--last=y", f"--const=s={tmp_path}/s.npy"]
    assert_as_the_program(tmp_path / "decoder.onnx", keywords, flags, tmp_path)


def test_samples_are_mappings_or_files(tmp_path):
    images, path = np.abs(normal(16, 1, 8, 8)), tmp_path / "sample.npz"
    np.savez(path, image=images)
    for sample in [path, {"image": images}, [{"image": torch.from_numpy(images)}]]:
        keywords = {"quantize": "int8", "calibrate": sample}
        assert_as_the_program(MODEL, keywords, ["--quantize=int8", "--calibrate", path], tmp_path)


def test_a_model_may_be_in_memory(digits, tmp_path):
    for model in [MODEL.read_bytes(), onnx.load(MODEL)]:
        pteron.convert(model, tmp_path / "model.pte")
        assert (tmp_path / "model.pte").read_bytes() == digits.read_bytes()


def test_an_exported_program_converts(tmp_path):
    module = torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.GELU()).eval()
    shapes = ({0: torch.export.Dim("batch")},)
    exported = torch.export.export(module, (torch.ones(2, 4),), dynamic_shapes=shapes)
    pteron.convert(exported, tmp_path / "model.pte")
    x = torch.from_numpy(normal(5, 4))
    outputs = pteron.load(tmp_path / "model.pte").run(x)
    assert_match([*outputs.values()], [module(x).detach().numpy()])
    with pytest.raises(TypeError, match=r"call torch.export.export"):
        pteron.convert(module, tmp_path / "model.pte")


def test_the_manuals_example_with_pytorch_runs(tmp_path, monkeypatch, capsys):
    (code,) = (each for each in blocks(ROOT / "docs/python.md", "python") if "import torch" in each)
    monkeypatch.chdir(tmp_path)
    exec(code, {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"  # (.*)", code)


def test_methods_and_attachments(seven, tmp_path):
    methods = {"classify": MODEL, "negate": parse_model("g (float x) => (float y) { y = Neg(x) }")}
    attachments = {"labels": b"0123456789", "seven.npy": DIGITS / "seven.npy"}
    made = pteron.convert(methods, tmp_path / "model.pte", attachments=attachments)
    assert [each["name"] for each in made["methods"]] == list(methods)
    program = pteron.Program(tmp_path / "model.pte")
    assert pteron.Session(program, "classify").run(seven)["probabilities"].argmax() == 7
    assert pteron.Session(program, "negate").run(2)["y"] == -2
    assert program.attachments == attachments | {"seven.npy": (DIGITS / "seven.npy").read_bytes()}
    assert "other" not in program.attachments


def test_a_warning_is_raised_and_reported(tmp_path):
    with pytest.warns(UserWarning, match="no state is a cache") as caught:
        made = pteron.convert(MODEL, tmp_path / "model.pte", cache="fp16")
    assert made["warnings"] == [str(each.message) for each in caught]
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("model", "keywords", "error", "message"),
    [
        (
            MODEL,
            {"quantize": "int3"},
            pteron.InvalidError,
            "quantize: expected fp16, .* not 'int3'",
        ),
        (MODEL, {"threads": -1}, pteron.InvalidError, "threads: -1 is out of range"),
        (MODEL, {"threads": 5000}, pteron.InvalidError, "5000"),
        (MODEL, {"align": 3}, pteron.InvalidError, "power of two"),
        (MODEL, {"dims": {"size": 1}}, pteron.InvalidError, "no free dimension 'size'"),
        (MODEL, {"dims": {"batch": (3, 1)}}, pteron.InvalidError, "from 3 to 1"),
        (MODEL, {"dims": {"batch": 1.5}}, TypeError, "float"),
        (MODEL, {"shapes": {"image": [-1, 1, 8, 8]}}, pteron.InvalidError, "shapes: -1"),
        (MODEL.read_bytes()[:999], {}, pteron.InvalidError, "^<bytes>: .*cut off"),
        (
            parse_model("g (float x) => (float y) { y = Odd(x) }"),
            {},
            pteron.UnsupportedError,
            "(?s)^<ModelProto>: .*Odd",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_leaves_no_file(model, keywords, error, message, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(error, match=message):
        pteron.convert(model, tmp_path / "model.pte", **keywords)
    assert list(tmp_path.iterdir()) == []


def test_reports_are_the_programs_json(digits, tmp_path):
    other = tmp_path / "other.pte"
    pteron.convert(MODEL, other, quantize="fp16")
    for ours, *command in [
        (pteron.dump(digits, instructions=True), "dump", digits, "--instructions"),
        (pteron.verify(digits), "verify", digits),
        (pteron.verify(digits, target="portable"), "verify", digits, "--target=portable"),
        (pteron.verify(MODEL), "verify", MODEL),
        (pteron.diff(digits, other), "diff", digits, other),
    ]:
        assert ours == json.loads(attempt(*command, "--json").stdout)
