// Constant folding, with the runtime's own kernels.
#pragma once

#include <optional>

#include "converter/graph/evaluate.h"
#include "converter/graph/graph.h"

namespace pteron::converter {

// The results of a planned, concrete call as constants, if its tensors are constants and folding
// does not make the file much larger. A large result is computed only when it is read.
std::optional<Values> FoldConstants(Graph& graph, const kernels::Kernel& kernel,
                                    const Arguments& arguments, KernelCall call);

}  // namespace pteron::converter
