"""The commands that only read files. Each gives what the program prints with `--json`."""

import json
from collections.abc import Iterable
from typing import Literal, cast

from . import _native
from ._types import File, FilePath, Report, listed


def dump(file: FilePath, *, instructions: bool = False) -> Report:
    """Describes a program or a file of weights."""
    return cast(Report, json.loads(_native.dump(file, bool(instructions))))


def verify(
    file: FilePath,
    *,
    data: File | Iterable[File] = (),
    target: Literal["pteron", "executorch", "portable"] | None = None,
) -> Report:
    """Checks a file, and whether it loads on a target. A bad one gives a false "ok"."""
    return cast(Report, json.loads(_native.verify(file, listed(data), target or "")))


def diff(first: FilePath, second: FilePath) -> Report:
    """Compares what two files mean, whatever their layouts."""
    return cast(Report, json.loads(_native.diff(first, second)))
