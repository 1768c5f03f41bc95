"""What a model keeps from one run to the next."""

from collections.abc import Iterator, Mapping

from . import _native
from ._types import Array, Content, Tensor


class State(Mapping[str, Array]):
    """Named tensors, such as a language model's caches. Reading one gives a copy.

    A session adds those of its method. Sessions with one `State` share the tensors of the same
    name, and their runs take turns. A cache has its positions as its first dimension.
    """

    def __init__(self) -> None:
        self._native = _native.State()

    def __getitem__(self, name: str) -> Array:
        value = self._native.get(name) if isinstance(name, str) else None
        if value is None:
            raise KeyError(name)
        return value

    def __setitem__(self, name: str, value: Tensor) -> None:
        self._native.set(name, value)

    def __iter__(self) -> Iterator[str]:
        return iter(self._native.names())

    def __len__(self) -> int:
        return len(self._native.names())

    # It changes with each run, so it is equal only to itself.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    @property
    def length(self) -> int:
        """The positions in the longest cache."""
        return self._native.length()

    def reset(self) -> None:
        """Goes back to how the first run found it."""
        self._native.reset()

    def truncate(self, length: int, name: str | None = None) -> None:
        """Keeps the first `length` positions of each cache, or of the one that is named."""
        self._native.truncate(length, name or "")

    def save(self) -> bytes:
        return self._native.save()

    def restore(self, saved: Content) -> None:
        """Takes what `save` gave. After an error, nothing has changed."""
        self._native.restore(saved)
