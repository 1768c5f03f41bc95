// From a stock method to a graph.
#pragma once

#include "converter/graph/arguments.h"
#include "loader/external_data.h"

namespace pteron::converter {

// The method must be one that Pteron can run. Throws if the graph cannot express it. The graph's
// constants point into the files.
void LiftMethod(const ProgramFile& file, const schema::Method& method, const ExternalData& data,
                Graph& graph);

// A call of a kernel, in the forms that the passes know where there is a rule for it. `declared`
// has the dtype and the rank of each result and, if `is_static`, its sizes. A result that is never
// of use may be empty. After the results come the new values of the arguments that the call
// changes.
Values LiftCall(Graph& graph, const kernels::Kernel& kernel, const Arguments& arguments,
                const std::vector<Type>& declared, bool is_static);
// For an operator that the code names, and results whose sizes are all declared.
template <typename S>
Values LiftCall(Graph& graph, const ops::Operator<S>& op, const Args<S>& arguments,
                const std::vector<Type>& declared) {
  return LiftCall(graph, kernels::KernelOf(op), ListOf(arguments), declared, true);
}

}  // namespace pteron::converter
