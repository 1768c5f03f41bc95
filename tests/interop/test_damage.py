"""Cut and bit-flipped files through every command, within 8 GiB of address space and 20 seconds.

PTERON_DAMAGED_COPIES sets how many copies of each file are tried.
"""

import os
import random
import shutil

import pytest

from fork_server import ForkServer
from harness import PROGRAM, ROOT, corpus

COPIES = int(os.environ.get("PTERON_DAMAGED_COPIES", "20"))
SAMPLES, RELEASED = ROOT / "tests/data/samples", ROOT / "tests/data/0.1"
OWN = [
    *sorted(SAMPLES.iterdir()),
    RELEASED / "counter-native.pte",
    RELEASED / "small-xnnpack-external.pte",
    RELEASED / "small-native-external.ptd",
]
FROM_CORPUS = [
    "onnx/mnist_cntk.onnx",
    "onnx/micro_kws_m.onnx",
    "pte/djl_conv_xnnpack.pte",
    "pte/dnf_ecg_training.pte",
    "pte/et_convnet_bundled.bp",
    "pte/et_linear_constant_buffer.pte",
    "pte/et_xor_training.ptd",
    "pte/et_xor_training.pte",
    "pte/mlonmcu_lstm.pte",
    "pte/np_const_methods.pte",
    "pte/np_dynamic_xnnpack.pte",
    "pte/np_quantized_xnnpack.pte",
]


def damage(whole, chance):
    if chance.random() < 0.15:
        return whole[: chance.randrange(len(whole))]
    data = bytearray(whole)
    # With its checksum, a file would be refused before most commands had read it.
    if (block := data.find(b"rc00", 0, 64)) >= 0:
        data[block + 12] = 0
    for _ in range(chance.choice([1, 1, 2, 4])):
        # The middle of a large file is only weights.
        reach = min(chance.choice([len(data), 4096]), len(data))
        data[chance.choice([1, 1, -1]) * chance.randrange(reach)] ^= 1 << chance.randrange(8)
    return data


def commands(path, whole, out):
    inputs = ["-i", RELEASED / "input.npy"]
    data = ["--data", whole.with_suffix(".ptd")] if "external.pte" in whole.name else []
    for backend in ["native", "xnnpack", "portable"]:
        yield "convert", path, "-o", out / backend, "--backend", backend, *data
    yield "run", path, *inputs, *data, "-o", out
    yield "bench", path, "--runs=1", "--profile", *data
    yield "dump", path, "--instructions", "--html", out / "page.html"
    yield "verify", path, "--target=executorch", *data
    yield "diff", whole, path
    yield "repack", path, "-o", out / "repacked", *data
    yield "extract", path, "-o", out / "tensors"
    if whole.suffix == ".json":
        yield "dump", SAMPLES / "native.pte", "--html", out / "page.html", "--profile", path
    if whole.suffix == ".npy":
        yield "run", SAMPLES / "native.pte", "-i", path
    if whole.suffix == ".npz":
        small = SAMPLES / "small.onnx"
        yield "convert", small, "-o", out / "int8", "--quantize=int8", "--calibrate", path
    if whole.suffix == ".ptd":
        yield "run", RELEASED / "small-native-external.pte", *inputs, "--data", path
    if whole.suffix == ".onnx":
        yield "bench", out / "native", "--runs=1"


@pytest.fixture(scope="module")
def limited():
    with ForkServer(PROGRAM, 20, ["prlimit", f"--as={8 << 30}"]) as server:
        yield server


@pytest.mark.parametrize("name", [*OWN, *FROM_CORPUS], ids=os.path.basename)
def test_every_command_ends_in_status_0_or_1(name, limited, tmp_path):
    whole = corpus(name) if name in FROM_CORPUS else name
    out, failures = tmp_path / "out", []
    for copy in range(COPIES):
        path = tmp_path / f"{copy}{whole.suffix}"
        path.write_bytes(damage(whole.read_bytes(), random.Random(f"{whole.name} {copy}")))
        out.mkdir()
        for command in commands(path, whole, out):
            status = limited.run([PROGRAM, *command]).returncode
            if status not in (0, 1):
                failures.append(f"status {status}: {' '.join(map(str, command))}")
        shutil.rmtree(out)
    assert failures == []
