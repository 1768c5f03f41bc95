"""In a new environment, from a git URL and from a wheel, the manual's examples run."""

import os
import re
import shutil
import subprocess
import sys
import tarfile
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


def installed(source, folder):
    """Makes an environment in the folder, and gives its programs' folder."""
    output_of(sys.executable, "-m", "venv", "--without-pip", folder / "venv")
    pip = [sys.executable, "-m", "pip", "--python", folder / "venv/bin/python"]
    options = ["--no-compile", "--cache-dir", folder / "cache"]
    output_of(*pip, "install", *options, source, env=BUILDING)
    assert re.findall(r"^\w+", output_of(*pip, "freeze"), re.MULTILINE) == ["numpy", "pteron"]
    return folder / "venv/bin"


@pytest.fixture(scope="module")
def from_git(tmp_path_factory):
    commit = output_of("git", "rev-parse", "HEAD", cwd=ROOT).strip()
    return installed(f"git+file://{ROOT}@{commit}", tmp_path_factory.mktemp("git"))


@pytest.fixture(scope="module")
def wheel(from_git):
    """The one that pip has made of the commit, and kept. Another build would take minutes."""
    (made,) = from_git.parents[1].glob("cache/wheels/**/pteron-*.whl")
    return made


@pytest.fixture
def from_wheel(wheel, tmp_path):
    return installed(wheel, tmp_path)


def test_the_source_distribution_has_all_that_git_has(tmp_path):
    output_of(sys.executable, "-m", "build", "--sdist", "--no-isolation", "-o", tmp_path, ROOT)
    (made,) = tmp_path.glob("pteron-*.tar.gz")
    with tarfile.open(made) as archive:
        held = {name.partition("/")[2] for name in archive.getnames()}
    assert held >= set(output_of("git", "ls-files", cwd=ROOT).splitlines())


def test_the_wheel_is_small_typed_and_self_contained(wheel):
    assert wheel.stat().st_size <= 8_000_000
    verdict = " ".join(output_of(sys.executable, "-m", "auditwheel", "show", wheel).split())
    assert 'consistent with the following platform tag: "manylinux' in verdict
    assert {"pteron/py.typed", "pteron/_native.pyi"} <= set(zipfile.ZipFile(wheel).namelist())


@pytest.mark.parametrize("way", ["from_git", "from_wheel"])
def test_a_new_environment_runs_the_manual(way, request, tmp_path):
    programs = request.getfixturevalue(way)
    python, program = programs / "python", programs / "pteron"
    (module,) = programs.parent.glob("lib/*/site-packages/pteron/_native*.so")
    for line in output_of("ldd", module).splitlines():
        assert str(programs.parent) in line or re.search(SYSTEM, line), line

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
