// The part of SinkPermutations that other passes use.
#pragma once

#include "converter/graph/arguments.h"

namespace pteron::converter {

// A permutation's result, reshaped to `target`, as a permutation of its reshaped source. Empty
// unless each group of axes that the reshape merges or splits is also a run in the source.
Value SinkPastView(const Args<aten::PermuteCopy>& permutation, const Dims& target);

// The rule of that pass: the result of `node` with a permutation moved past it, or none.
Value SinkPast(const Node& node);

}  // namespace pteron::converter
