"""CMake says what is wrong when it cannot have a dependency. test-package builds with sources."""

import subprocess

import pytest

from harness import ROOT


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["-DPTERON_SOURCES={}"], "does not match expected value"),
        (["-DPTERON_SOURCES={}/absent"], "PTERON_SOURCES is not the full path of a folder"),
        (
            ["-DCMAKE_DISABLE_FIND_PACKAGE_absl=ON"],
            "Pteron needs abseil: install it, or put abseil",
        ),
    ],
)
def test_a_dependency_that_cannot_be_had_is_explained(flags, message, tmp_path):
    (tmp_path / "abseil-cpp-20220623.1.tar.gz").write_bytes(b"not the pinned archive")
    command = ["cmake", "-S", ROOT, "-B", tmp_path / "build", "-DPTERON_DOWNLOAD=none"]
    done = subprocess.run(
        command + [flag.format(tmp_path) for flag in flags], capture_output=True, text=True
    )
    assert done.returncode != 0
    assert message in " ".join((done.stdout + done.stderr).split())
