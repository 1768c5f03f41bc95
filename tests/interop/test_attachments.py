"""Files that travel inside a program."""

import numpy as np
import pytest
from executorch.exir._serialize._program import deserialize_pte_binary

import stock
from harness import DIGITS, assert_match, attempt, convert, pteron, refusal, report, run

LABELS = "zéro\nun\ndeux\n".encode()
TOKENS = bytes(range(256)) * 40


@pytest.fixture
def flags(tmp_path):
    (tmp_path / "labels.txt").write_bytes(LABELS)
    (tmp_path / "a=b").write_bytes(TOKENS)
    return [f"--attach=labels.txt={tmp_path}/labels.txt", f"--attach=../tokens={tmp_path}/a=b"]


def attached(path):
    """As stock ExecuTorch reads them."""
    store = deserialize_pte_binary(path.read_bytes()).named_data
    found = {key: bytes(store.buffers[each.buffer_index]) for key, each in store.pte_data.items()}
    listed = report("dump", path)["attachments"]
    assert all(each["size"] == len(found[each["name"]]) for each in listed)
    return {each["name"]: found[each["name"]] for each in listed}


@pytest.mark.parametrize("backend", ["native", "portable", "xnnpack"])
def test_attachments_stay_in_the_program_through_each_rewrite(backend, flags, tmp_path):
    both = {"labels.txt": LABELS, "../tokens": TOKENS}
    data = tmp_path / "weights.ptd"
    path = convert(DIGITS / "digits.onnx", tmp_path, "--backend", backend, "--dim=batch=1", *flags)
    assert attached(path) == both
    assert "\nattachments\n  ../tokens" in pteron("dump", path)
    bare, whole = tmp_path / "bare.pte", tmp_path / "whole.pte"
    pteron("repack", path, "-o", bare, "--external-weights", data)
    pteron("repack", bare, "-o", whole, "--data", data)
    assert attached(bare) == attached(whole) == both
    assert not both.keys() & stock.deserialize_data(data).keys()
    pteron("verify", whole)
    assert pteron("diff", path, whole) == "no differences\n"
    if backend != "native":
        image = [np.load(DIGITS / "seven.npy")]
        assert_match(stock.run(path, image), run(path, image))
        assert attached(convert(path, tmp_path, name="fast")) == both


def test_extract_gives_the_bytes_back_under_safe_names(flags, tmp_path):
    path = convert(DIGITS / "digits.onnx", tmp_path, *flags)
    pteron("extract", path, "-o", tmp_path / "tokens.model", "--name", "../tokens")
    assert (tmp_path / "tokens.model").read_bytes() == TOKENS
    pteron("extract", path, "-o", tmp_path / "all")
    others = {each.name: each for each in (tmp_path / "all").iterdir() if each.suffix != ".npy"}
    assert {name: each.read_bytes() for name, each in others.items()} == {
        "labels.txt": LABELS,
        "_._tokens": TOKENS,
    }


def test_repack_adds_replaces_and_removes(flags, tmp_path):
    plain = convert(DIGITS / "digits.onnx", tmp_path)
    path, other = tmp_path / "with.pte", tmp_path / "other.pte"
    pteron("repack", plain, "-o", path, *flags)
    pteron("repack", path, "-o", other, f"--attach=labels.txt={tmp_path}/a=b", "--detach=../tokens")
    assert attached(other) == {"labels.txt": TOKENS}
    changes = attempt("diff", path, other)
    assert changes.returncode == 1
    assert "labels.txt" in changes.stdout
    assert "../tokens" in changes.stdout
    pteron("repack", other, "-o", other, "--detach=labels.txt")
    assert other.read_bytes() == plain.read_bytes()
    path.write_bytes(path.read_bytes().replace(LABELS, LABELS.upper()))
    assert "checksum" in refusal("verify", path)


def test_bad_attachments(flags, tmp_path):
    labels, out = tmp_path / "labels.txt", tmp_path / "out.pte"
    command = ["convert", DIGITS / "digits.onnx", "-o", out]
    assert "expected NAME=FILE" in refusal(*command, "--attach", labels, status=2)
    assert "is given twice" in refusal(*command, flags[0], flags[0], status=2)
    assert "absent.txt" in refusal(*command, "--attach=a=absent.txt")
    assert "cannot be named 'pteron.notes'" in refusal(*command, f"--attach=pteron.notes={labels}")
    assert "has the name of a weight" in refusal(*command, f"--attach=6.bias={labels}")
    assert not out.exists()
    assert "would replace the attachment" in refusal(*command[:-1], labels, flags[0])
    assert labels.read_bytes() == LABELS
    pteron(*command)
    assert "there is no attachment 'a'" in refusal("repack", out, "-o", out, "--detach=a")
