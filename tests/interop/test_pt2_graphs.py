"""What is particular to torch.export's graphs: shared memory, state, control flow and sizes."""

import re

import numpy as np
import pytest
import torch
from torch import nn
from torch._higher_order_ops import map as map_rows
from torch._higher_order_ops import scan
from torch.export import Dim
from torch.nn import functional as F

import stock
from archives import BACKENDS, FORMS, assert_runs, check, results_of, save
from exporting import follow, native_steps, to_numpy
from harness import assert_match, attempt, convert, pteron, refusal, report, run

FREE = Dim.DYNAMIC


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def writes_through_views(x):
    results = []
    for view in [
        lambda y: y[1:, ::2],
        lambda y: y[-1],
        lambda y: y.t()[1:3].unsqueeze(0),
        lambda y: y.view(-1)[3:9].view(2, 3).t(),
        lambda y: y.diagonal(1),
        lambda y: y.chunk(2, 1)[1],
        lambda y: y.as_strided((2, 2), (1, 7), 2),
        lambda y: y.narrow(1, 2, 3).flatten(1),
        lambda y: y.detach().contiguous().to(torch.float32).reshape(-1),
        # These three are copies.
        lambda y: y.t().reshape(-1),
        lambda y: y.t().contiguous(),
        lambda y: y.to(torch.float64),
    ]:
        y = x + 1
        earlier, before = y[:, 1:4], y[:, 1:4].clone()
        view(y).mul_(-3).add_(1)
        results += [y, earlier * 2, before]
    return results


def writes_of_each_kind(x):
    y = torch.zeros_like(x)
    y[0] = x[1]
    y[:, -1].fill_(7)
    y[x > 1] = -2
    y[torch.tensor([1, 2]), torch.tensor([0, 3])] += 5
    y[1:].index_add_(1, torch.tensor([2, 2]), x[1:, :2])
    z = y.t()
    z[1].masked_fill_(x[:, 0] > 0, 9).clamp_(max=8)
    torch.add(x[0], 4, out=y[2])
    z.t_()
    y[3, :2].zero_()
    return y, z


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("function", [writes_through_views, writes_of_each_kind])
def test_a_write_reaches_every_view_of_the_memory(function, form, tmp_path):
    check(function, [[torch.randn(4, 6)]], tmp_path, form=form)


def test_writes_follow_dynamic_sizes(tmp_path):
    def function(x):
        y = x * 2
        row = y[:, 0]
        y[1:, :-1] -= x[:-1, 1:]
        y.t()[0].neg_()
        y.diagonal().zero_()
        y.unfold(1, 2, 3).mul_(5)
        return y, row + 1

    calls = [[torch.randn(size)] for size in [(4, 6), (3, 9), (5, 7)]]
    check(function, calls, tmp_path, [{0: FREE, 1: FREE}])


class Decoder(nn.Module):
    def __init__(self, dtype=torch.float32):
        super().__init__()
        self.words, self.qkv = nn.Embedding(40, 16), nn.Linear(16, 48)
        self.head = nn.Linear(16, 40, bias=False)
        self.head.weight = self.words.weight
        self.keys, self.values = (nn.Buffer(torch.zeros(1, 2, 12, 8, dtype=dtype)) for _ in "kv")
        self.seen = nn.Buffer(torch.tensor([5, 0]), persistent=False)
        self.scale = nn.Buffer(torch.tensor(0.5))

    def forward(self, tokens):
        positions = self.seen[1] + torch.arange(tokens.shape[1])
        q, k, v = self.qkv(self.words(tokens)).unflatten(2, (3, 2, 8)).permute(2, 0, 3, 1, 4)
        self.keys.index_copy_(2, positions, k.to(self.keys.dtype))
        self.values[:, :, positions] = v.to(self.keys.dtype)
        mask = torch.arange(12) <= positions[:, None]
        y = F.scaled_dot_product_attention(q, self.keys.float(), self.values.float(), mask)
        self.seen[1:].add_(tokens.shape[1])
        return self.head(y.transpose(1, 2).flatten(2)[:, -1]) * self.scale, self.seen.clone()


def tokens():
    return [[torch.randint(40, (1, count))] for count in (5, 1, 2)]


LENGTH = [{1: Dim("length", max=11)}]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("form", FORMS)
def test_a_buffer_that_is_written_is_state_with_its_first_value(form, backend, tmp_path):
    program = check(Decoder(), tokens(), tmp_path, LENGTH, form, backend)
    if backend == "native":
        states = report("dump", program)["methods"][0]["states"]
        assert {state["name"] for state in states} == {"keys", "values", "seen"}


def test_a_cache_of_16_bits_stays_so(tmp_path):
    program = check(Decoder(torch.float16), tokens(), tmp_path, LENGTH)
    assert "keys: float16[1, 2, 12, 8]" in pteron("dump", program)


class AtPosition(nn.Module):
    def __init__(self):
        super().__init__()
        self.cache = nn.Buffer(torch.ones(8, 3))

    def forward(self, rows, position):
        start = position.item()
        torch._check(start >= 0)
        torch._check(start + rows.shape[0] <= 8)
        self.cache.narrow(0, start, rows.shape[0]).copy_(rows)
        return self.cache[: start + rows.shape[0]].sum(0)


@pytest.mark.parametrize("form", FORMS)
def test_a_position_may_be_read_from_a_tensor(form, tmp_path):
    calls = [[torch.randn(n, 3), torch.tensor(at)] for at, n in [(1, 3), (4, 1), (5, 3)]]
    program = check(AtPosition(), calls, tmp_path, [{0: Dim("n", max=7)}, None], form)
    (error,), _ = follow(program, ["--refused", to_numpy([torch.randn(3, 3), torch.tensor(6)])])
    assert "would not fit a cache of 8" in error


class Halves(nn.Module):
    def __init__(self, second):
        super().__init__()
        whole = torch.arange(8.0)
        self.first, self.second = nn.Buffer(whole[:4]), nn.Buffer(whole[second : second + 4])

    def forward(self, x):
        self.first += x
        return self.first + self.second


@pytest.mark.filterwarnings("ignore:No complete tensor")
def test_state_may_share_a_storage_but_no_element(tmp_path):
    check(Halves(4), [[torch.ones(4)], [torch.ones(4)]], tmp_path)
    archive = save(Halves(3), [torch.ones(4)], tmp_path)
    assert "'second' shares its memory" in refusal("convert", archive, "-o", tmp_path / "x.pte")


def test_extra_files_become_attachments(tmp_path):
    program = torch.export.export(nn.ReLU(), (torch.ones(2),))
    torch.export.save(program, tmp_path / "model.pt2", extra_files={"labels": "a b", "empty": ""})
    program = convert(tmp_path / "model.pt2", tmp_path)
    pteron("extract", program, "--name=labels", "-o", tmp_path / "labels.txt")
    assert (tmp_path / "labels.txt").read_text() == "a b"


def test_a_write_to_an_input_is_warned_of(tmp_path):
    archive = save(lambda x: x.relu_() + 1, [torch.randn(3)], tmp_path)
    result = attempt("convert", archive, "-o", tmp_path / "model.pte")
    assert "writes to its input 'inputs_0'" in result.stderr
    assert_match(run(tmp_path / "model.pte", [np.float32([-1, 0, 2])]), [np.float32([1, 1, 3])])


class Branch(nn.Module):
    def __init__(self):
        super().__init__()
        self.yes, self.no = nn.Linear(8, 4), nn.Linear(8, 4)

    def forward(self, x):
        def inner(x):
            return torch.cond(x.max() > 1, lambda x: self.no(x).tanh(), lambda x: -self.no(x), (x,))

        with torch.no_grad():
            y = torch.cond(x.sum() > 0, lambda x: self.yes(x).relu_(), inner, (x,))
        return y + torch.cond(x.shape[0] > 2, lambda x: x[:, :4] * 2, lambda x: x[:, 4:] * 3, (x,))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("form", FORMS)
def test_each_branch_of_a_cond_runs(form, backend, tmp_path):
    calls = [[torch.rand(3, 8)], [-torch.rand(2, 8)], [torch.eye(8)[:4] * 3 - 1]]
    check(Branch(), calls, tmp_path, [{0: Dim("batch", max=6)}], form, backend)


def loops(x, count):
    _, doubled = torch.while_loop(
        lambda i, y: (i < count) & (y.sum() < 500),
        lambda i, y: (i + 1, y * 2 + x),
        (count * 0, x.clone()),
    )
    total, running = scan(lambda carry, row: (carry + row, carry * row), torch.zeros(3), x)
    return doubled, total, running, map_rows(lambda row: row.flip(0) + 1, x)


def test_loops_run_as_often_as_the_data_says(tmp_path):
    calls = [[torch.rand(n, 3), torch.tensor(count)] for n, count in [(4, 3), (2, 0), (5, 50)]]
    check(loops, calls, tmp_path, [{0: FREE}, None])


def near(share):
    def compare(actual, expected):
        for ours, theirs in zip(actual, expected, strict=True):
            assert ours.dtype == theirs.dtype
            np.testing.assert_allclose(ours, theirs, 0, share * np.abs(theirs).max())

    return compare


class Autocast(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(16, 8)

    def forward(self, x):
        with torch.autocast("cpu", torch.bfloat16):
            y = self.layer(x)
            with torch.autocast("cpu", enabled=False):
                z = self.layer(x)
        return y.float() + z


def test_autocast_is_inlined(tmp_path):
    # PyTorch rounds three operands and a result to 8 bits of precision.
    check(Autocast(), [[torch.randn(3, 16)]], tmp_path, compare=near(4 * 2**-8))


def test_a_float16_model_keeps_its_size_and_its_dtypes(tmp_path):
    model = nn.Sequential(nn.Linear(256, 256), nn.GELU(), nn.LayerNorm(256), nn.Linear(256, 256))
    # PyTorch rounds after each of the four layers, to 11 bits.
    program = check(
        model.half(), [[torch.randn(3, 256).half()]], tmp_path, compare=near(4 * 2**-11)
    )
    assert program.stat().st_size < 1.1 * 2 * sum(each.numel() for each in model.parameters())


def test_a_cast_to_16_bits_rounds(tmp_path):
    program = convert(save(lambda x: x.half().float(), [torch.randn(2)], tmp_path), tmp_path)
    assert run(program, [np.float32([1.0001, 70000])])[0].tolist() == [1, np.inf]


class Stored(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(4, 6, 3).to(memory_format=torch.channels_last)
        whole = torch.randn(9, 20)
        self.turned = nn.Parameter(torch.randn(5, 6).t())
        self.part, self.other = nn.Parameter(whole[2:7, 3:18:3]), nn.Parameter(whole[8, 5:10])
        self.repeated = nn.Buffer(torch.randn(5).expand(2, 5))
        self.nothing = nn.Buffer(torch.zeros(2, 0))
        self.plain = torch.randn(5)
        self.turns = nn.Buffer(torch.polar(torch.ones(2), torch.randn(2)))

    def forward(self, x):
        y = self.conv(x).mean((2, 3)) @ self.turned @ self.part + self.other + self.repeated
        y = torch.cat([y * self.plain + torch.tensor([1.0, 2, 3, 4, 5]), self.nothing], 1)
        return torch.view_as_real(
            torch.view_as_complex((y[:, :4] * 1).reshape(2, 2, 2)) * self.turns
        )


def test_weights_come_out_right_however_they_lie(tmp_path):
    check(Stored(), [[torch.randn(2, 4, 5, 5)]], tmp_path)


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.head = nn.Embedding(2048, 64), nn.Linear(64, 2048, bias=False)
        self.head.weight = self.words.weight

    def forward(self, tokens):
        return self.head(self.words(tokens))


@pytest.mark.parametrize("form", FORMS)
def test_tied_weights_are_stored_once(form, tmp_path):
    program = check(Tied(), [[torch.tensor([[3, 2047]])]], tmp_path, form=form)
    assert program.stat().st_size < 1.05 * 2048 * 64 * 4


class Named(nn.Module):
    def forward(self, image, pair, flag, count):
        total = image.sum(1) + pair["left"][:, 0] + pair["right"][1:, 0]
        return total, None, total, image.shape[0] * count, 3


def named_archive(folder):
    size = Dim("size", min=2, max=9)
    shapes = [
        {0: size, 1: 2 * Dim("half", min=3, max=8)},
        {"left": {0: size}, "right": {0: size + 1}},
    ]
    example = [torch.randn(3, 8), {"left": torch.randn(3, 2), "right": torch.randn(4, 2)}, True, 5]
    return save(Named(), example, folder, [*shapes, None, FREE])


def test_inputs_and_outputs_keep_their_names_and_ranges(tmp_path):
    program = convert(named_archive(tmp_path), tmp_path)
    method = report("dump", program)["methods"][0]
    assert [each["name"] for each in method["inputs"]] == [
        "image",
        "pair_left",
        "pair_right",
        "count",
    ]
    assert [each["name"] for each in method["outputs"]][:2] == ["add_1", "add_1.1"]

    def call(size, *flags, width=6, more=1):
        ones = [
            np.ones(shape, np.float32) for shape in [(size, width), (size, 2), (size + more, 2)]
        ]
        return follow(program, [*flags, [*ones, np.array(7)]])[0][0]

    for size in (0, 1, 9):
        total = np.full(size, 8, np.float32)
        assert_match(call(size), [total, total, np.array(size * 7), np.array(3)])
    assert "image_dim0" in call(10, "--refused")
    assert "image_dim1" in call(2, "--refused", width=4)
    assert "exported for image_dim1" in call(2, "--refused", width=7)
    assert "exported for pair_right_dim0 = image_dim0 + 1" in call(2, "--refused", more=2)


def test_options_fix_and_bound_the_inputs(tmp_path):
    archive = named_archive(tmp_path)
    np.save(tmp_path / "count.npy", np.array(2))
    flags = ["--dim=image_dim0=4", "--shape=image=4,6", f"--const=count={tmp_path / 'count.npy'}"]
    text = pteron("convert", archive, "-o", tmp_path / "fixed.pte", *flags)
    assert "float32[4, 6]" in text and "float32[4, 2]" in text and "count" not in text
    for flag, cause in [
        ("--dim=image_dim0=1:20", "allow 0 to 9"),
        ("--dim=batch=2", "no free dimension 'batch'; it has 'image_dim0'"),
        ("--shape=pair_left=3,3", "does not fit the model's [pair_left_dim0, 2]"),
    ]:
        assert cause in refusal("convert", archive, "-o", tmp_path / "bad.pte", flag)


def test_sizes_are_computed_as_python_does(tmp_path):
    def function(x):
        n, m = x.shape
        numbers = [(n - 9) // 2, (n - 9) % 4, torch.sym_max(n, m), n**2]
        numbers += [torch.sym_int(each) for each in (n / 3, m * 0.7, n / 49 * 49)]
        return (
            torch.stack([x.new_full((), each) for each in numbers]),
            x / m**0.5,
            F.interpolate(x[None], scale_factor=1.5),
            F.interpolate(x[None], scale_factor=1.3, mode="linear"),
            F.adaptive_avg_pool1d(x, 3),
        )

    calls = [[torch.randn(size)] for size in [(4, 6), (1, 10), (8, 30), (27, 5)]]
    check(function, calls, tmp_path, [{0: Dim.AUTO, 1: Dim.AUTO}])


def test_a_size_for_which_the_model_would_take_another_path_is_refused(tmp_path):
    def function(x):
        return x * 2 if x.shape[0] % 4 == 0 else x * 3

    program = check(function, [[torch.randn(8)], [torch.randn(12)]], tmp_path, [{0: Dim.AUTO}])
    (error,), _ = follow(program, ["--refused", [np.ones(6, np.float32)]])
    assert "exported only for sizes with" in error and "% 4" in error


@pytest.mark.parametrize("form", FORMS)
def test_sizes_may_depend_on_data(form, tmp_path):
    def function(x):
        chosen = x[x[:, 0] > 0]
        return chosen * chosen.shape[0], x.nonzero(), torch.where(x > 1)[1], x * x.max().item()

    check(function, [[torch.randn(5, 3)], [-torch.rand(5, 3)]], tmp_path, form=form)


@pytest.mark.parametrize(("size", "normalized"), [(16, False), (48, False), (64, True)])
def test_a_model_with_a_spectrogram_converts(size, normalized, tmp_path):
    def function(wave):
        settings = {"window": torch.hann_window(size), "normalized": normalized}
        bins = torch.stft(wave, size, 4, return_complex=True, **settings)
        louder = bins[:, :, :] * torch.polar(bins.abs(), torch.tensor(0.5))
        whole = torch.fft.rfft(wave.T, 2 * size, dim=0).abs()
        return bins.abs() ** 2, torch.istft(louder, size, 4, **settings), whole

    check(function, [[torch.randn(2, 64)]], tmp_path)


@pytest.mark.parametrize(
    "layer",
    [
        lambda: nn.LSTM(5, 7, 2, bidirectional=True, proj_size=3),
        lambda: nn.GRU(5, 7, bias=False, bidirectional=True),
        lambda: nn.RNN(5, 7, 2, batch_first=True),
    ],
)
def test_recurrent_layers_carry_their_state(layer, tmp_path):
    model, x = layer(), torch.randn(4, 4, 5)
    with torch.no_grad():
        state = model(x)[1]
    assert "pteron::recurrent" in native_steps(check(model, [[x, state]], tmp_path))


@pytest.mark.parametrize("cell", [nn.LSTMCell, nn.GRUCell, nn.RNNCell])
def test_so_do_cells(cell, tmp_path):
    model, x = cell(5, 7), torch.randn(3, 5)
    with torch.no_grad():
        check(model, [[x, model(x)]], tmp_path)


@pytest.mark.parametrize("norm_first", [False, True])
def test_the_fast_path_of_transformer_layers_converts(norm_first, tmp_path):
    layer = nn.TransformerEncoderLayer(16, 2, 24, 0, "gelu" if norm_first else "relu")
    attention = layer.self_attn
    projections = [attention.in_proj_weight, torch.randn(48), *attention.out_proj.parameters()]
    projections = [each.detach() for each in projections]
    rest = [torch.randn(16) for _ in range(4)]
    rest += [each.detach() for part in (layer.linear1, layer.linear2) for each in part.parameters()]

    def function(x, padding):
        settings = [norm_first, norm_first, 1e-5]
        return (
            torch._transformer_encoder_layer_fwd(
                x, 16, 2, *projections, *settings, *rest, padding, 1
            ),
            torch._native_multi_head_attention(
                x, x, x, 16, 2, *projections, None, True, norm_first
            ),
        )

    check(
        function, [[torch.randn(2, 5, 16), torch.arange(5) >= torch.tensor([[3], [5]])]], tmp_path
    )


def test_torchvisions_own_operators_convert(tmp_path):
    from torchvision import ops

    def function(x, boxes, scores, offsets, weights):
        rois = torch.cat([(scores[:, None] > 0.5).float(), boxes], 1)
        return (
            ops.nms(boxes, scores, 0.3),
            *(ops.roi_align(x, rois, (2, 3), 0.5, 2, aligned) for aligned in (False, True)),
            ops.deform_conv2d(x, offsets, weights),
        )

    corners = torch.rand(9, 2) * 12 - 3
    boxes = torch.cat([corners, corners + torch.rand(9, 2) * 9], 1)
    inputs = [torch.randn(2, 3, 6, 7), boxes, torch.rand(9), torch.randn(2, 18, 4, 5)]
    check(function, [[*inputs, torch.randn(4, 3, 3, 3)]], tmp_path)


def test_random_numbers_have_their_distributions(tmp_path):
    def function(x):
        drawn = [torch.randn_like(x), torch.rand(x.shape), torch.randint(2, 6, x.shape)]
        drawn += [torch.bernoulli(x), torch.multinomial(torch.tensor([1.0, 3]), 4000, True)]
        return *drawn, torch.randperm(50), torch.multinomial(torch.tensor([0.0, 1, 2, 0]), 2)

    x = torch.full((4000,), 0.2)
    *drawn, order, both = run(convert(save(function, [x], tmp_path), tmp_path), [x.numpy()])
    moments = [(0, 1), (0.5, 0.289), (3.5, 1.118), (0.2, 0.4), (0.75, 0.433)]
    for numbers, (mean, deviation) in zip(drawn, moments, strict=True):
        # Five standard errors.
        assert abs(numbers.mean() - mean) < 5 * deviation / 4000**0.5
        assert numbers.std() == pytest.approx(deviation, rel=0.1)
    assert sorted(order) == list(range(50)) != list(order) and sorted(both) == [1, 2]


def small_cnn():
    return nn.Sequential(
        *[nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.ReLU(True), nn.MaxPool2d(2)],
        *[nn.Conv2d(16, 16, 3, groups=16), nn.ReLU6(), nn.Conv2d(16, 32, 1)],
        *[nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(), nn.Linear(32, 10)],
    ).eval()


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_convolutional_model_runs_on_each_backend(backend, tmp_path):
    calls = [[torch.randn(2, 3, 16, 16)], [torch.randn(1, 3, 16, 16)]]
    check(small_cnn(), calls, tmp_path, [{0: Dim("batch", max=4)}], backend=backend)


def quantized(model, example, **settings):
    from executorch.backends.xnnpack.quantizer import xnnpack_quantizer
    from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

    quantizer = xnnpack_quantizer.XNNPACKQuantizer()
    quantizer.set_global(xnnpack_quantizer.get_symmetric_quantization_config(**settings))
    observed = prepare_pt2e(torch.export.export(model, (example,)).module(), quantizer)
    observed(example)
    return convert_pt2e(observed)


@pytest.mark.parametrize("is_per_channel", [False, True])
@pytest.mark.parametrize("is_dynamic", [False, True])
def test_pt2e_reaches_the_integer_kernels(is_dynamic, is_per_channel, tmp_path):
    mlp = nn.Sequential(nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 16))
    model, x = (mlp, torch.randn(5, 32)) if is_dynamic else (small_cnn(), torch.randn(2, 3, 16, 16))
    model = quantized(model, x, is_dynamic=is_dynamic, is_per_channel=is_per_channel)
    with torch.no_grad():
        # Small values meet the least scale that PyTorch chooses.
        calls = [[x], [x / 1000]]
        expected = [to_numpy(model(*inputs)) for inputs in calls]
    program = convert(save(model, [x], tmp_path), tmp_path)
    # A tie may round either way, by one step of 255.
    assert_runs(program, calls, expected, compare=near(2 / 255))
    steps = native_steps(program)
    assert not {"pteron::linear", "pteron::convolution", "pteron::depthwise_convolution"} & set(
        steps
    )
    assert any("integer" in name for name in steps)


def test_an_archive_can_be_quantised(tmp_path):
    model, x = (
        nn.Sequential(nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 256)),
        torch.randn(4, 256),
    )
    program = convert(save(model, [x], tmp_path), tmp_path, "--quantize=int8")
    assert_runs(program, [[x]], results_of(model, [[x]]), compare=near(0.03))
    assert program.stat().st_size < 0.3 * 2 * 256 * 256 * 4


def test_outputs_can_be_kept_as_state(tmp_path):
    class Total(nn.Module):
        def forward(self, x, total):
            return total * 2, total + x

    archive = save(Total(), [torch.ones(2), torch.zeros(2)], tmp_path)
    program = convert(archive, tmp_path, "--state=add=total")
    results, _ = follow(program, [[np.float32([1, 2])]] * 3)
    assert [each[0].tolist() for each in results] == [[0, 0], [2, 4], [4, 8]]


class Memory(nn.Module):
    def __init__(self, writes):
        super().__init__()
        torch.manual_seed(0)
        self.layer, self.total, self.writes = (
            nn.Linear(64, 64),
            nn.Buffer(torch.ones(1, 64)),
            writes,
        )

    def forward(self, x):
        if self.writes:
            self.total += self.layer(x)
        return self.layer(x) + self.total


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_method_that_only_reads_a_buffer_sees_what_another_writes(backend, tmp_path):
    x, model = torch.randn(1, 64), Memory(True)
    sources = [
        f"{name}={save(Memory(name == 'write'), [x], tmp_path, name=name)}"
        for name in ("read", "write")
    ]
    program = tmp_path / "both.pte"
    pteron("convert", *sources, "-o", program, f"--backend={backend}")
    calls, expected = [(name, [x.numpy()]) for name in ("read", "write", "read")], []
    for name, _ in calls:
        model.writes = name == "write"
        with torch.no_grad():
            expected.append(to_numpy(model(x)))
    runs = [follow(program, ["--shared", *calls])[0]]
    runs += [stock.run_methods(program, calls)] if backend != "native" else []
    for results in runs:
        for ours, theirs in zip(results, expected, strict=True):
            assert_match(ours, theirs)
    assert program.stat().st_size < 1.5 * 64 * 64 * 4


def test_every_missing_operator_is_named_with_its_line(tmp_path):
    class Model(nn.Module):
        def forward(self, x):
            y = torch.linalg.inv(x)
            return F.dropout(torch.lgamma(y) + torch.lgamma(x), training=True)

    archive = save(Model(), [torch.randn(3, 3)], tmp_path)
    _, dropout, _, gamma, inverse = refusal(
        "convert", archive, "-o", tmp_path / "x.pte"
    ).splitlines()
    assert "call eval()" in dropout and "aten.lgamma.default: 2 nodes" in gamma
    assert re.search(r"linalg_inv.*test_pt2_graphs.py:\d+: y = torch.linalg.inv\(x\)$", inverse)
