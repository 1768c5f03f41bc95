"""Archives as people pass them on, and a catalogue of malformed ones."""

import copy
import struct
import warnings
import zipfile

import numpy as np
import pytest
import torch
from torch import nn

from archives import Members, save
from harness import convert, refusal, report

JSON = "models/model.json"


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 3), nn.ReLU())
    shapes = [{0: torch.export.Dim("batch", max=8)}]
    return save(model, [torch.randn(2, 4)], tmp_path_factory.mktemp("archive"), shapes)


def refused(path):
    message = refusal("convert", path, "-o", path.with_suffix(".pte"))
    assert path.name in message and not path.with_suffix(".pte").exists()
    return message


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize("folder", ["", "a b/", "../../ünï/x/"])
def test_an_archive_that_was_packed_again_gives_the_same_file(
    archive, compression, folder, tmp_path
):
    again = Members(archive).write(tmp_path / "again.zip", compression, folder)
    assert (
        convert(again, tmp_path).read_bytes() == convert(archive, tmp_path, name="b").read_bytes()
    )
    assert {path.name for path in tmp_path.iterdir()} == {"again.zip", "model.pte", "b.pte"}


def test_an_archive_without_checksums_converts(archive, tmp_path):
    torch.serialization.set_crc32_options(False)
    try:
        torch.export.save(torch.export.load(archive), tmp_path / "bare.pt2")
    finally:
        torch.serialization.set_crc32_options(True)
    assert (
        report("dump", convert(tmp_path / "bare.pt2", tmp_path))["methods"][0]["name"] == "forward"
    )


def test_a_flipped_bit_in_a_weight_is_found(archive, tmp_path):
    data = bytearray(archive.read_bytes())
    data[data.index(Members(archive)["data/weights/weight_0"]) + 9] ^= 1
    (tmp_path / "flipped.pt2").write_bytes(data)
    message = refused(tmp_path / "flipped.pt2")
    assert "tensor '0.weight': member 'data/weights/weight_0'" in message and "CRC" in message


def test_a_cut_archive_is_refused(archive, tmp_path):
    (tmp_path / "cut.pt2").write_bytes(archive.read_bytes()[:-1000])
    assert "cut off" in refused(tmp_path / "cut.pt2")


def test_pickles_get_advice(tmp_path):
    model = nn.Linear(2, 2)
    torch.save(model.state_dict(), tmp_path / "checkpoint.pt")
    torch.save(model.state_dict(), tmp_path / "legacy.pt", _use_new_zipfile_serialization=False)
    with zipfile.ZipFile(tmp_path / "script.pt", "w") as script:
        for name in ["data.pkl", "constants.pkl"]:
            script.writestr(f"script/{name}", b"\x80\x02).")
    for name, kind in [
        ("checkpoint", "checkpoint"),
        ("legacy", "pickle"),
        ("script", "TorchScript"),
    ]:
        message = refused(tmp_path / f"{name}.pt")
        assert kind in message and "torch.export.save" in message
    np.savez(tmp_path / "arrays.npz", x=np.ones(2))
    assert "NumPy arrays" in refused(tmp_path / "arrays.npz")


def put(*path_and_value):
    """An edit that sets what a path of attributes and keys leads to."""

    def edit(members):
        *path, last, value = path_and_value
        place = members
        for key in path:
            place = getattr(place, key) if place is members and hasattr(place, key) else place[key]
        place[last] = value

    return edit


def weight(*path_and_value):
    return put("weights", "0.weight", *path_and_value)


def size(formula):
    return put("graph", "tensor_values", "input", "sizes", 0, "as_expr", "expr_str", formula)


def nest(members):
    for _ in range(33):
        inner = {"as_graph": {"name": "g", "graph": copy.deepcopy(members.graph)}}
        members.graph["nodes"][0]["inputs"][0]["arg"] = inner


def fixed(*values):
    return [{"as_int": value} for value in values]


SYMBOL = "Symbol('s0')"
MALFORMED = {
    "no mark": (lambda m: m.pop("archive_format"), "no member 'archive_format'"),
    "other format": (put("archive_format", b"pt3"), "'pt3', not 'pt2'"),
    "newer archive": (put("archive_version", b"1"), "archive_version is '1'"),
    "big-endian": (put("byteorder", b"big"), "byte order is 'big'"),
    "no program": (lambda m: m.pop(JSON), "no exported program"),
    "two programs": (put("models/other.json", b"{}"), "2 programs"),
    "old weights": (put("data/weights/model.pt", b"\x80\x02"), "PyTorch 2.9 or later"),
    "subclass": (weight("use_pickle", True), "tensor '0.weight': it is pickled"),
    "newer schema": (put("program", "schema_version", "major", 9), "schema version is 9"),
    "not JSON": (put(JSON, b'{"a": '), "malformed at its byte"),
    "key twice": (put(JSON, b'{"a": 1, "a": 2}'), "the key 'a' twice"),
    "deep JSON": (put(JSON, b'{"a": ' + b"[" * 100000), "deeper than the limit of 256"),
    "deep graphs": (nest, "deeper than the limit of 32"),
    "no target": (put("graph", "nodes", 1, "target", None), 'node 1: "target" is missing'),
    "wrong type": (put("graph", "nodes", {}), "expected a list"),
    "no argument": (put("graph", "nodes", 0, "inputs", 1, "name", "w"), "weight is missing"),
    "unknown argument": (put("graph", "nodes", 0, "inputs", 2, "name", "b"), "argument 'b' is not"),
    "out of order": (lambda m: m.graph["nodes"].reverse(), "'linear' is used before it is defined"),
    "defined twice": (lambda m: m.graph["nodes"].append(m.graph["nodes"][1]), "defined twice"),
    "no type": (lambda m: m.graph["tensor_values"].pop("relu"), "no type for the tensor 'relu'"),
    "other shape": (put("graph", "tensor_values", "relu", "sizes", 1, {"as_int": 5}), "declares"),
    "short signature": (lambda m: m.graph["inputs"].pop(), "signature lists 3 values"),
    "hostile target": (put("graph", "nodes", 1, "target", "\x1b[2J"), "\\x1b[2J: 1 node"),
    "unlisted weight": (lambda m: m.weights.pop("0.bias"), "tensor '0.bias': the archive does not"),
    "path": (weight("path_name", "../../../../etc/passwd"), "it has no member"),
    "short weight": (put("data/weights/weight_0", bytes(47)), "do not fit its 47 bytes"),
    "empty weight": (put("data/weights/weight_0", b""), "meta device"),
    "far offset": (weight("tensor_meta", "storage_offset", {"as_int": 1}), "do not fit"),
    "negative offset": (weight("tensor_meta", "storage_offset", {"as_int": -1}), "do not fit"),
    "huge stride": (weight("tensor_meta", "strides", fixed(2**62, 1)), "do not fit"),
    "negative stride": (weight("tensor_meta", "strides", fixed(-4, 1)), "do not fit"),
    "few strides": (weight("tensor_meta", "strides", fixed(1)), "2 sizes and 1 stride"),
    "huge size": (weight("tensor_meta", "sizes", fixed(2**40, 2**40)), "limit"),
    "negative size": (weight("tensor_meta", "sizes", fixed(-3, 4)), "tensor '0.weight'"),
    "beyond int64": (weight("tensor_meta", "sizes", fixed(2**63, 4)), "limit of int64"),
    "dtype": (weight("tensor_meta", "dtype", 99), "dtype 99 is unknown"),
    "float8": (weight("tensor_meta", "dtype", 29), "float8"),
    "sparse": (weight("tensor_meta", "layout", 1), "sparse"),
    "bad formula": (size("Add(Integer(1), "), "is malformed at its letter"),
    "code as a formula": (size("__import__('os').system('true')"), "is malformed"),
    "deep formula": (size("Abs(" * 200 + SYMBOL + ")" * 200), "deeper than the limit of 100"),
    "long formula": (size("1" + "+1" * 40000), "above the limit of 65536"),
    "empty range": (
        put("program", "range_constraints", {"s": {"min_val": 5, "max_val": 3}}),
        "5 to 3",
    ),
    "false guard": (put("program", "guards_code", ["L['input'].size()[1] == 5"]), "only for sizes"),
}


@pytest.mark.parametrize("name", MALFORMED)
def test_a_malformed_archive_is_refused_with_its_cause(archive, name, tmp_path):
    edit, cause = MALFORMED[name]
    members = Members(archive)
    edit(members)
    assert cause in refused(members.write(tmp_path / "bad.pt2"))


def test_a_member_may_not_come_twice(archive, tmp_path):
    path = Members(archive).write(tmp_path / "twice.pt2")
    with zipfile.ZipFile(path, "a") as again, warnings.catch_warnings(action="ignore"):
        again.writestr("model/data/weights/weight_0", bytes(48))
    assert "weight_0' twice" in refused(path)


@pytest.mark.parametrize(
    ("member", "cause"),
    [(JSON, "limit of 100000000"), ("data/weights/weight_0", "inflates beyond")],
)
def test_a_bomb_is_refused_by_the_size_that_it_claims(archive, member, cause, tmp_path):
    path = Members(archive).write(tmp_path / "bomb.pt2", zipfile.ZIP_DEFLATED)
    data = bytearray(path.read_bytes())
    # In the central directory, the inflated size lies 22 bytes before the name.
    struct.pack_into("<I", data, data.rindex(f"model/{member}".encode()) - 22, 2**31)
    path.write_bytes(data)
    assert cause in refused(path)
