"""The kinds of arguments that several functions take."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Array: TypeAlias = NDArray[Any]
else:
    # The `pteron` program starts without NumPy, whose threads would take its signals.
    Array = Any

# A NumPy array, a tensor with `__dlpack__`, a number or a nested list.
Tensor: TypeAlias = Any
FilePath: TypeAlias = str | os.PathLike[str]
Content: TypeAlias = bytes | bytearray | memoryview
File: TypeAlias = FilePath | Content
# As the program's `--json` prints it.
Report: TypeAlias = dict[str, Any]


def listed(items: Any) -> list[Any]:
    """Lets one name, file or mapping stand for a list of one."""
    return [items] if isinstance(items, str | os.PathLike | Content | Mapping) else list(items)
