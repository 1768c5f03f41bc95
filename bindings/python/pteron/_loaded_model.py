"""A model of any format, made ready for runs from any number of threads."""

import functools
import os
from typing import Any, Protocol, cast

from . import _native
from ._convert import convert
from ._errors import InvalidError
from ._model_files import model_files, name_of
from ._model_interface import Interface, declared_interface, program_interface, refined
from ._session_options import Settings
from ._types import Array, Content, File, Tensor


class Runner(Protocol):
    def run(self, feed: dict[str, Tensor], wanted: tuple[str, ...]) -> list[Array]: ...


def load_model(model: File, settings: Settings) -> tuple[Interface, Runner]:
    name = name_of(model)
    pool = _native.ThreadPool(settings.threads)
    with model_files() as files:
        path = files.path_of(model)
        if _native.is_program(path):
            program = _opened(path, name)
            return program_interface(program), _Sessions(program, pool, settings.threads)
        declared = declared_interface(path)
        inputs = declared.inputs if declared else []
        free = {size for each in inputs for size in each.shape}
        dims = {key: size for key, size in settings.dims.items() if key in free}
        options = {"dims": dims, "optimize": settings.optimize}
        if declared and (unranked := [each.name for each in inputs if each._shape is None]):
            source = os.path.abspath(path) if path == name else bytes(cast(Content, model))
            return declared, _ByShapes(source, name, unranked, options, pool)
        program = _converted(path, name, options)
    interface = refined(declared, program) if declared else program_interface(program)
    return interface, _Sessions(program, pool, settings.threads)


def _opened(path: str, name: str) -> _native.Program:
    with open(path, "rb") as file:
        return _native.open_descriptor(file.fileno(), name)


def _converted(model: File, name: str, options: dict[str, Any]) -> _native.Program:
    """The program's file is gone by the end, and only its mapping is left."""
    with model_files() as files:
        output = files.new_path(name, ".pte")
        convert(model, output, **options)
        return _opened(output, name)


class _Sessions:
    """Sessions of one program: as many as there have been runs at once."""

    def __init__(self, program: _native.Program, pool: _native.ThreadPool, threads: int) -> None:
        self._program = program
        self._pool = pool
        self._threads = threads
        self._state = _native.State()
        self._idle = [self._new(self._state)]
        self._has_state = bool(self._state.names())

    def _new(self, state: _native.State) -> _native.Session:
        return _native.Session(
            self._program, "", state, self._threads, self._pool, None, None, None
        )

    def run(self, feed: dict[str, Tensor], wanted: tuple[str, ...]) -> list[Array]:
        try:
            session = self._idle.pop()
        except IndexError:
            session = self._new(self._state if self._has_state else _native.State())
        try:
            return session.run((), feed, wanted)
        finally:
            self._idle.append(session)


class _ByShapes:
    """For a model that does not give an input's rank: a conversion for each of the last shapes."""

    def __init__(
        self,
        model: File,
        name: str,
        unranked: list[str],
        options: dict[str, Any],
        pool: _native.ThreadPool,
    ) -> None:
        @functools.lru_cache(maxsize=8)
        def sessions_for(*shapes: tuple[int, ...]) -> _Sessions:
            fixed = {"shapes": dict(zip(unranked, shapes, strict=True))}
            return _Sessions(_converted(model, name, options | fixed), pool, 0)

        self._sessions_for = sessions_for
        self._unranked = unranked

    def run(self, feed: dict[str, Tensor], wanted: tuple[str, ...]) -> list[Array]:
        import numpy as np

        if missing := [repr(name) for name in self._unranked if name not in feed]:
            raise InvalidError(f"no value is given for {', '.join(missing)}")
        shapes = [tuple(np.shape(feed[name])) for name in self._unranked]
        return self._sessions_for(*shapes).run(feed, wanted)
