"""dump, verify, diff, repack and extract on files that we wrote."""

import json
import os
import pty
import subprocess
from html.parser import HTMLParser

import numpy as np
import onnx
import pytest

import stock
from browser import rendered
from harness import (
    PROGRAM,
    assert_identical,
    attempt,
    convert,
    normal,
    parse_model,
    pteron,
    refusal,
    report,
    run,
)

HOSTILE = "<script>document.title='run'</script><img src=x>\x1b[2J\n../../up"
WEIGHTS, BIAS, X = normal(24, 40), normal(40), normal(3, 24)


def layer(weights=WEIGHTS, name="w", activation="Relu"):
    graph = f"g (float[n, 24] x) => (float[n, 40] y) {{ h = Gemm(x, w, b) y = {activation}(h) }}"
    model = parse_model(graph, w=weights, b=BIAS)
    model.graph.initializer[0].name = model.graph.node[0].input[1] = name
    return model


def differences(first, second):
    result = attempt("diff", first, second, "--json")
    assert result.returncode == 1, result.stderr
    return {each["kind"]: each for each in json.loads(result.stdout)["differences"]}


def test_dump_has_the_keys_of_the_contract_and_looks_inside_the_delegate(tmp_path):
    program = convert(layer(), tmp_path, "--threads", 3)
    dump = report("dump", program)
    assert dump["file_size"] == sum(dump["bytes"].values()) == program.stat().st_size
    assert dump["threads"] == 3
    [method] = dump["methods"]
    assert (method["name"], method["operators"]) == ("forward", [])
    assert [(each["name"], each["shape"]) for each in method["inputs"] + method["outputs"]] == [
        ("x", ["n", 24]),
        ("y", ["n", 40]),
    ]
    [delegate] = method["delegates"]
    assert (delegate["id"], delegate["operators"]) == (
        "PteronBackend",
        [{"name": "pteron::linear", "count": 1}],
    )
    assert delegate["size"] == len(stock.deserialize(program).backend_delegate_data[0].data)


def test_names_stay_text_in_the_terminal_and_the_json(tmp_path):
    program = convert(layer(name=HOSTILE), tmp_path)
    for flags in [[], ["--instructions"], ["--json", "--instructions"]]:
        assert "\x1b" not in pteron("dump", program, *flags)
    assert HOSTILE in [each["name"] for each in report("dump", program)["tensors"]]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append((self.lasttag, data))


def test_the_page_works_in_chromium_and_runs_no_name(tmp_path):
    page = tmp_path / "page.html"
    pteron("dump", convert(layer(name=HOSTILE), tmp_path, "--dim", "n=2"), "--html", page)
    search = """const field = document.querySelector('input');
        field.value = 'SCRIPT'; field.dispatchEvent(new Event('input'));"""
    page.write_text(page.read_text().replace("</body>", f"<script>{search}</script></body>"))
    shown = Page(rendered(page))
    assert [tag for tag, _ in shown.tags if tag in ("script", "img")] == ["script"] * 3
    assert ("title", "run") not in shown.texts
    assert ("td", HOSTILE) in shown.texts
    assert ("td", "float32[40]") not in shown.texts
    titles = [attributes.get("title", "") for _, attributes in shown.tags]
    assert any(title.startswith(HOSTILE) for title in titles)
    assert any("steps 0 to" in title for title in titles)


def test_a_flipped_bit_in_a_program_or_its_data_fails_verify_and_repack(tmp_path):
    data = tmp_path / "model.ptd"
    program = convert(layer(), tmp_path, "--external-weights", data)
    for path in [program, data]:
        whole = path.read_bytes()
        for position in [0, 5, 8, 12, 16, 24, 32, 39, *range(72, len(whole), 97), len(whole) - 1]:
            damaged = bytearray(whole)
            damaged[position] ^= 1 << position % 8
            path.write_bytes(damaged)
            assert str(path) in refusal("verify", program, "--data", data)
        assert "checksum" in refusal("repack", path, "-o", tmp_path / "out")
        path.write_bytes(whole)


def test_diff_names_each_kind_of_difference(tmp_path):
    original = convert(layer(), tmp_path)
    nudged = WEIGHTS.copy()
    nudged[5, 33] += 0.5
    [weight] = differences(original, convert(layer(nudged), tmp_path, name="b")).values()
    assert (weight["name"], weight["largest_difference"]) == ("w", pytest.approx(0.5))
    assert list(differences(original, convert(layer(activation="Tanh"), tmp_path, name="c"))) == [
        "instructions"
    ]
    assert "signature" in differences(
        original, convert(layer(), tmp_path, "--dim", "n=1:9", name="d")
    )
    pteron("repack", original, "-o", tmp_path / "e.pte", "--threads", 2, "--set", "k=1")
    assert list(differences(original, tmp_path / "e.pte")) == ["threads", "metadata"]


def test_repack_sets_and_removes_metadata_in_place(tmp_path):
    program = convert(layer(), tmp_path, "--threads", 2)
    values = {
        "int": "-7",
        "real": "0.5",
        "flag": "true",
        "text": "a=b",
        "list": "[1, 2]",
        "digits": '"12"',
    }
    pteron(
        "repack", program, "-o", program, *(f"--set={key}={value}" for key, value in values.items())
    )
    pteron("repack", program, "-o", program, "--unset", "real", "--set", "int=8")
    dump = report("dump", program)
    assert dump["metadata"] == {
        "int": 8,
        "flag": True,
        "text": "a=b",
        "list": [1, 2],
        "digits": "12",
    }
    assert dump["threads"] == 2
    assert stock.run(program, [], "list") == [1, 2]
    assert "not metadata" in refusal("repack", program, "-o", program, "--set", "forward=1")
    assert "'absent'" in refusal("repack", program, "-o", program, "--unset", "absent")


@pytest.mark.parametrize("backend", ["native", "xnnpack", "portable"])
def test_the_metadata_of_a_model_stays_with_its_program(backend, tmp_path):
    model, page = layer(), tmp_path / "page.html"
    metadata = {"rate": "16000", "forward": "", "names": "['猫', '<b>']"}
    onnx.helper.set_model_props(model, metadata)
    program = convert(model, tmp_path, "--backend", backend, "--dim=n=3")
    if backend != "native":
        stock.run(program, [X])
        program = convert(program, tmp_path, name="lifted")
    pteron("repack", program, "-o", program, "--external-weights", tmp_path / "w.ptd")
    assert report("dump", program)["metadata"] == metadata
    assert "['猫', '<b>']" in pteron("dump", program, "--html", page, "--instructions")
    assert '"rate": "16000"' in page.read_text()
    pteron("repack", program, "-o", tmp_path / "edited", "--set=rate=8000", "--unset=names")
    assert report("dump", tmp_path / "edited")["metadata"] == {"rate": 8000, "forward": ""}
    assert list(differences(program, tmp_path / "edited")) == ["metadata"]


def test_native_weights_move_out_and_back_in(tmp_path):
    program, moved, data = convert(layer(), tmp_path), tmp_path / "moved.pte", tmp_path / "w.ptd"
    pteron("repack", program, "-o", moved, "--external-weights", data)
    assert set(stock.deserialize_data(data)) == {"w", "b"}
    assert_identical(run(moved, [X], "--data", data), run(program, [X]))
    pteron("repack", moved, "-o", moved, "--data", data)
    assert moved.read_bytes() == program.read_bytes()


def test_a_running_program_can_be_repacked_onto_itself(tmp_path):
    program = convert(layer(), tmp_path)
    with subprocess.Popen(
        [PROGRAM, "bench", program, "--runs", "300000"], stdout=subprocess.DEVNULL
    ) as running:
        repacks = 0
        while running.poll() is None:
            pteron("repack", program, "-o", program, "--align", 128 << repacks % 8)
            repacks += 1
    assert repacks > 1
    assert running.returncode == 0


def test_extract_unpacks_and_keeps_every_name_inside_the_folder(tmp_path):
    program = convert(layer(name=HOSTILE), tmp_path)
    folder = tmp_path / "a/b/out"
    pteron("extract", program, "-o", folder)
    files = sorted(tmp_path.rglob("*.npy"))
    assert [file.parent for file in files] == [folder, folder]
    assert_identical([np.load(file) for file in files], [WEIGHTS.T, BIAS])
    pteron("extract", program, "-o", tmp_path / "one.npy", "--name", "b")
    assert_identical([np.load(tmp_path / "one.npy")], [BIAS])
    assert "'absent'" in refusal("extract", program, "-o", folder, "--name", "absent")
    assert "1 delegate" in refusal("extract", program, "-o", folder, "--delegate", 1)


@pytest.mark.parametrize("no_color", ["", "1"])
def test_colour_needs_a_terminal_and_honours_no_color(no_color):
    ours, theirs = pty.openpty()
    subprocess.run(
        [PROGRAM, "dump", "absent"], stderr=theirs, env={"TERM": "xterm", "NO_COLOR": no_color}
    )
    assert (b"\x1b[" in os.read(ours, 1000)) == (not no_color)
    assert "\x1b[" not in refusal("dump", "absent")
