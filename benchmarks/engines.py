"""Pteron beside ONNX Runtime, stock ExecuTorch and OpenVINO. Prints Markdown tables."""

import argparse
import json
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import onnx
import onnxruntime

import stock_models
from cases import ALL, MAIN, OTHERS, Case
from measuring import (
    MIB,
    PROGRAM,
    convert,
    output_of,
    print_table,
    save_inputs,
    second_process_bytes,
)
from models import CACHE
from race import Contender, Ratio, race, time_ratio


def best_form(source: Path, folder: Path) -> Path:
    """Optimised ahead, with prepacked weights in a file that ONNX Runtime maps."""
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(folder / "model.best.onnx")
    for key, value in {
        "optimized_model_external_initializers_file_name": "model.best.data",
        "optimized_model_external_initializers_min_size_in_bytes": "1024",
        "save_external_prepacked_constant_initializers": "1",
    }.items():
        options.add_session_config_entry(f"session.{key}", value)
    onnxruntime.InferenceSession(source, options)
    return folder / "model.best.onnx"


@dataclass
class Line:
    title: str
    threads: int
    contenders: dict[str, Contender]
    flops: float
    size_ratio: float
    scaling: Ratio | None = None
    second_process_bytes: int = 0

    @property
    def ours(self) -> Contender:
        return self.contenders["Pteron"]

    @property
    def peers(self) -> list[Contender]:
        """Only OpenVINO can be held to an instruction set."""
        engines = ["openvino"] if self.ours.simd else ["onnxruntime", "executorch"]
        return [each for each in self.contenders.values() if each.engine in engines]

    @property
    def speed(self) -> Ratio:
        return min(time_ratio(each, self.ours) for each in self.peers)


def for_stock(source: Path, arrays: list[Any], folder: Path) -> Path | None:
    """Stock's exporter takes no ONNX, so this is our XNNPACK file, if the model can be one."""
    graph = onnx.load(source, load_external_data=False).graph
    constants = {each.name for each in graph.initializer}
    names = [each.name for each in graph.input if each.name not in constants]
    shapes = [
        f"--shape={name}={','.join(map(str, array.shape))}"
        for name, array in zip(names, arrays, strict=True)
        if array.shape
    ]
    try:
        return convert(source, folder / "stock.pte", "--backend=xnnpack", *shapes)
    except RuntimeError as refusal:
        print(f"No file for ExecuTorch: {refusal}", file=sys.stderr)
        return None


def peers_of(
    name: str, arrays: list[Any], folder: Path, options: argparse.Namespace
) -> dict[str, tuple[str, Path]]:
    """Each one's engine and file, by its title."""
    source = ALL[name].source()
    if options.simd:
        return {"OpenVINO": ("openvino", source)}
    peers = {"ORT": ("onnxruntime", source)}
    if name in MAIN:
        peers["ORT best"] = ("onnxruntime", best_form(source, folder))
    if options.quick or not ALL[name].races_stock:
        return peers
    has_recipe = name in stock_models.RECIPES
    stock = stock_models.exported(name, True) if has_recipe else for_stock(source, arrays, folder)
    return peers | ({"ExecuTorch": ("executorch", stock)} if stock else {})


def measure(name: str, case: Case, options: argparse.Namespace) -> list[Line]:
    with tempfile.TemporaryDirectory(dir=CACHE) as temporary:
        folder, source = Path(temporary), case.source()
        arrays = case.inputs()
        inputs = save_inputs(arrays, folder)
        program = convert(source, folder / "model.pte")
        files = {"Pteron": ("pteron", program)} | peers_of(name, arrays, folder, options)
        steps = json.loads(
            output_of(
                PROGRAM,
                "bench",
                program,
                *(f"--input={path}" for path in inputs),
                "--runs=1",
                "--profile",
                "--json",
            )
        )["profile"]
        flops = sum(step["gflops"] * step["ms"] for step in steps)
        size_ratio = program.stat().st_size / source.stat().st_size
        lines = [Line(case.title, threads, {}, flops, size_ratio) for threads in options.threads]
        order = []
        for title, (engine, model) in files.items():
            for line in lines:
                line.contenders[title] = Contender(engine, model, line.threads, options.simd)
                order.append(line.contenders[title])
        race(order, inputs, options.rounds, not case.is_random, starts_alone=name in MAIN)
        for line in lines:
            if line.ours.starts:
                line.second_process_bytes = second_process_bytes(
                    program, line.threads, inputs, line.ours.to_first_result
                )
            if line.threads > 1 and lines[0].threads == 1:
                line.scaling = time_ratio(lines[0].ours, line.ours)
        return lines


def report(lines: list[Line], peak: float) -> None:
    names = list(max(lines, key=lambda line: len(line.contenders)).contenders)
    print_table(
        f"Steady time in ms. One core's peak is {peak} GFLOP/s.",
        ["Model", "Threads", *names, "Spread", "Speed", "Scaling", "Of peak"],
        [
            [
                line.title,
                line.threads,
                *(
                    line.contenders[name].steady if name in line.contenders else ""
                    for name in names
                ),
                f"{line.ours.spread:.0%}",
                line.speed,
                line.scaling or "",
                f"{line.flops / line.ours.steady / peak / line.threads:.0%}",
            ]
            for line in lines
        ],
    )
    for threads in sorted({line.threads for line in lines}):
        own = [line for line in lines if line.threads == threads]
        mean = geometric_mean(line.speed.median for line in own)
        worst = min(own, key=lambda line: line.speed)
        print(f"\nAt {threads}: geometric mean {mean:.2f}, worst {worst.title}, {worst.speed}")
    rows = []
    for line in (each for each in lines if each.ours.starts):
        load = min(each.median("load_ms") for each in line.peers if each.engine != "executorch")
        first = min(each.to_first_result for each in line.peers)
        memory = min(each.median("private_bytes") for each in line.peers) / MIB
        ours = line.ours
        rows.append(
            [
                line.title,
                line.threads,
                ours.median("load_ms"),
                ours.median("load_ms") / load,
                ours.to_first_result,
                ours.to_first_result / first,
                ours.median("private_bytes") / MIB,
                ours.median("arena_bytes") / MIB,
                memory,
                line.second_process_bytes / MIB,
                f"{line.size_ratio:.2f}",
            ]
        )
    print_table(
        "Load and first result in ms, and memory in MiB.",
        [
            "Model",
            "Threads",
            "Load",
            "Of peer's",
            "First result",
            "Of peer's",
            "Private",
            "Arenas",
            "Peer's private",
            "Second process",
            "File / source",
        ],
        rows,
    )


def draw(lines: list[Line], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7.5, 0.8 + 0.15 * len(lines)), layout="constrained")
    axes = figure.subplots()
    for threads, colour in [(1, "#3b6ea5"), (2, "#b5651d")]:
        own = [line for line in lines if line.threads == threads]
        places = [index + 0.38 * threads - 0.57 for index in range(len(own))]
        bars = axes.barh(
            places,
            [line.speed.median for line in own],
            0.36,
            color=colour,
            label=f"{threads} thread{'s' * (threads > 1)}",
        )
        axes.bar_label(bars, fmt="%.2f", padding=3, fontsize=7)
        axes.set_yticks(range(len(own)), [line.title for line in own])
    axes.axvline(1, color="black", linewidth=0.8)
    axes.margins(y=0.01)
    axes.invert_yaxis()
    axes.set_xlabel("Speed relative to the faster of ONNX Runtime and ExecuTorch")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="upper right")
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=list(ALL), choices=[*ALL, "others"])
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--quick", action="store_true", help="only ONNX Runtime as a peer")
    parser.add_argument("--simd", default="", help="hold Pteron, and OpenVINO as its peer, to this")
    parser.add_argument("--chart", type=Path)
    options = parser.parse_args()
    onnxruntime.set_default_logger_severity(4)
    names = list(OTHERS) if options.models == ["others"] else options.models
    lines, peaks = [], []
    for name in names:
        try:
            measured = measure(name, ALL[name], options)
        except (RuntimeError, AssertionError) as error:
            print(f"{name} failed: {error}", file=sys.stderr)
            continue
        print(measured[0].title, *(each.speed for each in measured), file=sys.stderr, flush=True)
        lines += measured
        # A busy host lowers any one reading.
        peaks += [float(output_of(PROGRAM.with_name("pteron_peak"))) for _ in range(3)]
    report(lines, max(peaks))
    if options.chart:
        draw(lines, options.chart)
    sys.exit(len(lines) != len(names) * len(options.threads))


if __name__ == "__main__":
    main()
