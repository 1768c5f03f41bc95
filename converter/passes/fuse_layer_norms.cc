// With d = x - mean(x) for layer norm, or d = x for RMS norm, all along the last axis:
//
//   d / sqrt(mean(d * d) + epsilon)   or   d * (1 / sqrt(...)), also as rsqrt or a power
//
// A product with a constant vector after that becomes the weight, and then a sum the bias. Keras
// writes x * s + (bias - mean(x) * s), where s is that inverse root, or its product with the
// weight.
#include "converter/graph/math_ops.h"
#include "converter/passes/passes.h"
#include "converter/passes/rewrite.h"

namespace pteron::converter {
namespace {

// If `value` is the mean along the last axis of something, that something.
Value MeanOf(Value value) {
  const auto mean = MadeBy(value, aten::kMean);
  if (!mean || !mean->keepdim || value.rank() == 0 || mean->self.dtype() != value.dtype())
    return {};
  return mean->dim == Dims{value.rank() - 1} || mean->dim == Dims{-1} ? mean->self : Value();
}

// For deviation / sqrt(variance), where variance is mean(deviation^2) + epsilon.
Value Normalized(Value deviation, Value variance) {
  const auto sum = MadeBy(variance, aten::kAdd);
  if (!sum || variance.rank() != deviation.rank() || variance.dtype() != DType::kFloat32) return {};
  const bool is_swapped = !MeanOf(sum->self);
  const std::optional<double> epsilon = KnownScalar(is_swapped ? sum->self : sum->other);
  const Value squares = MeanOf(is_swapped ? sum->other : sum->self);
  if (!epsilon || OtherOperand(squares, aten::kMul, deviation) != deviation) return {};
  const auto difference = MadeBy(deviation, aten::kSub);
  const bool centred = difference && MeanOf(difference->other) == difference->self;
  return LayerNorm(centred ? difference->self : deviation, {}, {}, *epsilon, centred);
}

// If `value` is something to the power of `exponent`, that something.
Value BaseOf(Value value, double exponent) {
  const auto power = MadeBy(value, aten::kPow);
  return power && KnownScalar(power->exponent) == exponent && power->self.rank() == value.rank()
             ? power->self
             : Value();
}

// If `value` is the square root of something, that something.
Value UnderRoot(Value value) {
  const auto root = MadeBy(value, aten::kSqrt);
  return root ? root->self : BaseOf(value, 0.5);
}

// The same for 1 over the square root.
Value UnderInverseRoot(Value value) {
  if (const auto root = MadeBy(value, aten::kRsqrt)) return root->self;
  if (const auto reciprocal = MadeBy(value, aten::kReciprocal)) return UnderRoot(reciprocal->self);
  const auto quotient = MadeBy(value, aten::kDiv);
  return quotient && KnownScalar(quotient->self) == 1 &&
                 quotient->self.rank() <= quotient->other.rank()
             ? UnderRoot(quotient->other)
             : BaseOf(value, -0.5);
}

// For scaled + shift, as Keras has them.
Value NormalizedByShift(Value scaled, Value shift) {
  const auto product = MadeOnlyFor(scaled, aten::kMul);
  const auto difference = MadeOnlyFor(shift, aten::kSub);
  if (!product || !difference) return {};
  const bool is_swapped = !OtherOperand(difference->other, aten::kMul, product->other);
  const Value x = is_swapped ? product->other : product->self;
  Value scale = is_swapped ? product->self : product->other;
  if (MeanOf(OtherOperand(difference->other, aten::kMul, scale)) != x || x.dims() != scaled.dims())
    return {};
  Value weight;
  if (const auto weighted = MadeBy(scale, aten::kMul)) {
    weight = weighted->self.is_constant() ? weighted->self : weighted->other;
    scale = OtherOperand(scale, aten::kMul, weight);
  }
  const Value variance = UnderInverseRoot(scale);
  const auto sum = MadeBy(variance, aten::kAdd);
  const auto square = MadeBy(sum ? MeanOf(sum->self) : Value(), aten::kMul);
  const auto deviation = MadeBy(square ? square->self : Value(), aten::kSub);
  if (!deviation || deviation->self != x || MeanOf(deviation->other) != x) return {};
  const auto suits = [&](Value parameter) {
    return parameter.element_count() == x.dim(-1) && AsChannelVector(parameter, x);
  };
  if (!suits(difference->self) || (weight && !suits(weight))) return {};
  auto norm = MadeBy(Normalized(square->self, variance), native::kLayerNorm);
  if (!norm) return {};
  if (weight) norm->weight = AsChannelVector(weight, x);
  norm->bias = AsChannelVector(difference->self, x);
  return Reissue(*norm);
}

// Takes `other` in as the norm's weight or, if it `adds`, its bias.
Value WithParameter(Value normalized, Value other, bool adds) {
  auto norm = MadeOnlyFor(normalized, native::kLayerNorm);
  if (!norm || norm->bias || (!adds && norm->weight)) return {};
  // A group norm's axis is a whole image, and a scalar would be stored once for each element of it.
  if (other.element_count() != normalized.dim(-1)) return {};
  Value& parameter = adds ? norm->bias : norm->weight;
  parameter = AsChannelVector(other, normalized);
  return parameter ? Reissue(*norm) : Value();
}

}  // namespace

void FuseLayerNorms(Graph& graph) {
  if (!graph.MayCall({aten::kSqrt, aten::kRsqrt, aten::kPow, native::kLayerNorm})) return;
  Rewrite(graph, [](const Node& node) -> Value {
    if (node.outputs[0].dtype() != DType::kFloat32 || !IsPlainArithmetic(node)) return {};
    if (const auto quotient = Match(node, aten::kDiv))
      return Normalized(quotient->self, UnderRoot(quotient->other));
    const bool adds = node.Is(aten::kAdd);
    if (!adds && !node.Is(aten::kMul)) return {};
    const auto both = *MatchPart<aten::Binary>(node);
    for (const auto& [x, other] : {std::pair(both.self, both.other), {both.other, both.self}}) {
      if (const Value norm =
              adds ? NormalizedByShift(x, other) : Normalized(x, UnderInverseRoot(other)))
        return norm;
      if (const Value norm = WithParameter(x, other, adds)) return norm;
    }
    return {};
  });
}

}  // namespace pteron::converter
