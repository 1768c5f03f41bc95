"""Converting a model to a .pte file."""

import json
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, TypeAlias

from . import _native
from ._model_files import Model, model_files
from ._types import File, FilePath, Report, Tensor, listed

Sample: TypeAlias = File | Mapping[str, Tensor]


def convert(
    model: Model | Mapping[str, Model],
    output: FilePath,
    *,
    backend: Literal["native", "xnnpack", "portable"] = "native",
    threads: int = 0,
    align: int = 128,
    dims: Mapping[str, int | tuple[int, int]] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    constants: Mapping[str, Tensor] | None = None,
    states: Mapping[str, str] | None = None,
    cache: Literal["fp32", "fp16"] = "fp32",
    last: str | Iterable[str] = (),
    external_weights: FilePath | None = None,
    data: File | Iterable[File] = (),
    attachments: Mapping[str, File] | None = None,
    quantize: Literal["fp16", "bf16", "int8", "int4"] | None = None,
    group_size: int = 0,
    calibrate: Sample | Iterable[Sample] = (),
    keep: str | Iterable[str] = (),
    optimize: bool = True,
) -> Report:
    """Does what `pteron convert` does, and gives what it prints with `--json`.

    Args:
        model: a path, a file's content, an `onnx.ModelProto` or a `torch.export.ExportedProgram`.
            A mapping of those gives the program a method for each name.
        output: is replaced whole, or after an error or Ctrl-C left as it was.
        threads: the count that the file records; 0 leaves it to the load.
        align: of the file's segments, in bytes.
        dims: fixes a dimension, by its name in the model, or bounds it with (min, max).
        shapes: fixes whole shapes, by input.
        constants: inputs that become constants.
        states: outputs that a session keeps, each with the input that gets it in the next run.
        cache: the format of the caches among those.
        last: outputs [batch, positions, ...] of which only the last position is wanted.
        external_weights: a .ptd file to hold the weights.
        data: if the model is a program, its .ptd files.
        attachments: files to store in the program, each a path or its content.
        quantize: makes the weights smaller.
        group_size: of "int4"; 0 means 32.
        calibrate: samples for `quantize`, each a mapping of the inputs or an .npz file.
        keep: weights that `quantize` leaves, as names or patterns.
        optimize: without it, no operator is fused or moved.
    """
    with model_files() as files:
        keywords = {
            "backend": backend,
            "threads": threads,
            "align": align,
            "dims": {name: _range_of(name, sizes) for name, sizes in (dims or {}).items()},
            "shapes": dict(shapes or {}),
            "constants": dict(constants or {}),
            "states": dict(states or {}),
            "cache": cache,
            "last": listed(last),
            "external_weights": external_weights or "",
            "data": listed(data),
            "attachments": dict(attachments or {}),
            "quantize": quantize,
            "group_size": group_size,
            "calibrate": [files.sample(each, i) for i, each in enumerate(listed(calibrate))],
            "keep": listed(keep),
            "optimize": bool(optimize),
        }
        paths = (
            {name: files.path_of(each) for name, each in model.items()}
            if isinstance(model, Mapping)
            else files.path_of(model)
        )
        report: Report = json.loads(_native.convert(paths, output, keywords))
    report["warnings"] = [files.renamed(warning) for warning in report["warnings"]]
    for warning in report["warnings"]:
        warnings.warn(warning, stacklevel=2)
    return report


def _range_of(name: str, sizes: int | tuple[int, int]) -> Sequence[int]:
    bounds = sizes if isinstance(sizes, Sequence) else (sizes, sizes)
    if len(bounds) != 2:
        raise TypeError(f"dims: expected a size or (min, max) for {name!r}, not {sizes!r}")
    return bounds
