import gc

import pytest

import harness
from fork_server import ForkServer

# Each full collection walks the millions of objects that importing PyTorch makes.
gc.set_threshold(100_000, 10, 100)


@pytest.fixture(scope="module")
def forked():
    """For a module of many short commands: `attempt` then spares them the program's start-up."""
    with (
        ForkServer(harness.PROGRAM, harness.SECONDS) as server,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setattr(harness, "_server", server)
        yield
