#include "converter/passes/channel_scaling.h"

#include <cmath>

#include "converter/graph/constant_parts.h"
#include "converter/passes/rewrite.h"

namespace pteron::converter {
namespace {

// If `value` is a sum or a product with a vector, moves on to the other operand.
template <typename S>
Value PeelVector(Value& value, const ops::Operator<S>& op) {
  const auto call = MadeOnlyFor(value, op);
  if (!call || !IsPlainArithmetic(*call->node)) return {};
  const bool is_first = !call->self.is_constant();
  const Value operand = is_first ? call->self : call->other;
  if (operand.dims() != value.dims()) return {};
  const Value vector = AsChannelVector(is_first ? call->other : call->self, operand);
  if (!vector || !IsTame(vector)) return {};
  value = operand;
  return vector;
}

}  // namespace

ChannelScaling ScalingOf(Value value) {
  const Value shift = PeelVector(value, aten::kAdd);
  const Value scale = PeelVector(value, aten::kMul);
  return {value, scale, shift};
}

bool IsTame(Value constant) {
  constexpr float kLargest = 0x1p16F;
  return AllOf(*constant->constant, [](float x) { return std::fabs(x) <= kLargest; });
}

}  // namespace pteron::converter
