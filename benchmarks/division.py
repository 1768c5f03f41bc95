"""How evenly each model's work would divide among more cores. division.cc has the method."""

import argparse
import tempfile
from pathlib import Path
from typing import Any

from cases import ALL
from measuring import CACHE, PROGRAM, convert, output_of, print_table, save_inputs

DEFAULT = ["resnet50", "mobilenet_v2", "minilm", "yunet_n_320", "ocr_detector", "unet", "piper"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=ALL, default=DEFAULT)
    rows: list[list[Any]] = []
    for name in parser.parse_args().models:
        with tempfile.TemporaryDirectory(dir=CACHE) as temporary:
            folder, case = Path(temporary), ALL[name]
            files = convert(case.source(), folder / "m.pte"), *save_inputs(case.inputs(), folder)
            report = output_of(PROGRAM.with_name("pteron_division"), *files)
            lines = [line.split() for line in report.splitlines()]
            rows.append([case.title, *lines[1][:2], *(f"{float(line[2]):.0%}" for line in lines)])
    print_table(
        "Waits and tasks in a run on 8 cores, and the share of the cores' time that is filled.",
        ["Model", "Waits", "Tasks", "4 cores", "8", "16", "4, and 4 at half speed"],
        rows,
    )


if __name__ == "__main__":
    main()
