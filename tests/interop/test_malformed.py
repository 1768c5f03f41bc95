"""A named catalogue of bad files for each reader, each with the message that it must get."""

import json
import re
import struct

import numpy as np
import onnx
import pytest
from executorch.exir import schema
from executorch.exir._serialize._program import PTEFile, serialize_pte_binary

import stock
from harness import ROOT, input_flags, normal, refusal

SAMPLES = ROOT / "tests/data/samples"


def patch(offset, form, *values, after=b""):
    """Overwrites numbers at an offset from the start, or from a tag."""

    def change(data):
        struct.pack_into("<" + form, data, data.index(after) + offset, *values)
        return data

    return change


def replace(old, new):
    return lambda data: data.replace(old, new, 1)


def header(change):
    def rewrite(data):
        [size] = struct.unpack_from("<Q", data)
        table = json.loads(data[8 : 8 + size])
        change(table)
        text = json.dumps(table).encode()
        return struct.pack("<Q", len(text)) + text + data[8 + size :]

    return rewrite


def graph(change):
    def rewrite(data):
        model = onnx.load_from_string(bytes(data))
        change(model.graph)
        return model.SerializeToString()

    return rewrite


def attribute(node, name, value):
    return graph(lambda g: g.node[node].attribute.append(onnx.helper.make_attribute(name, value)))


HUGE = 2**62
BYTES = {
    "pte header too short": ("native.pte", patch(12, "I", 8), "header"),
    "pte program past the end": ("native.pte", patch(16, "Q", HUGE), "cut off"),
    "pte segments past the end": ("native.pte", patch(24, "Q", HUGE), "cut off"),
    "pte root outside": ("native.pte", patch(0, "I", 2**31), "root"),
    "pte runtime block too large": ("native.pte", patch(44, "I", 2**30), "rc00"),
    "native tag": ("native.pte", replace(b"PN01", b"PNxx"), "PteronBackend.*malformed"),
    "native unknown operator": (
        "native.pte",
        replace(b"pteron::linear", b"pteron::lineax"),
        "pteron::lineax",
    ),
    "xnnpack graph outside": (
        "xnnpack.pte",
        patch(10, "I", 2**30, after=b"XH00"),
        "outside the blob",
    ),
    "xnnpack constants cut": (
        "xnnpack.pte",
        patch(18, "Q", 4, after=b"XH00"),
        "constant 1 lies outside",
    ),
    "xnnpack newer version": ("xnnpack.pte", replace(b"XN01", b"XN02"), "XN02.*XN01"),
    "ptd without a header": ("two.ptd", replace(b"FH01", b"FHxx"), "FH01"),
    "ptd newer version": ("two.ptd", replace(b"FT01", b"FT02"), "FT02.*FT01"),
    "ptd table past the end": ("two.ptd", patch(24, "Q", HUGE), "cut off"),
    "ptd segments past the end": ("two.ptd", patch(32, "Q", HUGE), "cut off"),
    "safetensors header past the end": ("two.safetensors", patch(0, "Q", 10**6), "cut off"),
    "safetensors not JSON": ("two.safetensors", replace(b'":', b'";'), "JSON"),
    "safetensors size and shape differ": (
        "two.safetensors",
        header(lambda t: t["a"].update(shape=[9])),
        "'a'",
    ),
    "safetensors negative size": (
        "two.safetensors",
        header(lambda t: t["a"].update(shape=[-2, -3])),
        "'a'",
    ),
    "safetensors outside": (
        "two.safetensors",
        header(lambda t: t["a"].update(data_offsets=[100, 124])),
        "'a'",
    ),
    "gguf newer version": ("one.gguf", patch(4, "I", 4), "version 4"),
    "gguf too many tensors": ("one.gguf", patch(8, "Q", HUGE), "cut off"),
    "gguf key too long": ("one.gguf", patch(24, "Q", HUGE), "cut off"),
    "gguf unknown value type": ("one.gguf", patch(4, "I", 99, after=b"list"), "type 99"),
    "npy newer version": ("array.npy", patch(6, "B", 9), "version 9"),
    "npy header past the end": ("array.npy", patch(8, "H", 60000), "cut off"),
    "npy too few elements": ("array.npy", replace(b"(2, 3)", b"(9, 3)"), "cut off"),
    "npy strings": ("array.npy", replace(b"<f4", b"<U1"), "U1"),
    "onnx unknown input": (
        "small.onnx",
        graph(lambda g: g.node[1].input.insert(0, "nowhere")),
        "'nowhere'",
    ),
    "onnx made twice": ("small.onnx", graph(lambda g: g.node.append(g.node[1])), "'r'"),
    "onnx weights too short": (
        "small.onnx",
        graph(lambda g: g.initializer[1].dims.append(2)),
        "'weights'",
    ),
    "onnx weights too large": (
        "small.onnx",
        graph(lambda g: g.initializer[1].dims.append(HUGE)),
        "'weights'",
    ),
    "onnx zero stride": ("small.onnx", attribute(0, "strides", [0, 0]), "Conv.*stride"),
    "onnx axis out of range": ("small.onnx", attribute(5, "axis", 7), "Softmax.*axis 7"),
    "onnx unknown attribute": ("small.onnx", attribute(1, "mystery", 1), "mystery"),
    "onnx rank above the limit": (
        "small.onnx",
        graph(
            lambda g: g.input[0].type.tensor_type.shape.dim.extend(
                list(g.input[0].type.tensor_type.shape.dim) * 4
            )
        ),
        "limit of 16",
    ),
}


@pytest.mark.parametrize("name", BYTES)
def test_changed_bytes(name, tmp_path):
    sample, change, message = BYTES[name]
    path = tmp_path / sample
    path.write_bytes(change(bytearray((SAMPLES / sample).read_bytes())))
    command = {
        ".pte": ["run", path, *input_flags([normal(1, 2, 4, 4)], tmp_path)],
        ".npy": ["run", SAMPLES / "native.pte", "-i", path],
        ".onnx": ["convert", path, "-o", tmp_path / "out.pte"],
    }.get(path.suffix, ["dump", path])
    assert re.search(f"{path}: .*{message}", refusal(*command), re.DOTALL)


def calls(plan, operator):
    return [
        each.instr_args
        for each in plan.chains[0].instructions
        if operator in plan.operators[each.instr_args.op_index].name
    ]


def tensor(plan, operator, argument):
    return plan.values[calls(plan, operator)[0].args[argument]].val


def assign(target, **fields):
    vars(target).update(fields)


def loop_for_ever(plan):
    plan.values.append(schema.EValue(schema.Bool(False)))
    plan.chains[0].instructions.insert(
        0, schema.Instruction(schema.JumpFalseCall(len(plan.values) - 1, 0))
    )


PLANS = {
    "argument out of range": (lambda p: calls(p, "relu")[0].args.insert(0, 9999), "9999"),
    "operator out of range": (lambda p: assign(calls(p, "relu")[0], op_index=99), "operator 99"),
    "output out of range": (lambda p: p.outputs.append(-1), "-1"),
    "too few arguments": (lambda p: calls(p, "addmm")[0].args.pop(), "takes 7 arguments"),
    "argument of the wrong kind": (
        lambda p: calls(p, "addmm")[0].args.__setitem__(3, p.inputs[0]),
        "must be a scalar",
    ),
    "tensor outside its arena": (
        lambda p: assign(tensor(p, "relu", 1).allocation_info, memory_offset_high=1),
        "arena",
    ),
    "misaligned tensor": (
        lambda p: assign(tensor(p, "relu", 1).allocation_info, memory_offset_low=1),
        "aligned",
    ),
    "constant past its segment": (
        lambda p: assign(tensor(p, "addmm", 2), sizes=[999, 999]),
        "bytes",
    ),
    "negative size": (lambda p: assign(tensor(p, "relu", 1), sizes=[1, -1, 1, 1]), "-1"),
    "dim order that is no permutation": (
        lambda p: assign(tensor(p, "relu", 1), dim_order=[0, 0, 1, 2]),
        "dim order",
    ),
    "output too small": (lambda p: assign(tensor(p, "relu", 1), sizes=[1, 1, 1, 1]), "at most"),
    "weights of the wrong shape": (
        lambda p: assign(tensor(p, "addmm", 2), sizes=[3, 12]),
        "cannot multiply",
    ),
    "jump out of its chain": (
        lambda p: (
            loop_for_ever(p),
            assign(p.chains[0].instructions[0].instr_args, destination_instruction=999),
        ),
        "999",
    ),
    "endless loop": (loop_for_ever, "limit of 10000000"),
}


@pytest.mark.parametrize("name", PLANS)
def test_changed_method(name, tmp_path):
    change, message = PLANS[name]
    program = stock.deserialize(SAMPLES / "portable.pte")
    change(program.execution_plan[0])
    path = tmp_path / "bad.pte"
    path.write_bytes(bytes(serialize_pte_binary(PTEFile(program))))
    assert re.search(
        f"{path}: method 'forward': .*{message}",
        refusal("run", path, *input_flags([np.ones((1, 2, 4, 4), np.float32)], tmp_path)),
    )
