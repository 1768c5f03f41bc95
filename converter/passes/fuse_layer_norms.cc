#include "converter/graph/math_ops.h"
#include "converter/passes/passes.h"
#include "converter/passes/rewrite.h"

namespace pteron::converter {
namespace {

// If `value` is the mean along the last axis of something, that something.
Value MeanOf(Value value) {
  const Node* mean = MadeBy(value, "aten::mean.out");
  return mean != nullptr && mean->arguments[1].integers == Dims{value.rank() - 1} &&
                 mean->input(0).rank() == value.rank()
             ? mean->input(0)
             : Value();
}

// For deviation / root, where root is sqrt(mean(deviation^2) + epsilon).
Value Normalized(Value deviation, Value root) {
  const Node* sqrt = MadeBy(root, "aten::sqrt.out");
  const Node* sum = sqrt == nullptr ? nullptr : MadeBy(sqrt->input(0), "aten::add.out");
  if (sum == nullptr || root.rank() != deviation.rank()) return {};
  const std::optional<double> epsilon = KnownScalar(sum->input(1));
  if (!epsilon || OtherOperand(MeanOf(sum->input(0)), "aten::mul.out", deviation) != deviation)
    return {};
  const Node* difference = MadeBy(deviation, "aten::sub.out");
  const bool centred =
      difference != nullptr && MeanOf(difference->input(1)) == difference->input(0);
  return LayerNorm(centred ? difference->input(0) : deviation, {}, {}, *epsilon, centred);
}

// The divisor, if `value` is 1 over something.
Value InverseOf(Value value) {
  if (const Node* reciprocal = MadeBy(value, "aten::reciprocal.out")) return reciprocal->input(0);
  const Node* quotient = MadeBy(value, "aten::div.out");
  return quotient != nullptr && KnownScalar(quotient->input(0)) == 1 &&
                 quotient->input(0).rank() <= quotient->input(1).rank()
             ? quotient->input(1)
             : Value();
}

// Takes `other` in as the norm's weight (argument 1) or bias (argument 2).
Value WithParameter(Value normalized, Value other, size_t argument) {
  const Node* norm = MadeOnlyFor(normalized, "pteron::layer_norm");
  if (norm == nullptr || norm->input(argument) || norm->input(2)) return {};
  Arguments arguments = norm->arguments;
  arguments[argument] = AsChannelVector(other, normalized);
  return arguments[argument].tensor() ? Reissue(*norm, arguments) : Value();
}

}  // namespace

void FuseLayerNorms(Graph& graph) {
  Rewrite(graph, [](const Node& node) -> Value {
    if (node.outputs[0].dtype() != DType::kFloat32) return {};
    if (node.Is("aten::div.out")) return Normalized(node.input(0), node.input(1));
    const bool multiplies = node.Is("aten::mul.out");
    for (size_t i = 0; (multiplies || node.Is("aten::add.out")) && i < 2; ++i) {
      const Value other = node.input(1 - i);
      if (const Value norm = multiplies ? Normalized(node.input(i), InverseOf(other)) : Value())
        return norm;
      if (const Value norm = WithParameter(node.input(i), other, multiplies ? 1 : 2)) return norm;
    }
    return {};
  });
}

}  // namespace pteron::converter
