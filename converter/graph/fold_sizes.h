// Folding the arithmetic that a model does on its own shapes into expressions.
#pragma once

#include "converter/graph/evaluate.h"
#include "converter/graph/graph.h"

namespace pteron::converter {

// The result of a planned, concrete call as a tensor of known elements, if its operands are such
// tensors and the operator has a symbolic form. Otherwise empty.
Value FoldSizes(Graph& graph, const kernels::Kernel& kernel, const Arguments& arguments,
                KernelCall call);

}  // namespace pteron::converter
