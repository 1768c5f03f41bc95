"""Loading, running and state."""

import os

import numpy as np
import pytest

import pteron
from harness import (
    DIGITS,
    assert_identical,
    assert_match,
    corpus,
    normal,
    parse_model,
    reference,
    run,
)

DIFFERENCE = "g (float[n] a, float[n] b) => (float[n] y) { y = Sub(a, b) }"
CACHE = """g (float[1, n, 2] x, float[1, old, 2] kept) => (float[1, m, 2] y, float[1, m, 2] new) {
    new = Concat<axis = 1>(kept, x)
    y = Neg(new)
}"""


def test_results_are_those_of_the_program_and_of_onnx_runtime(digits):
    images = {"image": normal(5, 1, 8, 8)}
    outputs = pteron.load(digits).run(images)
    assert list(outputs) == ["probabilities"]
    assert_match([*outputs.values()], reference(DIGITS / "digits.onnx").run(None, images))
    assert_identical(outputs.values(), run(digits, images))


def test_a_session_describes_itself(digits):
    session = pteron.load(digits, threads=3)
    assert (session.method, session.threads, session.program.methods) == ("forward", 3, ["forward"])
    assert session.inputs == [("image", "float32", ("batch", 1, 8, 8))]
    assert session.outputs == [pteron.TensorSpec("probabilities", "float32", ("batch", 10))]
    assert pteron.Session(session.program, pool=pteron.ThreadPool(2)).threads == 2


def test_inputs_come_in_order_by_keyword_or_in_a_mapping(loaded, tmp_path):
    session, a, b = loaded(DIFFERENCE), np.float32([5]), np.float32([2])
    np.savez(tmp_path / "inputs.npz", a=a, b=b)
    with np.load(tmp_path / "inputs.npz") as archive:
        results = [
            session.run(a, b), session.run(a, b=b), session(b=b, a=a), session.run({"b": b}, a=a),
            session.run(archive),
        ]  # fmt: skip
    assert [each["y"].tolist() for each in results] == [[3]] * 5


@pytest.mark.parametrize(
    ("in_order", "named", "message"),
    [
        (0, "a", "no value is given for 'b'"),
        (0, "ac", "there is no input 'c'; the model has 'a', 'b'"),
        (0, "abc", "there is no input 'c'"),
        (1, "a", "input 'a' is given twice"),
        (3, "", "the model has 2 inputs, not 3"),
    ],
)
def test_inputs_that_do_not_match_are_named(in_order, named, message, loaded):
    with pytest.raises(pteron.InvalidError, match=message):
        loaded(DIFFERENCE).run(*[[1.0]] * in_order, **dict.fromkeys(named, (1.0,)))


def test_a_program_in_memory_is_copied(digits, seven):
    content = bytearray(digits.read_bytes())
    session = pteron.load(memoryview(content))
    content[:] = bytes(len(content))
    assert session.run(seven)["probabilities"].argmax() == 7


@pytest.mark.parametrize("mode", ["map", "prefetch", "lock", "read"])
def test_external_weights_load_in_each_mode(mode, seven, tmp_path):
    path, data = tmp_path / os.fsdecode(b"\xff.pte"), tmp_path / "weights.ptd"
    pteron.convert(DIGITS / "digits.onnx", path, external_weights=data)
    program = pteron.Program(path, data=data, mode=mode, verify_checksums=True)
    assert pteron.Session(program).run(seven)["probabilities"].argmax() == 7
    with pytest.raises(pteron.NotFoundError, match=r"\\xff.pte"):
        pteron.load(path)


def test_errors_are_exceptions_with_the_librarys_messages(digits, seven, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent.pte.*No such file"):
        pteron.load(tmp_path / "absent.pte")
    with pytest.raises(pteron.InvalidError, match=r"digits.onnx.*ONNX"):
        pteron.load(DIGITS / "digits.onnx")
    with pytest.raises(pteron.NotFoundError, match="no method 'back'; the program has 'forward'"):
        pteron.load(digits, "back")
    with pytest.raises(pteron.UnsupportedError, match="CoreMLBackend"):
        pteron.load(corpus("pte/rn_style_candy_coreml.pte"))
    with pytest.raises(pteron.ExhaustedError, match="limit of 100"):
        pteron.Session(pteron.Program(digits), memory_limit=100).run(seven)
    with pytest.raises(ValueError, match="thread count"):
        pteron.load(digits, threads=-1)
    with pytest.raises(ValueError, match="null"):
        pteron.load(f"{digits}\0")
    with pytest.raises(TypeError):
        pteron.load(3)


def test_stock_programs_run_and_give_their_metadata():
    path = corpus("pte/djl_scalar_input.pte")
    session = pteron.load(path)
    inputs = [np.full(each.shape, 2, each.dtype) for each in session.inputs]
    assert_identical(session.run(*inputs).values(), run(path, inputs))
    path = corpus("pte/et_stories260k_qnn.pte")
    assert pteron.Program(path).metadata["get_vocab_size"] == 512


def test_names_need_not_be_text(tmp_path):
    model = parse_model(DIFFERENCE.replace(" a,", " QQ,").replace("(a,", "(QQ,"))
    pteron.convert(model.SerializeToString().replace(b"QQ", b"\xff\0"), tmp_path / "model.pte")
    session = pteron.load(tmp_path / "model.pte")
    assert session.run({each.name: [2.0] for each in session.inputs})["y"] == 0


def test_a_seed_repeats_random_numbers(loaded):
    program = loaded("g (float[4] x) => (float[4] y) { y = RandomUniformLike(x) }").program
    draws = [pteron.Session(program, seed=seed).run([0] * 4)["y"].tolist() for seed in [1, 1, 2]]
    assert draws[0] == draws[1] != draws[2]


def test_state_grows_and_is_cut_saved_set_and_reset(loaded):
    session, x = loaded(CACHE, states={"new": "kept"}), normal(1, 3, 2)
    state = session.state

    def held():
        return -session.run(x[:, :0])["y"]

    session.run(x[:, :2])
    before, saved = state["kept"], state.save()
    session.run(x[:, 2:])
    assert (list(state), state.length, before.shape) == (["kept"], 3, (2, 1, 2))
    np.testing.assert_array_equal(held(), x)
    state.truncate(1)
    np.testing.assert_array_equal(held(), x[:, :1])
    state.restore(saved)
    np.testing.assert_array_equal(held(), x[:, :2])
    state["kept"] = [[[7, 8]]]
    assert held().tolist() == [[[7, 8]]]
    with pytest.raises(pteron.InvalidError):
        state.restore(saved[:-1])
    with pytest.raises(pteron.Error, match="'other'"):
        state["other"] = x
    assert "other" not in state
    state.reset()
    assert state.length == 0


def test_sessions_share_a_state_only_if_asked(loaded):
    first = loaded(CACHE, states={"new": "kept"})
    shared, apart = (pteron.Session(first.program, state=each) for each in [first.state, None])
    first.run(normal(1, 3, 2))
    del first
    assert [each.run(normal(1, 1, 2))["y"].shape[1] for each in [shared, apart]] == [4, 1]
