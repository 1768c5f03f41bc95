"""A model's inputs, outputs and metadata, in ONNX Runtime's terms."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from . import _native

_TYPE_NAMES = {"float32": "float", "float64": "double", "": "undefined"}


class NodeArg:
    """An input or an output. A size is a number, a name, or None if it has neither."""

    def __init__(self, name: str, dtype: str, shape: Sequence[int | str | None] | None) -> None:
        self.name = name
        self.type = f"tensor({_TYPE_NAMES.get(dtype, dtype)})"
        self._shape = shape

    @property
    def shape(self) -> list[int | str | None]:
        """Empty for a scalar, and if the rank is unknown. The caller may change the list."""
        return list(self._shape or ())

    def __repr__(self) -> str:
        return f"NodeArg(name={self.name!r}, type={self.type!r}, shape={self.shape})"


class ModelMetadata(NamedTuple):
    custom_metadata_map: dict[str, str]
    producer_name: str = ""
    graph_name: str = ""
    domain: str = ""
    description: str = ""
    graph_description: str = ""
    version: int = 2**63 - 1


class Interface(NamedTuple):
    inputs: list[NodeArg]
    outputs: list[NodeArg]
    # The weights that the model also lists as inputs.
    defaults: list[NodeArg]
    metadata: ModelMetadata


def _args(
    specs: Iterable[tuple[str, str, Sequence[int | str | None] | None]],
) -> list[NodeArg]:
    return [NodeArg(*spec) for spec in specs]


def declared_interface(path: str) -> Interface | None:
    """What an ONNX file says of itself, or None for any other file."""
    declared = _native.onnx_interface(path)
    if declared is None:
        return None
    inputs, outputs, defaults, about = declared
    return Interface(_args(inputs), _args(outputs), _args(defaults), ModelMetadata(**about))


def program_interface(program: _native.Program) -> Interface:
    method, inputs, outputs = program.signature("")
    texts = {key: ",".join(map(str, values)) for key, values in program.metadata().items()}
    return Interface(_args(inputs), _args(outputs), [], ModelMetadata(texts, graph_name=method))


def refined(declared: Interface, program: _native.Program) -> Interface:
    """Adds the sizes that the conversion has found, as ONNX Runtime adds those that it infers."""

    def merged(args: list[NodeArg], found: list[NodeArg]) -> list[NodeArg]:
        return [_merged(*pair) for pair in zip(args, found, strict=True)]

    found = program_interface(program)
    return declared._replace(
        inputs=merged(declared.inputs, found.inputs),
        outputs=merged(declared.outputs, found.outputs),
    )


def _merged(declared: NodeArg, found: NodeArg) -> NodeArg:
    if declared._shape is not None and len(declared.shape) == len(found.shape):
        found._shape = [
            ours if isinstance(ours, int) else theirs
            for theirs, ours in zip(declared.shape, found.shape, strict=True)
        ]
    return found
