"""Any layout and library on the way in, and arrays of the caller's own on the way out."""

import gc
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
import torch

import pteron
from harness import assert_identical, normal

SAME = "g ({0}[a, b] x) => ({0}[b, a] y) {{ y = Transpose(x) }}"
TYPES = [
    "float16",
    "double",
    "bool",
    *(f"{u}int{bits}" for u in ["", "u"] for bits in [8, 16, 32, 64]),
]


def misaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


def in_a_record(array):
    records = np.zeros(array.shape, [("tag", "u1"), ("value", array.dtype)])
    records["value"] = array
    return records["value"]


LAYOUTS = {
    "fortran": np.asfortranarray,
    "reversed": lambda x: x[::-1, ::-1],
    "stepped": lambda x: x[:, ::2],
    "broadcast": lambda x: np.broadcast_to(x[0], x.shape),
    "big-endian": lambda x: x.astype(">f4"),
    "misaligned": misaligned,
    "record": in_a_record,
    "offset": lambda x: x.ravel()[1:21].reshape(4, 5),
    "empty": lambda x: x[:0],
    "subclass": lambda x: x.view(np.recarray),
    "memoryview": memoryview,
    "list": np.ndarray.tolist,
    "torch": torch.from_numpy,
    "torch transposed": lambda x: torch.from_numpy(x).T,
    "torch sliced": lambda x: torch.from_numpy(x)[1:, 2::2],
    "torch expanded": lambda x: torch.from_numpy(x)[:1].expand(3, -1),
    "torch empty": lambda x: torch.empty(0, 6),
    "torch parameter": lambda x: torch.nn.Parameter(torch.from_numpy(x)),
    "torch negated": lambda x: torch.complex(*[torch.from_numpy(x)] * 2).conj().imag,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_gives_its_values(layout, loaded):
    value = LAYOUTS[layout](normal(4, 6))
    expected = value.numpy(force=True) if isinstance(value, torch.Tensor) else value
    result = loaded(SAME.format("float")).run(x=value)["y"]
    assert result.dtype == np.float32
    assert_identical([result], [np.array(expected, np.float32).T])


@pytest.mark.parametrize("name", TYPES)
def test_each_type_goes_through(name, loaded):
    session, x = loaded(SAME.format(name)), np.arange(6).reshape(2, 3).astype(name)
    for value in [x, torch.from_numpy(x), x.tolist(), x.astype(x.dtype.newbyteorder())]:
        np.testing.assert_array_equal(session.run(value)["y"], x.T, strict=True)


def test_long_long_is_int64(loaded):
    assert loaded(SAME.format("int64")).run(np.ones((1, 1), np.longlong))["y"] == 1


def test_bfloat16_comes_in_three_ways_and_leaves_as_float32(loaded):
    session, x = loaded(SAME.format("bfloat16")), normal(3, 4)
    rounded = x.astype(ml_dtypes.bfloat16)
    for value in [
        x,
        rounded,
        np.asfortranarray(rounded),
        torch.from_numpy(x.T.copy()).bfloat16().T,
    ]:
        np.testing.assert_array_equal(session.run(value)["y"], rounded.astype("f4").T, strict=True)


@pytest.mark.parametrize("wrap", [np.asarray, torch.from_numpy], ids=["numpy", "torch"])
def test_a_row_major_input_is_not_copied(wrap, loaded):
    session = loaded("g (float[a, b] x) => (float[1, 1] y) { y = ReduceMax(x) }")

    def allocated(array):
        tracemalloc.start()
        assert session.run(wrap(array))["y"] == 1
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    x = np.ones((1000, 1000), np.float32)
    assert allocated(x) < x.nbytes // 100
    assert allocated(x.T) >= x.nbytes


def test_results_belong_to_the_caller(loaded):
    session = loaded(
        "g (float[n] x) => (float[n] same, float[n] y) { same = Identity(x) y = Neg(x) }"
    )
    x = np.float32([1, 2])
    first = session.run(x)
    x[:] = 5
    session.run(np.ones(100_000, np.float32))
    del session
    gc.collect()
    first["y"] *= 2
    assert {name: each.tolist() for name, each in first.items()} == {"same": [1, 2], "y": [-2, -4]}


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (np.ones((2, 2)), "'x'.*float64"),
        (np.ones(2, np.int8), r"'x'.*\[2\]"),
        (np.ones((2, 2), ml_dtypes.float8_e5m2), "input 'x': its type is float8_e5m2"),
        (np.ones((2, 2), ml_dtypes.int4), "input 'x': its type is int4"),
        (np.array([["a"]]), "input 'x': its type is <U1"),
        (np.array([[1]], object), "input 'x': its type is object"),
        (np.ones((1,) * 17, np.int8), "input 'x': it has 17 dimensions"),
        (torch.ones((1,) * 17), "input 'x': it has 17 dimensions"),
        (torch.ones(2, 2, device="meta"), "input 'x': .* not a dense tensor"),
        (torch.ones(2, 2).to_sparse(), "input 'x': .* not a dense tensor"),
        (torch.ones(2, 2).to(torch.float8_e5m2), "input 'x': its type"),
        ([[1.5]], "input 'x': its values do not fit int8"),
        ([[300]], "input 'x': its values do not fit int8"),
        ([[1], [2, 3]], "input 'x': it is not an array"),
        (None, "input 'x': expected an array of numbers, not this NoneType"),
        ("1", "input 'x': expected an array of numbers, not this str"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_value_is_refused_by_name(value, message, loaded):
    session = loaded(SAME.format("int8"))
    with pytest.raises(pteron.InvalidError, match=message):
        session.run(x=value)
    assert session.run(x=[[3]])["y"] == 3
