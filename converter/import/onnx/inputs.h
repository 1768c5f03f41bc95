#pragma once

#include "converter/import/onnx/importer.h"
#include "converter/import/onnx/state_pairs.h"
#include "pteron/convert.h"

namespace pteron::converter::onnx {

// Makes the model's inputs those of the graph, or constants, as the options say, and puts them in
// `scope`. An option that names nothing in the model, or contradicts it, is an error.
// `group_of` is given the number of each free size in turn; namesakes of one group are one symbol.
// The states come last.
// With `obstacles`, errors go there, and the inputs that have none are still declared.
void DeclareInputs(const GraphProto& proto, const ConvertOptions& options,
                   std::span<const StatePair> states, Graph& graph, Scope& scope,
                   absl::FunctionRef<size_t(size_t)> group_of, Obstacles* obstacles = nullptr);

// The name by which --dim knows a free size of an input. An option that names it by its position
// parts it from its namesakes.
std::string DimName(const ValueInfoProto& input, size_t axis, const ConvertOptions& options);

// All the names that --dim takes for the free sizes of an input.
std::set<std::string> FreeDimNames(const ValueInfoProto& input);

}  // namespace pteron::converter::onnx
