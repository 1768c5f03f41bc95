"""The JavaScript package under Node, beside the native build held to SSE4, at one thread.

It needs the build of `scripts/test-cross wasm`.
"""

import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from cases import MAIN
from measuring import (
    FOLDER,
    PROGRAM,
    convert,
    keep_to_one_core,
    output_of,
    print_table,
    save_inputs,
)

ROUNDS = 5


def row_of(name: str, folder: Path) -> list[Any]:
    case = MAIN[name]
    arrays = case.inputs()
    program = convert(case.source(), folder / "model.pte")
    flags = [f"--input={path}" for path in save_inputs(arrays, folder)]
    listed = [{"dtype": a.dtype.name, "shape": a.shape, "data": a.ravel().tolist()} for a in arrays]
    (folder / "inputs.json").write_text(json.dumps(listed))
    native = [PROGRAM, "bench", program, "--threads=1", "--simd=SSE4", "--json", *flags]
    node = ["node", FOLDER / "wasm_runner.mjs", FOLDER.parent / "build/wasm/package", program]
    times = np.array(
        [
            [
                json.loads(output_of(*native))["median_ms"],
                float(output_of(*node, folder / "inputs.json")),
            ]
            for _ in range(ROUNDS)
        ]
    )
    low, middle, high = np.percentile(times[:, 0] / times[:, 1], [25, 50, 75])
    return [case.title, *np.median(times, 0), f"{middle:.2f} ({low:.2f} to {high:.2f})"]


def main() -> None:
    keep_to_one_core()
    with tempfile.TemporaryDirectory() as folder:
        rows = [row_of(name, Path(folder)) for name in ["mobilenet_v2", "minilm"]]
    print_table("WebAssembly", ["Model", "SSE4, ms", "WebAssembly, ms", "Speed"], rows)


if __name__ == "__main__":
    main()
