"""Matrix products of each shape that has a way of its own match ONNX Runtime."""

import pytest

from harness import checked_steps, normal, parse_model

pytestmark = pytest.mark.usefixtures("forked")


@pytest.mark.parametrize("rows", [1, 2, 70])
@pytest.mark.parametrize("columns", [1, 3, 130])
@pytest.mark.parametrize("left", ["x", "constant"])
def test_products_with_a_transposed_operand(rows, columns, left, tmp_path):
    for batch, other in [((), ()), ((2,), ()), ((), (3,)), ((2, 1), (3,))]:
        inputs = {"x": normal(*batch, rows, 75), "z": normal(*other, columns, 75, seed=1)}
        model = parse_model(
            f"""g (float{list(inputs["x"].shape)} x, float{list(inputs["z"].shape)} z)
                => (float[{", ".join("?" * (2 + max(len(batch), len(other))))}] y) {{
              t = Transpose<perm = {[0, 2, 1] if other else [1, 0]}>(z)  y = MatMul({left}, t)
            }}""",
            constant=inputs["x"],
        )
        is_layer = left == "constant" and not (batch and other)
        steps = checked_steps(model, inputs, tmp_path)
        assert ("pteron::linear" in steps) == is_layer
