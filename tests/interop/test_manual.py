"""The manual's commands work, its code is that of the examples, and its tables are current."""

import json
import os
import re
import shutil
import subprocess

import pytest
from safetensors.numpy import save_file

from harness import DIGITS, PROGRAM, ROOT, normal, pteron, report

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "console")], ids=lambda page: page.name
)
def test_each_command_succeeds_and_prints_what_is_shown(page, tmp_path):
    for name in ["digits.onnx", "seven.npy"]:
        shutil.copy(DIGITS / name, tmp_path)
    save_file({"w": normal(2, 3)}, tmp_path / "model.safetensors")
    environment = os.environ | {"PATH": f"{PROGRAM.resolve().parent}:{os.environ['PATH']}"}
    for command, shown in re.findall(
        r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", "".join(blocks(page, "console")), re.MULTILINE
    ):
        result = subprocess.run(
            command, shell=True, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert result.returncode == 0, command + result.stderr
        assert not shown or result.stdout == shown, command


def test_code_is_quoted_from_the_sources():
    sources = "".join(
        path.read_text()
        for folder in ["examples", "ops", "kernels", "converter", "tests/converter"]
        for pattern in ["*.c*", "*.h", "*.kt"]
        for path in (ROOT / folder).rglob(pattern)
    )
    quoted = [
        block
        for page in PAGES
        for language in ["cpp", "c", "kotlin"]
        for block in blocks(page, language)
    ]
    assert quoted
    for block in quoted:
        assert "".join(block.split()) in "".join(sources.split())


def test_links_lead_to_files():
    for page in PAGES:
        for target in re.findall(r"\[[^]&]+\]\(([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


def test_the_operator_table_is_current():
    table = subprocess.run(
        [PROGRAM.with_name("pteron_operator_table")], capture_output=True, text=True, check=True
    ).stdout
    assert (ROOT / "docs/operators.md").read_text() == table


def keys_of(value, path=""):
    if isinstance(value, list):
        return {key for item in value for key in keys_of(item, path)}
    if not isinstance(value, dict):
        return set()
    return {
        key
        for name, item in value.items()
        for key in [path + name, *keys_of(item, f"{path}{name}.")]
    }


def current_interface():
    old, new = (ROOT / f"tests/data/0.1/small-{backend}.pte" for backend in ["portable", "xnnpack"])
    names = {
        f"{command} {flag}"
        for command in re.findall(
            r"^  ([a-z]+) ", pteron("--help").split("Subcommands")[1], re.MULTILINE
        )
        for flag in re.findall(r"(?:^  |,)(--?[a-z-]+)", pteron(command, "--help"), re.MULTILINE)
    }
    difference = json.loads(
        subprocess.run([PROGRAM, "diff", old, new, "--json"], capture_output=True).stdout
    )
    outputs = {
        "dump": [report("dump", path, "--instructions") for path in (old, new)],
        "verify": report("verify", new),
        "bench": report("bench", new, "--runs=1", "--profile"),
        "diff": difference,
    }
    return names | {
        f"{command} --json {key}" for command, output in outputs.items() for key in keys_of(output)
    }


@pytest.mark.parametrize("release", ["0.1", "0.2"])
def test_released_flags_and_json_keys_remain(release):
    released = (ROOT / f"tests/data/{release}/interface.txt").read_text().splitlines()
    assert set(released) <= current_interface()


def test_the_manual_names_every_flag():
    manual = (ROOT / "docs/command-line.md").read_text()
    flags = {name.split()[1] for name in current_interface() if name.split()[1].startswith("--")}
    assert [flag for flag in flags if flag not in manual] == []
