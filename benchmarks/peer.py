"""Times one of the other engines in this process.

Usage: peer.py ENGINE MODEL THREADS OUTPUT INPUT.npy...

It writes the elements of the first output, and prints its shape, the load, the first run and the
memory as a JSON object. Then, for each count that it reads, it prints the times of that many runs.
"""

import json
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

RUNS_BEFORE_MEMORY = 3

# Opens a model with some threads, and gives the function that runs it.
Loader = Callable[[str, int], Callable[[], Any]]


def onnx_runtime(inputs: list[Any]) -> Loader:
    import onnxruntime

    onnxruntime.set_default_logger_severity(4)

    def load(path: str, threads: int) -> Callable[[], Any]:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        if path.endswith(".best.onnx"):
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        feed = {spec.name: array for spec, array in zip(session.get_inputs(), inputs, strict=True)}
        return lambda: session.run(None, feed)[0]

    return load


def executorch(inputs: list[Any]) -> Loader:
    import torch
    from executorch.extension.pybindings import portable_lib

    tensors = [torch.from_numpy(array) for array in inputs]
    portable_lib._unsafe_reset_threadpool(int(sys.argv[3]))

    def load(path: str, _: int) -> Callable[[], Any]:
        module = portable_lib._load_for_executorch(
            path, program_verification=portable_lib.Verification.InternalConsistency
        )
        # The method itself is loaded by its first run.
        return lambda: module.forward(tensors, clone_outputs=False)[0]

    return load


def open_vino(inputs: list[Any]) -> Loader:
    # Its converter would report usage over the network when imported.
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
    import openvino

    def load(path: str, threads: int) -> Callable[[], Any]:
        settings = {
            "INFERENCE_NUM_THREADS": threads,
            "INFERENCE_PRECISION_HINT": "f32",
            "PERFORMANCE_HINT": "LATENCY",
        }
        request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
        return lambda: request.infer(inputs, share_inputs=True, share_outputs=True)[0]

    return load


def anonymous_bytes() -> int:
    return 1024 * int(re.findall(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def timed(function: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = function()
    return 1000 * (time.perf_counter() - start), result


def main() -> None:
    engine, model, threads, output, *inputs = sys.argv[1:]
    makers = {"onnxruntime": onnx_runtime, "executorch": executorch, "openvino": open_vino}
    load = makers[engine]([np.load(path) for path in inputs])
    before = anonymous_bytes()
    load_ms, run = timed(lambda: load(model, int(threads)))
    first_run_ms, _ = timed(run)
    for _ in range(RUNS_BEFORE_MEMORY):
        run()
    private_bytes = anonymous_bytes() - before
    result = np.asarray(run())
    Path(output).write_bytes(result.tobytes())
    start = {"load_ms": load_ms, "first_run_ms": first_run_ms, "private_bytes": private_bytes}
    print(json.dumps({**start, "shape": result.shape}), flush=True)
    for line in sys.stdin:
        print([timed(run)[0] for _ in range(int(line))], flush=True)


if __name__ == "__main__":
    main()
