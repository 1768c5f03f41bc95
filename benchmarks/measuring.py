"""Running engines side by side, each time in a fresh process."""

import json
import os
import re
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

FOLDER = Path(__file__).resolve().parent
PROGRAM = FOLDER.parent / "build/test/bin/pteron"
MIB = 1 << 20


def output_of(*command: Any) -> str:
    result = subprocess.run([str(each) for each in command], capture_output=True, text=True)
    if result.returncode != 0:
        raise RuntimeError(f"{command[:4]} failed:\n{result.stderr[-2000:]}")
    return result.stdout


def convert(source: Path, target: Path, *flags: Any) -> Path:
    output_of(PROGRAM, "convert", source, "-o", target, *flags)
    return target


def save_inputs(arrays: list[Any], folder: Path) -> list[Path]:
    paths = [folder / f"input_{index}.npy" for index in range(len(arrays))]
    for path, array in zip(paths, arrays, strict=True):
        np.save(path, array)
    return paths


@dataclass
class Contender:
    engine: str
    model: Path
    threads: int
    flags: tuple[str, ...] = ()
    rounds: list[dict[str, Any]] = field(default_factory=list)

    def arguments(self, inputs: list[Path]) -> list[str]:
        """For the `pteron` program."""
        return [str(self.model), f"--threads={self.threads}", *(f"--input={p}" for p in inputs)]

    def measure(self, inputs: list[Path], runs: int) -> Any:
        """Adds a round, and returns the first output."""
        result = inputs[0].with_name("output_0.npy")
        if self.engine == "pteron":
            flags = self.arguments(inputs)
            text = output_of(PROGRAM, "bench", *flags, *self.flags, "--runs", runs, "--json")
            if not self.rounds:
                output_of(PROGRAM, "run", *flags, "-o", result.parent)
        else:
            text = output_of(
                sys.executable,
                FOLDER / "peer.py",
                self.engine,
                self.model,
                self.threads,
                runs,
                result,
                *inputs,
            )
        self.rounds.append(json.loads(text.splitlines()[-1] if self.engine != "pteron" else text))
        return np.load(result)

    def median(self, key: str) -> float:
        return float(statistics.median(each[key] for each in self.rounds))

    @property
    def steady(self) -> float:
        return self.median("median_ms")

    @property
    def to_first_result(self) -> float:
        return self.median("load_ms") + self.median("first_run_ms")

    @property
    def spread(self) -> float:
        medians = [each["median_ms"] for each in self.rounds]
        return float((max(medians) - min(medians)) / self.steady)


def race(
    contenders: list[Contender], inputs: list[Path], rounds: int, seconds: float = 0.7
) -> None:
    """Interleaves the contenders, and checks that they agree."""
    # Files that were just written would otherwise take a core while they go to disk.
    os.sync()
    trial = replace(contenders[0], rounds=[])
    expected = trial.measure(inputs, 2)
    runs = max(5, int(1000 * seconds / trial.steady))
    for index in range(rounds):
        for contender in contenders:
            actual = contender.measure(inputs, runs)
            if index == 0:
                np.testing.assert_allclose(
                    actual, expected, 0, 1e-4 * np.abs(expected).max(), err_msg=str(contender)
                )


def second_process_bytes(ours: Contender, inputs: list[Path]) -> int:
    """All the pages that a running process does not share, while another runs the same file."""
    command = [str(PROGRAM), "bench", *ours.arguments(inputs), "--runs=1000000"]
    processes = [subprocess.Popen(command) for _ in range(2)]
    try:
        time.sleep(0.5 + 5 * ours.to_first_result / 1000)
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
