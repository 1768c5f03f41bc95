"""Timing engines side by side: fresh processes that take short turns.

A shared machine changes speed from one second to the next. Turns that follow each other see nearly
the same machine, so the ratio of their times is far steadier than either.
"""

import json
import os
import random
import signal
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from measuring import FOLDER, PROGRAM, keep_to_one_core

RUNNER = PROGRAM.with_name("pteron_runner")
PLUGIN_RUNNER = PROGRAM.with_name("pteron_plugin_runner")
HIDE_AVX512 = PROGRAM.with_name("libpteron_hide_avx512.so")
# A turn first brings the engine's threads and data back, and is then timed.
WARMING_MS = 100
TIMED_MS = 100
# Of one contender in one round.
TURNS_MS = 2000
FEWEST_TURNS = 4


@dataclass
class Contender:
    engine: str
    model: Path
    threads: int
    simd: str = ""
    # For each round, what its process reported of the load and the first runs.
    starts: list[dict[str, float]] = field(default_factory=list)
    # The median time of each turn.
    turns: list[float] = field(default_factory=list)

    def command(self, output: Path, inputs: list[Path]) -> list[str]:
        program: list[Any] = [sys.executable, FOLDER / "peer.py", self.engine]
        if self.engine == "openvino" and self.simd:
            preload = [f"LD_PRELOAD={HIDE_AVX512}"] if self.simd == "AVX2" else []
            program = ["env", f"ONEDNN_MAX_CPU_ISA={self.simd}", *preload, *program]
        elif self.engine == "pteron":
            program = [RUNNER, self.simd]
        elif self.engine.startswith("plugin "):
            program = [PLUGIN_RUNNER, self.engine.removeprefix("plugin ")]
        return [str(each) for each in [*program, self.model, self.threads, output, *inputs]]

    def median(self, key: str) -> float:
        return statistics.median(each[key] for each in self.starts)

    @property
    def steady(self) -> float:
        return statistics.median(self.turns)

    @property
    def to_first_result(self) -> float:
        return self.median("load_ms") + self.median("first_run_ms")

    @property
    def spread(self) -> float:
        low, middle, high = statistics.quantiles(self.turns)
        return (high - low) / middle


@dataclass(order=True)
class Ratio:
    median: float
    lower_quartile: float
    upper_quartile: float

    def __str__(self) -> str:
        return f"{self.median:.2f} ({self.lower_quartile:.2f} to {self.upper_quartile:.2f})"


def time_ratio(numerator: Contender, denominator: Contender) -> Ratio:
    """Turn by turn, for two contenders of one race."""
    pairs = zip(numerator.turns, denominator.turns, strict=True)
    low, middle, high = statistics.quantiles(a / b for a, b in pairs)
    return Ratio(middle, low, high)


class Process:
    """Stopped outside its turns, since idle threads may spin."""

    def __init__(self, command: list[str], cleanup: ExitStack) -> None:
        self.command = command
        self.errors = cleanup.enter_context(tempfile.TemporaryFile("w+"))  # noqa: SIM115
        self.child = cleanup.enter_context(
            subprocess.Popen(
                command,
                bufsize=1,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self.errors,
                text=True,
            )
        )
        cleanup.callback(self.child.kill)
        self.start = self.answer()

    def answer(self) -> Any:
        assert self.child.stdout
        for line in self.child.stdout:
            if line.startswith(("{", "[")):
                self.child.send_signal(signal.SIGSTOP)
                return json.loads(line)
        self.errors.seek(0)
        raise RuntimeError(f"{self.command[:4]} failed:\n{self.errors.read()[-2000:]}")

    def ask(self, *counts: int) -> Any:
        self.child.send_signal(signal.SIGCONT)
        print(*counts, file=self.child.stdin)
        return self.answer()

    def time(self, warming_runs: int, timed_runs: int) -> float:
        return float(statistics.median(self.ask(warming_runs + timed_runs)[warming_runs:]))


def take_turns(contenders: list[Contender], processes: list[Process]) -> None:
    paces = [process.time(1, 1) for process in processes]
    runs = [(1 + int(WARMING_MS / pace), 1 + int(TIMED_MS / pace)) for pace in paces]
    turn_ms = statistics.median(sum(own) * pace for own, pace in zip(runs, paces, strict=True))
    order = list(range(len(contenders)))
    for _ in range(max(FEWEST_TURNS, round(TURNS_MS / turn_ms))):
        random.shuffle(order)
        for index in order:
            contenders[index].turns.append(processes[index].time(*runs[index]))


def race(
    contenders: list[Contender],
    inputs: list[Path],
    rounds: int,
    must_agree: bool = True,
    starts_alone: bool = True,
) -> None:
    """Checks that the first outputs agree, unless the models are random or differ in rounding.

    For a fair load and memory, a round starts each contender alone, and then again to take turns.
    """
    # Files that were just written would otherwise take a core while they go to disk.
    os.sync()
    output = inputs[0].with_name("output.bin")
    outputs = []

    def start(contender: Contender, cleanup: ExitStack) -> Process:
        process = Process(contender.command(output, inputs), cleanup)
        outputs.append(np.fromfile(output, np.float32).reshape(process.start.pop("shape")))
        output.unlink()
        if must_agree:
            tolerance = 1e-4 * np.abs(outputs[0]).max()
            np.testing.assert_allclose(
                outputs[-1], outputs[0], 0, tolerance, err_msg=str(contender)
            )
        del outputs[1:]
        return process

    for _ in range(rounds):
        for contender in contenders if starts_alone else []:
            with ExitStack() as cleanup:
                contender.starts.append(start(contender, cleanup).start)
        with ExitStack() as cleanup:
            processes = [start(each, cleanup) for each in contenders]
            for contender, process in zip(contenders, processes, strict=True):
                if contender.threads == 1:
                    keep_to_one_core(process.child.pid)
            take_turns(contenders, processes)
