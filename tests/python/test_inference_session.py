"""`InferenceSession` does what ONNX Runtime's does, on the same calls."""

import tempfile

import numpy as np
import onnx
import onnxruntime
import pytest

import pteron
from harness import CORPUS, DIGITS, assert_match, corpus, normal, parse_model, reference

SMALL = parse_model("""
    g (float[n, 2] x, int64 k, double[?] u) => (float[a, b] y, int64 j, double[?] z) {
        y = Relu(x)
        j = Neg(k)
        z = Abs(u)
    }""")
FEED = {"x": normal(3, 2), "k": np.array(4), "u": np.array([-1.0])}
CORPUS_MODELS = [path.name for path in sorted(CORPUS.glob("onnx/*.onnx"))] or ["absent"]
ABOUT = "producer_name graph_name domain description graph_description version custom_metadata_map"
both = pytest.mark.parametrize("module", [onnxruntime, pteron], ids=lambda each: each.__name__)


def pair(model):
    return pteron.InferenceSession(model.SerializeToString()), reference(model)


def described(args):
    return [(each.name, each.type, each.shape, str(each)) for each in args]


def about(session):
    return {key: getattr(session.get_modelmeta(), key) for key in ABOUT.split()}


def test_it_describes_a_model_in_the_same_words():
    model = onnx.ModelProto.FromString(SMALL.SerializeToString())
    for _ in range(2):
        ours, theirs = pair(model)
        assert described(ours.get_inputs()) == described(theirs.get_inputs())
        assert described(ours.get_outputs()) == described(theirs.get_outputs())
        assert about(ours) == about(theirs)
        assert ours.get_providers() == theirs.get_providers()
        assert ours.get_provider_options() == theirs.get_provider_options()
        model.producer_name, model.domain, model.model_version = "maker", "org.example", 7
        model.doc_string, model.graph.doc_string = "of the model", "of the graph"
        onnx.helper.set_model_props(model, {"labels": "猫\n狗", "empty": ""})


@pytest.mark.parametrize("name", CORPUS_MODELS)
def test_it_describes_other_peoples_models(name):
    path = corpus(f"onnx/{name}")
    ours, theirs = pteron.InferenceSession(path), reference(path)
    assert described(ours.get_inputs()) == described(theirs.get_inputs())
    assert about(ours) == about(theirs)
    for own, other in zip(ours.get_outputs(), theirs.get_outputs(), strict=True):
        assert (own.name, own.type) == (other.name, other.type)
        # Each infers what it can of the sizes that the model leaves open.
        for size, known in zip(own.shape, other.shape, strict=True):
            assert size == known or not isinstance(known, int)


@pytest.mark.parametrize("names", [None, [], ["z", "y"], ("j",), ["y", "y"]])
def test_outputs_come_as_they_are_asked_for(names):
    ours, theirs = pair(SMALL)
    results = ours.run(names, FEED)
    assert type(results) is list
    assert_match(results, theirs.run(names, FEED))


@pytest.mark.parametrize(
    "change", [{"x": [[1, -2]]}, {"x": normal(2, 3).T}, {"k": np.array([4])}, {"k": [4]}], ids=str
)
def test_it_takes_the_same_inputs(change):
    ours, theirs = pair(SMALL)
    assert_match(ours.run(["y"], FEED | change), theirs.run(["y"], FEED | change))
    assert ours.run(["j"], FEED | change) == [-4]


@pytest.mark.parametrize(
    ("names", "feed", "message"),
    [
        (None, {"x": FEED["x"]}, "no value is given for 'k', 'u'"),
        (None, FEED | {"q": FEED["x"]}, "there is no input 'q'"),
        (None, FEED | {"x": np.ones((1, 2))}, "'x'.*float64"),
        (None, FEED | {"x": normal(2)}, "'x'"),
        (None, FEED | {"x": normal(1, 3)}, "'x'"),
        (None, FEED | {"x": None}, "'x'"),
        (["q"], FEED, "there is no output 'q'"),
        ("y", FEED, "a list of names"),
    ],
)
def test_it_refuses_the_same_calls(names, feed, message):
    ours, theirs = pair(SMALL)
    with pytest.raises(Exception):  # noqa: B017
        theirs.run(names, feed)
    with pytest.raises((ValueError, TypeError), match=message):
        ours.run(names, feed)


def test_the_model_is_a_path_or_bytes_of_either_format(digits, seven, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    expected = reference(DIGITS / "digits.onnx").run(None, {"image": seven})
    for path in [DIGITS / "digits.onnx", digits]:
        for model in [path, str(path), path.read_bytes()]:
            session = pteron.InferenceSession(model)
            assert list(tmp_path.iterdir()) == []
            assert session.get_inputs()[0].shape == ["batch", 1, 8, 8]
            assert_match(session.run(None, {"image": seven}), expected)
            name = "<bytes>" if isinstance(model, bytes) else path.name
            with pytest.raises(pteron.InvalidError, match=f"{name}: .*'image'"):
                session.run(None, {"image": seven[0]})


def test_a_bad_model_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\.onnx"):
        pteron.InferenceSession(tmp_path / "absent.onnx")
    for content in [b"", b"not a model", SMALL.SerializeToString()[:-9]]:
        with pytest.raises(pteron.InvalidError, match=r"^<bytes>: "):
            pteron.InferenceSession(content)


def test_an_input_without_a_rank_takes_any():
    model = parse_model("g (float[] x, float[n] b) => (float[] y) { y = Add(x, b) }")
    ours, theirs = pair(model)
    assert described(ours.get_inputs()) == described(theirs.get_inputs())
    for shape, count in [((3,), 3), ((2, 3), 1), ((), 2), ((3,), 1)]:
        feed = {"x": np.asarray(normal(*shape)), "b": normal(count)}
        assert_match(ours.run(None, feed), theirs.run(None, feed))


def test_a_weight_that_is_listed_as_an_input_cannot_be_replaced():
    model = parse_model("g (float[1] x, float[1] w) => (float[1] y) { y = Add(x, w) }", w=normal(1))
    ours, theirs = pair(model)
    assert described(ours.get_inputs()) == described(theirs.get_inputs())
    assert_match(ours.run(None, {"x": [1]}), theirs.run(None, {"x": [1]}))
    with pytest.raises(pteron.UnsupportedError, match="'w' is a weight"):
        ours.run(None, {"x": [1], "w": [2]})


def test_our_options_have_the_same_attributes_and_defaults():
    for kind in ["SessionOptions", "RunOptions"]:
        ours, theirs = getattr(pteron, kind)(), getattr(onnxruntime, kind)()
        for name in dir(theirs):
            if not name.startswith("_") and not callable(value := getattr(theirs, name)):
                assert getattr(ours, name) == getattr(value, "value", value), name
        with pytest.raises(AttributeError):
            ours.intra_op_threads = 1
    for kind in ["ExecutionMode", "ExecutionOrder", "GraphOptimizationLevel"]:
        members = getattr(onnxruntime, kind).__members__
        assert getattr(pteron, kind).__members__ == {
            key: each.value for key, each in members.items()
        }


@both
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("level", ["ORT_DISABLE_ALL", "ORT_ENABLE_ALL"])
def test_options_that_change_no_result_are_taken(module, level):
    options = module.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = 3, 2
    options.enable_cpu_mem_arena = False
    options.execution_mode = module.ExecutionMode.ORT_PARALLEL
    options.graph_optimization_level = getattr(module.GraphOptimizationLevel, level)
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_session_config_entry("session.set_denormal_as_zero", "0")
    providers = [("CPUExecutionProvider", {"arena_extend_strategy": "kSameAsRequested"})]
    session = pteron.InferenceSession(SMALL.SerializeToString(), options, providers)
    assert session.get_session_options() is options
    assert_match(session.run(None, FEED, module.RunOptions()), reference(SMALL).run(None, FEED))


@both
@pytest.mark.parametrize(
    "key", ["session.set_denormal_as_zero", "optimization.enable_gelu_approximation"]
)
def test_an_option_that_would_change_results_is_an_error(module, key):
    options = module.SessionOptions()
    options.add_session_config_entry(key, "1")
    with pytest.raises(pteron.UnsupportedError, match=key):
        pteron.InferenceSession(SMALL.SerializeToString(), options)


def test_other_weights_are_an_error():
    with pytest.raises(pteron.UnsupportedError, match="add_initializer"):
        pteron.SessionOptions().add_initializer("w", normal(1))


def test_a_free_dimension_can_be_fixed():
    shapes = []
    for module in [pteron, onnxruntime]:
        options = module.SessionOptions()
        options.add_free_dimension_override_by_name("n", 3)
        options.add_free_dimension_override_by_name("absent", 1)
        session = module.InferenceSession(SMALL.SerializeToString(), options)
        shapes.append([each.shape for each in session.get_inputs() + session.get_outputs()])
    assert shapes[0] == shapes[1]


@both
def test_a_missing_provider_warns_and_a_terminated_run_fails(module):
    providers = ["CUDAExecutionProvider", "CPUExecutionProvider"]
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
        session = module.InferenceSession(SMALL.SerializeToString(), providers=providers)
    assert session.get_providers() == ["CPUExecutionProvider"]
    options = module.RunOptions()
    options.terminate = True
    with pytest.raises(Exception, match="terminate"):
        session.run(None, FEED, options)
