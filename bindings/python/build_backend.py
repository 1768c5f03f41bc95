"""scikit-build-core's build backend, followed on Linux by `auditwheel repair`.

A module that is linked with installed packages needs their shared libraries. The repair puts those
in the wheel, so that it runs, and keeps running, without them.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from scikit_build_core import build
from scikit_build_core.build import *  # noqa: F403


def build_wheel(  # type: ignore[no-redef]
    wheel_directory: str, config_settings: Any = None, metadata_directory: str | None = None
) -> str:
    if sys.platform != "linux":
        return build.build_wheel(wheel_directory, config_settings, metadata_directory)
    with tempfile.TemporaryDirectory() as folder:
        wheel = Path(folder, build.build_wheel(folder, config_settings, metadata_directory))
        repaired = Path(folder, "repaired")
        repair = [sys.executable, "-m", "auditwheel", "repair", str(wheel), "-w", str(repaired)]
        if subprocess.run(repair).returncode == 0:
            (wheel,) = repaired.glob("*.whl")
        else:
            # As on a system that is newer than any that auditwheel knows.
            print(f"warning: {wheel.name} needs this system's libraries", file=sys.stderr)
        Path(wheel_directory).mkdir(parents=True, exist_ok=True)
        shutil.move(wheel, Path(wheel_directory, wheel.name))
    return wheel.name
