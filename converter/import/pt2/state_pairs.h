// --state, for a model that takes its state as inputs and returns the next.
#pragma once

#include "converter/graph/graph.h"
#include "pteron/convert.h"

namespace pteron::converter::pt2 {

// Makes states of the pairs in a finished graph. They start as zeros, and their sizes must be
// fixed.
void JoinStates(const ConvertOptions& options, Graph& graph);

}  // namespace pteron::converter::pt2
