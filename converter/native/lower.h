// From a graph to the plan that the runtime interprets.
#pragma once

#include <vector>

#include "converter/graph/graph.h"
#include "executor/plan.h"

namespace pteron::converter {

struct LoweredGraph {
  Plan plan;  // checked, with its memory planned if it is fixed; its constants have no data
  // For each tensor of the plan, its stored elements, or null.
  std::vector<ConstantPtr> constants;
};

LoweredGraph LowerGraph(const Graph& graph);

}  // namespace pteron::converter
