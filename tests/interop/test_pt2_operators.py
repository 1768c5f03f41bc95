"""Each operator gives PyTorch's results on the samples of PyTorch's own catalogue, OpInfo.

Every fourth operator runs by default, and with PTERON_ALL_OPERATORS=1 all do, in each form.
"""

import os
import random
import re
import warnings

import numpy as np
import pytest
import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from archives import assert_runs, results_of, save
from harness import attempt

pytestmark = pytest.mark.usefixtures("forked")

EVERY = bool(os.environ.get("PTERON_ALL_OPERATORS"))
SAMPLES = 10
# What inference does not use, and what is random or not initialised.
LEFT_OUT = re.compile(
    r"special\.(?!expit)|linalg\.(?!vector_norm|cross|det|diagonal|vecdot)|sparse|masked\.|signal"
    r"|jiterator|rand|empty|normal(@|$)|dropout|bernoulli|multinomial|uniform|exponential|cauchy"
    r"|geometric|rrelu|^lu|svd|qr|cholesky|gamma|fractional|hfft|^__r|histogram|quantile|backward"
    r"|_loss|scaled_mm|torch\.ops|segment|^(chalf|cdouble|cfloat|bfloat16|i0)$"
)
# The samples of these ask for training, or for a form that is refused by name.
PARTLY = {
    "_native_batch_norm_legit", "native_batch_norm", "nn.functional.batch_norm", "histc",
    "nn.functional.instance_norm", "nn.functional.cross_entropy",
    "nn.functional.linear_cross_entropy", "nn.functional.multi_head_attention_forward",
    "nn.functional.scaled_dot_product_attention", "nn.functional.embedding",
    "nn.functional.embedding_bag", "unique_consecutive",
}  # fmt: skip
# These are refused by name.
MISSING = {
    "H", "mH", "_batch_norm_with_update", "_chunk_cat", "_unsafe_masked_index_put_accumulate",
    "combinations", "cumulative_trapezoid", "erfinv", "frexp", "gradient", "hash_tensor", "isreal",
    "logdet", "matrix_exp", "mode", "nanmedian", "nextafter", "nn.functional.binary_cross_entropy",
    "nn.functional.binary_cross_entropy_with_logits", "nn.functional.interpolate@inter-area",
    "nn.functional.kl_div", "nn.functional.linear_cross_entropy@chunked",
    "nn.functional.linear_cross_entropy@chunked_none", "norm@nuc", "pca_lowrank", "pinverse",
    "sum_to_size", "trapezoid", "trapz", "triangular_solve",
}  # fmt: skip
DIFFERENT = {
    "logit": "one sample has an eps above 0.5, so bounds in the wrong order",
    "masked_select": "the export asserts too small a size for a broadcast",
}


def catalogue():
    with warnings.catch_warnings(action="ignore"):
        from torch.testing._internal.common_methods_invocations import op_db
    named = {f"{op.name}@{op.variant_test_name}".rstrip("@"): op for op in op_db}
    return {name: op for name, op in named.items() if not LEFT_OUT.search(name)}


def is_plain(tensor):
    return tensor.numel() < 20000 and tensor.layout == torch.strided and not tensor.is_complex()


def tensors_of(tree):
    return [each for each in tree_leaves(tree) if torch.is_tensor(each)]


def function_of(op, dtype):
    """Several samples at once, with their tensors as its inputs."""
    samples = [(each.input, each.args, each.kwargs) for each in op.sample_inputs("cpu", dtype)]
    samples = [each for each in samples if all(map(is_plain, tensors_of(each)))]
    random.Random(0).shuffle(samples)

    def function(*inputs):
        given = iter(inputs)
        calls = tree_map_only(torch.Tensor, lambda _: next(given), samples[:SAMPLES])
        results = tensors_of([op.op(first, *rest, **named) for first, rest, named in calls])
        return [torch.view_as_real(x.resolve_conj()) if x.is_complex() else x for x in results]

    inputs = tensors_of(samples[:SAMPLES])
    return function, [each.clone(memory_format=torch.contiguous_format) for each in inputs]


def compare(actual, expected):
    """Within 1e-4 of each element, or of the largest."""
    for ours, theirs in zip(actual, expected, strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        share = 1e-4 if theirs.dtype.kind == "f" else 0
        largest = np.abs(theirs[np.isfinite(theirs)].astype(float)).max(initial=0)
        np.testing.assert_allclose(ours, theirs, share, share * largest)


def verdict(name, op, dtype, form, folder):
    try:
        function, inputs = function_of(op, dtype)
        expected = results_of(function, [inputs])
        archive = save(function, inputs, folder, form=form)
    except Exception:
        return "does not export"
    if not expected[0]:
        return "does not export"
    result = attempt("convert", archive, "-o", folder / "model.pte")
    if result.returncode == 1 and name in PARTLY | MISSING:
        return "refused"
    try:
        assert result.returncode == 0, result.stderr
        assert_runs(folder / "model.pte", [inputs], expected, compare=compare)
    except AssertionError as error:
        return "differs" if name in DIFFERENT else f"fault: {str(error)[:400]}"
    return "agrees"


KINDS = [("plain", torch.float32), ("decomposed", torch.float32), ("plain", torch.int64)]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("form", "dtype"), KINDS if EVERY else KINDS[:1])
def test_operators_agree_with_pytorch(form, dtype, tmp_path):
    chosen = [pair for pair in catalogue().items() if dtype in pair[1].supported_dtypes("cpu")]
    chosen = chosen if EVERY else chosen[::4]
    verdicts = {name: verdict(name, op, dtype, form, tmp_path) for name, op in chosen}
    assert {name: each for name, each in verdicts.items() if each.startswith("fault")} == {}
    counts = {kind: list(verdicts.values()).count(kind) for kind in set(verdicts.values())}
    print(counts)
    assert counts["agrees"] > 0.8 * len(verdicts)
