// Elementwise operators in one pass over memory.
#pragma once

#include "ops/definition.h"

namespace pteron::native {

// The float32 result of the last step. Operands broadcast, and are float32 or bool. A step refers
// to terms: i >= 0 is operand i, and -1 - j the result of step j.
PTERON_OPERATOR(Chain, "pteron::chain", Plain, Gives(Floats), (Tensors, operands),
                (Ints, steps),  // each: a simd::ElementOp or kChainActivation, and three terms
                (Reals, activations),  // end to end, one for each step that is one
                // Of the first operands only a slice is read, each: a dim, start, count and step.
                (Ints, slices, ops::kList<>));

inline constexpr int64_t kChainActivation = -1;
inline constexpr size_t kChainStepSize = 4;
inline constexpr size_t kChainSliceSize = 4;
inline constexpr size_t kMostChainOperands = 12;
inline constexpr size_t kMostChainSteps = 16;

}  // namespace pteron::native
