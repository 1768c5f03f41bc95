"""What the benchmarks share: running `pteron`, and printing tables."""

import os
import re
import subprocess
import time
from pathlib import Path
from typing import Any

import numpy as np

FOLDER = Path(__file__).resolve().parent
PROGRAM = FOLDER.parent / "build/test/bin/pteron"
CACHE = Path(
    os.environ.get("PTERON_CACHE")
    or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pteron"
)
MIB = 1 << 20


def output_of(*command: Any) -> str:
    result = subprocess.run([str(each) for each in command], capture_output=True, text=True)
    if result.returncode != 0:
        raise RuntimeError(f"{command[:4]} failed:\n{result.stderr[-2000:]}")
    return result.stdout


def keep_to_one_core(process: int = 0) -> None:
    """Each virtual core has neighbours of its own, and so a speed of its own."""
    os.sched_setaffinity(process, [max(os.sched_getaffinity(0))])


def convert(source: Path, target: Path, *flags: Any) -> Path:
    output_of(PROGRAM, "convert", source, "-o", target, *flags)
    return target


def save_inputs(arrays: list[Any], folder: Path) -> list[Path]:
    paths = [folder / f"input_{index}.npy" for index in range(len(arrays))]
    for path, array in zip(paths, arrays, strict=True):
        np.save(path, array)
    return paths


def second_process_bytes(model: Path, threads: int, inputs: list[Path], first_ms: float) -> int:
    """All the pages that a running process does not share, while another runs the same file."""
    command = [str(PROGRAM), "bench", str(model), f"--threads={threads}", "--runs=1000000"]
    command += [f"--input={path}" for path in inputs]
    processes = [subprocess.Popen(command) for _ in range(2)]
    try:
        time.sleep(0.5 + 5 * first_ms / 1000)
        summary = Path(f"/proc/{processes[1].pid}/smaps_rollup").read_text()
        if any(each.poll() is not None for each in processes):
            raise RuntimeError(f"{command[:3]} ended before it was measured")
    finally:
        for each in processes:
            each.kill()
            each.wait()
    return 1024 * sum(map(int, re.findall(r"Private_(?:Clean|Dirty):\s*(\d+)", summary)))


def print_table(heading: str, columns: list[str], rows: list[list[Any]]) -> None:
    def text(cell: Any) -> str:
        if not isinstance(cell, float):
            return str(cell)
        return f"{cell:.0f}" if cell >= 100 else f"{cell:.3g}"

    print(f"\n{heading}\n")
    for row in [columns, ["---"] * len(columns), *rows]:
        print("| " + " | ".join(map(text, row)) + " |", flush=True)
