"""Running a method of a program."""

from collections.abc import Iterable, Mapping

from . import _native
from ._program import Program
from ._state import State
from ._types import Array, File, Tensor


class ThreadPool:
    """Threads for sessions to share. The count includes the caller; 0 means all usable CPUs."""

    def __init__(self, threads: int = 0) -> None:
        self._native = _native.ThreadPool(threads)

    @property
    def threads(self) -> int:
        return self._native.threads()


class Session:
    """The memory, the threads and the state for running one method.

    Threads that share a session take turns. With a session each, they run at once.

    Args:
        method: by default "forward", or the only method.
        threads: including the caller. With 0 the file decides, or else the usable CPUs.
        pool: threads to use, in place of its own.
        state: to share with other sessions, such as those of the program's other methods.
        memory_limit: caps the bytes of arenas, scratch space and state.
        iteration_limit: caps the loop iterations of one run.
        seed: makes the model's random numbers repeatable.
    """

    def __init__(
        self,
        program: Program,
        method: str | None = None,
        *,
        threads: int = 0,
        pool: ThreadPool | None = None,
        state: State | None = None,
        memory_limit: int | None = None,
        iteration_limit: int | None = None,
        seed: int | None = None,
    ) -> None:
        if not isinstance(program, Program):
            raise TypeError(f"expected a pteron.Program, not {program!r}; pteron.load takes a file")
        self.program = program
        self.state = State() if state is None else state
        self.method, self.inputs, self.outputs = program.signature(method)
        self._native = _native.Session(
            program._native,
            self.method,
            self.state._native,
            threads,
            None if pool is None else pool._native,
            memory_limit,
            iteration_limit,
            seed,
        )

    @property
    def threads(self) -> int:
        return self._native.threads()

    def run(self, /, *in_order: Tensor, **named: Tensor) -> dict[str, Array]:
        """Takes the inputs in order, by keyword, or in one mapping. Gives the outputs by name.

        An array must have its input's type, and is read where it lies if it is row-major. Other
        threads run meanwhile, and must not change it. The results belong to the caller.
        """
        if len(in_order) == 1 and isinstance(in_order[0], Mapping):
            named = dict(**in_order[0], **named) if named else dict(in_order[0])
            in_order = ()
        return self._native.run_for_all(in_order, named)

    __call__ = run


def load(
    file: File,
    method: str | None = None,
    *,
    data: File | Iterable[File] = (),
    threads: int = 0,
    state: State | None = None,
    seed: int | None = None,
) -> Session:
    """Opens a .pte file, and makes a session for one of its methods.

    `Program` and `Session` describe the arguments, and have more.
    """
    return Session(Program(file, data=data), method, threads=threads, state=state, seed=seed)
