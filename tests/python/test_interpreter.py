"""Threads, forks, Ctrl-C and the interpreter's end. A script that would hang runs out of time."""

import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import pteron
from harness import DIGITS, normal, parse_model

# It goes round n times.
LOOP = """g (int64 n, float[1] x) => (float[1] y) {
    y = Loop(n, "", x) <body = b (int64 i, bool go, float[1] v) => (bool on, float[1] w) {
        on = Identity(go)
        w = Cos(v)
    }>
}"""
PRELUDE = """
import os, signal, sys, threading, time
import pteron
# A shell's background job starts with the signal ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)
FOR_EVER = 2**62
program = pteron.Program(sys.argv[1])
session = pteron.Session(program, threads=2, iteration_limit=FOR_EVER)
session.run(1, [0])

def soon(function, *arguments):
    timer = threading.Timer(0.1, function, arguments)
    timer.daemon = True
    timer.start()

def occupy(session):
    # Returns once another thread is in a run that has no end.
    thread = threading.Thread(target=session.run, args=(FOR_EVER, [0]), daemon=True)
    thread.start()
    while time.clock_gettime(time.pthread_getcpuclockid(thread.ident)) < 0.05:
        time.sleep(0.01)
"""


@pytest.fixture
def script(tmp_path):
    """Runs code in an interpreter of its own, and gives the words that it prints."""
    pteron.convert(parse_model(LOOP), tmp_path / "loop.pte")

    def run(code, *arguments, prelude=PRELUDE):
        command = [sys.executable, "-W", "ignore", "-c", prelude + textwrap.dedent(code)]
        done = subprocess.run(
            [*command, tmp_path / "loop.pte", *arguments],
            env=os.environ | {"PYTHONPATH": str(Path(pteron.__file__).parents[1])},
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout.split()

    return run


@pytest.mark.parametrize("kind", ["shared", "own", "stand-in"])
def test_threads_get_their_own_results(kind, digits):
    shared, stand_in = pteron.load(digits), pteron.InferenceSession(digits)
    images = [normal(batch, 1, 8, 8) for batch in [1, 50, 7, 200]]
    expected = [shared.run(each)["probabilities"] for each in images]

    def work(index):
        session = shared if kind == "shared" else pteron.Session(shared.program)
        for _ in range(100):
            feed = {"image": images[index]}
            (result,) = (
                stand_in.run(None, feed) if kind == "stand-in" else session.run(feed).values()
            )
            np.testing.assert_array_equal(result, expected[index])

    with ThreadPoolExecutor(len(images)) as threads:
        list(threads.map(work, range(len(images))))


def test_threads_lose_no_change_to_a_shared_state(loaded):
    text = "g (float[9] x, float[9] old) => (float[9] y, float[9] new) { new = Add(old, x) y = Identity(new) }"  # noqa: E501
    first = loaded(text, states={"new": "old"})

    def count(_):
        session = pteron.Session(first.program, state=first.state)
        return [session.run([1] * 9)["y"][-1] for _ in range(500)]

    with ThreadPoolExecutor(4) as threads:
        assert sorted(np.concatenate([*threads.map(count, range(4))])) == list(range(1, 2001))


def test_a_run_lets_other_threads_and_sessions_go_on_and_the_interpreter_end(script):
    assert script("occupy(session); print(pteron.Session(program).run(1, [0])['y'])") == ["[1.]"]


def test_daemon_threads_may_return_from_runs_while_the_interpreter_ends(script):
    code = """
        def work():
            while True:
                session.run(100, [0])
        class Slow:
            def __del__(self, sleep=time.sleep):
                sleep(0.2)
        sys.modules["last"] = Slow()
        for _ in range(3):
            threading.Thread(target=work, daemon=True).start()
        time.sleep(0.1)
        print("ended")
    """
    assert script(code) == ["ended"]


def test_ctrl_c_ends_a_run_and_the_session_stays_usable(script):
    code = """
        soon(os.kill, os.getpid(), signal.SIGINT)
        try:
            session.run(FOR_EVER, [0])
        except KeyboardInterrupt:
            print("interrupted", session.run(1, [0])["y"])
    """
    assert script(code) == ["interrupted", "[1.]"]


def test_an_apps_own_handler_cancels_nothing(script):
    code = """
        caught = []
        signal.signal(signal.SIGINT, lambda *_: caught.append(1))
        soon(os.kill, os.getpid(), signal.SIGINT)
        while not caught:
            result = session.run(300_000, [0])["y"]
        print(f"{result[0]:.3f}")
    """
    assert script(code) == ["0.739"]


def test_ctrl_c_ends_a_conversion_and_leaves_no_file(script, tmp_path):
    np.savez(tmp_path / "sample.npz", image=normal(2000, 1, 8, 8))
    code = """
        model, sample, output = sys.argv[2:]
        soon(os.kill, os.getpid(), signal.SIGINT)
        try:
            pteron.convert(model, output, quantize="int8", calibrate=[sample] * 1000)
        except KeyboardInterrupt:
            print("interrupted", os.path.exists(output))
    """
    arguments = [DIGITS / "digits.onnx", tmp_path / "sample.npz", tmp_path / "out.pte"]
    assert script(code, *arguments) == ["interrupted", "False"]


def test_a_child_runs_what_was_idle_at_the_fork_and_refuses_what_was_not(script):
    code = """
        idle = pteron.Session(program, threads=2)
        occupy(session)
        if os.fork() == 0:
            print(idle.run(1, [0])["y"])
            try:
                session.run(1, [0])
            except pteron.Error as error:
                print("forked" in str(error))
            del idle, session
            sys.exit()
        print(os.wait()[1])
    """
    assert script(code) == ["[1.]", "True", "0"]


def test_the_program_starts_without_numpy(script):
    code = "import sys, pteron.__main__; print('numpy' in sys.modules)"
    assert script(code, prelude="") == ["False"]
