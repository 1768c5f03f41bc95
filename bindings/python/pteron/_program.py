"""An opened .pte file."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, NamedTuple

from . import _native
from ._types import File, listed


class TensorSpec(NamedTuple):
    """An input or an output. A size that is not fixed is its text, such as "batch"."""

    name: str
    dtype: str
    shape: tuple[int | str, ...]


class Signature(NamedTuple):
    method: str
    inputs: list[TensorSpec]
    outputs: list[TensorSpec]


class Program:
    """A mapped and validated file, which any number of sessions and threads may share.

    `file` is a path, or the file's content, which is copied. `data` are the .ptd files with its
    external tensors. No weight is read, unless `mode` or `verify_checksums` asks for it.
    """

    def __init__(
        self,
        file: File,
        *,
        data: File | Iterable[File] = (),
        mode: Literal["map", "prefetch", "lock", "read"] = "map",
        verify_checksums: bool = False,
    ) -> None:
        self._native = _native.open_file(file, listed(data), mode, bool(verify_checksums))

    @property
    def methods(self) -> list[str]:
        return self._native.methods()

    def signature(self, method: str | None = None) -> Signature:
        """By default that of "forward", or of the only method."""
        name, inputs, outputs = self._native.signature(method or "")
        return Signature(name, [*map(TensorSpec._make, inputs)], [*map(TensorSpec._make, outputs)])

    @property
    def metadata(self) -> dict[str, Any]:
        """The constants that it carries for the app. An entry with several values is a list."""
        entries = self._native.metadata()
        return {key: values[0] if len(values) == 1 else values for key, values in entries.items()}

    @property
    def attachments(self) -> Mapping[str, bytes]:
        """The files that travel with the model. Each is read when it is asked for."""
        return _Attachments(self._native)


class _Attachments(Mapping[str, bytes]):
    def __init__(self, program: _native.Program) -> None:
        self._program = program

    def __getitem__(self, name: str) -> bytes:
        content = self._program.attachment(name) if isinstance(name, str) else None
        if content is None:
            raise KeyError(name)
        return content

    def __iter__(self) -> Iterator[str]:
        return iter(self._program.attachment_names())

    def __len__(self) -> int:
        return len(self._program.attachment_names())

    def __repr__(self) -> str:
        return f"<attachments {list(self)}>"
