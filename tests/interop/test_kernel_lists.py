"""`pteron kernels`. scripts/test-package builds a runtime from such a list."""

import re
import subprocess

import pytest

from harness import ROOT, pteron, refusal, report

DATA = ROOT / "tests/data"
OPERATOR = re.compile(r"\b(?:aten|native|quantized|llama)::k[A-Z]\w+")


def listed(*arguments):
    return pteron("kernels", *arguments).splitlines()


def test_a_native_file_needs_its_operators_and_no_others():
    path = DATA / "0.1/digits-native.pte"
    [delegate] = report("dump", path)["methods"][0]["delegates"]
    assert listed(path) == sorted(each["name"] for each in delegate["operators"])


def test_a_kernel_brings_those_that_it_calls():
    names = listed(DATA / "0.1/small-portable.pte")
    assert {"aten::convolution.out", "pteron::convolution", "aten::_to_copy.out"} <= set(names)
    assert "pteron::attention" not in names


def test_only_stock_files_need_the_parts_that_read_them():
    parts = {"native": set(), "portable": {"stock"}, "xnnpack": {"stock", "xnnpack"}}
    for backend, expected in parts.items():
        assert set(listed(DATA / f"0.1/small-{backend}.pte")) & {"stock", "xnnpack"} == expected


def test_several_files_give_one_list(tmp_path):
    paths = [DATA / "0.2/int4-xnnpack.pte", DATA / "0.1/varied-native.pte"]
    pteron("kernels", *paths, "-o", tmp_path / "list")
    expected = sorted({name for path in paths for name in listed(path)})
    assert (tmp_path / "list").read_text().splitlines() == expected
    assert "pteron::block_linear" in expected


def test_only_xnnpack_needs_its_data_file():
    for backend in ["native", "portable", "xnnpack"]:
        stem = DATA / f"0.1/small-{backend}"
        data = ["--data", f"{stem}-external.ptd"] if backend == "xnnpack" else []
        assert listed(f"{stem}-external.pte", *data) == listed(f"{stem}.pte")
    assert "small-xnnpack-external.pte" in refusal("kernels", f"{stem}-external.pte")


def test_it_refuses_weights_and_spares_its_input(tmp_path):
    assert "only weights" in refusal("kernels", DATA / "samples/two.ptd")
    copy = tmp_path / "model.pte"
    copy.write_bytes((DATA / "samples/native.pte").read_bytes())
    assert "would replace" in refusal("kernels", copy, "-o", copy)


def read_by_the_build(content, folder):
    (folder / "list").write_bytes(content)
    script = folder / "show.cmake"
    script.write_text(f'include("{ROOT}/kernels/read_list.cmake")\nmessage("${{names}}")')
    command = ["cmake", f"-DPTERON_KERNELS={folder / 'list'}", "-P", script]
    return " ".join(subprocess.run(command, capture_output=True, text=True).stderr.split())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_the_build_reads_a_list_as_editors_save_it(encoding, tmp_path):
    text = "aten::mean.out \r\n# für [one; app\r\n\r\n\tpteron::linear # why\r\nstock"
    names = read_by_the_build(text.encode(encoding), tmp_path)
    assert names == "aten::mean.out pteron::linear stock"


def test_the_build_refuses_what_is_no_list(tmp_path):
    assert "names no kernel" in read_by_the_build(b"# none\n", tmp_path)
    assert "a kernel: a, b" in read_by_the_build(b"stock\na, b\n", tmp_path)


def sources_that_call_kernels():
    texts = {path: path.read_text() for path in (ROOT / "kernels").rglob("*.cc")}
    return [
        path
        for path, text in texts.items()
        if "kLinked<" in text and re.search(r'steps\.h"|score_edits\.h"|KernelOf\(', text)
    ]


@pytest.mark.parametrize("path", sources_that_call_kernels(), ids=lambda path: path.name)
def test_a_file_of_kernels_lists_every_operator_that_it_names(path):
    """One that is left out would be missing from a cut-down runtime, and nowhere else."""
    text = path.read_text()
    [parts] = re.findall(r"k\w+Parts =(.*?\));\n\n", text, re.DOTALL)
    body = re.sub(r"PTERON_KERNEL\(\s*\w+::\w+", "", text.replace(parts, ""))
    helpers = ["core/steps"] + [
        name for name in ["aten/complex_steps", "native/score_edits"] if f"{name}.h" in text
    ]
    body += "".join((ROOT / f"kernels/{name}.cc").read_text() for name in helpers)
    definitions = "".join(each.read_text() for each in (ROOT / "ops").glob("*.h"))
    operators = set(re.findall(r"PTERON_OPERATOR\((\w+)|Operator<\w+>\s+k(\w+)", definitions))
    defined = {f"k{first or second}" for first, second in operators}
    named = {name for name in OPERATOR.findall(body) if name.split("::")[1] in defined}
    if "kMaskOperators" in parts:
        parts += (ROOT / "ops/masked_attention.h").read_text()
    # A complex form that calls its own operator finds that listed already.
    own = {name for name in named if path.name == "complex.cc" and re.search(r"Pad\dd", name)}
    assert named
    assert named - own - set(OPERATOR.findall(parts)) == set()
