"""Temporary files for what is only in memory, since the converter maps its sources."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

from . import _native
from ._errors import Error
from ._types import Content, File, Tensor

# A path, a file's content, an `onnx.ModelProto` or a `torch.export.ExportedProgram`.
Model: TypeAlias = Any


def name_of(model: Model) -> str:
    """What messages call it."""
    if isinstance(model, str | os.PathLike):
        return os.fsdecode(model)
    return f"<{type(model).__name__}>"


class ModelFiles:
    def __init__(self, cleanup: contextlib.ExitStack) -> None:
        self._cleanup = cleanup
        self.names: dict[str, str] = {}

    def new_path(self, name: str, suffix: str = "") -> str:
        """A path in a folder of its own, which messages will call `name`."""
        folder = self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="pteron-"))
        path = os.path.join(folder, "model" + suffix)
        self.names[path] = name
        return path

    def path_of(self, model: Model) -> str:
        name = name_of(model)
        if isinstance(model, str | os.PathLike):
            return name
        # Whoever has such a program has imported its module.
        export = sys.modules.get("torch.export")
        if export is not None and isinstance(model, export.ExportedProgram):
            path = self.new_path(name, ".pt2")
            export.save(model, path)
            return path
        content = model.SerializeToString() if hasattr(model, "SerializeToString") else model
        if not isinstance(content, Content):
            hint = "; call torch.export.export on it first" if hasattr(model, "forward") else ""
            raise TypeError(
                f"expected a path, bytes, an ONNX model or an ExportedProgram, not {name}{hint}"
            )
        path = self.new_path(name)
        with open(path, "wb") as file:
            file.write(content)
        return path

    def sample(self, inputs: File | Mapping[str, Tensor], index: int) -> File:
        """An .npz file of one set of inputs."""
        if not isinstance(inputs, Mapping):
            return inputs
        import zipfile

        import numpy as np

        path = self.new_path(f"<sample {index}>", ".npz")
        # `np.savez` would take an input called "file" for its own argument.
        with zipfile.ZipFile(path, "w") as archive:
            for name, value in inputs.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                    np.save(entry, _native.to_array(value, name), allow_pickle=False)
        return path

    def renamed(self, message: str) -> str:
        for path, name in self.names.items():
            message = message.replace(path, name)
        return message


@contextlib.contextmanager
def model_files() -> Iterator[ModelFiles]:
    """Removes the files at the end, and keeps their paths out of errors."""
    with contextlib.ExitStack() as cleanup:
        files = ModelFiles(cleanup)
        try:
            yield files
        except Error as error:
            error.args = (files.renamed(str(error)),)
            raise
