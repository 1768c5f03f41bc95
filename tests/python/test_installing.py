"""From a git URL, and from a wheel made of the source distribution, the manual's examples run."""

import os
import re
import shutil
import subprocess
import sys
import zipfile

import pytest

from harness import DIGITS, ROOT, pteron
from test_manual import PAGES, blocks

# As the presets have it, so that ccache has the objects already.
BUILDING = os.environ | {"CMAKE_ARGS": f"-DPTERON_WARNINGS_AS_ERRORS={os.environ.get('CI', 'OFF')}"}
# What every Linux system has.
SYSTEM = r"(ld-linux.*|linux-vdso|lib(atomic|c|dl|gcc_s|m|pthread|rt|stdc\+\+|z))\.so"


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """`build` makes the source distribution, and the wheel from that."""
    folder = tmp_path_factory.mktemp("dist")
    output_of(sys.executable, "-m", "build", "--no-isolation", "-o", folder, ROOT, env=BUILDING)
    (made,) = folder.glob("*.whl")
    return made


def test_the_wheel_is_small_typed_and_self_contained(wheel):
    assert wheel.stat().st_size <= 8_000_000
    verdict = " ".join(output_of(sys.executable, "-m", "auditwheel", "show", wheel).split())
    assert 'consistent with the following platform tag: "manylinux' in verdict
    assert {"pteron/py.typed", "pteron/_native.pyi"} <= set(zipfile.ZipFile(wheel).namelist())


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_a_new_environment_runs_the_manual(way, request, tmp_path):
    source = request.getfixturevalue("wheel") if way == "wheel" else f"git+file://{ROOT}"
    output_of(sys.executable, "-m", "venv", tmp_path / "venv")
    pip, python, program = (tmp_path / "venv/bin" / name for name in ["pip", "python", "pteron"])
    output_of(pip, "install", "--no-compile", source, env=BUILDING)
    installed = re.findall(r"^\w+", output_of(pip, "freeze"), re.MULTILINE)
    assert installed == ["numpy", "pteron"]
    (module,) = tmp_path.glob("venv/lib/*/site-packages/pteron/_native*.so")
    for line in output_of("ldd", module).splitlines():
        assert str(tmp_path) in line or re.search(SYSTEM, line), line

    for name in ["digits.onnx", "seven.npy"]:
        shutil.copy(DIGITS / name, tmp_path)
    assert blocks(ROOT / "README.md", "python")
    for page in PAGES:
        # Those that need PyTorch say so in their first line.
        code = "".join(
            each for each in blocks(page, "python") if not each.startswith("import torch")
        )
        shown = re.findall(r"^print\(.*\)  # (.*)", code, re.MULTILINE)
        if "import pteron" in code:
            assert output_of(python, "-c", code, cwd=tmp_path).splitlines() == shown, page.name

    assert output_of(program, "--version") == pteron("--version")
    assert " at 7," in output_of(program, "run", "digits.pte", "-i", "seven.npy", cwd=tmp_path)
    statuses = [subprocess.run([program, *words]).returncode for words in [["dump", tmp_path], []]]
    assert statuses == [1, 2]
