"""Native files on stock ExecuTorch with the plugin, beside the same files on Pteron."""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import cases
import quantized
from measuring import CACHE, MIB, convert, print_table, save_inputs
from race import Contender, race, time_ratio

DEFAULT = [name + kind for kind in ["", "_int8"] for name in ["resnet18", "mobilenet_v2", "minilm"]]


def prepare(name: str, folder: Path) -> tuple[str, Path, list[Path]]:
    """The title, the program and its inputs."""
    if name in quantized.CASES:
        small = quantized.CASES[name]
        samples = small.samples(2)
        inputs = save_inputs(list(samples[0].values()), folder)
        return small.title, quantized.with_own_quantizer(small, samples, folder), inputs
    case = cases.ALL[name]
    program = convert(case.source(), folder / "model.pte")
    return case.title, program, save_inputs(case.inputs(), folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    names = [*cases.ALL, *quantized.CASES]
    parser.add_argument("--models", nargs="+", choices=names, default=DEFAULT)
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rounds", type=int, default=2)
    options = parser.parse_args()
    rows: list[list[Any]] = []
    for name in options.models:
        with tempfile.TemporaryDirectory(dir=CACHE) as temporary:
            title, program, inputs = prepare(name, Path(temporary))
            for threads in options.threads:
                engines = ["pteron", "plugin mapped", "plugin read"]
                ours, mapped, read = (Contender(each, program, threads) for each in engines)
                race([ours, mapped, read], inputs, options.rounds)
                speeds = [time_ratio(ours, each) for each in (mapped, read)]
                memory = [each.median("private_bytes") / MIB for each in (ours, mapped)]
                rows.append([title, threads, ours.steady, *speeds, *memory])
    print_table(
        "The speed of stock with the plugin, as a multiple of Pteron's.",
        ["Model", "Threads", "Pteron, ms", "`Mmap`", "`File`", "Pteron, MiB", "`Mmap`, MiB"],
        rows,
    )


if __name__ == "__main__":
    main()
