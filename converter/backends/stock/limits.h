// The tensors that stock ExecuTorch cannot plan for.
#pragma once

#include "converter/core/obstacles.h"
#include "converter/graph/graph.h"

namespace pteron::converter {

// Inputs without bounds, and state whose shape is not fixed. The graph need have only its inputs.
void FindStockObstaclesInInputs(const Graph& graph, Obstacles& obstacles);

// For a decomposed graph: where a tensor without a bound, or of a dtype that stock lacks, first
// arises. Once there is none, each tensor can be given the upper bounds of its sizes.
void FindStockObstaclesInTensors(const Graph& graph, Obstacles& obstacles);

}  // namespace pteron::converter
