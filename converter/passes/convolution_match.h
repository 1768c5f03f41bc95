// What the passes over images ask about their operators.
#pragma once

#include <algorithm>

#include "converter/graph/arguments.h"
#include "converter/graph/integer_ops.h"
#include "ops/native.h"

namespace pteron::converter {

inline bool AllAre(const Dims& list, int64_t value) {
  return std::ranges::all_of(list, [&](const Expr& each) { return each == value; });
}

inline bool IsPointwise(const Args<native::Convolution>& dense) {
  return dense.weights.dim(0) == 1 && AllAre(dense.kernel, 1) && AllAre(dense.strides, 1) &&
         AllAre(dense.pads, 0);
}

// Makes a window of one of its axes.
void KeepOnlyAxis(auto& window, size_t axis) {
  window.pads = {window.pads[axis], window.pads[window.kernel.size() + axis]};
  window.kernel = {window.kernel[axis]};
  window.strides = {window.strides[axis]};
  window.dilations = {window.dilations[axis]};
}

// Whether a pass may change them. Shared weights would be stored twice, and encoded ones widened.
bool HasOwnFloatWeights(const auto& product) {
  const Value weights = product.weights;
  return weights.is_constant() && weights->uses <= 1 && weights.dtype() == DType::kFloat32 &&
         weights.element_count() != 0 && EncodingOf(weights) == nullptr &&
         (!product.bias || product.bias.is_constant());
}

inline int AxisOf(const Args<native::Resize>& resize) {
  return resize.input.Axis(Fixed(resize.dim));
}

// A region can reach outside the image, and then the order of steps shows.
inline bool Enlarges(const Args<native::Resize>& resize) {
  return !resize.region && ProvablyLessEqual(resize.input.dim(AxisOf(resize)), resize.size);
}

}  // namespace pteron::converter
