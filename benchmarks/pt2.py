"""Archives of torch.export: their speed beside ONNX, and their conversion beside stock's.

It needs about 5 GiB of disk.
"""

import tempfile
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower

import stock_models
from cases import MAIN
from measuring import CACHE, MIB, PROGRAM, convert, output_of, print_table, save_inputs
from race import Contender, race, time_ratio
from scale import WIDTH, medians, peak_memory

LAYERS = 32


def save(recipe: stock_models.Recipe, path: Path) -> Path:
    module, inputs, shapes = recipe
    # The exporter takes equal inputs for one.
    distinct = tuple(each.clone() for each in inputs)
    torch.export.save(torch.export.export(module, distinct, dynamic_shapes=shapes), path)
    return path


def lower_with_stock(archive: Path, target: Path) -> None:
    """Without the time to start Python and to import its modules."""
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        edge = to_edge_transform_and_lower(
            torch.export.load(archive),
            partitioner=[XnnpackPartitioner()],
            compile_config=EdgeCompileConfig(_check_ir_validity=False),
        )
        target.write_bytes(edge.to_executorch().buffer)


def real_models(folder: Path) -> None:
    running: list[list[Any]] = []
    writing: list[list[Any]] = []
    for name in ["resnet50", "minilm"]:
        case, archive = MAIN[name], save(stock_models.RECIPES[name](), folder / "model.pt2")
        theirs, native, xnnpack = medians(
            3,
            partial(lower_with_stock, archive, folder / "theirs.pte"),
            partial(convert, archive, folder / "native.pte"),
            partial(convert, archive, folder / "xnnpack.pte", "--backend=xnnpack"),
        )
        writing.append([case.title, theirs, native, theirs / native, xnnpack, theirs / xnnpack])
        from_onnx = convert(case.source(), folder / "onnx.pte")
        for threads in [1, 2]:
            both = [
                Contender("pteron", each, threads) for each in (from_onnx, folder / "native.pte")
            ]
            race(both, save_inputs(case.inputs(), folder), 3, starts_alone=False)
            running.append([case.title, threads, both[0].steady, both[1].steady, time_ratio(*both)])
    print_table(
        "Steady time.", ["Model", "Threads", "From ONNX, ms", "From .pt2, ms", "Speed"], running
    )
    print_table(
        "Seconds to convert the archive.",
        ["Model", "Stock, to XNNPACK", "Pteron, native", "Ratio", "Pteron, XNNPACK", "Ratio"],
        writing,
    )


def two_gibibytes(folder: Path) -> None:
    torch.manual_seed(0)
    model = torch.nn.Sequential(*(torch.nn.Linear(WIDTH, WIDTH) for _ in range(LAYERS)))
    x = torch.randn(1, WIDTH)
    archive, program = save((model, (x,), None), folder / "large.pt2"), folder / "large.pte"
    with torch.no_grad():
        expected = model(x).numpy()
    rows: list[list[Any]] = []
    for flag in ["--backend=xnnpack", "--quantize=int8", "--backend=native"]:
        rows.append([flag, peak_memory("convert", archive, "-o", program, flag)])
    output_of(PROGRAM, "run", program, "-i", *save_inputs([x.numpy()], folder), "-o", folder)
    actual = np.load(folder / "output_0.npy")
    np.testing.assert_allclose(actual, expected, 0, 1e-4 * np.abs(expected).max())
    heading = f"Converting an archive of {archive.stat().st_size / MIB:.0f} MiB."
    print_table(heading, ["Flag", "Private memory, MiB"], rows)


def main() -> None:
    for part in [real_models, two_gibibytes]:
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            part(Path(folder))


if __name__ == "__main__":
    main()
