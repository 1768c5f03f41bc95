import numpy as np
import pytest

import pteron
from harness import DIGITS, parse_model


@pytest.fixture(scope="session")
def digits(tmp_path_factory):
    path = tmp_path_factory.mktemp("digits") / "digits.pte"
    pteron.convert(DIGITS / "digits.onnx", path)
    return path


@pytest.fixture
def seven():
    return np.load(DIGITS / "seven.npy")


@pytest.fixture
def loaded(tmp_path):
    """Makes a session of a graph in ONNX's text syntax."""

    def load(text, **options):
        pteron.convert(parse_model(text), tmp_path / "model.pte", **options)
        return pteron.load(tmp_path / "model.pte")

    return load
