"""Programs from ExecuTorch's exporter run here, before and after conversion."""

import shutil

import numpy as np
import pytest
import torch
from executorch.exir import ExecutorchBackendConfig
from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass
from torch import nn
from torch.export import Dim
from torchao.quantization import Int8DynamicActivationIntxWeightConfig, PerGroup, quantize_

import stock
import stock_models
from exporting import (
    Function,
    check_both_ways,
    converted,
    follow,
    is_native,
    operators_of,
    to_numpy,
)
from harness import assert_match, attempt, fetched, pteron, report, run, run_calls
from stock_models import quantized, write


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def real_model(name, delegated, folder):
    return folder / shutil.copy(fetched(stock_models.exported, name, delegated), folder)


@pytest.mark.parametrize("delegated", [False, True])
@pytest.mark.parametrize("name", ["resnet18", "mobilenet_v2"])
def test_image_model(name, delegated, tmp_path):
    check_both_ways(
        real_model(name, delegated, tmp_path), [[torch.randn(1, 3, 224, 224)]], assert_match
    )


@pytest.mark.parametrize("delegated", [False, True])
def test_bert_encoder_at_several_lengths(delegated, tmp_path):
    calls = [
        [torch.randint(999, (1, n)), (torch.arange(n) < 20).long()[None], torch.zeros(1, n).long()]
        for n in [5, 33]
    ]
    check_both_ways(real_model("minilm", delegated, tmp_path), calls, assert_match)


def test_int8_mobilenet(tmp_path):
    def compare(ours, theirs):
        assert (
            torch.cosine_similarity(torch.tensor(ours[0]), torch.tensor(theirs[0])).item() >= 0.99
        )

    check_both_ways(
        real_model("mobilenet_v2_int8", True, tmp_path), [[torch.randn(1, 3, 224, 224)]], compare
    )


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.norm = nn.Embedding(50, 32), nn.RMSNorm(32)
        self.qkv, self.out = (
            nn.Linear(32, 96),
            nn.Sequential(nn.Linear(32, 64), nn.SiLU(), nn.Linear(64, 50)),
        )
        self.register_buffer("keys", torch.zeros(1, 4, 16, 8))
        self.register_buffer("values", torch.randn(1, 4, 16, 8))
        self.register_buffer("mask", torch.ones(16, 16).tril().bool())

    def forward(self, tokens, positions):
        q, k, v = (
            self.qkv(self.norm(self.embedding(tokens)))
            .view(1, -1, 12, 8)
            .transpose(1, 2)
            .split(4, 1)
        )
        self.keys[:, :, positions] = k
        self.values.index_copy_(2, positions, v)
        mixed = nn.functional.scaled_dot_product_attention(
            q, self.keys, self.values, self.mask[positions]
        )
        return self.out(mixed.transpose(1, 2).flatten(2))


@pytest.mark.parametrize("delegated", [False, True])
def test_decoder_keeps_its_cache_and_its_metadata(delegated, tmp_path):
    length = Dim("length", max=8)
    recipe = (
        Decoder().eval(),
        (torch.ones(1, 3).long(), torch.arange(3)),
        ({1: length}, {0: length}),
    )
    config = ExecutorchBackendConfig(passes=[InitializedMutableBufferPass(["keys", "values"])])
    path = write(
        tmp_path / "decoder.pte",
        recipe,
        delegated,
        config,
        constant_methods={"get_max_seq_len": 16},
    )
    calls = [
        to_numpy([torch.randint(50, (1, end - start)), torch.arange(start, end)])
        for start, end in [(1, 5), (5, 6), (6, 7), (7, 10)]
    ]
    native = converted(path)
    assert is_native(native)
    assert report("dump", native)["metadata"] == {"get_max_seq_len": 16}
    expected = stock.run_calls(path, calls)
    for program in [path, native]:
        for ours, theirs in zip(run_calls(program, calls), expected, strict=True):
            assert_match(ours, theirs)


def test_control_flow_runs_and_survives_conversion(tmp_path):
    def function(x):
        chosen = torch.cond(x.sum() > 0, lambda x: x.sin(), lambda x: x * 2, [x])
        return torch._higher_order_ops.map(lambda row: row.exp() + 1, chosen)

    path = write(tmp_path / "flow.pte", (Function(function), (torch.ones(3, 2),), None))
    assert "executorch_prim::et_copy_index.tensor" in operators_of(path)
    assert follow(path, ["--list"]) == ([], [])
    assert "kept as it is" in attempt("convert", path, "-o", tmp_path / "kept.pte").stderr
    for x in [torch.rand(3, 2), -torch.rand(3, 2)]:
        for program in [path, tmp_path / "kept.pte"]:
            assert_match(run(program, to_numpy(x)), stock.run(path, to_numpy(x)))


def test_sizes_that_are_computed_or_read(tmp_path):
    def function(x, count):
        n, taken = x.shape[0], count.item()
        return (
            x[1:].reshape(-1) * (n % 3) + n // 2,
            torch.arange(2 * n - 1),
            x + taken,
        )

    path = write(
        tmp_path / "sizes.pte",
        (
            Function(function),
            (torch.ones(8, 3), torch.tensor(2)),
            (({0: Dim("n", min=4, max=20)}, None),),
        ),
    )
    check_both_ways(path, [[torch.randn(n, 3), torch.tensor(n % 4)] for n in [5, 11]], assert_match)


def test_a_fixed_result_of_a_dynamic_operand_converts(tmp_path):
    model = Function(lambda x: torch.topk(x[1:], 3, dim=0))
    sizes = (({0: Dim("n", min=5, max=20)},),)
    path = write(tmp_path / "top.pte", (model, (torch.ones(8, 2),), sizes))
    check_both_ways(path, [[torch.randn(n, 2)] for n in [5, 20]], assert_match)


@pytest.mark.parametrize("delegated", [False, True])
def test_channels_last_tensors(delegated, tmp_path):
    model = nn.Sequential(nn.Conv2d(3, 5, 3), nn.ReLU()).eval()
    x = torch.randn(2, 3, 6, 7).to(memory_format=torch.channels_last)
    path = write(tmp_path / "last.pte", (model, (x,), None), delegated)
    for program in [path, converted(path)]:
        assert_match(run(program, to_numpy(x)), to_numpy(model(x)))


def test_methods_that_share_weights_keep_one_copy(tmp_path):
    from executorch.exir import to_edge

    layer = nn.Linear(256, 256)
    methods = {
        name: torch.export.export(layer, (torch.ones(rows, 256),))
        for name, rows in [("many", 4), ("one", 1)]
    }
    (tmp_path / "two.pte").write_bytes(to_edge(methods).to_executorch().buffer)
    native = converted(tmp_path / "two.pte")
    assert is_native(native) and native.stat().st_size < 1.1 * layer.weight.nbytes
    x = torch.randn(1, 256)
    assert_match(run(native, to_numpy(x), "--method", "one"), to_numpy(layer(x)))


class Many(nn.Module):
    """Most of the operators that the XNNPACK partitioner takes."""

    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(4, 8, 3, padding=1, groups=4),
            nn.PReLU(8),
            nn.Conv2d(8, 6, (2, 3), (1, 2), dilation=(2, 1), groups=2),
            nn.Hardswish(),
            nn.ConvTranspose2d(6, 4, 3, 2, 1, groups=2),
            nn.LeakyReLU(0.2),
            nn.MaxPool2d(3, 2, 1),
            nn.UpsamplingBilinear2d(size=(7, 9)),
            nn.AvgPool2d(2, count_include_pad=False),
            nn.ConstantPad2d((1, 0, 2, 1), 0.5),
            nn.Upsample(size=(5, 8), mode="bilinear"),
            nn.ELU(),
        )
        self.line = nn.Conv1d(4, 3, 3)

    def forward(self, x):
        y = self.layers(x)
        z = torch.cat(
            [y.sin(), y.cos().abs().sqrt(), (y * y + 1).rsqrt(), (y.exp() + 1).log(), -y.tanh()], 1
        )[:, 2:, 1:4]
        rows = self.line(y.flatten(2))
        product = torch.bmm(rows, rows.transpose(1, 2)).softmax(-1)
        return (
            z.mean((2, 3), keepdim=True),
            torch.maximum(x.floor(), x.ceil() - 2) / x.sigmoid(),
            nn.functional.gelu(product).clamp(0.1, 0.5),
        )


def test_xnnpack_operators(tmp_path):
    x = torch.randn(1, 4, 12, 13)
    check_both_ways(
        write(tmp_path / "many.pte", (Many().eval(), (x,), None), True), [[x]], assert_match
    )


def test_xnnpack_in_float16(tmp_path):
    model, x = (
        nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Linear(4, 5)).half().eval(),
        torch.randn(1, 3, 6, 6).half(),
    )
    path = write(tmp_path / "half.pte", (model, (x,), None), True)
    # Stock rounds to 11 bits after each operator, and Pteron only at the end.
    check_both_ways(
        path,
        [[x]],
        lambda ours, theirs: np.testing.assert_allclose(ours[0], theirs[0], 0, 2**-9, strict=True),
    )


QUANTIZED_OPERATORS = {
    "linear": lambda: nn.Linear(8, 20),
    "convolution": lambda: nn.Sequential(nn.Conv2d(4, 6, 3, padding=1), nn.ReLU()),
    "depthwise": lambda: nn.Conv2d(4, 4, 3, 2, groups=4),
    "transposed": lambda: nn.ConvTranspose2d(4, 6, 3, 2),
    "add": lambda: Function(lambda x: x + x.flip(1)),
    "mul": lambda: Function(lambda x: x * x.flip(1)),
    "cat": lambda: Function(lambda x: torch.cat([x, x.flip(1)], 1)),
    "mean": lambda: nn.AdaptiveAvgPool2d(1),
}


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("name", QUANTIZED_OPERATORS)
def test_a_quantised_operator_is_within_one_step(name, per_channel, tmp_path):
    x = torch.randn(2, 4, 8, 8)
    recipe = quantized((QUANTIZED_OPERATORS[name]().eval(), (x,), None), is_per_channel=per_channel)
    step = [
        node.args[1]
        for node in recipe[0].graph.nodes
        if "dequantize_per_tensor" in str(node.target)
    ][-1]
    check_both_ways(
        write(tmp_path / "q.pte", recipe, True),
        [[x]],
        lambda ours, theirs: np.testing.assert_allclose(ours[0], theirs[0], 0, 1.001 * step),
    )


@pytest.mark.parametrize("weights", ["int8", "int4 by channel", "int4 by group"])
def test_dynamic_quantisation(weights, tmp_path):
    recipe = nn.Sequential(nn.Linear(64, 24)).eval(), (torch.randn(1, 3, 64),), None
    if weights == "int4 by group":
        quantize_(
            recipe[0],
            Int8DynamicActivationIntxWeightConfig(
                weight_dtype=torch.int4, weight_granularity=PerGroup(32)
            ),
        )
    else:
        limits = {"weight_qmin": -8, "weight_qmax": 7} if "int4" in weights else {}
        recipe = quantized(recipe, is_per_channel=True, is_dynamic=True, **limits)
    path = write(tmp_path / "q.pte", recipe, True)
    assert weights[:4] in pteron("dump", path, "--instructions")
    check_both_ways(path, [recipe[1]], assert_match)
