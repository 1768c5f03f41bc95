"""Our xnnpack files beside the exporter's on stock ExecuTorch, and its files on Pteron."""

import tempfile
import time
from pathlib import Path
from typing import Any

import stock_models
from cases import MAIN
from measuring import convert, print_table, save_inputs
from models import CACHE
from race import Contender, race, time_ratio

BOUNDS = {"minilm": ["--dim=batch_size=1", "--dim=sequence_length=2:256"]}


def main() -> None:
    writing: list[list[Any]] = []
    running: list[list[Any]] = []
    for name in ["resnet18", "mobilenet_v2", "minilm"]:
        with tempfile.TemporaryDirectory(dir=CACHE) as temporary:
            folder, case, recipe = Path(temporary), MAIN[name], stock_models.RECIPES[name]()
            source, inputs = case.source(), save_inputs(case.inputs(), folder)
            start = time.perf_counter()
            theirs = stock_models.write(folder / "theirs.pte", recipe, True)
            middle = time.perf_counter()
            ours = convert(source, folder / "ours.pte", "--backend=xnnpack", *BOUNDS.get(name, []))
            end = time.perf_counter()
            writing.append(
                [case.title, middle - start, end - middle, (middle - start) / (end - middle)]
            )
            lifted = convert(theirs, folder / "lifted.pte")
            for threads in [1, 2]:
                contenders = [
                    Contender("executorch", theirs, threads),
                    Contender("executorch", ours, threads),
                    Contender("pteron", theirs, threads),
                    Contender("pteron", lifted, threads),
                ]
                race(contenders, inputs, 2, starts_alone=False)
                running.append(
                    [
                        case.title,
                        threads,
                        contenders[0].steady,
                        *(
                            f"{time_ratio(each, contenders[0]).median:.2f}"
                            for each in contenders[1:]
                        ),
                    ]
                )
    print_table(
        "Seconds to write an XNNPACK program.", ["Model", "Exporter", "Pteron", "Ratio"], writing
    )
    print_table(
        "Steady time, as a multiple of the exporter's file on stock.",
        [
            "Model",
            "Threads",
            "Theirs on stock, ms",
            "Ours on stock",
            "Theirs on Pteron",
            "Theirs, converted",
        ],
        running,
    )


if __name__ == "__main__":
    main()
