"""The Python package: what a call costs beside C++, and two threads beside two processes."""

import argparse
import importlib.metadata
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import pteron
from measuring import FOLDER, keep_to_one_core, print_table, save_inputs
from race import Contender, Process

DIGITS = FOLDER.parent / "examples/digits/digits.onnx"
CALLS = 500
SCALING_SECONDS = 0.2
Summary = Callable[[list[float]], float]


def images(batch: int) -> dict[str, Any]:
    return {"image": np.random.default_rng(0).random((batch, 1, 8, 8), np.float32)}


def microseconds(call: Callable[[], object]) -> float:
    """As the C++ runner does it: one reading of the clock for each call, and the median."""
    clock, stamps = time.perf_counter_ns, []
    for _ in range(2 * CALLS):
        call()
        stamps.append(clock())
    return float(np.median(np.diff(stamps[CALLS:]))) / 1000


def overhead(
    source: Path, inputs: dict[str, Any], folder: Path, turns: int, summary: Summary
) -> list[float]:
    """The time in C++, and what each way of calling adds to it."""
    import torch

    model = folder / "model.pte"
    pteron.convert(source, model, threads=1)
    session, stand_in = pteron.load(model), pteron.InferenceSession(model)
    tensors = {name: torch.from_numpy(array) for name, array in inputs.items()}
    calls: list[Callable[[], object]] = [
        partial(session.run, **inputs),
        partial(stand_in.run, None, inputs),
        partial(session.run, **tensors),
    ]
    paths = save_inputs([inputs[each.name] for each in session.inputs], folder)
    with ExitStack() as cleanup:
        runner = Process(Contender("pteron", model, 1).command(folder / "out", paths), cleanup)
        rows = [[1000 * runner.time(CALLS, CALLS), *map(microseconds, calls)] for _ in range(turns)]
    native, *others = (summary(list(column)) for column in zip(*rows, strict=True))
    return [native, *(each - native for each in others)]


def runs_per_second(model: Path, batch: int, start: float) -> float:
    session, inputs, runs = pteron.load(model), images(batch), 0
    while time.monotonic() < start:
        session.run(inputs)
    while runs == 0 or time.monotonic() < start + SCALING_SECONDS:
        session.run(inputs)
        runs += 1
    return runs / (time.monotonic() - start)


def seconds_per_run(workers: Executor, count: int, model: Path, batch: int) -> float:
    start = time.monotonic() + SCALING_SECONDS / 4
    jobs = [workers.submit(runs_per_second, model, batch, start) for _ in range(count)]
    return 1 / sum(job.result() for job in jobs)


def scaling(folder: Path, turns: int, summary: Summary) -> list[list[Any]]:
    model, rows = folder / "digits.pte", []
    pteron.convert(DIGITS, model, threads=1)
    with ProcessPoolExecutor(2) as processes, ThreadPoolExecutor(2) as threads:
        ways: list[tuple[Executor, int]] = [(processes, 1), (processes, 2), (threads, 2)]
        for batch in [1, 4, 16, 64, 1024]:
            times = [[seconds_per_run(*way, model, batch) for way in ways] for _ in range(turns)]
            alone, apart, together = (summary(list(each)) for each in zip(*times, strict=True))
            rows.append([batch, alone * 1e6, alone / apart, alone / together, apart / together])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=15)
    parser.add_argument("--busy", action="store_true", help="take the best turn, not the median")
    flags = parser.parse_args()
    summary: Summary = min if flags.busy else statistics.median
    silero = importlib.metadata.distribution("silero-vad").locate_file(
        "silero_vad/data/silero_vad.onnx"
    )
    speech = {
        "input": np.zeros((1, 576), np.float32),
        "state": np.zeros((2, 1, 128), np.float32),
        "sr": np.array(16000),
    }
    models = {
        "digits, 1 input and 1 output": (DIGITS, images(1)),
        "Silero VAD, 3 inputs and 2 outputs": (Path(str(silero)), speech),
    }
    with tempfile.TemporaryDirectory() as name:
        # The processes are forked before PyTorch has started any thread.
        scaled = scaling(Path(name), flags.turns, summary)
        keep_to_one_core()
        print_table(
            "A call in C++, and what Python adds, in µs",
            ["Model", "C++", "`Session.run`", "`InferenceSession.run`", "`Session.run`, PyTorch"],
            [
                [label, *overhead(*model, Path(name), flags.turns, summary)]
                for label, model in models.items()
            ],
        )
    print_table(
        "Runs of the digits model in a second, beside one process",
        ["Batch", "µs a run", "Two processes", "Two threads", "Threads / processes"],
        scaled,
    )


if __name__ == "__main__":
    main()
