"""Other people's programs: dumping, verifying, repacking and running them."""

import re
from collections import Counter

import numpy as np
import pytest

import stock
from harness import (
    assert_identical,
    assert_match,
    attempt,
    corpus,
    normal,
    pteron,
    refusal,
    report,
    run,
)

RUN_ON_STOCK = [
    "djl_add_xnnpack.pte", "djl_conv_xnnpack.pte", "djl_mlp_xnnpack.pte", "djl_scalar_input.pte",
    "dnf_ecg_training.pte", "et_add.pte", "et_linear_external.pte", "et_maxpool2d.pte",
    "et_xor_training.pte", "mlonmcu_add_mul.pte", "mlonmcu_linear.pte", "mlonmcu_lstm.pte",
    "np_const_methods.pte", "np_dynamic_xnnpack.pte", "np_quantized_xnnpack.pte",
]  # fmt: skip
OTHERS = [
    "arm_mobilenet_v2_ethosu_split.pte", "cmsis_add_ethosu.pte", "et_conv_cadence.pte",
    "et_convnet_bundled.bp", "et_kws_cortex_m.pte", "et_linear_constant_buffer.pte",
    "et_stories260k_qnn.pte", "et_xnnpack_add.ff", "helia_tier1_cortex_m.pte",
    "rn_style_candy_coreml.pte",
]  # fmt: skip


def data_of(path):
    return path.with_suffix(".ptd") if path.with_suffix(".ptd").exists() else None


def data_flags(path):
    return ["--data", data_of(path)] if data_of(path) else []


def inputs_for(path, method):
    """A scalar input must have the value that the program was exported with."""
    plan = next(
        plan for plan in stock.deserialize(path).execution_plan if plan.name == method["name"]
    )
    inputs = []
    for seed, (spec, index) in enumerate(zip(method["inputs"], plan.inputs, strict=True)):
        value = plan.values[index].val
        if spec["kind"] == "tensor":
            floats = normal(*value.sizes, seed=seed)
            inputs.append(
                np.asarray(floats if "float" in spec["dtype"] else floats > 0, spec["dtype"])
            )
        else:
            inputs.append(np.array(next(iter(vars(value).values()))))
    return inputs


def counts(items):
    return {item["name"]: item["count"] for item in items}


@pytest.mark.parametrize("name", RUN_ON_STOCK + OTHERS)
def test_dump_agrees_with_the_corpus_readme(name):
    row = next(
        line for line in corpus("README.md").read_text().splitlines() if f"| `{name}`" in line
    )
    dump = report("dump", corpus(f"pte/{name}"))
    assert dump["file_size"] == sum(dump["bytes"].values()) == int(row.split("|")[4])
    assert dump["threads"] is None
    assert str(dump["header_length"] or "none") == re.search(r"header (none|\d+)", row)[1]
    methods = dump["methods"]
    names, more = re.search(r"methods: ([^;]*?)(?: and (\d+) more)?;", row).groups()
    names = names.replace("`", "").split(", ")
    assert [each["name"] for each in methods][: len(methods) - int(more or 0)] == names
    operators = {op["name"] for each in methods for op in each["operators"]}
    assert len(operators) == int(re.search(r"(\d+) operators", row)[1])
    assert operators >= set(re.findall(r"\w+::[\w.]*\w", row))
    delegates = [delegate for each in methods for delegate in each["delegates"]]
    listed = re.findall(r"(\w+Backend)(?: x(\d+))?", re.search("delegates: ([^;]*)", row)[1])
    assert Counter(each["id"] for each in delegates) == {
        backend: int(n or 1) for backend, n in listed
    }
    inside = sum((Counter(counts(each.get("operators", []))) for each in delegates), Counter())
    assert inside == {
        node: int(n or 1) for node, n in re.findall(r"(XNN[A-Z][a-z]\w*)(?: x(\d+))?", row)
    }
    assert "return" in pteron("dump", corpus(f"pte/{name}"), "--instructions")


@pytest.mark.parametrize("name", [name for name in RUN_ON_STOCK + OTHERS if name.endswith(".pte")])
def test_dump_agrees_with_the_stock_deserializer(name):
    path = corpus(f"pte/{name}")
    program = stock.deserialize(path)
    for ours, plan in zip(report("dump", path)["methods"], program.execution_plan, strict=True):
        calls = [each.instr_args for chain in plan.chains for each in chain.instructions]
        called = [plan.operators[call.op_index] for call in calls if hasattr(call, "op_index")]
        assert counts(ours["operators"]) == Counter(
            f"{op.name}.{op.overload}".rstrip(".") for op in called
        )
        assert (len(ours["inputs"]), len(ours["outputs"])) == (len(plan.inputs), len(plan.outputs))
        assert ours["arenas"] == plan.non_const_buffer_sizes[1:]
        sizes = [
            len(program.backend_delegate_data[each.processed.index].data) for each in plan.delegates
        ]
        assert [each["size"] for each in ours["delegates"]] == sizes


@pytest.mark.parametrize("name", RUN_ON_STOCK + OTHERS)
def test_a_repack_verifies_does_not_differ_and_keeps_each_blob(name, tmp_path):
    path, repacked = corpus(f"pte/{name}"), tmp_path / "repacked.pte"
    pteron("verify", path, *data_flags(path))
    pteron("repack", path, "-o", repacked, "--align", 16384)
    assert "matches" in pteron("verify", repacked, *data_flags(path))
    assert report("diff", path, repacked) == {"equal": True, "differences": []}
    assert all((each["offset"] or 0) % 16384 == 0 for each in report("dump", repacked)["segments"])
    for index, blob in enumerate(stock.deserialize(repacked).backend_delegate_data):
        pteron("extract", path, "-o", tmp_path / "blob", "--delegate", index)
        assert (tmp_path / "blob").read_bytes() == blob.data


def upgraded_data_of(path, folder):
    """The program's .ptd, if any, repacked: stock no longer reads the older of the two layouts."""
    upgraded = data_of(path) and folder / "upgraded.ptd"
    if upgraded:
        pteron("repack", data_of(path), "-o", upgraded)
    return upgraded


@pytest.mark.parametrize("name", RUN_ON_STOCK)
def test_stock_gives_the_same_outputs_after_each_kind_of_repack(name, tmp_path):
    path = corpus(f"pte/{name}")
    plain, outside, inside, data = (
        tmp_path / each for each in ["a.pte", "b.pte", "c.pte", "b.ptd"]
    )
    pteron("repack", path, "-o", plain, "--threads", 3, "--set", "added=1")
    pteron("repack", path, "-o", outside, "--external-weights", data, *data_flags(path))
    pteron("repack", outside, "-o", inside, "--data", data)
    upgraded = upgraded_data_of(path, tmp_path)
    pteron("verify", path, "--target", "executorch")
    for method in report("dump", path)["methods"]:
        inputs = inputs_for(path, method)
        expected = stock.run(path, inputs, method["name"], upgraded)
        for program, its_data in [(plain, upgraded), (outside, data), (inside, None)]:
            assert_identical(stock.run(program, inputs, method["name"], its_data), expected)


@pytest.mark.parametrize("name", RUN_ON_STOCK)
def test_pteron_runs_what_stock_runs(name, tmp_path):
    path = corpus(f"pte/{name}")
    upgraded = upgraded_data_of(path, tmp_path)
    pteron("verify", path, "--target", "pteron")
    for method in report("dump", path)["methods"]:
        inputs = inputs_for(path, method)
        ours = run(path, inputs, "--method", method["name"], *data_flags(path))
        assert_match(ours, stock.run(path, inputs, method["name"], upgraded))


def test_the_legacy_file_runs_on_stock_once_repacked(tmp_path):
    path = corpus("pte/et_linear_constant_buffer.pte")
    inputs = inputs_for(path, report("dump", path)["methods"][0])
    with pytest.raises(stock.Refused):
        stock.run(path, inputs)
    assert "repack" in attempt("verify", path, "--target", "executorch").stdout
    pteron("repack", path, "-o", tmp_path / "new.pte")
    assert_match(run(path, inputs), stock.run(tmp_path / "new.pte", inputs))


def test_an_obsolete_or_newer_format_is_refused_with_both_versions(tmp_path):
    assert re.search("ET02.*ET12", refusal("dump", corpus("pte/et_add_mul_et02.ff")))
    (tmp_path / "newer").write_bytes(
        corpus("pte/et_add.pte").read_bytes().replace(b"ET12", b"ET13")
    )
    assert re.search("ET13.*ET12", refusal("verify", tmp_path / "newer"))


def test_verify_names_everything_that_a_target_lacks(tmp_path):
    path = corpus("pte/arm_mobilenet_v2_ethosu_split.pte")
    missing = ["cortex_m::dequantize_per_tensor.out", "cortex_m::quantize_per_tensor.out"]
    for flags in [["--target", each] for each in ["pteron", "executorch", "portable"]] + [
        ["--operators", "aten::add.out"]
    ]:
        result = attempt("verify", path, *flags)
        assert result.returncode == 1
        assert re.findall(r"missing \w+ (\S+)", result.stdout) == ["EthosUBackend", *missing]
    (tmp_path / "list").write_text(
        "\ufeffadd.out # a comment\r\nEthosUBackend\n" + ",".join(missing)
    )
    assert report("verify", path, "--operators", tmp_path / "list")["ok"]
    assert "EthosUBackend" in refusal("run", path)


def test_verify_checks_external_tensors_only_with_data():
    program = corpus("pte/et_xor_training.pte")
    assert "not checked" in pteron("verify", program)
    result = attempt("verify", program, "--data", corpus("pte/et_linear_external.ptd"))
    assert result.returncode == 1
    assert result.stderr.count("is not in") == 4
